// A scheduler on a real disk, around a runner whose operations end when the test says so.
import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import type { TestContext } from "node:test";
import type { DriftMonitor } from "../../agent/drift/monitor.ts";
import type { ActiveRun, Outputs, Roster, Runner, Target, Task, UpResult } from "../../agent/schedule/runner.ts";
import { Scheduler } from "../../agent/schedule/scheduler.ts";
import { HealthMonitor, type Workloads } from "../../agent/watch/health.ts";
import { AGENT_VOLUME, type Intent } from "../../lib/model/intent.ts";
import type { Run } from "../../lib/model/report.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { makeTemporaryFolder } from "./cleanup.ts";
import { eventually } from "./poll.ts";

export interface Operation {
  kind: Run["operation"];
  task: Task;
  run: ActiveRun;
  succeed: (outputs?: Outputs) => void;
  fail: (error: unknown) => void;
}

export interface ScriptedAgentOptions {
  concurrency?: number;
  firstRetryMs?: number;
  ownership?: Roster;
  /** Makes them for each start. Absent: no report has health. */
  workloads?: () => Workloads;
}

export class ScriptedAgent implements Runner {
  readonly folder: string;
  readonly ownership: Roster | undefined;
  readonly operations: Operation[] = [];
  stacks!: Scheduler;
  /** Called as each operation starts. By default it succeeds at once. */
  script = (operation: Operation): void => operation.succeed();
  /** Called before each operation, which it can refuse by throwing. */
  check: (task: Task) => void = () => undefined;
  /** What `up` takes for the source's fingerprint. */
  fingerprint: string | undefined;
  /** Makes one for each later start. */
  drift: (() => DriftMonitor) | undefined;
  /** The description of the lock on every stack's state. */
  lock = "";
  readonly #settings: { concurrency: number; firstRetryMs: number };
  readonly #workloads: ScriptedAgentOptions["workloads"];

  static async start(t: TestContext, options: ScriptedAgentOptions = {}): Promise<ScriptedAgent> {
    const agent = new ScriptedAgent(await makeTemporaryFolder("scheduler"), options);
    await agent.open();
    t.after(async () => {
      await agent.stacks.stop(0);
      await rm(agent.folder, { recursive: true });
    });
    return agent;
  }

  private constructor(
    folder: string,
    { concurrency = 2, firstRetryMs = 1, ownership, workloads }: ScriptedAgentOptions,
  ) {
    this.#workloads = workloads;
    this.folder = folder;
    this.ownership = ownership;
    this.#settings = { concurrency, firstRetryMs };
  }

  async open(isLeading = true): Promise<void> {
    const log = createLogger("agent", "silent");
    const health = this.#workloads && new HealthMonitor(this.#workloads());
    this.stacks = await Scheduler.open({
      folder: this.folder,
      runner: this,
      log,
      isLeading,
      health,
      drift: this.drift?.(),
      ...this.#settings,
    });
  }

  async restart(): Promise<void> {
    await this.stacks.stop(0);
    await this.open();
  }

  /** From now on, operations wait for the test. */
  holdOperations(): void {
    this.script = () => undefined;
  }

  /** Waits for the operation with this number, counted from 1. */
  operation(number: number): Promise<Operation> {
    const find = () => this.operations[number - 1] ?? assert.fail(`Operation ${number} has not started.`);
    return eventually(find, { intervalMs: 2 });
  }

  propose(intent: Intent) {
    const binding = { clusterUid: "cluster-uid", backend: AGENT_VOLUME, project: "app", stack: intent.pulumiStack };
    return Promise.resolve({ binding, passphrase: `passphrase of ${intent.pulumiStack}` });
  }

  async up(task: Task): Promise<UpResult> {
    const { fingerprint } = this;
    task.setProject({ name: "app", runtime: "yaml" });
    if (fingerprint !== undefined && fingerprint === task.appliedFingerprint) return { fingerprint };
    const { preview } = task.intent.spec;
    const outputs = await this.#operate(preview ? "preview" : "up", task);
    return preview ? { fingerprint } : { outputs, fingerprint };
  }

  exportState({ binding }: Target): Promise<Uint8Array> {
    return Promise.resolve(Buffer.from(`state of ${binding.stack}`));
  }

  preview(): never {
    assert.fail("The scheduler starts no preview by itself.");
  }

  unlock(_target: Target, confirmed: string | undefined): Promise<string> {
    const { lock } = this;
    if (confirmed === lock) this.lock = "";
    return Promise.resolve(lock);
  }

  async destroy(task: Task): Promise<void> {
    await this.#operate("destroy", task);
  }

  async #operate(kind: Operation["kind"], task: Task): Promise<Outputs> {
    this.check(task);
    const run = task.beginRun(kind);
    if (kind !== "preview") await run.remember({ touched: true, deployed: true });
    task.signal.throwIfAborted();
    return new Promise((resolve, fail) => {
      task.signal.addEventListener("abort", () => fail(new Error("aborted")));
      const operation = { kind, task, run, succeed: (outputs: Outputs = { masked: {} }) => resolve(outputs), fail };
      this.operations.push(operation);
      this.script(operation);
    });
  }
}
