import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import { digestOf } from "../../../lib/model/json.ts";
import { pathWith } from "../../../lib/tools/tools.ts";
import { readText } from "../files.ts";
import { runCommand, type Command, type Job } from "../job.ts";
import { invalid } from "../project.ts";
import type { Workspace } from "./workspace.ts";

const NPM_FLAGS = ["--include=dev", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"];
/** Each refuses, or would rewrite, a lock file of another format. By the format's version; the last is the default. */
const PNPM_VERSIONS: [number, string][] = [
  [5, "7.33.7"],
  [6, "8.15.9"],
  [Infinity, "10.34.10"],
];
const BERRY_VERSIONS: [number, string][] = [
  [6, "3.8.7"],
  [8, "4.13.0"],
  [9, "4.14.1"],
  [Infinity, "4.18.1"],
];
const YARN_CLASSIC = "1.22.22";

/** npm is the one beside the agent's Node, whatever version the project names. */
export type PackageManager = { name: "npm" } | { name: "pnpm" | "yarn"; version: string };

/** By the runtime's `packagemanager` option, else by package.json's `packageManager`, else by the files there are. */
export function chooseManager({ dir, manifests }: Workspace, option: string | undefined): PackageManager {
  const has = (file: string): boolean => existsSync(path.join(dir, file));
  const field = manifests.get(".")?.packageManager;
  const [fieldName, fieldVersion] = typeof field === "string" ? field.split(/[@+]/) : [];
  const byFiles = has("yarn.lock") ? "yarn" : has("pnpm-lock.yaml") || has("pnpm-workspace.yaml") ? "pnpm" : "npm";
  const name = (option === "auto" ? undefined : option) ?? (fieldName || byFiles);
  if (name === "npm") return { name };
  if (name !== "pnpm" && name !== "yarn") {
    throw invalid(
      `The package manager "${name}" is not supported. Set the runtime's packagemanager option to npm, pnpm or yarn.`,
    );
  }
  if (fieldName !== name) return { name, version: name === "pnpm" ? pnpmFor(dir) : yarnFor(dir) };
  if (fieldVersion !== undefined && /^\d+(\.\d+){0,2}(-[\w.-]+)?$/.test(fieldVersion))
    return { name, version: fieldVersion };
  throw invalid(`package.json's packageManager must name a version, as "yarn@${YARN_CLASSIC}" does.`);
}

function pnpmFor(dir: string): string {
  return versionFor(PNPM_VERSIONS, /^lockfileVersion: ['"]?(\d+)/m.exec(readText(dir, "pnpm-lock.yaml"))?.[1]);
}

function yarnFor(dir: string): string {
  const lock = readText(dir, "yarn.lock");
  const format = /^__metadata:\s+version: (\d+)/m.exec(lock)?.[1];
  const isBerry =
    format !== undefined || (!lock.includes("yarn lockfile v1") && existsSync(path.join(dir, ".yarnrc.yml")));
  return isBerry ? versionFor(BERRY_VERSIONS, format) : YARN_CLASSIC;
}

function versionFor(versions: [number, string][], format: string | undefined): string {
  return versions.find(([newest]) => newest >= Number(format ?? Infinity))?.[1] ?? "";
}

/** Every manager is made to lay out plain folders in node_modules: those are what a stack's copy can link to. */
export async function installPackages(manager: PackageManager, cwd: string, job: Job): Promise<void> {
  const has = (file: string): boolean => existsSync(path.join(cwd, file));
  job.progress(`Installing the program's dependencies with ${Object.values(manager).join(" ")}`);
  if (manager.name === "npm") {
    const command = has("package-lock.json") || has("npm-shrinkwrap.json") ? "ci" : "install";
    return runCommand(job, { file: "npm", args: [command, ...NPM_FLAGS], cwd });
  }
  const isBerry = manager.name === "yarn" && Number.parseInt(manager.version) > 1;
  const bin = await fetchManager(`${isBerry ? "@yarnpkg/cli-dist" : manager.name}@${manager.version}`, job);
  const isLocked = readText(cwd, manager.name === "pnpm" ? "pnpm-lock.yaml" : "yarn.lock").trim() !== "";
  const install = (flags: string[], env: Command["env"] = {}): Promise<void> =>
    // Scripts of the project call the manager by its name.
    runCommand(job, {
      file: path.join(bin, manager.name),
      args: ["install", ...flags],
      cwd,
      env: { ...env, PATH: pathWith([bin], job.env.PATH) },
    });

  if (manager.name === "pnpm") {
    const layout = ["--config.node-linker=hoisted", "--package-import-method=clone-or-copy"];
    const quiet = ["--reporter=append-only", "--config.update-notifier=false"];
    return install([isLocked ? "--frozen-lockfile" : "--no-frozen-lockfile", ...layout, ...quiet]);
  }
  if (!isBerry) {
    // Two of these at once damage the cache that they share.
    const mutex = `--mutex=file:${job.env.YARN_CACHE_FOLDER ? path.join(job.scratch, "mutex") : path.join(bin, "..", ".mutex")}`;
    return install(
      [...(isLocked ? ["--frozen-lockfile"] : []), "--production=false", "--non-interactive", "--no-progress", mutex],
      {
        YARN_DISABLE_SELF_UPDATE_CHECK: "true",
      },
    );
  }
  // The lock file is what marks the project's root.
  if (!isLocked) await writeFile(path.join(cwd, "yarn.lock"), "");
  return install([], {
    YARN_NODE_LINKER: "node-modules",
    YARN_NM_MODE: "classic",
    YARN_ENABLE_IMMUTABLE_INSTALLS: String(isLocked),
    YARN_ENABLE_TELEMETRY: "false",
  });
}

/** Takes pnpm or Yarn from the npm registry, and returns the folder of its executable. */
async function fetchManager(spec: string, job: Job): Promise<string> {
  const key = { spec, variables: digestOf(job.variables), platform: [process.platform, process.arch] };
  const folder = await job.cache.get(key, job.signal, async (cwd, signal) => {
    await writeFile(path.join(cwd, "package.json"), "{}\n");
    await runCommand(
      { ...job, signal },
      { file: "npm", args: ["install", spec, ...NPM_FLAGS], cwd, title: `Getting ${spec} with npm` },
    );
  });
  return path.join(folder, "node_modules", ".bin");
}
