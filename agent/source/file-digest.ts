import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";

/** Stands for a file's content and whether it may be run, which is all that Git keeps of one too. */
export async function fileDigest(file: string): Promise<string> {
  const hash = createHash("sha256").update((await stat(file)).mode & 0o100 ? "x" : "-");
  for await (const chunk of createReadStream(file)) hash.update(chunk as Buffer);
  return hash.digest("hex");
}
