import { once } from "node:events";
import { messageOf } from "../../lib/model/errors.ts";
import { valueAt } from "../../lib/model/json.ts";
import type { PinSource } from "../link/linked-stacks.ts";
import { objectUids, Slot } from "./assignments.ts";
import { ClusterView } from "./cluster-view.ts";
import type { Term } from "./context.ts";
import { hasFinalizer, type ProgramObject, type StackObject } from "./objects.ts";
import { writeProgramStatus } from "./programs.ts";
import { isOutdated, ServedStack } from "./served-stack.ts";
import { SourcePoller } from "./source-poller.ts";
import { prerequisiteNames } from "./spec.ts";
import { vetAssignments } from "./takeover.ts";
import { WorkQueue } from "./work-queue.ts";

const CONCURRENCY = 8;

export interface ControllerOptions extends Pick<Term, "kube" | "scheduler" | "passphrases" | "log"> {
  pinSource: PinSource;
  /** Empty: all. */
  namespaces: string[];
}

/** Serves Stacks and Programs for one term as leader. Whatever happens only names objects to look at, by uid. */
export class Controller {
  readonly term: Term;
  readonly #queue = new WorkQueue(CONCURRENCY, (uid) => this.#reconcile(uid));
  readonly #served = new Map<string, ServedStack>();
  readonly #vetted = Promise.withResolvers<undefined>();

  constructor({ pinSource, namespaces, ...options }: ControllerOptions, signal: AbortSignal) {
    const view = { ...options, namespaces, onListed: () => this.#lookAtAll() };
    this.term = {
      ...options,
      signal,
      stacks: new ClusterView<StackObject>("stacks", { ...view, onChange: (stack) => this.#onStack(stack) }),
      programs: new ClusterView<ProgramObject>("programs", { ...view, onChange: (found) => this.#onProgram(found) }),
      poller: new SourcePoller(pinSource, (uid) => this.#queue.add(uid), signal),
      wakeAfter: (uid, ms) => this.#queue.addAfter(uid, ms),
    };
  }

  /** Runs until the term's signal aborts. Calls `onVetted` once the scheduler may start what it holds. */
  async run(onVetted: () => void): Promise<void> {
    const { scheduler, stacks, programs, signal } = this.term;
    const ended = once(signal, "abort");
    const watching = Promise.all([stacks.run(signal), programs.run(signal)]);
    const unsubscribe = scheduler.onReport((uid) => this.#onReport(uid));
    try {
      await Promise.all([stacks.tried(), programs.tried()]);
      if (signal.aborted) return;
      await vetAssignments(scheduler, stacks);
      onVetted();
      this.#vetted.resolve(undefined);
      await Promise.all([watching, ended]);
    } finally {
      unsubscribe();
      if (signal.aborted) this.#vetted.resolve(undefined);
    }
    await this.#queue.stop();
  }

  /** Publishes what is known by now, and takes up nothing more. */
  flush(): Promise<void> {
    return this.#queue.stop();
  }

  #lookAtAll(): void {
    const { scheduler, stacks } = this.term;
    for (const uid of [...objectUids(scheduler), ...stacks.all().map(({ metadata }) => metadata.uid)])
      this.#queue.add(uid);
  }

  #onReport(uid: string): void {
    if (this.term.scheduler.assignment(uid)?.isFromCluster) this.#queue.add(uid);
  }

  /** Those with prerequisites may have waited for this one, as may those being deleted. */
  #onStack({ metadata: { uid, namespace, name } }: StackObject): void {
    this.#queue.add(uid);
    for (const other of this.term.stacks.in(namespace)) {
      const isStalled = other.status?.conditions?.some(({ reason }) => reason === "SpecInvalid");
      const names = prerequisiteNames(other);
      // A cycle can be broken anywhere along it.
      const isConcerned = names.includes(name) || (isStalled && names.length > 0) || other.metadata.deletionTimestamp;
      if (isConcerned) this.#queue.add(other.metadata.uid);
    }
  }

  #onProgram({ metadata: { uid, namespace, name } }: ProgramObject): void {
    this.#queue.add(uid);
    for (const { metadata, spec } of this.term.stacks.in(namespace)) {
      if (valueAt(spec, ["programRef", "name"]) === name) this.#queue.add(metadata.uid);
    }
  }

  async #reconcile(uid: string): Promise<void> {
    const { kube, stacks, programs, signal, log } = this.term;
    await this.#vetted.promise;
    if (signal.aborted) return;
    const [stack, program] = [stacks.withUid(uid), programs.withUid(uid)];
    try {
      if (program) await writeProgramStatus(kube, program, signal);
      else if (stack && (hasFinalizer(stack) || !stack.metadata.deletionTimestamp)) await this.#serve(stack);
      else await this.#letGo(uid, stack !== undefined);
    } catch (error) {
      const { namespace, name } = (stack ?? program)?.metadata ?? {};
      if (!isOutdated(error) && error !== signal.reason)
        log.warn({ namespace, name, uid, cause: messageOf(error) }, "cannot reconcile, and will try again");
      throw error;
    }
  }

  #serve(stack: StackObject): Promise<void> {
    const served = this.#served.get(stack.metadata.uid) ?? new ServedStack(this.term, stack);
    this.#served.set(stack.metadata.uid, served);
    return served.reconcile(stack);
  }

  /** A Stack that is gone, or whose finalizer is, has not asked for a destroy (invariant 1). */
  async #letGo(uid: string, isSeen: boolean): Promise<void> {
    const { scheduler, stacks, poller } = this.term;
    const slot = new Slot(scheduler, uid);
    this.#served.delete(uid);
    poller.unfollow(uid);
    if (isSeen || stacks.knows(slot.held?.intent.namespace)) await slot.letGo();
  }
}
