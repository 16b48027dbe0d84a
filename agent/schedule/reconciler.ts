import type { Assignment } from "../../lib/model/intent.ts";
import { Attempt, type AttemptContext } from "./attempt.ts";
import { Claims } from "./claims.ts";
import { decide, statusOf, wantedBinding, type Status, type Work } from "./decide.ts";
import type { HeldStack } from "./held-stack.ts";
import { isSameRequest, takeAssignment } from "./record.ts";
import type { RunLog } from "./run-log.ts";

const SAVE_RETRY_MS = 5000;
const QUEUED: Status = { phase: "Waiting", reason: "Queued", message: "Waiting for the agent's other runs." };

/**
 * Moves each stack towards its assignment. It keeps stacks and not events, and decides afresh after each attempt:
 * so a stack has one attempt at a time, and any number of changes during one cause one more.
 */
export class Reconciler {
  readonly #context: AttemptContext & { concurrency: number };
  readonly #claims = new Claims();
  // A stack is in at most one of these four.
  readonly #active = new Map<HeldStack, { attempt: Attempt; done: Promise<void> }>();
  readonly #queued = new Set<HeldStack>();
  readonly #blocked = new Set<HeldStack>();
  readonly #backingOff = new Map<HeldStack, NodeJS.Timeout>();
  #isStopping = false;

  constructor(context: AttemptContext & { concurrency: number }) {
    this.#context = context;
  }

  resume(stacks: HeldStack[]): void {
    for (const { record } of stacks) if (record.binding && !record.ended) this.#claims.hold(record);
    for (const stack of stacks) this.#advance(stack);
  }

  assign(stack: HeldStack, assignment: Assignment): void {
    if (!isSameRequest(stack.record.assignment, assignment)) this.#endBackoff(stack);
    takeAssignment(stack.record, assignment);
    this.#advance(stack);
    if (assignment.goal !== "up") this.#advanceBlocked();
  }

  liveLogOf(stack: HeldStack): RunLog | undefined {
    return this.#active.get(stack)?.attempt.runLog;
  }

  async stop(graceMs: number): Promise<void> {
    this.#isStopping = true;
    for (const stack of this.#backingOff.keys()) this.#endBackoff(stack);
    const active = [...this.#active.values()];
    const timer = setTimeout(() => active.forEach(({ attempt }) => attempt.interrupt()), graceMs);
    await Promise.all(active.map(({ done }) => done));
    clearTimeout(timer);
  }

  #advance(stack: HeldStack): void {
    if (this.#active.has(stack)) return;
    const { record } = stack;
    const rival = this.#claims.rivalOf(record, wantedBinding(record));
    const decision = decide(record, rival);
    this.#blocked.delete(stack);
    if (decision.action !== "work") this.#queued.delete(stack);

    if (decision.action === "end") {
      record.ended ??= "orphan";
      this.#claims.release(record);
      stack.setStatus({ phase: "Deleted" });
    } else if (decision.action === "rest") {
      if (decision.blocked) this.#blocked.add(stack);
      stack.setStatus(decision.status);
    } else {
      this.#startOrQueue(stack, decision.work);
    }
    this.#save(stack);
  }

  #startOrQueue(stack: HeldStack, work: Work): void {
    const { record } = stack;
    if (work.kind !== "propose") {
      record.binding = work.binding;
      record.proposal = record.ended = undefined;
      this.#claims.hold(record);
    }
    const isDue = !this.#backingOff.has(stack);
    const starts = isDue && this.#hasFreeSlot();
    // A failure stays in view until another run has really begun.
    stack.setStatus(record.failure ? statusOf(record.failure) : starts ? { phase: "Running" } : QUEUED);
    if (starts) {
      this.#queued.delete(stack);
      const attempt = new Attempt(stack, this.#context);
      this.#active.set(stack, { attempt, done: attempt.perform(work).then(() => this.#finish(stack)) });
    } else if (isDue) {
      this.#queued.add(stack);
    }
  }

  #finish(stack: HeldStack): void {
    this.#active.delete(stack);
    const retryAfterMs = stack.record.failure?.retryAfterMs;
    if (retryAfterMs !== undefined && !this.#isStopping) {
      const retry = (): void => {
        this.#backingOff.delete(stack);
        this.#advance(stack);
      };
      this.#backingOff.set(stack, setTimeout(retry, retryAfterMs));
    }
    // The slot goes to those who waited, before this stack can ask for it again.
    for (const waiting of this.#queued) {
      if (!this.#hasFreeSlot()) break;
      this.#advance(waiting);
    }
    this.#advance(stack);
    if (stack.record.ended) this.#advanceBlocked();
  }

  #advanceBlocked(): void {
    for (const stack of [...this.#blocked]) this.#advance(stack);
  }

  #hasFreeSlot(): boolean {
    return !this.#isStopping && this.#active.size < this.#context.concurrency;
  }

  #endBackoff(stack: HeldStack): void {
    clearTimeout(this.#backingOff.get(stack));
    this.#backingOff.delete(stack);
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
