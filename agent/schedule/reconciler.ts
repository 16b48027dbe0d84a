import { FleetError } from "../../lib/model/errors.ts";
import type { Assignment } from "../../lib/model/intent.ts";
import { urnsToRepair } from "../drift/memory.ts";
import { queueWaitSeconds } from "../measures.ts";
import { Attempt, type AttemptContext } from "./attempt.ts";
import { Claims } from "./claims.ts";
import { decide, statusOf, wantedBinding, type Status, type Work } from "./decide.ts";
import { MAX_TIMER_MS } from "./failure.ts";
import type { HeldStack } from "./held-stack.ts";
import { isSameRequest, takeAssignment, type StackRecord } from "./record.ts";
import type { RunLog } from "./run-log.ts";
import { StackFailure } from "./runner.ts";

const SAVE_RETRY_MS = 5000;

type Timers = Map<HeldStack, NodeJS.Timeout>;
/** In order, each with the time at which it joined. */
type Queue = Map<HeldStack, number>;

export interface ReconcilerOptions extends AttemptContext {
  concurrency: number;
  isLeading?: boolean;
}

/**
 * Moves each stack towards its assignment. It keeps stacks and not events, and decides afresh after each attempt:
 * so a stack has one attempt at a time, and any number of changes during one cause one more.
 */
export class Reconciler {
  readonly #context: ReconcilerOptions;
  readonly #claims = new Claims();
  // A stack is in at most one of these six.
  readonly #active = new Map<HeldStack, { attempt: Attempt; done: Promise<void> }>();
  readonly #queued: Queue = new Map();
  /** Resyncs that are due. They take only the slots that nothing else wants. */
  readonly #queuedResyncs: Queue = new Map();
  readonly #blocked = new Set<HeldStack>();
  readonly #backingOff: Timers = new Map();
  readonly #resting: Timers = new Map();
  #isLeading: boolean;
  #isStopping = false;

  constructor(context: ReconcilerOptions) {
    this.#context = context;
    this.#isLeading = context.isLeading ?? true;
  }

  resume(stacks: HeldStack[]): void {
    this.#context.runner.ownership?.resume(stacks.map(({ record }) => record));
    for (const { record } of stacks) if (record.binding && !record.ended) this.#claims.hold(record);
    // Unfinished work goes ahead of the resyncs that fell due while the agent was away.
    for (const stack of stacks) if (!stack.record.applied) this.#advance(stack);
    for (const stack of stacks) if (stack.record.applied) this.#advance(stack);
  }

  assign(stack: HeldStack, assignment: Assignment): void {
    if (!isSameRequest(stack.record.assignment, assignment)) endTimer(this.#backingOff, stack);
    const formerId = stack.record.assignment.id;
    takeAssignment(stack.record, assignment);
    this.#claims.follow(stack.record, formerId);
    this.#context.runner.ownership?.enter(stack.record);
    this.#advance(stack);
    if (assignment.goal !== "up" || assignment.id !== formerId) this.#advanceBlocked();
  }

  /** For when something that its report tells of has changed by itself. */
  restate(stack: HeldStack): void {
    this.#advance(stack);
  }

  liveLogOf(stack: HeldStack): RunLog | undefined {
    return this.#active.get(stack)?.attempt.runLog;
  }

  async cancel(stack: HeldStack): Promise<void> {
    const active = this.#active.get(stack);
    if (!active) throw new FleetError("failed", `${stack.record.assignment.id} has no run under way.`);
    active.attempt.abort(new StackFailure("permanent", "Cancelled", "The run was cancelled."));
    await active.done;
  }

  retryNow(stack: HeldStack): void {
    stack.record.failure = undefined;
    endTimer(this.#backingOff, stack);
    this.#advance(stack);
  }

  setLeading(isLeading: boolean): void {
    this.#isLeading = isLeading;
    if (isLeading) for (const stack of [...this.#queued.keys(), ...this.#queuedResyncs.keys()]) this.#advance(stack);
    else this.#interrupt("The agent lost the cluster's Lease. Whichever agent holds it next goes on.");
  }

  /** Does no more for these stacks, and frees their ids and states. It must not be leading. */
  async drop(stacks: HeldStack[]): Promise<void> {
    await Promise.all(stacks.flatMap((stack) => this.#active.get(stack)?.done ?? []));
    for (const stack of stacks) {
      for (const waiting of [this.#queued, this.#queuedResyncs, this.#blocked]) waiting.delete(stack);
      for (const timers of [this.#backingOff, this.#resting]) endTimer(timers, stack);
      this.#release(stack);
    }
    this.#advanceBlocked();
  }

  async stop(graceMs: number): Promise<void> {
    this.#isStopping = true;
    for (const timer of [...this.#backingOff.values(), ...this.#resting.values()]) clearTimeout(timer);
    const timer = setTimeout(() => this.#interrupt("The agent was stopped. It goes on when it is back."), graceMs);
    await Promise.all([...this.#active.values()].map(({ done }) => done));
    clearTimeout(timer);
  }

  #interrupt(message: string): void {
    for (const { attempt } of this.#active.values()) attempt.abort(new StackFailure("passing", "Interrupted", message));
  }

  #advance(stack: HeldStack): void {
    const active = this.#active.get(stack);
    if (active) stack.setStatus(active.attempt.status());
    else this.#decideOn(stack);
    this.#save(stack);
  }

  #decideOn(stack: HeldStack): void {
    const { record } = stack;
    if (isBindingWithdrawn(record)) this.#unbind(stack);
    const rival = this.#claims.rivalOf(record, wantedBinding(record));
    const decision = decide(record, rival, Date.now());
    this.#blocked.delete(stack);
    endTimer(this.#resting, stack);
    if (decision.action !== "work" || decision.work.kind !== "resync") this.#queuedResyncs.delete(stack);
    if (decision.action !== "work" || decision.work.kind === "resync") this.#queued.delete(stack);

    if (decision.action === "end") {
      record.ended ??= "orphan";
      this.#release(stack);
      stack.setStatus({ phase: "Deleted" });
    } else if (decision.action === "rest") {
      if (decision.blocked) this.#blocked.add(stack);
      if (decision.forMs !== undefined) this.#startTimer(this.#resting, stack, decision.forMs);
      stack.setStatus(decision.status);
    } else {
      this.#startOrQueue(stack, decision.work);
    }
  }

  #startOrQueue(stack: HeldStack, work: Work): void {
    const { record } = stack;
    if (work.kind !== "propose") {
      record.binding = work.binding;
      record.proposal = record.ended = undefined;
      this.#claims.hold(record);
    }
    const queue = work.kind === "resync" ? this.#queuedResyncs : this.#queued;
    const isDue = !this.#backingOff.has(stack);
    const queuedAtMs = queue.get(stack) ?? performance.now();
    if (isDue && this.#hasFreeSlot()) {
      queueWaitSeconds.observe({ work: work.kind }, (performance.now() - queuedAtMs) / 1000);
      queue.delete(stack);
      if (work.kind === "up" || work.kind === "resync") record.repairing = urnsToRepair(record);
      const attempt = new Attempt(stack, this.#context);
      stack.setStatus(attempt.status());
      this.#active.set(stack, { attempt, done: attempt.perform(work).then(() => this.#finish(stack)) });
    } else {
      if (isDue) queue.set(stack, queuedAtMs);
      stack.setStatus(record.failure ? statusOf(record.failure) : this.#statusInQueue(work));
    }
  }

  #statusInQueue(work: Work): Status {
    if (work.kind === "resync") return { phase: "Ready" };
    const awaited = this.#isLeading ? "for the agent's other runs" : "until this agent holds the cluster's Lease";
    return { phase: "Waiting", reason: "Queued", message: `Waiting ${awaited}.` };
  }

  #finish(stack: HeldStack): void {
    this.#active.delete(stack);
    const retryAfterMs = stack.record.failure?.retryAfterMs;
    if (retryAfterMs !== undefined) this.#startTimer(this.#backingOff, stack, retryAfterMs);
    // The slot goes to those who waited, before this stack can ask for it again.
    this.#fillSlots(this.#queued);
    this.#advance(stack);
    if (stack.record.ended) this.#advanceBlocked();
    else this.#wakeFreed();
    this.#fillSlots(this.#queuedResyncs);
  }

  #fillSlots(queue: Queue): void {
    for (const waiting of queue.keys()) {
      if (!this.#hasFreeSlot()) break;
      this.#advance(waiting);
    }
  }

  #advanceBlocked(): void {
    for (const stack of [...this.#blocked]) this.#advance(stack);
    this.#wakeFreed();
  }

  #wakeFreed(): void {
    for (const stack of [...this.#backingOff.keys()]) {
      if (!this.#context.runner.ownership?.takeFreed(stack.uid)) continue;
      endTimer(this.#backingOff, stack);
      this.#advance(stack);
    }
  }

  #release({ uid, record }: HeldStack): void {
    this.#claims.release(record);
    this.#context.runner.ownership?.leave(uid);
  }

  #unbind(stack: HeldStack): void {
    this.#release(stack);
    stack.record.binding = undefined;
    this.#context.runner.ownership?.enter(stack.record);
    this.#advanceBlocked();
  }

  #hasFreeSlot(): boolean {
    return this.#isLeading && !this.#isStopping && this.#active.size < this.#context.concurrency;
  }

  #startTimer(timers: Timers, stack: HeldStack, ms: number): void {
    if (this.#isStopping) return;
    const wake = (): void => {
      timers.delete(stack);
      this.#advance(stack);
    };
    timers.set(stack, setTimeout(wake, Math.min(ms, MAX_TIMER_MS)));
  }

  #save(stack: HeldStack): void {
    stack.save().catch((error: unknown) => {
      this.#context.log.error({ err: error, uid: stack.uid }, "cannot write the stack's record");
      setTimeout(() => {
        if (!this.#isStopping) this.#save(stack);
      }, SAVE_RETRY_MS).unref();
    });
  }
}

/** A hub does that for an adoption that has not happened. It counts only if nothing has been written to the state. */
function isBindingWithdrawn({ assignment, binding, history }: StackRecord): boolean {
  return !!binding && !assignment.binding && !assignment.isFromCluster && !history.touched && !history.deployed;
}

function endTimer(timers: Timers, stack: HeldStack): void {
  clearTimeout(timers.get(stack));
  timers.delete(stack);
}
