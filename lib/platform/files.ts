import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { encodingOf } from "../model/encoding.ts";
import { hasCode } from "../model/errors.ts";
import { randomHex } from "./random.ts";

/** Replaces a file so that a crash or a full disk leaves the old content or the new, whole. Private by default. */
export async function writeFileDurably(
  file: string,
  content: string | Uint8Array | AsyncIterable<string>,
  mode = 0o600,
): Promise<void> {
  const temporary = `${file}.${randomHex(6)}.tmp`;
  const handle = await open(temporary, "wx", mode).catch(async (error: unknown) => {
    if (!hasCode(error, "ENOENT")) throw error;
    await mkdir(path.dirname(file), { recursive: true });
    return open(temporary, "wx", mode);
  });
  try {
    try {
      await writeFile(handle, content);
      await handle.sync();
    } finally {
      await handle.close();
    }
    await rename(temporary, file);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  const folder = await open(path.dirname(file), "r");
  await folder.sync().finally(() => folder.close());
}

export async function readTextIfPresent(file: string): Promise<string | undefined> {
  try {
    // It may be a file that a person has saved, such as config.yaml or a stack's.
    const bytes = await readFile(file);
    return new TextDecoder(encodingOf(bytes)).decode(bytes);
  } catch (error) {
    if (hasCode(error, "ENOENT")) return undefined;
    throw error;
  }
}

/** The names in a folder. Empty if there is no such folder. */
export async function listIfPresent(folder: string): Promise<string[]> {
  try {
    return await readdir(folder);
  } catch (error) {
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  }
}
