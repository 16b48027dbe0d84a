import { rm, symlink, writeFile } from "node:fs/promises";
import path from "node:path";

import { readTextIfPresent } from "../../lib/platform/files.ts";
import { entryPoint, packageRoot, version } from "../../lib/platform/installation.ts";
import type { CompileRequest } from "../host/compile.ts";
import { findUp } from "../host/entry.ts";
import { findInstalled } from "../host/packages.ts";
import { StackFailure } from "../schedule/runner.ts";
import { copyTree } from "./copy.ts";

import type { FolderCache } from "../source/folder-cache.ts";
import { install, planInstall, type InstallOptions } from "./install.ts";
import type { Project } from "./project.ts";

/** What native packages are built for. */
const PLATFORM = [process.platform, process.arch, process.versions.modules];
const COMPILE_ERRORS = "errors.txt";

type Progress = (line: string) => void;

/** One install per lock file and one compile per commit, shared by all stacks. */
export class Builds {
  readonly #cache: FolderCache;
  readonly #options: InstallOptions;

  constructor(cache: FolderCache, options: InstallOptions) {
    this.#cache = cache;
    this.#options = options;
  }

  /**
   * A source's files, with all that the project needs to run. `tree` is what `Sources.fetch` gave. `variables` are the
   * spec's own, of which an install is given those that it would read.
   */
  async build(
    tree: string,
    project: Project,
    progress: Progress,
    signal: AbortSignal,
    _variables: NodeJS.ProcessEnv = {},
  ): Promise<string> {
    if (project.runtime !== "nodejs") return tree;
    const key = { tree, project: project.dir, PLATFORM, version, packageRoot };
    const folder = await this.#cache.get(key, signal, async (folder, signal) => {
      const root = path.join(folder, "source");
      await copyTree(tree, root);
      await fencePackage(folder);
      await this.#providePackages(root, project, progress, signal);
      if (project.options.typescript === false) return;
      progress("Compiling the program");
      // The errors are kept, since they would be the same for every stack and every retry.
      await writeFile(path.join(folder, COMPILE_ERRORS), await this.#compile(root, project, signal));
    });
    const errors = await readTextIfPresent(path.join(folder, COMPILE_ERRORS));
    if (errors) throw new StackFailure("own", "CompileFailed", errors.trim());
    return path.join(folder, "source");
  }

  /**
   * For a destroy that runs no program, but a dynamic provider: that one loads packages, which may have left the cache.
   * Installs them again from `copy`, the stack's copy of its last build. The destroy also needs `runtimeEnv`.
   */
  async restore(
    copy: string,
    project: Project,
    progress: Progress,
    signal: AbortSignal,
    _variables: NodeJS.ProcessEnv = {},
  ): Promise<void> {
    if (project.runtime === "nodejs") await this.#providePackages(copy, project, progress, signal);
  }

  async #providePackages(root: string, project: Project, progress: Progress, signal: AbortSignal): Promise<void> {
    const packageDir = findUp(path.join(root, project.programDir), "package.json", root) ?? root;
    const plan = await planInstall(packageDir);
    const modules = path.join(packageDir, "node_modules");
    await rm(modules, { recursive: true, force: true });
    const installIn = (folder: string, signal: AbortSignal): Promise<void> => {
      progress("Installing the program's dependencies");
      return install(folder, this.#options, signal);
    };
    if (plan.kind === "in-source") return installIn(packageDir, signal);
    if (plan.kind === "none") return symlink(agentModules(), modules);
    const installed = await this.#cache.get({ files: plan.files, PLATFORM }, signal, async (folder, signal) => {
      for (const [name, text] of Object.entries(plan.files)) await writeFile(path.join(folder, name), text);
      await installIn(folder, signal);
    });
    return symlink(path.join(installed, "node_modules"), modules);
  }

  async #compile(root: string, project: Project, signal: AbortSignal): Promise<string> {
    const programDir = path.join(root, project.programDir);
    const request: CompileRequest = { root, programDir, entryPoint: project.entryPoint, ...project.options };
    const args = [entryPoint("agent/host/compile-main"), JSON.stringify(request)];
    const { exitCode, stdout, tail } = await this.#options.start(process.execPath, args, {
      cwd: root,
      env: {},
      signal,
    });
    if (exitCode === 0) return stdout.replaceAll(`${root}/`, "");
    throw new StackFailure("own", "CompileFailed", `The compiler stopped: ${tail.trim() || "it was killed."}`);
  }
}

/** The variables to lay over a run's `env`. `projectDir` is the project's folder in the stack's own copy. */
export function runtimeEnv(project: Project, projectDir: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return project.runtime === "nodejs" ? { PATH: env.PATH, PULUMI_NODEJS_ROOT_DIRECTORY: projectDir } : {};
}

/** Keeps a source with no package.json from taking the module type and the entry point of one further up. */
export async function fencePackage(parentOfSource: string): Promise<void> {
  await writeFile(path.join(parentOfSource, "package.json"), "{}\n");
}

/** A program that declares no dependencies still needs Pulumi's SDK, and is lent the agent's. */
function agentModules(): string {
  const sdk = findInstalled(packageRoot, "@pulumi/pulumi");
  if (sdk === undefined) throw new Error("stackfleet's own copy of @pulumi/pulumi is missing.");
  return path.resolve(sdk, "../..");
}
