// The Node process of one run of a program. It may be started before the engine has said what to run it with.
import { addAbortListener } from "node:events";
import { realpathSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { entryPoint } from "../../lib/platform/installation.ts";
import type { ProcessOptions, ProcessResult, runProcess } from "../../lib/platform/process.ts";
import type { FolderCache } from "../source/folder-cache.ts";
import { LIBRARY } from "./library.ts";
import { findInstalled, usesOwnPackage } from "./packages.ts";
import type { Order, QuickStart } from "./quick-start-hook.ts";

export interface ProgramOptions {
  env: NodeJS.ProcessEnv;
  /** The program is one of the agent's builds: compiled, with its packages behind a link. Otherwise ts-node runs it. */
  isBuilt: boolean;
  start: typeof runProcess;
  /** Where the bytecode of its packages is kept. Without it the program starts as under Pulumi's own host. */
  cache?: Pick<FolderCache, "withSharedFolder">;
}

/** All that must be known to start the process. */
export interface Place {
  programDir: string;
  /** The folder of its @pulumi/pulumi. */
  sdk: string;
  nodeArgs: string[];
}

export type OnOutput = NonNullable<ProcessOptions["onOutput"]>;

/** Code that NODE_OPTIONS loads comes before the hook. It would find no config, and the SDK would remember that. */
const PRELOAD = /(^|[\s"])(-r\b|--(require|import|(experimental[-_])?loader)\b)/;

export function startsQuickly(options: ProgramOptions): options is Required<ProgramOptions> {
  const { STACKFLEET_QUICK_START: wish, NODE_OPTIONS: flags = "" } = options.env;
  return options.cache !== undefined && wish !== "false" && !PRELOAD.test(flags);
}

export function runPlainly(
  place: Place,
  order: Order,
  options: ProgramOptions,
  { signal, onOutput }: { signal: AbortSignal; onOutput: OnOutput },
): Promise<ProcessResult> {
  const args = [...argumentsOf(place, options, []), ...order.args];
  const env = { ...options.env, ...order.env };
  return options.start(process.execPath, args, { cwd: place.programDir, env, signal, onOutput });
}

/** It loads what the SDK needs, and none of the program, and then waits for its one order. */
export class WaitingProcess {
  readonly place: Place;
  readonly #order = Promise.withResolvers<string>();
  readonly #end = new AbortController();
  readonly #result: Promise<ProcessResult>;
  readonly #earlyOutput: Parameters<OnOutput>[] = [];
  #onOutput: OnOutput = (...output) => this.#earlyOutput.push(output);
  #isWaiting = true;

  constructor(place: Place, options: Required<ProgramOptions>) {
    this.place = place;
    const args = argumentsOf(place, options, ["agent/host/quick-start-hook"]);
    // Only stacks that share an install share its bytecode.
    const packages = path.resolve(realpathSync.native(place.sdk), "../..");
    this.#result = options.cache.withSharedFolder({ bytecode: packages }, (folder) =>
      options.start(process.execPath, args, {
        cwd: place.programDir,
        env: {
          ...options.env,
          STACKFLEET_HOOK_SETTINGS: JSON.stringify({ folder, packages, sdk: place.sdk } satisfies QuickStart),
        },
        signal: this.#end.signal,
        input: this.#order.promise,
        onOutput: (...output) => this.#onOutput(...output),
      }),
    );
    this.#result.finally(() => (this.#isWaiting = false)).catch(() => undefined);
  }

  /** False once it has had its order, or has ended without one. */
  get isWaiting(): boolean {
    return this.#isWaiting;
  }

  run(order: Order, { signal, onOutput }: { signal: AbortSignal; onOutput: OnOutput }): Promise<ProcessResult> {
    this.#isWaiting = false;
    const listening = addAbortListener(signal, () => this.#end.abort(signal.reason));
    this.#onOutput = onOutput;
    for (const output of this.#earlyOutput.splice(0)) onOutput(...output);
    if (!signal.aborted) this.#order.resolve(JSON.stringify(order));
    return this.#result.finally(() => listening[Symbol.dispose]());
  }

  /** Returns once the process is gone. */
  async end(): Promise<void> {
    this.#end.abort();
    await this.#result.catch(() => undefined);
  }
}

function argumentsOf({ programDir, sdk, nodeArgs }: Place, { isBuilt }: ProgramOptions, hooks: string[]): string[] {
  const needsLibrary = !isBuilt && findInstalled(programDir, LIBRARY) === undefined;
  const required = ["agent/host/plain-errors-hook", ...hooks, ...(needsLibrary ? ["agent/host/library-hook"] : [])];
  return [
    // A package's __dirname is then under the stack's fixed path, and not under an install that the next lock file replaces.
    ...(isBuilt ? ["--preserve-symlinks", "--preserve-symlinks-main"] : []),
    ...(isBuilt && usesOwnPackage(programDir)
      ? [`--import=${pathToFileURL(entryPoint("agent/host/own-packages-hook")).href}`]
      : []),
    ...required.map((hook) => `--require=${entryPoint(hook)}`),
    ...nodeArgs,
    path.join(sdk, "cmd", "run", "index.js"),
  ];
}
