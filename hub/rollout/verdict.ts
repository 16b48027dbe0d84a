import { concernOf, conditionOf, isPinnedOff, isUnsettled, queuedSlot } from "../plan/condition.ts";
import type { Lane, Slot, Stack } from "../plan/stack.ts";
import { failedWave, type Release, type Situation } from "./standing.ts";
import { stepOf } from "./step.ts";

export type Verdict =
  | { kind: "done" | "waiting" | "stalled" | "approval" }
  /** Its change is queued behind another stack's failure. */
  | { kind: "blocked"; release: Release };

export interface Wait {
  /** The generation of the apply that is waited for, or 0. */
  since: number;
  releaseOf: (lane: Lane, slot: Slot) => (Release & { isAtGate: boolean }) | undefined;
  isSilent: boolean;
}

/** What one selected stack means to someone who waits. The status of an intent about to be replaced means nothing. */
export function verdictOf(stack: Stack, wait: Wait): Verdict {
  const { rollout, inputs } = stack.slots;
  const queued = (lane: Lane, slot: Slot): Verdict => {
    const release = slot.hasFailed ? undefined : wait.releaseOf(lane, slot);
    if (release && failedWave(release)) return { kind: "blocked", release };
    return { kind: release?.isAtGate ? "approval" : "waiting" };
  };
  if (inputs?.state === "pending") return queued("inputs", inputs);
  if (rollout?.state === "pending" && !isPinnedOff(stack, rollout)) {
    // A rollout that is older than the apply does not carry its change, unless the stack has had nothing else.
    const isNewer = (wait.releaseOf("rollout", rollout)?.rollout?.generation ?? 0) >= wait.since;
    if (isNewer || rollout.hasFailed || (!stack.released && !inputs)) return queued("rollout", rollout);
  }
  const { phase } = conditionOf(stack);
  // A rollout that is not waited for is no reason to outlast a failure.
  const apart = { ...stack, slots: queuedSlot(stack) ? { inputs } : stack.slots };
  if (phase === "Stalled" || concernOf(apart) === "stalled") return { kind: "stalled" };
  return { kind: phase === "Ready" && !wait.isSilent && !isUnsettled(apart) ? "done" : "waiting" };
}

export function isAtGate(situation: Situation, release: Release): boolean {
  const { rollout } = release;
  return !!rollout && !rollout.end && stepOf(situation, release, rollout).kind === "approval";
}
