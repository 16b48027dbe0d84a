import { constants } from "node:fs";
import { cp, lstat, rm, symlink } from "node:fs/promises";
import path from "node:path";

/** Replaces `to` by a copy of `from`. */
export async function copyTree(from: string, to: string, filter?: (file: string) => Promise<boolean>): Promise<void> {
  await rm(to, { recursive: true, force: true });
  await cp(from, to, { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE, filter });
}

/** The same, but installed packages, which are most of the bytes, are shared through links. */
export async function copyBuild(from: string, to: string): Promise<void> {
  await copyTree(from, to, async (file) => {
    if (path.basename(file) !== "node_modules" || !(await lstat(file)).isDirectory()) return true;
    await symlink(file, path.join(to, path.relative(from, file)));
    return false;
  });
}
