import type { Phase, Reason } from "../../lib/model/report.ts";
import { currentReport, LANES, type Cause, type Lane, type Slot, type Stack } from "./stack.ts";

export interface Condition {
  phase: Phase;
  reason?: Reason;
  message?: string;
}

/** A stack's phase as far as its own record tells. `Unknown` comes from its cluster's record. */
export function conditionOf(stack: Stack): Condition {
  const report = currentReport(stack);
  if (stack.lifecycle === "retired") {
    const message = 'Its set no longer selects it. It stays deployed until "stackfleet prune" removes it.';
    return { phase: "Retired", reason: "NotSelected", message };
  }
  if (stack.lifecycle !== "active") {
    const { reason, message } = stack.obstacle ?? report ?? {};
    return { phase: "Deleting", reason, message };
  }

  const refusal = stack.slots.rollout?.refusal ?? stack.slots.inputs?.refusal;
  const held = stack.obstacle ?? refusal ?? (report?.reason === "AwaitingHub" ? stack.bindingDenied : undefined);
  if (held) return { phase: passesByItself(held) ? "Waiting" : "Stalled", ...held };
  if (!stack.released && !stack.isObserved)
    return { phase: "Waiting", reason: "AwaitingRelease", message: "Its wave has not begun." };
  if (!report || report.phase === "Deleted") {
    return { phase: "Waiting", reason: "AwaitingAgent", message: "Its agent has not reported on this intent yet." };
  }
  return { phase: report.phase, reason: report.reason, message: report.message };
}

function passesByItself({ reason }: Cause): boolean {
  return reason === "NoCluster" || reason === "AwaitingPredecessor" || reason === "AwaitingDependency";
}

/** Whether it waits on another stack, whose progress is no change to any of the planner's inputs. */
export function isBlocked({ obstacle, bindingDenied, slots }: Stack): boolean {
  const reasons = [obstacle, ...LANES.map((lane) => slots[lane]?.refusal)].map((cause) => cause?.reason);
  const onOthers = [
    "AwaitingPredecessor",
    "DestroyFailed",
    "AwaitingDependents",
    "AwaitingDependency",
    "DependencyStalled",
  ] as const;
  return bindingDenied !== undefined || onOthers.some((reason) => reasons.includes(reason));
}

/** Whether the hub has more to do for it, so that its phase is not the last word. */
export function isUnsettled(stack: Stack): boolean {
  return queuedSlot(stack) !== undefined || stack.hasNews === true;
}

/** The slot of a change that has yet to be released to the stack; the rollout's if there are two. */
export function queuedSlot(stack: Stack): Slot | undefined {
  return LANES.map((lane) => stack.slots[lane]).find((slot) => slot?.state === "pending");
}

export type SlotState = Slot["state"] | "failed";

export function slotStateOf(stack: Stack, lane: Lane): SlotState | undefined {
  const state = stack.slots[lane]?.state;
  return state === "released" && conditionOf(stack).phase === "Stalled" ? "failed" : state;
}

/** In the order in which a person should hear of them. */
export const CONCERNS = ["stalled", "retrying", "blocked", "leaving"] as const;
export type Concern = (typeof CONCERNS)[number];

/** Why a stack deserves attention, if it does. A stall is no news once a change for the stack is queued. */
export function concernOf(stack: Stack): Concern | undefined {
  if (stack.lifecycle === "orphaned") return undefined;
  if (stack.lifecycle === "retired" || (stack.lifecycle === "deleting" && stack.obstacle)) return "leaving";
  const phase = stack.lifecycle === "deleting" ? currentReport(stack)?.phase : conditionOf(stack).phase;
  if (phase === "Stalled") return queuedSlot(stack) ? "retrying" : "stalled";
  if (phase === "Retrying") return "retrying";
  if (stack.lifecycle === "deleting") return "leaving";
  return stack.obstacle || isBlocked(stack) ? "blocked" : undefined;
}
