import type { Drift } from "../../lib/model/drift.ts";
import type { Status } from "../schedule/decide.ts";
import type { HeldStack } from "../schedule/held-stack.ts";
import { Slots } from "../watch/slots.ts";
import type { LiveObjects } from "./cluster-objects.ts";
import { driftOf } from "./memory.ts";
import { Patches } from "./patches.ts";
import { Vigil, type DriftRunner, type VigilContext } from "./vigil.ts";

/** Each holds a whole state in memory, and may start a process. */
const BASELINES_AT_ONCE = 2;

/** Keeps a vigil over each stack while it is Ready and the agent leads. So a stack's own run is never drift. */
export class DriftMonitor {
  readonly #context: VigilContext;
  readonly #vigils = new Map<string, Vigil>();
  readonly #unfinished = new Set<Promise<void>>();
  readonly #queued = new Set<string>();
  #isLeading = true;
  #isStopped = false;

  constructor(runner: DriftRunner, cluster: LiveObjects) {
    const slots = { baselines: new Slots(BASELINES_AT_ONCE), checks: new Slots(1) };
    this.#context = { runner, cluster, patches: new Patches(), ...slots, hasQueuedRuns: () => this.#queued.size > 0 };
  }

  /**
   * Must be told of each status of the stack. It gives the drift for the report, and calls `restate` later if another
   * assessment may give something else.
   */
  assess(stack: HeldStack, { phase, reason }: Status, restate: () => void): Drift | undefined {
    const { uid, record } = stack;
    const { drift, intent, goal } = record.assignment;
    if (drift?.mode === "off" || intent.spec.preview || goal !== "up") {
      this.release(uid);
      record.drift = undefined;
    } else if (phase === "Ready" && record.binding && this.#isLeading && !this.#isStopped) {
      const vigil = this.#vigils.get(uid) ?? this.#begin(uid, new Vigil(stack, record.binding, this.#context, restate));
      vigil.reconsider();
    } else {
      this.#end(uid);
    }
    if (reason === "Queued") this.#queued.add(uid);
    else this.#queued.delete(uid);
    return driftOf(record, phase);
  }

  /** The stacks must be assessed again before any is watched. */
  setLeading(isLeading: boolean): void {
    this.#isLeading = isLeading;
    if (!isLeading) for (const uid of this.#vigils.keys()) this.#end(uid);
  }

  release(uid: string): void {
    this.#end(uid);
    this.#queued.delete(uid);
    this.#context.patches.set(uid, []);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const uid of this.#vigils.keys()) this.#end(uid);
    await Promise.all([...this.#unfinished, this.#context.cluster.stop()]);
  }

  #begin(uid: string, vigil: Vigil): Vigil {
    this.#vigils.set(uid, vigil);
    this.#unfinished.add(vigil.done);
    void vigil.done.then(() => this.#unfinished.delete(vigil.done));
    return vigil;
  }

  #end(uid: string): void {
    this.#vigils.get(uid)?.end();
    this.#vigils.delete(uid);
  }
}
