import { createReadStream } from "node:fs";
import { FleetError } from "../../lib/model/errors.ts";
import type { Assignment } from "../../lib/model/intent.ts";
import type { InventoryEntry } from "../../lib/model/inventory.ts";
import type { Report, Run } from "../../lib/model/report.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { LinkedStacks } from "../link/linked-stacks.ts";
import { HeldStack } from "./held-stack.ts";
import { Reconciler } from "./reconciler.ts";
import { RecordStore } from "./record-store.ts";
import { closeInterruptedRun, newRecord, type StackRecord } from "./record.ts";
import { latestLogFile } from "./run-log.ts";
import type { Runner } from "./runner.ts";

export interface SchedulerOptions {
  /** Where the records are kept. */
  folder: string;
  runner: Runner;
  concurrency: number;
  log: Logger;
  /** The wait before the first retry. Default: a second. */
  firstRetryMs?: number;
  onRunEnd?: (run: Run) => void;
}

/** Holds the agent's stacks: takes assignments from whoever has them, and gives reports and logs back. */
export class Scheduler implements LinkedStacks {
  readonly #stacks = new Map<string, HeldStack>();
  readonly #listeners = new Set<(uid: string) => void>();
  readonly #store: RecordStore;
  readonly #reconciler: Reconciler;

  /** Takes up the stacks on disk where the last agent left them. */
  static async open(options: SchedulerOptions): Promise<Scheduler> {
    const scheduler = new Scheduler(options);
    const stacks = (await scheduler.#store.loadAll()).map((record) => {
      const stack = scheduler.#hold({ ...record });
      stack.saved = record;
      closeInterruptedRun(stack.record);
      return stack;
    });
    scheduler.#reconciler.resume(stacks);
    return scheduler;
  }

  private constructor({ folder, firstRetryMs = 1000, onRunEnd = () => undefined, ...options }: SchedulerOptions) {
    this.#store = new RecordStore(folder);
    this.#reconciler = new Reconciler({ ...options, store: this.#store, firstRetryMs, onRunEnd });
  }

  async assign(assignments: Assignment[]): Promise<void> {
    const malformed = assignments.find(({ uid }) => !/^\w[-\w]*$/.test(uid));
    if (malformed) throw new FleetError("invalid", `"${malformed.uid}" is not the uid of a stack.`);
    const writes = assignments.map((assignment) => {
      const held = this.#stacks.get(assignment.uid);
      const stack = held ?? this.#hold(newRecord(assignment));
      if (held?.record.assignment.tag !== assignment.tag) this.#reconciler.assign(stack, assignment);
      return stack.save();
    });
    await Promise.all(writes);
  }

  async forget(uids: string[]): Promise<void> {
    for (const uid of uids) {
      const stack = this.#stacks.get(uid);
      await stack?.settled();
      if (stack?.record.report?.phase !== "Deleted") continue;
      this.#stacks.delete(uid);
      await this.#store.remove(uid);
    }
  }

  *inventory(): Iterable<InventoryEntry> {
    for (const { uid, saved } of this.#stacks.values()) {
      if (saved) yield { uid, assignmentTag: saved.assignment.tag, reportTag: saved.report?.tag ?? "" };
    }
  }

  report(uid: string): Report | undefined {
    return this.#stacks.get(uid)?.saved?.report;
  }

  async outputsBlob(uid: string): Promise<Uint8Array | undefined> {
    const digest = this.report(uid)?.outputsBlob;
    return digest === undefined ? undefined : this.#store.readOutputs(uid, digest);
  }

  objectIdOf(uid: string): string | undefined {
    const assignment = this.#stacks.get(uid)?.record.assignment;
    return assignment?.isFromCluster && assignment.id;
  }

  onReport(listener: (uid: string) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async *readLog(uid: string, follow: boolean, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const stack = this.#stacks.get(uid);
    if (!stack) throw new FleetError("not-found", "The agent has not been given this stack.");
    const live = this.#reconciler.liveLogOf(stack);
    const file = latestLogFile(this.#store.logFolderOf(uid));
    if (live && follow) yield* live.follow(signal);
    else if (file) yield* createReadStream(file, { signal }) as AsyncIterable<Buffer>;
    else throw new FleetError("not-found", `${stack.record.assignment.id} has not run yet, so it has no log.`);
  }

  /** Starts nothing more, gives the runs under way `graceMs` to finish, interrupts the rest, and waits for them. */
  async stop(graceMs: number): Promise<void> {
    await this.#reconciler.stop(graceMs);
    await Promise.all([...this.#stacks.values()].map((stack) => stack.settled()));
  }

  #hold(record: StackRecord): HeldStack {
    const stack = new HeldStack(record, this.#store, (uid) => {
      for (const listener of this.#listeners) listener(uid);
    });
    this.#stacks.set(stack.uid, stack);
    return stack;
  }
}
