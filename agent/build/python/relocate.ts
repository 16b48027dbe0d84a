import { globSync } from "node:fs";
import { lstat, readFile, realpath, rm, writeFile } from "node:fs/promises";
import path from "node:path";

const LONGEST_SCRIPT_BYTES = 64 * 1024;
/** The second form is for a path that is long, or has a space in it. */
const INTERPRETER_LINES = /^#!.*python.*\n|^#!\/bin\/sh\n'''exec'.*\n' '''.*\n/;

/**
 * A virtual environment is made in one folder of the cache and used from each stack's own. This takes that first path
 * out of its commands, and out of the entries that lead to packages in the source.
 */
export async function makeRelocatable(venv: string, madeIn: string): Promise<void> {
  for (const script of globSync("bin/*", { cwd: venv }).map((name) => path.join(venv, name))) {
    const status = await lstat(script);
    if (!status.isFile() || status.size > LONGEST_SCRIPT_BYTES) continue;
    await edit(script, "latin1", (text) => text.replace(INTERPRETER_LINES, "#!/usr/bin/env python\n"));
  }
  const prefix = path.join(await realpath(madeIn), path.sep);
  for (const file of globSync("lib/*/site-packages/*.pth", { cwd: venv }).map((name) => path.join(venv, name))) {
    const folder = await realpath(path.dirname(file));
    const relative = (line: string): string =>
      `${line}${path.sep}`.startsWith(prefix) ? path.relative(folder, line) : line;
    await edit(file, "utf8", (text) => text.split("\n").map(relative).join("\n"));
  }
}

/** Takes `-e` off the requirements that are folders, since an editable install may hold their paths anywhere. */
export async function installFoldersPlainly(requirementsFile: string): Promise<void> {
  await edit(requirementsFile, "latin1", (text) =>
    text.replaceAll(/^[ \t]*(?:-e|--editable)[ \t=]+(?!\S+:\/\/)(?:file:)?(\S)/gm, "./$1"),
  );
}

async function edit(file: string, encoding: BufferEncoding, change: (text: string) => string): Promise<void> {
  const text = await readFile(file, encoding);
  if (change(text) === text) return;
  const { mode } = await lstat(file);
  // It may be a link, which must not be written through.
  await rm(file);
  await writeFile(file, change(text), { encoding, mode });
}
