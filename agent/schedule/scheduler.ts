import { createReadStream } from "node:fs";
import { FleetError } from "../../lib/model/errors.ts";
import type { Assignment, Intent } from "../../lib/model/intent.ts";
import type { InventoryEntry } from "../../lib/model/inventory.ts";
import type { Preview } from "../../lib/model/preview.ts";
import type { Report, Run } from "../../lib/model/report.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { Copier } from "../copies/copier.ts";
import type { DriftMonitor } from "../drift/monitor.ts";
import type { LinkedStacks } from "../link/linked-stacks.ts";
import type { HealthMonitor } from "../watch/health.ts";
import { describeCreates } from "./advice.ts";
import type { DiskRoom } from "./disk-room.ts";
import { HeldStack } from "./held-stack.ts";
import { Reconciler } from "./reconciler.ts";
import { RecordStore } from "./record-store.ts";
import {
  closeInterruptedRun,
  inventoryEntryOf,
  isSameRequest,
  markCreatesChecked,
  newRecord,
  runsOf,
  type StackRecord,
} from "./record.ts";
import { latestLogFile } from "./run-log.ts";
import type { Runner, Target } from "./runner.ts";

export interface SchedulerOptions {
  /** Where the records are kept. */
  folder: string;
  runner: Runner;
  concurrency: number;
  log: Logger;
  /** The wait before the first retry. Default: a second. */
  firstRetryMs?: number;
  /** Default: true. See `setLeading`. */
  isLeading?: boolean;
  onRunEnd?: (run: Run) => void;
  /** Absent: no report has health. It stops with the scheduler. */
  health?: HealthMonitor;
  /** The same for drift. */
  drift?: DriftMonitor;
  /** Absent: runs start however full the disk is. */
  disk?: DiskRoom;
  /** Absent: no state is restored. */
  copier?: Pick<Copier, "restoreFor">;
}

/** Holds the agent's stacks: takes assignments from whoever has them, and gives reports and logs back. */
export class Scheduler implements LinkedStacks {
  readonly #stacks = new Map<string, HeldStack>();
  readonly #listeners = new Set<(uid: string, report: Report) => void>();
  readonly #store: RecordStore;
  readonly #runner: Runner;
  readonly #reconciler: Reconciler;
  readonly #health: HealthMonitor | undefined;
  readonly #drift: DriftMonitor | undefined;
  readonly #copier: SchedulerOptions["copier"];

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
    this.#runner = options.runner;
    this.#health = options.health;
    this.#drift = options.drift;
    this.#copier = options.copier;
    this.#drift?.setLeading(options.isLeading ?? true);
    this.#reconciler = new Reconciler({ ...options, store: this.#store, firstRetryMs, onRunEnd });
  }

  async assign(assignments: Assignment[]): Promise<void> {
    const malformed = assignments.find(({ uid }) => !/^\w[-\w]*$/.test(uid));
    if (malformed) throw new FleetError("invalid", `"${malformed.uid}" is not the uid of a stack.`);
    const fromHub = assignments.filter(({ isFromCluster }) => !isFromCluster);
    if (this.#copier && fromHub.length > 0) await this.#copier.restoreFor(fromHub);
    const writes = assignments.map((assignment) => {
      const held = this.#stacks.get(assignment.uid);
      const stack = held ?? this.#hold(newRecord(assignment));
      const before = held?.record.assignment;
      const isRepeat = before?.tag === assignment.tag && isSameRequest(before, assignment);
      if (!isRepeat) this.#reconciler.assign(stack, assignment);
      return stack.save();
    });
    await Promise.all(writes);
  }

  async forget(uids: string[]): Promise<void> {
    for (const uid of uids) {
      const stack = this.#stacks.get(uid);
      await stack?.settled();
      if (stack?.record.report?.phase === "Deleted") await this.#remove(uid);
    }
  }

  /**
   * For an agent that does not lead, once another has. What it knows may be old: a retry would roll a stack back, or revive
   * a deleted one. The hub sends those that still exist again. Nothing is reported, and no state is touched.
   */
  async dropHubStacks(): Promise<void> {
    const outdated = [...this.#stacks.values()].filter(
      ({ record }) => !record.assignment.isFromCluster && !record.ended,
    );
    await this.#reconciler.drop(outdated);
    for (const { uid } of outdated) for (const monitor of [this.#health, this.#drift]) monitor?.release(uid);
    for (const stack of outdated) {
      await stack.settled();
      await this.#remove(stack.uid);
    }
  }

  *inventory(): Iterable<InventoryEntry> {
    for (const { saved } of this.#stacks.values()) if (saved) yield inventoryEntryOf(saved);
  }

  uids(): Iterable<string> {
    return [...this.#stacks.keys()];
  }

  /** The latest one, also from before a restart. */
  assignment(uid: string): Assignment | undefined {
    return this.#stacks.get(uid)?.record.assignment;
  }

  report(uid: string): Report | undefined {
    return this.#stacks.get(uid)?.saved?.report;
  }

  async outputsBlob(uid: string): Promise<Uint8Array | undefined> {
    const digest = this.report(uid)?.outputsBlob;
    return digest === undefined ? undefined : this.#store.readOutputs(uid, digest);
  }

  objectIdOf(uid: string): string | undefined {
    const assignment = this.assignment(uid);
    return assignment?.isFromCluster && assignment.id;
  }

  onReport(listener: (uid: string, report: Report) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async *readLog(uid: string, follow: boolean, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const stack = this.#find(uid);
    const live = this.#reconciler.liveLogOf(stack);
    const file = latestLogFile(this.#store.logFolderOf(uid));
    if (live && follow) yield* live.follow(signal);
    else if (file) yield* createReadStream(file, { signal }) as AsyncIterable<Buffer>;
    else throw new FleetError("not-found", `${stack.record.assignment.id} has not run yet, so it has no log.`);
  }

  async history(uid: string): Promise<Run[]> {
    const stack = this.#find(uid);
    await stack.settled();
    return runsOf(stack.record);
  }

  async exportState(uid: string, signal: AbortSignal): Promise<Uint8Array> {
    return withTarget(this.#find(uid).record, signal, (target) => this.#runner.exportState(target));
  }

  async preview(uid: string, intent: Intent, signal: AbortSignal): Promise<Preview> {
    return withTarget(this.#find(uid).record, signal, (target) => this.#runner.preview({ ...target, intent }));
  }

  async cancel(uid: string): Promise<void> {
    const stack = this.#find(uid);
    await this.#reconciler.cancel(stack);
    await stack.save();
  }

  /** Does nothing if that run has ended. */
  async cancelRun(uid: string, runId: string): Promise<void> {
    const { id, result } = this.#find(uid).record.lastRun ?? {};
    if (id === runId && result === "running") await this.cancel(uid);
  }

  /** Interrupted creates hold a stack as a lock does, and are given up by the same question and answer. */
  async unlock(uid: string, confirmed: string | undefined, signal: AbortSignal): Promise<string> {
    const stack = this.#find(uid);
    const { record } = stack;
    const isOnCreates = record.failure?.reason === "PendingOperations";
    const description = isOnCreates
      ? describeCreates(record.history.pendingCreates?.urns ?? [])
      : await withTarget(record, signal, (target) => this.#runner.unlock(target, confirmed));
    if (description !== "" && description !== confirmed) return description;
    if (isOnCreates) markCreatesChecked(record);
    if (isOnCreates || record.failure?.reason === "StackLocked") this.#reconciler.retryNow(stack);
    await stack.save();
    return "";
  }

  /** While it does not lead, it starts no attempt. Those under way are interrupted when it loses the lead. */
  setLeading(isLeading: boolean): void {
    this.#drift?.setLeading(isLeading);
    this.#reconciler.setLeading(isLeading);
    if (!isLeading || !this.#drift) return;
    for (const stack of this.#stacks.values())
      if (stack.record.report?.phase === "Ready") this.#reconciler.restate(stack);
  }

  /** Starts nothing more, gives the runs under way `graceMs` to finish, interrupts the rest, and waits for them. */
  async stop(graceMs: number): Promise<void> {
    await Promise.all([this.#reconciler.stop(graceMs), this.#drift?.stop()]);
    await this.#health?.stop();
    await Promise.all([...this.#stacks.values()].map((stack) => stack.settled()));
  }

  #remove(uid: string): Promise<void> {
    this.#stacks.delete(uid);
    return this.#store.remove(uid);
  }

  #find(uid: string): HeldStack {
    const stack = this.#stacks.get(uid);
    if (!stack) throw new FleetError("not-found", "The agent has not been given this stack.");
    return stack;
  }

  #hold(record: StackRecord): HeldStack {
    const stack = new HeldStack(record, this.#store, {
      onReport: (report) => {
        for (const listener of this.#listeners) listener(report.uid, report);
      },
      healthOf: (held, { phase }) => this.#health?.assess(held, phase, () => this.#reconciler.restate(held)),
      driftOf: (held, status) => this.#drift?.assess(held, status, () => this.#reconciler.restate(held)),
    });
    this.#stacks.set(stack.uid, stack);
    return stack;
  }
}

async function withTarget<Result>(
  { assignment, binding = assignment.binding }: StackRecord,
  signal: AbortSignal,
  use: (target: Target) => Promise<Result>,
): Promise<Result> {
  if (!binding) throw new FleetError("not-found", `${assignment.id} has not run yet, so it has no state.`);
  const over = new AbortController();
  try {
    return await use({ intent: assignment.intent, binding, signal: AbortSignal.any([signal, over.signal]) });
  } finally {
    over.abort();
  }
}
