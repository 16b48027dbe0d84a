import { constants, existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readdir, realpath, stat, symlink } from "node:fs/promises";
import path from "node:path";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { References } from "../references.ts";
import { fileDigest } from "./file-digest.ts";

/** What tools leave in a folder, and the folders (`..data`) behind the files of a mounted ConfigMap. */
const LEFT_OUT = /^(node_modules|\.git|__pycache__|\.\..+)$/;

/** `name` is relative to the folder. `file` is where the content is now. */
export type LocalEntry = { name: string } & ({ link: string } | { file: string; digest: string });

/** All that a copy of a folder on the agent would hold, in a fixed order. */
export async function listLocalFolder(dir: string, references: References): Promise<LocalEntry[]> {
  const root = await references.allowedPath(dir);
  const entries: LocalEntry[] = [];

  /** `above` has the real paths of the folders that lead to this one. */
  const visit = async (file: string, name: string, above: string[]): Promise<void> => {
    references.signal.throwIfAborted();
    const stats = await stat(file);
    if (stats.isFile()) entries.push({ name, file, digest: await fileDigest(file) });
    if (!stats.isDirectory() || (name !== "" && isLeftOut(file))) return;
    if (above.includes(file))
      throw new FleetError("invalid", `The link ${path.join(dir, name)} leads in a circle. Remove it.`);
    const children = await readdir(file, { withFileTypes: true });
    for (const child of children.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (LEFT_OUT.test(child.name)) continue;
      const step = child.isSymbolicLink() ? visitLink : visit;
      await step(path.join(file, child.name), path.join(name, child.name), [...above, file]);
    }
  };

  /** A link stays one if its target is copied too. Otherwise the target takes its place. */
  const visitLink = async (file: string, name: string, above: string[]): Promise<void> => {
    // An editor's lock is a link that leads nowhere.
    if (!existsSync(file)) return;
    const target = await realpath(file);
    if (!isCopied(root, target)) return visit(await references.allowedPath(target), name, above);
    entries.push({ name, link: path.relative(path.dirname(path.join(root, name)), target) || "." });
  };

  await reading(dir, async () => {
    if (!(await stat(root)).isDirectory())
      throw new FleetError("invalid", `local.dir names ${dir}, which is no folder.`);
    await visit(root, "", []);
  });
  return entries;
}

/** Fails if a file has changed since it was listed, so that a copy is never kept under the key of another. */
export async function copyLocalFolder(dir: string, entries: LocalEntry[], folder: string): Promise<void> {
  for (const entry of entries) {
    const copy = path.join(folder, entry.name);
    await mkdir(path.dirname(copy), { recursive: true });
    if ("link" in entry) {
      await symlink(entry.link, copy);
      continue;
    }
    await reading(dir, () => copyFile(entry.file, copy, constants.COPYFILE_FICLONE));
    // The original may be read-only, and an install writes over some files.
    await chmod(copy, (await stat(copy)).mode & 0o100 ? 0o755 : 0o644);
    if ((await fileDigest(copy)) === entry.digest) continue;
    throw new FleetError("unavailable", `${path.join(dir, entry.name)} changed while it was being read.`);
  }
}

/** A Python virtual environment has no fixed name. */
function isLeftOut(folder: string): boolean {
  return existsSync(path.join(folder, "pyvenv.cfg"));
}

function isCopied(root: string, file: string): boolean {
  if (file === root) return true;
  if (!file.startsWith(path.join(root, "/")) || LEFT_OUT.test(path.basename(file)) || isLeftOut(file)) return false;
  return isCopied(root, path.dirname(file));
}

async function reading(dir: string, read: () => Promise<void>): Promise<void> {
  try {
    await read();
  } catch (cause) {
    if (!(cause instanceof Error && "syscall" in cause)) throw cause;
    throw new FleetError("unavailable", `Cannot copy ${dir}: ${messageOf(cause)}`, { cause });
  }
}
