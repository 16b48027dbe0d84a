import { conditionOf } from "../plan/condition.ts";
import type { Lane, Slot, Stack } from "../plan/stack.ts";

export type Verdict =
  | { kind: "done" | "waiting" | "stalled" }
  /** Its change is queued behind another stack's failure. */
  | { kind: "blocked"; lane: Lane; slot: Slot };

export interface Wait {
  /** The generation of the apply that is waited for, or 0. */
  since: number;
  isPaused: (lane: Lane, slot: Slot) => boolean;
  isSilent: boolean;
}

/** What one selected stack means to someone who waits. The status of an intent about to be replaced means nothing. */
export function verdictOf(stack: Stack, { since, isPaused, isSilent }: Wait): Verdict {
  const { rollout, inputs } = stack.slots;
  if (inputs?.state === "pending") {
    return isPaused("inputs", inputs) ? { kind: "blocked", lane: "inputs", slot: inputs } : { kind: "waiting" };
  }
  if (rollout?.state === "pending") {
    const paused = isPaused("rollout", rollout);
    // A rollout that is older than the apply does not carry its change, unless the stack has had nothing else.
    const isAwaited = (!stack.released && !inputs) || rollout.release >= since;
    if (isAwaited) return paused ? { kind: "blocked", lane: "rollout", slot: rollout } : { kind: "waiting" };
  }
  const { phase } = conditionOf(stack);
  if (phase === "Stalled") return { kind: "stalled" };
  return { kind: phase === "Ready" && !isSilent && !stack.hasNews ? "done" : "waiting" };
}
