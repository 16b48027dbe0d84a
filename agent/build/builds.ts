import { mkdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { digestOf, own } from "../../lib/model/json.ts";
import { readTextIfPresent } from "../../lib/platform/files.ts";
import { packageRoot, version } from "../../lib/platform/installation.ts";
import type { runProcess } from "../../lib/platform/process.ts";
import { foldersOnPath } from "../../lib/tools/locate.ts";
import { cachedFolders, pathWith } from "../../lib/tools/tools.ts";
import { StackFailure } from "../schedule/runner.ts";
import type { Fill, FolderCache } from "../source/folder-cache.ts";
import { copyTree } from "./copy.ts";
import { dotnet } from "./dotnet.ts";
import { go } from "./go.ts";
import { digestFiles, hasPackages, installApart, providePackages } from "./install.ts";
import type { Job, Progress } from "./job.ts";
import type { Language, Plan } from "./language.ts";
import { node } from "./node/node.ts";
import type { Project } from "./project.ts";
import { python } from "./python/python.ts";
import { Toolbox } from "./toolbox.ts";
import { installVariables, pick } from "./variables.ts";
import { yaml } from "./yaml.ts";

/** By runtime. Any other is left to its host. */
const LANGUAGES: Record<string, Language> = { nodejs: node, yaml, python, go, dotnet };
const PLATFORM = [process.platform, process.arch];
const COMPILE_ERRORS = "errors.txt";

export interface BuildOptions {
  /** The part of the agent's environment that every process of a stack gets, with Pulumi on its PATH. */
  env: NodeJS.ProcessEnv;
  /** All of it, for HOME, the tools' cache and the settings of package managers. */
  agentEnv: NodeJS.ProcessEnv;
  /** The plugin cache that runs share, into which a YAML project's `packages` are installed. */
  pluginsDir: string;
  start: typeof runProcess;
}

/** One stack's call for a build. */
interface Order {
  language: Language;
  plan: Plan;
  /** Those of the spec that the install reads. */
  variables: NodeJS.ProcessEnv;
  /** What is in the key of all that is made for it. */
  key: { runtime: string };
  /** The cache's folder of the install, if that is shared between commits. */
  installed?: string;
  progress: Progress;
}

/** One install per lock file and one compile per commit, shared by all stacks. */
export class Builds {
  readonly #cache: FolderCache;
  readonly #options: BuildOptions;
  readonly #agentEnv: NodeJS.ProcessEnv;
  readonly #toolbox: Toolbox;

  constructor(cache: FolderCache, options: BuildOptions) {
    this.#cache = cache;
    this.#options = options;
    this.#agentEnv = options.agentEnv;
    this.#toolbox = new Toolbox({ ...this.#agentEnv, PATH: options.env.PATH });
  }

  /**
   * A source's files, with all that the project needs to run, kept until `signal` aborts. `tree` is what `Sources.fetch`
   * gave. `variables` are the spec's own, of which an install is given those that it would read.
   */
  async build(
    tree: string,
    project: Project,
    progress: Progress,
    signal: AbortSignal,
    variables: NodeJS.ProcessEnv = {},
  ): Promise<string> {
    const order = await this.#prepare(tree, project, progress, signal, variables);
    if (!order) return tree;
    const { install, compile } = order.plan;
    const key = { ...order.key, tree, project: project.dir, compile: compile?.identity, version, packageRoot };
    const fill: Fill = (folder, signal) =>
      this.#work(order, folder, signal, async (job) => {
        const root = path.join(folder, "source");
        await copyTree(tree, root);
        await fencePackage(folder);
        if (install) await providePackages(install, root, order.installed, job);
        // The errors are kept, since they would be the same for every stack and every retry.
        await writeFile(path.join(folder, COMPILE_ERRORS), (await compile?.run(root, job)) ?? "");
      });
    const folder = await this.#cache.get(key, signal, fill, { kind: "build" });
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
    variables: NodeJS.ProcessEnv = {},
  ): Promise<void> {
    const order = await this.#prepare(copy, project, progress, signal, variables);
    const install = order?.plan.install;
    if (!order || !install) return;
    // An install in the source would start afresh, and a registry that is down would then hold the destroy up.
    if (order.installed === undefined && hasPackages(install, copy)) return;
    await this.#work(order, path.dirname(copy), signal, (job) => providePackages(install, copy, order.installed, job));
  }

  /** Comes before the build even if that is cached: the build only links to its install, which must stay too. */
  async #prepare(
    root: string,
    project: Project,
    progress: Progress,
    signal: AbortSignal,
    specVariables: NodeJS.ProcessEnv,
  ): Promise<Order | undefined> {
    const language = own(LANGUAGES, project.runtime);
    if (!language) return undefined;
    const tool: Job["tool"] = (name) => this.#toolbox.get(name, progress, signal);
    for (const name of language.runTools) await tool(name);
    const plan = await language.plan(root, project, { tool, variables: specVariables });
    if (!plan) return undefined;
    const variables = installVariables(specVariables, language.settings, plan.settingsTexts ?? []);
    // A stack without the token that an install needed must not be given that install.
    const key = { runtime: project.runtime, identity: plan.identity, variables: digestOf(variables), PLATFORM };
    const order = { language, plan, variables, key, progress };
    const { install } = plan;
    if (!install?.inputs) return order;

    const { inputs, outputs } = install;
    const digests = await digestFiles(path.join(root, install.dir), inputs);
    const fill: Fill = (folder, signal) =>
      this.#work(order, folder, signal, (job) =>
        installApart(install, inputs, root, path.join(folder, "install"), job),
      );
    const folder = await this.#cache.get({ ...key, digests, outputs }, signal, fill, { kind: "install" });
    return { ...order, installed: path.join(folder, "install") };
  }

  async #work(
    { language, variables, key, progress }: Order,
    folder: string,
    signal: AbortSignal,
    work: (job: Job) => Promise<void>,
  ): Promise<void> {
    const { env: inherited, pluginsDir, start } = this.#options;
    const scratch = path.join(folder, "scratch");
    const tool: Job["tool"] = (name) => this.#toolbox.get(name, progress, signal);
    const workWith = (downloads: string, isPrivate: boolean): Promise<void> => {
      const env = {
        ...inherited,
        ...language.downloadsIn(downloads),
        ...pick(this.#agentEnv, (name) => language.settings.test(name)),
        HOME: this.#agentEnv.HOME ?? homedir(),
        // Install scripts run on the Node that will load what they build.
        PATH: pathWith([path.dirname(process.execPath)], inherited.PATH),
        ...variables,
        ...(isPrivate && language.downloadsIn(downloads)),
      };
      return work({ env, variables, scratch, pluginsDir, cache: this.#cache, signal, start, progress, tool });
    };
    await mkdir(scratch, { recursive: true });
    try {
      // What one stack's credentials have fetched must not be found by another in the package manager's cache.
      if (Object.keys(variables).length > 0) await workWith(path.join(scratch, "downloads"), true);
      else await this.#cache.withSharedFolder({ downloads: key.runtime }, (downloads) => workWith(downloads, false));
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
}

/** The variables to lay over a run's `env`. `projectDir` is the project's folder in the stack's own copy. */
export function runtimeEnv(project: Project, projectDir: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const language = own(LANGUAGES, project.runtime);
  if (!language) return {};
  const PATH = [...foldersOnPath(env), ...cachedFolders(language.runTools, process.env)].join(path.delimiter);
  const root = path.resolve(projectDir, path.relative(path.resolve("/", project.dir), "/"));
  return { PATH, ...language.runEnv?.(project, root, { ...env, PATH }) };
}

/** Keeps a source with no package.json from taking the module type and the entry point of one further up. */
export async function fencePackage(parentOfSource: string): Promise<void> {
  await writeFile(path.join(parentOfSource, "package.json"), "{}\n");
}
