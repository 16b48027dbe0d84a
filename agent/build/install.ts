import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { messageOf } from "../../lib/model/errors.ts";
import { isJsonObject, type JsonObject } from "../../lib/model/json.ts";
import type { runProcess } from "../../lib/platform/process.ts";
import { StackFailure } from "../schedule/runner.ts";

const LOCK_FILES = ["npm-shrinkwrap.json", "package-lock.json"];
const DEPENDENCY_FIELDS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const INSTALL_SCRIPTS = ["preinstall", "install", "postinstall", "prepare"];
const NETWORK_FAULT =
  /^npm (error|ERR!) (network|code (ENOTFOUND|EAI_AGAIN|ECONN\w+|E\w*TIME\w*OUT|E\w+UNREACH|ENOSPC|E429|E5\d\d))\b/m;

export type InstallPlan =
  | { kind: "none" }
  /** The outcome depends on these files alone, by name, so every commit that has the same ones shares it. */
  | { kind: "shared"; files: Record<string, string> }
  /** It reads the rest of the source, through a script or a package given by its path. */
  | { kind: "in-source" };

export interface InstallOptions {
  /** The part of the agent's environment that every process of a stack gets. */
  env: NodeJS.ProcessEnv;
  /** All of it, for HOME, the tools' cache and the settings of package managers. By default the process's own. */
  agentEnv?: NodeJS.ProcessEnv;
  /** The plugin cache that runs share, into which a YAML project's `packages` are installed. */
  pluginsDir?: string;
  start: typeof runProcess;
}

export async function planInstall(packageDir: string): Promise<InstallPlan> {
  const files: Record<string, string> = {};
  for (const name of ["package.json", ".npmrc", ...LOCK_FILES]) {
    if (existsSync(path.join(packageDir, name))) files[name] = await readFile(path.join(packageDir, name), "utf8");
  }
  const manifest = parseManifest(files["package.json"] ?? "{}");
  const ranges = DEPENDENCY_FIELDS.map((field) => manifest[field])
    .filter(isJsonObject)
    .flatMap((dependencies) => Object.values(dependencies));
  const { scripts, workspaces } = manifest;
  if (ranges.length === 0 && !workspaces) return { kind: "none" };
  const hasLocalPackage = ranges.some((range) => typeof range === "string" && /^(file:|\.{1,2}\/)/.test(range));
  const hasScript = isJsonObject(scripts) && INSTALL_SCRIPTS.some((name) => name in scripts);
  return workspaces || hasLocalPackage || hasScript ? { kind: "in-source" } : { kind: "shared", files };
}

export async function install(cwd: string, { env, start }: InstallOptions, signal: AbortSignal): Promise<void> {
  const command = LOCK_FILES.some((name) => existsSync(path.join(cwd, name))) ? "ci" : "install";
  const args = [command, "--include=dev", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];
  const { exitCode, tail } = await start("npm", args, { cwd, env, signal, onOutput: () => undefined });
  if (exitCode === 0) return;
  const explanation = tail
    .replaceAll(/^npm (error|ERR!) ?/gm, "")
    .replace(/^(Clean install a project|A complete log of this run).*/ms, "")
    .replaceAll(`${cwd}/`, "")
    .replaceAll(/\n\s*\n/g, "\n");
  const message = `npm ${command} failed: ${explanation.trim() || "it was killed."}`;
  throw new StackFailure(NETWORK_FAULT.test(tail) ? "passing" : "own", "InstallFailed", message);
}

function parseManifest(text: string): JsonObject {
  try {
    const manifest: unknown = JSON.parse(text.trimStart());
    if (isJsonObject(manifest)) return manifest;
    throw new Error("it is not an object");
  } catch (cause) {
    throw new StackFailure("own", "InstallFailed", `package.json cannot be read: ${messageOf(cause)}`, { cause });
  }
}
