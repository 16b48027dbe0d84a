import { mkdtemp, rm } from "node:fs/promises";
import path from "node:path";
import type { Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import { AGENT_VOLUME, type Binding, type Intent } from "../../lib/model/intent.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { ReferencesFor } from "../references.ts";
import type { Proposal, Runner, Task, UpResult } from "../schedule/runner.ts";
import { Builds } from "../build/builds.ts";
import type { FetchOptions } from "../source/fetch.ts";
import { readProject } from "../build/project.ts";
import { Sources, type SourceSettings } from "../source/sources.ts";
import { checkCluster, resolveBinding } from "./binding.ts";
import { destroy } from "./destroy.ts";
import { inheritedEnv, installEnv, placementEnv } from "./environment.ts";
import { Journal } from "./journal.ts";
import { PulumiCli } from "./pulumi-cli.ts";
import { inspectState } from "./state.ts";
import { up, type FetchedProgram } from "./up.ts";
import { Workspace } from "./workspace.ts";

export interface PulumiRunnerOptions extends SourceSettings {
  /** A real, absolute path. */
  dataDir: string;
  kubeconfig: Kubeconfig;
  clusterUid: string;
  /** The agent's environment, with Pulumi on its PATH. Runs get only a part of it. */
  env: NodeJS.ProcessEnv;
  passEnv: string[];
  download: FetchOptions["download"];
  referencesFor: ReferencesFor;
  log: Logger;
}

/** Runs stacks on the Pulumi CLI. */
export class PulumiRunner implements Runner {
  readonly #options: PulumiRunnerOptions;
  readonly #journal: Journal;
  readonly #sources: Sources;
  readonly #builds: Builds;
  readonly #inherited: NodeJS.ProcessEnv;

  /** Ends whatever an earlier agent left running in this data folder. */
  static async open(options: PulumiRunnerOptions): Promise<PulumiRunner> {
    const { dataDir, download, cacheMib, knownHosts, log } = options;
    const journal = await Journal.open(dataDir, log);
    const sourceOptions = { download, cacheMib, knownHosts, start: journal.start };
    return new PulumiRunner(options, journal, await Sources.open(path.join(dataDir, "cache"), sourceOptions));
  }

  private constructor(options: PulumiRunnerOptions, journal: Journal, sources: Sources) {
    this.#options = options;
    this.#journal = journal;
    this.#sources = sources;
    this.#builds = new Builds(sources.cache, { env: installEnv(options.env, options.passEnv), start: journal.start });
    this.#inherited = inheritedEnv(options.env, options.passEnv);
  }

  async propose(intent: Intent, held: Binding | undefined, signal: AbortSignal): Promise<Proposal> {
    const { dataDir, clusterUid } = this.#options;
    const { project } = await this.#fetch(intent, signal);
    const binding = resolveBinding(intent, project, clusterUid, held);
    if (binding.backend !== AGENT_VOLUME) await this.#tryBackend(intent, binding, signal);
    return { binding, passphrase: await this.#passphraseOf(new Workspace(dataDir, binding), held === undefined) };
  }

  async up(task: Task): Promise<UpResult> {
    const program = await this.#fetch(task.intent, task.signal);
    // It leads to the same state, but its backend's options, such as a region, may be newer.
    const binding = resolveBinding(task.intent, program.project, this.#options.clusterUid, task.binding);
    return { outputs: await up(task, program, this.#builds, await this.#cliFor({ ...task, binding })) };
  }

  async destroy(task: Task): Promise<void> {
    checkCluster(task.binding, this.#options.clusterUid);
    await destroy(task, await this.#cliFor(task));
  }

  async #fetch(intent: Intent, signal: AbortSignal): Promise<FetchedProgram> {
    const tree = await this.#sources.fetch(intent, this.#options.referencesFor(intent.namespace, signal));
    return { tree, project: readProject(tree, intent.spec.repoDir) };
  }

  /** A mistyped backend is found while it can still be corrected. The state's own folder may be another stack's. */
  async #tryBackend(intent: Intent, binding: Binding, signal: AbortSignal): Promise<void> {
    const scratch = await mkdtemp(path.join(this.#options.dataDir, "cache", "partial-"));
    try {
      await inspectState(await this.#cliIn(new Workspace(scratch, binding), intent, undefined, signal));
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }

  async #cliFor({ intent, binding, history, signal }: Task): Promise<PulumiCli> {
    const workspace = new Workspace(this.#options.dataDir, binding);
    // A new passphrase would not open a state that has one.
    const passphrase = await this.#passphraseOf(workspace, !history.deployed);
    return this.#cliIn(workspace, intent, passphrase, signal);
  }

  async #cliIn(
    workspace: Workspace,
    intent: Intent,
    passphrase: string | undefined,
    signal: AbortSignal,
  ): Promise<PulumiCli> {
    const env = { ...this.#inherited, ...placementEnv(intent), ...(await workspace.prepare(this.#options.kubeconfig)) };
    return new PulumiCli({ workspace, journal: this.#journal, env, passphrase, signal });
  }

  /** The one that the agent has made for the state. It makes none if runs are passed one of the user's. */
  #passphraseOf(workspace: Workspace, mayMake: boolean): Promise<string | undefined> {
    const isGiven = "PULUMI_CONFIG_PASSPHRASE" in this.#inherited || "PULUMI_CONFIG_PASSPHRASE_FILE" in this.#inherited;
    return mayMake && !isGiven ? workspace.ensurePassphrase() : workspace.readPassphrase();
  }
}
