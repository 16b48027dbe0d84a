import { execFile } from "node:child_process";
import { access, constants, stat } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import type { Tool } from "./tool.ts";
import { isAtLeast } from "./versions.ts";

const VERSION_TIMEOUT_MS = 30_000;

export function foldersOnPath(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
}

/** The first of `names` that one of `folders` holds as an executable file. */
export async function findExecutable(names: readonly string[], folders: string[]): Promise<string | undefined> {
  for (const file of names.flatMap((name) => folders.map((folder) => path.join(folder, name)))) {
    try {
      await access(file, constants.X_OK);
      if ((await stat(file)).isFile()) return file;
    } catch {
      continue;
    }
  }
  return undefined;
}

/** The paths of the tool's executables, if `folders` hold them all. */
export async function findExecutables(tool: Tool, folders: string[]): Promise<Record<string, string> | undefined> {
  const found: Record<string, string> = {};
  for (const [executable, names] of Object.entries(tool.executables)) {
    const file = await findExecutable(names, folders);
    if (file === undefined) return undefined;
    found[executable] = file;
  }
  return found;
}

/** The copy that a shell would run, if it is new enough. */
export async function findOnPath(tool: Tool, env: NodeJS.ProcessEnv): Promise<Record<string, string> | undefined> {
  const found = await findExecutables(tool, foldersOnPath(env));
  const first = found && Object.values(found)[0];
  if (first === undefined || !tool.minimum) return found;
  const { stdout } = await promisify(execFile)(first, tool.minimum.args, {
    env: { ...env, PULUMI_SKIP_UPDATE_CHECK: "true" },
    timeout: VERSION_TIMEOUT_MS,
  }).catch(() => ({ stdout: "" }));
  return isAtLeast(stdout, tool.minimum.version) ? found : undefined;
}
