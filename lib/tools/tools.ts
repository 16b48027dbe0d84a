// Everything that this file loads must work on Node 20, which uses it to fetch a newer Node.
import path from "node:path";
import { binFolderOf, shelfOf, takeFromShelf } from "./cache.ts";
import { catalog, type ToolName } from "./catalog.ts";
import { findOnPath } from "./locate.ts";

export { toolNames, type ToolName } from "./catalog.ts";

type ExecutableOf<Name extends ToolName> = Name extends unknown ? keyof (typeof catalog)[Name]["executables"] : never;

export interface Tools<Name extends ToolName> {
  /** Absolute paths, by the executable's usual name: `executables["redis-server"]`, `executables.pulumi`. */
  executables: Record<ExecutableOf<Name>, string>;
  /** What to put in front of PATH for a child to find them too. A tool that is already on PATH adds nothing. */
  folders: string[];
}

export interface EnsureOptions {
  /** Takes the lines of progress. By default they go to standard error. */
  report?: (line: string) => void;
  signal?: AbortSignal;
  /** Gives PATH, the cache's place and the mirror, and is passed to installers. By default the process's own. */
  env?: NodeJS.ProcessEnv;
}

/** Finds each tool on PATH if it is new enough, else in the user's cache, into which it is installed if need be. */
export async function ensureTools<Name extends ToolName>(
  names: readonly Name[],
  { report = (line) => process.stderr.write(`${line}\n`), signal, env = process.env }: EnsureOptions = {},
): Promise<Tools<Name>> {
  const executables: Record<string, string> = {};
  const folders: string[] = [];
  // One at a time: a build takes every core, and the later ones reuse what the earlier ones compiled.
  for (const name of names) {
    const tool = catalog[name];
    const onPath = await findOnPath(tool, env);
    const shelf = shelfOf(name, tool, env);
    Object.assign(executables, onPath ?? (await takeFromShelf(shelf, tool, { env, signal, report })));
    if (!onPath) folders.push(binFolderOf(shelf));
  }
  return { executables, folders };
}

/** Where the cache keeps these tools' executables, if it holds them. */
export function cachedFolders(names: readonly ToolName[], env: NodeJS.ProcessEnv): string[] {
  return names.map((name) => binFolderOf(shelfOf(name, catalog[name], env)));
}

/** A value for PATH with `folders` in front, and no folder twice. */
export function pathWith(folders: readonly string[], current = process.env.PATH): string {
  return [...new Set([...folders, ...(current ? current.split(path.delimiter) : [])])].join(path.delimiter);
}
