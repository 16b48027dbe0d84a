import { constants, existsSync, readdirSync } from "node:fs";
import { chmod, cp, lstat, mkdir, readdir, readlink, rm, symlink } from "node:fs/promises";
import path from "node:path";

/** In the program's folder: what a compiler has made of it. */
export const COMPILED_FOLDER = ".stackfleet-build";

/** Replaces `to` by a copy of `from`. */
export async function copyTree(from: string, to: string, filter?: (file: string) => Promise<boolean>): Promise<void> {
  await rm(to, { recursive: true, force: true });
  await cp(from, to, { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE, filter });
}

/** The same, but what was installed or compiled, which is most of the bytes, is shared through links. */
export async function copyBuild(from: string, to: string): Promise<void> {
  await copyTree(from, to, async (file) => {
    if (file === from || !(await lstat(file)).isDirectory()) return true;
    const isMade = ["node_modules", COMPILED_FOLDER].includes(path.basename(file));
    if (!isMade && !existsSync(path.join(file, "pyvenv.cfg"))) return true;
    await shareFolder(file, path.join(to, path.relative(from, file)));
    return false;
  });
}

/**
 * Makes `to` a folder of links to the entries of `from`. What a program adds there, such as `node_modules/.cache`, is
 * then its own. Links are copied, so that one to a package of the source leads into the same copy of the source.
 */
export async function shareFolder(from: string, to: string): Promise<void> {
  await mkdir(to, { recursive: true });
  const share = (await readdir(from, { withFileTypes: true })).map(async (entry) => {
    const [source, target] = [path.join(from, entry.name), path.join(to, entry.name)];
    if (entry.name === ".cache") return;
    if (entry.isDirectory() && /^(@|\.bin$)/.test(entry.name)) return shareFolder(source, target);
    return symlink(entry.isSymbolicLink() ? await readlink(source) : source, target);
  });
  await Promise.all(share);
}

/** Whether `folder` was made by `shareFolder`, and what it shares is still there. */
export function isStillShared(folder: string): boolean {
  const entries = readdirSync(folder, { withFileTypes: true });
  return (
    entries.some((entry) => entry.isSymbolicLink()) && entries.every(({ name }) => existsSync(path.join(folder, name)))
  );
}

/** So that no run changes by mistake what all runs load. Folders stay writable, for the cache to remove them. */
export async function makeFilesReadOnly(folder: string): Promise<void> {
  const entries = await readdir(folder, { withFileTypes: true });
  const change = entries.map(async (entry) => {
    const file = path.join(folder, entry.name);
    if (entry.isDirectory()) await makeFilesReadOnly(file);
    else if (entry.isFile()) await chmod(file, (await lstat(file)).mode & ~0o222);
  });
  await Promise.all(change);
}
