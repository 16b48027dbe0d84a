// An install runs apart from the source if it can, so that every commit with the same inputs shares it.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, mkdir, readFile, rm } from "node:fs/promises";
import path from "node:path";
import { isStillShared, makeFilesReadOnly, shareFolder } from "./copy.ts";
import type { Job } from "./job.ts";
import type { Install } from "./language.ts";

/** Runs the install in the new folder `target`, on a copy of its inputs from the source at `root`. */
export async function installApart(
  install: Install,
  inputs: string[],
  root: string,
  target: string,
  job: Job,
): Promise<void> {
  await mkdir(target);
  for (const file of inputs)
    await cp(path.join(root, install.dir, file), path.join(target, file), { dereference: true });
  await runInstall(install, target, job);
}

/** Gives a copy of the source its packages: links to those in `installed`, or failing that an install of its own. */
export async function providePackages(
  install: Install,
  root: string,
  installed: string | undefined,
  job: Job,
): Promise<void> {
  const dir = path.join(root, install.dir);
  for (const output of install.outputs) await rm(path.join(dir, output), { recursive: true, force: true });
  if (installed === undefined) await runInstall(install, dir, job);
  else
    for (const output of made(install, installed))
      await shareFolder(path.join(installed, output), path.join(dir, output));
  await install.lend?.(root);
}

/** Whether the packages to which a stack's copy links are still in the cache. */
export function hasPackages(install: Install, copy: string): boolean {
  const dir = path.join(copy, install.dir);
  const outputs = made(install, dir);
  return outputs.length > 0 && outputs.every((output) => isStillShared(path.join(dir, output)));
}

export async function digestFiles(dir: string, files: string[]): Promise<Record<string, string>> {
  const digests: Record<string, string> = {};
  for (const file of files) {
    const content = await readFile(path.join(dir, file));
    digests[file] = createHash("sha256").update(content).digest("hex");
  }
  return digests;
}

async function runInstall(install: Install, dir: string, job: Job): Promise<void> {
  await install.run(dir, job);
  for (const output of made(install, dir)) await makeFilesReadOnly(path.join(dir, output));
}

function made({ outputs }: Install, dir: string): string[] {
  return outputs.filter((output) => existsSync(path.join(dir, output)));
}
