import { rm } from "node:fs/promises";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { AGENT_VOLUME, stateKey } from "../../lib/model/intent.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import type { ProcessOptions, ProcessResult } from "../../lib/platform/process.ts";
import { timeStep } from "../measures.ts";
import { StackFailure, type ActiveRun } from "../schedule/runner.ts";
import type { FolderCache } from "../source/folder-cache.ts";
import { isService } from "./backend.ts";
import { describeBackend } from "./binding.ts";
import { readEvents, type OperationEvents } from "./events.ts";
import { cliError, explainFailure, withoutPluginNoise } from "./explain.ts";
import { operationFlags, type Operation } from "./flags.ts";
import type { Journal } from "./journal.ts";
import { describeLocks, locksIn, type StateLock } from "./locks.ts";
import { startNodeHost } from "./node-host.ts";
import { passphraseFailure } from "./passphrase.ts";
import type { Redactor } from "./redactor.ts";
import type { StateResource, Step } from "./resources.ts";
import { keyOf, withPlaintexts } from "./state-secrets.ts";
import type { SecretsProvider } from "./state.ts";
import type { Turns } from "./turns.ts";
import { trimHistory } from "./volume-history.ts";
import type { Workspace } from "./workspace.ts";

/** How long an interrupted CLI gets to finish its steps, save the state and unlock it. */
const INTERRUPT_GRACE_MS = 10_000;
/** The CLI prints its headline once it has the lock. A service is asked only then, and anything after it means yes. */
const HAS_LOCK = /^(Updating|Destroying|Refreshing|Previewing \w+) \(/m;
const HAS_SERVICES_LOCK = new RegExp(`${HAS_LOCK.source}.*\\n\\s*\\S`, "m");
/** It comes before anything of the program's. */
const PERMALINK = /^View Live: (https?:\/\/\S+)\n/m;
const OPENING_CHARACTERS = 64 * 1024;

/** An operation that ran and failed, with the steps that it got to. */
export class OperationFailure extends StackFailure {
  readonly steps: Step[];

  constructor({ kind, reason, message }: StackFailure, steps: Step[]) {
    super(kind, reason, message);
    this.steps = steps;
  }
}

export interface PulumiCliOptions {
  workspace: Workspace;
  journal: Journal;
  turns: Turns;
  cache: FolderCache;
  redactor: Redactor;
  /** The binding's backend, with any credentials. */
  backend: string;
  /** The environment of the program, to which the CLI's own settings are added. */
  env: NodeJS.ProcessEnv;
  /** The agent's own, which a Node program does not see. */
  passphrase?: string;
  signal: AbortSignal;
}

/** The Pulumi CLI, for one stack during one attempt. Its methods take the folder of the Pulumi.yaml. */
export class PulumiCli {
  readonly workspace: Workspace;
  readonly env: NodeJS.ProcessEnv;
  readonly hasOwnPassphrase: boolean;
  readonly #options: PulumiCliOptions;
  readonly #state: string;

  constructor(options: PulumiCliOptions) {
    this.workspace = options.workspace;
    this.env = options.env;
    this.hasOwnPassphrase = options.passphrase !== undefined;
    this.#options = options;
    this.#state = stateKey(options.workspace.binding);
  }

  withPassphrase(passphrase: string | undefined): PulumiCli {
    return new PulumiCli({ ...this.#options, passphrase });
  }

  withVariables(variables: NodeJS.ProcessEnv): PulumiCli {
    return new PulumiCli({ ...this.#options, env: { ...this.env, ...variables } });
  }

  /** Resources of the state with their secrets in clear, if that takes no process: when a passphrase encrypts them. */
  async reveal(
    resources: StateResource[],
    provider: SecretsProvider | undefined,
  ): Promise<StateResource[] | undefined> {
    const [passphrase, salt] = [this.#env().PULUMI_CONFIG_PASSPHRASE, provider?.state?.salt];
    if (provider?.type !== "passphrase" || passphrase === undefined || salt === undefined) return undefined;
    const key = await keyOf(passphrase, salt);
    return key && withPlaintexts(resources, key);
  }

  /** Runs a command that takes no lock, and leaves its failure to the caller. */
  query(cwd: string, args: string[], input?: string): Promise<ProcessResult> {
    const { journal, signal } = this.#options;
    return journal.start("pulumi", this.#withFlags(args), { cwd, env: this.#env(), signal, input });
  }

  /** The same for one that tries the lock and changes nothing. The caller has the state's turn. */
  probeLock(cwd: string, args: string[]): Promise<ProcessResult> {
    const { journal, signal } = this.#options;
    return journal.start("pulumi", this.#withFlags(args), { cwd, env: this.#env(), signal }, this.#state);
  }

  /** Runs a command that takes the state's lock but runs no program. */
  async change(cwd: string, args: string[], run: ActiveRun): Promise<void> {
    const { exitCode, tail } = await this.#runLocking(cwd, args, this.#env(), run);
    if (exitCode !== 0) throw this.backendFailure(tail);
  }

  /** Runs an operation with the spec's flags, and Node programs under the agent's own host. */
  async operate(
    cwd: string,
    operation: Operation,
    spec: RunSpec,
    run: ActiveRun,
    flags = operationFlags(operation, spec),
  ): Promise<OperationEvents> {
    const { workspace, journal, cache, env, redactor, signal } = this.#options;
    const eventLog = path.join(this.workspace.temporary, "events.jsonl");
    const args = [operation, ...flags, "--suppress-progress", `--event-log=${eventLog}`];
    const cliEnv = { ...this.#env(), PULUMI_DEBUG_COMMANDS: "true" };
    const runsProgram = operation === "up" || operation === "preview";
    const host = await startNodeHost(
      { workspace, programEnv: env, cliEnv, start: journal.start, cache, runsProgram },
      signal,
    );
    let result: ProcessResult;
    let events: OperationEvents;
    try {
      result = await timeStep(operation, () => this.#runLocking(cwd, args, host.cliEnv, run));
    } finally {
      await host.stop();
      // An operation that was interrupted may have made changes too.
      events = await readEvents(eventLog);
      await rm(eventLog, { force: true });
      if (events.changes) run.setChanges(events.changes);
      await trimHistory(this.workspace);
    }
    if (result.exitCode === 0) {
      if (events.changes) return events;
      // A plan or outputs that are cut short would pass for whole ones.
      throw new StackFailure("passing", "AgentError", "Pulumi's event log has no end. The disk may have been full.");
    }
    const reason = operation === "destroy" ? "DestroyFailed" : spec.preview ? "PreviewFailed" : "UpdateFailed";
    const { exitCode, tail: output } = result;
    const failed = { ...events, exitCode, output, sourceDir: this.workspace.source, redact: redactor.redact };
    throw (
      passphraseFailure(output, this.workspace) ?? new OperationFailure(explainFailure(reason, failed), events.steps)
    );
  }

  /** Removes these locks of a file backend. Any other backend loses all that it has. */
  async clearLocks(cwd: string, locks: StateLock[]): Promise<void> {
    // `cancel` needs the stack to exist, which after an interrupted `stack init` or `stack rm` it may not.
    if (locks.length > 0 && locks.every(({ url }) => url.startsWith("file:///"))) {
      for (const { url } of locks) await rm(new URL(url), { force: true });
      return;
    }
    const { exitCode, tail } = await this.query(cwd, ["cancel", "--yes"]);
    if (exitCode !== 0) throw this.backendFailure(tail);
  }

  backendFailure(output: string): StackFailure {
    const locks = locksIn(output);
    if (locks.length > 0) return new StackFailure("passing", "StackLocked", describeLocks(locks));
    const message = `The backend ${describeBackend(this.workspace.binding.backend)} failed: ${cliError(output)}`;
    return passphraseFailure(output, this.workspace) ?? new StackFailure("passing", "BackendUnavailable", message);
  }

  async #runLocking(cwd: string, args: string[], env: NodeJS.ProcessEnv, run: ActiveRun): Promise<ProcessResult> {
    const { journal } = this.#options;
    let result = await this.#runInTurn(cwd, args, env, run);
    const locks = result.exitCode === 0 ? [] : locksIn(result.tail);
    if (locks.length > 0 && locks.every((lock) => journal.leftBehind(this.#state, lock))) {
      run.log("The lock was left by a run of this agent that is dead. Clearing it.\n");
      await this.clearLocks(cwd, locks);
      result = await this.#runInTurn(cwd, args, env, run);
    }
    // A preview takes no lock, so its success says nothing about them.
    if (result.exitCode === 0 && !args.some((arg) => /^(preview|--preview-only)$/.test(arg))) {
      journal.forgetDead(this.#state);
    }
    return result;
  }

  async #runInTurn(cwd: string, args: string[], env: NodeJS.ProcessEnv, run: ActiveRun): Promise<ProcessResult> {
    const { journal, turns, redactor, signal } = this.#options;
    const streams = { stdout: redactor.stream(), stderr: redactor.stream() };
    const endTurn = await turns.take(this.#state, signal);
    const onService = isService(this.workspace.binding.backend);
    let opening: string | undefined = "";
    const onOutput: ProcessOptions["onOutput"] = (text, stream) => {
      run.log(withoutPluginNoise(streams[stream].write(text)));
      if (stream !== "stdout" || opening === undefined) return;
      opening += text;
      if ((onService ? HAS_SERVICES_LOCK : HAS_LOCK).test(opening)) {
        turns.setOperating(this.#state, true);
        endTurn();
      }
      const permalink = onService ? PERMALINK.exec(opening)?.[1] : undefined;
      if (permalink !== undefined) run.setPermalink(permalink);
      if (permalink !== undefined || opening.length > OPENING_CHARACTERS) opening = undefined;
    };
    try {
      const options = { cwd, env, signal, graceMs: INTERRUPT_GRACE_MS, onOutput };
      return await journal.start("pulumi", this.#withFlags(args), options, this.#state);
    } finally {
      turns.setOperating(this.#state, false);
      endTurn();
      run.log(streams.stdout.end() + streams.stderr.end());
    }
  }

  #withFlags(args: string[]): string[] {
    const end = args.includes("--") ? args.indexOf("--") : args.length;
    return args.toSpliced(end, 0, `--stack=${this.workspace.binding.stack}`, "--non-interactive", "--color=never");
  }

  #env(): NodeJS.ProcessEnv {
    const { env, backend, passphrase } = this.#options;
    return {
      // The CLI writes the user's name into locks, and fails in a container whose uid has none.
      USER: "stackfleet",
      ...env,
      ...(passphrase !== undefined && { PULUMI_CONFIG_PASSPHRASE: passphrase }),
      PULUMI_BACKEND_URL: backend === AGENT_VOLUME ? pathToFileURL(this.workspace.volumeBackend).href : backend,
      PULUMI_SKIP_UPDATE_CHECK: "true",
      // For the commands that find no stack's file, or one that names no secrets provider.
      PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER: "true",
    };
  }
}
