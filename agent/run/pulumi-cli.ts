import { rm } from "node:fs/promises";
import path from "node:path";
import { stateKey } from "../../lib/model/intent.ts";
import type { ProcessResult } from "../../lib/platform/process.ts";
import { StackFailure, type ActiveRun } from "../schedule/runner.ts";
import { describeBackend } from "./binding.ts";
import { readEvents, type OperationEvents } from "./events.ts";
import { cliError, explainFailure, withoutPluginNoise } from "./explain.ts";
import type { Journal } from "./journal.ts";
import { describeLocks, locksIn, type StateLock } from "./locks.ts";
import type { Workspace } from "./workspace.ts";

/** How long an interrupted CLI gets to finish its steps, save the state and unlock it. */
const INTERRUPT_GRACE_MS = 10_000;

export interface PulumiCliOptions {
  workspace: Workspace;
  journal: Journal;
  /** The environment of the program, to which the CLI's own settings are added. */
  env: NodeJS.ProcessEnv;
  passphrase: string | undefined;
  signal: AbortSignal;
}

/** The Pulumi CLI, for one stack during one attempt. Its methods take the folder of the Pulumi.yaml. */
export class PulumiCli {
  readonly workspace: Workspace;
  readonly hasOwnPassphrase: boolean;
  readonly #options: PulumiCliOptions;
  readonly #state: string;

  constructor(options: PulumiCliOptions) {
    this.workspace = options.workspace;
    this.hasOwnPassphrase = options.passphrase !== undefined;
    this.#options = options;
    this.#state = stateKey(options.workspace.binding);
  }

  /** Runs a command that takes no lock, and leaves its failure to the caller. */
  query(cwd: string, args: string[]): Promise<ProcessResult> {
    const { journal, signal } = this.#options;
    return journal.start("pulumi", this.#withFlags(args), { cwd, env: this.#env(), signal });
  }

  /** Runs a command that takes the state's lock but runs no program. */
  async change(cwd: string, args: string[], run: ActiveRun): Promise<void> {
    const { exitCode, tail } = await this.#runLocking(cwd, args, this.#env(), run);
    if (exitCode !== 0) throw this.backendFailure(tail);
  }

  /** Runs `up` or `destroy`, with Node programs under the agent's own host. */
  async operate(cwd: string, operation: "up" | "destroy", run: ActiveRun): Promise<OperationEvents> {
    const { journal, env, signal } = this.#options;
    const eventLog = path.join(this.workspace.temporary, "events.jsonl");
    const args = [operation, "--yes", "--skip-preview", "--suppress-progress", `--event-log=${eventLog}`];
    // Its stubs take some megabytes, which an agent that has run nothing need not hold.
    const { startLanguageHost } = await import("../host/server.ts");
    const host = await startLanguageHost({ env, isBuilt: true, start: journal.start }, signal);
    const hostEnv = { ...this.#env(), PULUMI_DEBUG_COMMANDS: "true", PULUMI_DEBUG_LANGUAGES: `nodejs:${host.port}` };
    let result: ProcessResult;
    let events: OperationEvents;
    try {
      result = await this.#runLocking(cwd, args, hostEnv, run);
    } finally {
      await host.stop();
      // An operation that was interrupted may have made changes too.
      events = await readEvents(eventLog);
      await rm(eventLog, { force: true });
      if (events.changes) run.setChanges(events.changes);
    }
    if (result.exitCode === 0) return events;
    const failed = { errors: events.errors, output: result.tail, sourceDir: this.workspace.source };
    throw explainFailure(operation === "up" ? "UpdateFailed" : "DestroyFailed", failed);
  }

  backendFailure(output: string): StackFailure {
    const locks = locksIn(output);
    if (locks.length > 0) return new StackFailure("passing", "StackLocked", describeLocks(locks));
    const message = `The backend ${describeBackend(this.workspace.binding.backend)} failed: ${cliError(output)}`;
    return new StackFailure("passing", "BackendUnavailable", message);
  }

  async #runLocking(cwd: string, args: string[], env: NodeJS.ProcessEnv, run: ActiveRun): Promise<ProcessResult> {
    const { journal, signal } = this.#options;
    const onOutput = (text: string): void => run.log(withoutPluginNoise(text));
    const options = { cwd, env, signal, graceMs: INTERRUPT_GRACE_MS, onOutput };
    const start = (): Promise<ProcessResult> => journal.start("pulumi", this.#withFlags(args), options, this.#state);
    let result = await start();
    const locks = result.exitCode === 0 ? [] : locksIn(result.tail);
    if (locks.length > 0 && locks.every((lock) => journal.leftBehind(this.#state, lock))) {
      run.log("The lock was left by a run of this agent that is dead. Clearing it.\n");
      await this.#clear(cwd, locks);
      result = await start();
    }
    if (result.exitCode === 0) journal.forgetDead(this.#state);
    return result;
  }

  async #clear(cwd: string, locks: StateLock[]): Promise<void> {
    // `cancel` needs the stack to exist, which after an interrupted `stack init` or `stack rm` it may not.
    if (locks.every(({ url }) => url.startsWith("file:///"))) {
      for (const { url } of locks) await rm(new URL(url), { force: true });
      return;
    }
    const { exitCode, tail } = await this.query(cwd, ["cancel", "--yes"]);
    if (exitCode !== 0) throw this.backendFailure(tail);
  }

  #withFlags(args: string[]): string[] {
    return [...args, `--stack=${this.workspace.binding.stack}`, "--non-interactive", "--color=never"];
  }

  #env(): NodeJS.ProcessEnv {
    const { env, passphrase } = this.#options;
    return {
      // The CLI writes the user's name into locks, and fails in a container whose uid has none.
      USER: "stackfleet",
      ...env,
      ...(passphrase !== undefined && { PULUMI_CONFIG_PASSPHRASE: passphrase }),
      PULUMI_BACKEND_URL: this.workspace.backendUrl,
      PULUMI_SKIP_UPDATE_CHECK: "true",
      // The stack's file is written afresh for each run, and the state keeps the salt.
      PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER: "true",
    };
  }
}
