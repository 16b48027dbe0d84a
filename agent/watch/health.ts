import { setMaxListeners } from "node:events";
import type { Assignment } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Health, ReportedPhase } from "../../lib/model/report.ts";
import type { HeldStack } from "../schedule/held-stack.ts";
import type { HealthMemory } from "../schedule/record.ts";
import { Checks } from "./checks.ts";
import { checking, HEALTHY, worstOf, type Verdict } from "./verdict.ts";

export interface WorkloadsOf {
  assignment: Assignment;
  /** They were healthy when the agent last ran, and no run has followed. */
  isProven: boolean;
  /** To be called whenever the verdict may have changed. */
  onChange: () => void;
  /** Aborts when the stack stops being Ready. */
  signal: AbortSignal;
}

export interface Workloads {
  /** Is called each time that a stack turns Ready. What it gives tells the verdict, or undefined if there are none. */
  watch(stack: WorkloadsOf): () => Verdict | undefined;
  stop?(): Promise<void>;
}

/** One stretch of time for which a stack is Ready. */
interface Spell {
  end: AbortController;
  onChange: () => void;
  workloads: () => Verdict | undefined;
  checks?: { digest: string; end: AbortController; verdict: () => Verdict | undefined };
}

const STOPPED = checking("The agent is stopping.");

/** Judges the hub's Ready stacks by their workloads and their assignments' checks. */
export class HealthMonitor {
  readonly #workloads: Workloads;
  readonly #checks = new Checks();
  readonly #spells = new Map<string, Spell>();
  #isStopped = false;

  constructor(workloads: Workloads) {
    this.#workloads = workloads;
  }

  /**
   * Must be told of each phase of the stack. It gives the health for the report, notes it in the record, and calls
   * `restate` later if another assessment may give something else.
   */
  assess(stack: HeldStack, phase: ReportedPhase, restate: () => void): Health | undefined {
    const { record } = stack;
    const { isFromCluster, intent, checks } = record.assignment;
    if (phase !== "Ready" || isFromCluster) {
      this.release(stack.uid);
      return undefined;
    }
    const [runId, digest] = [record.lastRun?.id, checks && digestOf(checks)];
    const earlier = record.health?.runId === runId ? record.health : undefined;
    // A preview has deployed nothing to check, and must not hold its wave up.
    const found = intent.spec.preview ? undefined : this.#verdictOn(stack, digest, !!earlier?.isProven, restate);
    const verdict = found ?? (checks && HEALTHY);
    if (!verdict) return undefined;
    record.health = { runId, ...remember(verdict, digest, earlier, record.health?.last.lapses ?? 0) };
    return record.health.last;
  }

  release(uid: string): void {
    const spell = this.#spells.get(uid);
    spell?.end.abort();
    spell?.checks?.end.abort();
    this.#spells.delete(uid);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const uid of this.#spells.keys()) this.release(uid);
    this.#checks.stop();
    await this.#workloads.stop?.();
  }

  #verdictOn(
    stack: HeldStack,
    digest: string | undefined,
    isProven: boolean,
    restate: () => void,
  ): Verdict | undefined {
    if (this.#isStopped) return STOPPED;
    const spell = this.#spells.get(stack.uid) ?? this.#begin(stack, isProven, restate);
    const workloads = spell.workloads();
    if (spell.checks?.digest !== digest) {
      spell.checks?.end.abort();
      spell.checks = undefined;
    }
    // Until the workloads have rolled out, a check would tell of the old pods, or fail for want of new ones.
    if (digest !== undefined && !spell.checks && (workloads?.state ?? "healthy") === "healthy") {
      const end = unlimitedController();
      spell.checks = { digest, end, verdict: this.#checks.run(stack, spell.onChange, end.signal) };
    }
    return worstOf([workloads, spell.checks?.verdict()]);
  }

  #begin({ uid, record: { assignment } }: HeldStack, isProven: boolean, restate: () => void): Spell {
    const end = unlimitedController();
    const { signal } = end;
    // Never within an assessment.
    const onChange = (): void =>
      queueMicrotask(() => {
        if (!signal.aborted) restate();
      });
    const spell = { end, onChange, workloads: this.#workloads.watch({ assignment, isProven, onChange, signal }) };
    this.#spells.set(uid, spell);
    return spell;
  }
}

/** `earlier` is what was known since the same run. */
function remember(
  verdict: Verdict,
  checks: string | undefined,
  earlier: HealthMemory | undefined,
  lapses: number,
): HealthMemory {
  const wasUnhealthy = earlier?.last.state === "unhealthy";
  // Not knowing, as after a restart, is no recovery. So one failure counts as one lapse.
  if (wasUnhealthy && verdict.state === "checking" && earlier.last.checks === checks) return earlier;
  const isLapse = verdict.state === "unhealthy" && !wasUnhealthy;
  return {
    last: { ...verdict, ...(checks && { checks }), lapses: lapses + (isLapse ? 1 : 0) },
    isProven: verdict.state === "checking" ? !!earlier?.isProven : verdict.state === "healthy",
  };
}

/** A stack may have any number of workloads and checks, and each listens. */
function unlimitedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}
