// A tool's shelf in the cache holds one folder per attempt to install it, and `current`, a link to the one that
// finished. Making that link is the only step that readers can see, so an attempt may be killed at any point.
import { mkdir, mkdtemp, readdir, rename, rm, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { FleetError, messageOf } from "../model/errors.ts";
import { withFolderLock } from "../platform/folder-lock.ts";
import { findExecutables } from "./locate.ts";
import type { Source, Tool } from "./tool.ts";

const PROGRESS_INTERVAL_MS = 30_000;

export interface InstallOptions {
  env: NodeJS.ProcessEnv;
  signal: AbortSignal | undefined;
  report: (line: string) => void;
}

export function toolsFolder(env: NodeJS.ProcessEnv): string {
  const userCache = env.XDG_CACHE_HOME || path.join(env.HOME || homedir(), ".cache");
  return path.resolve(env.STACKFLEET_TOOLS_DIR || path.join(userCache, "stackfleet", "tools"));
}

export function shelfOf(name: string, tool: Tool, env: NodeJS.ProcessEnv): string {
  return path.join(toolsFolder(env), `${name}-${tool.version}-${process.platform}-${process.arch}`);
}

export function binFolderOf(shelf: string): string {
  return path.join(shelf, "current", "bin");
}

/** The tool's executables on its shelf, installed first if they are not there. */
export async function takeFromShelf(
  shelf: string,
  tool: Tool,
  options: InstallOptions,
): Promise<Record<string, string>> {
  const find = (): Promise<Record<string, string> | undefined> => findExecutables(tool, [binFolderOf(shelf)]);
  const cached = await find();
  if (cached) return cached;

  await mkdir(shelf, { recursive: true }).catch((cause: unknown) => {
    const fix = "Set STACKFLEET_TOOLS_DIR to a folder that can be written.";
    throw new FleetError("failed", `Cannot install ${tool.title}: ${messageOf(cause)}. ${fix}`, { cause });
  });
  const onWait = (): void => options.report(`Waiting for another process that is installing ${tool.title}.`);
  return withFolderLock(shelf, { signal: options.signal, onWait }, async () => {
    return (await find()) ?? (await installFromFirstSource(shelf, tool, options));
  });
}

async function installFromFirstSource(
  shelf: string,
  tool: Tool,
  options: InstallOptions,
): Promise<Record<string, string>> {
  const failures: string[] = [];
  for (const source of tool.sources) {
    await removeAttempts(shelf);
    try {
      return await install(shelf, tool, source, options);
    } catch (error) {
      options.signal?.throwIfAborted();
      failures.push(`- ${messageOf(error).replaceAll("\n", "\n    ")}`);
    }
  }
  await removeAttempts(shelf);
  const names = Object.values(tool.executables).map((alternatives) => alternatives.join(" or "));
  const byHand = `put ${names.join(", ")}${tool.minimum ? ` (${tool.minimum.version} or later)` : ""} on PATH`;
  const remedies = [byHand, ...tool.sources.map((source) => source.remedy)].join("; or ");
  throw new FleetError("failed", [`Cannot get ${tool.title}:`, ...failures, `To fix this, ${remedies}.`].join("\n"));
}

async function install(
  shelf: string,
  tool: Tool,
  source: Source,
  { env, signal, report }: InstallOptions,
): Promise<Record<string, string>> {
  const folder = await mkdtemp(path.join(shelf, "attempt-"));
  await mkdir(path.join(folder, "bin"));
  const startedAt = performance.now();
  const elapsed = (): string => `${Math.round((performance.now() - startedAt) / 1000)} s`;
  let progress: NodeJS.Timeout | undefined;
  const announce = (how: string, estimate: string): void => {
    report(`Installing ${tool.title} ${tool.version} ${how}. This happens once and takes ${estimate}.`);
    progress = setInterval(() => report(`  ${tool.title}: ${elapsed()} so far, of ${estimate}`), PROGRESS_INTERVAL_MS);
  };
  await source.install({ tool, folder, env, signal, announce }).finally(() => clearInterval(progress));

  await symlink(path.basename(folder), `${folder}.link`);
  await rename(`${folder}.link`, path.join(shelf, "current"));
  const installed = await findExecutables(tool, [binFolderOf(shelf)]);
  if (!installed) throw new Error(`what was installed does not hold ${Object.keys(tool.executables).join(", ")}`);
  report(`Installed ${tool.title} in ${elapsed()}.`);
  return installed;
}

async function removeAttempts(shelf: string): Promise<void> {
  for (const entry of await readdir(shelf)) {
    if (!entry.startsWith("attempt-")) continue;
    // The installer of a killed attempt may still be writing there. What stays only takes up room.
    await rm(path.join(shelf, entry), { recursive: true, force: true }).catch(() => undefined);
  }
}
