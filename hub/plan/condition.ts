import { formatDuration } from "../../lib/model/duration.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Health, Phase, Reason } from "../../lib/model/report.ts";
import { currentReport, slotsOf, type Cause, type Slot, type Stack } from "./stack.ts";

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
  const held = stack.obstacle ?? refusal ?? denialOf(stack);
  if (held) return { phase: passesByItself(held) ? "Waiting" : "Stalled", reason: held.reason, message: held.message };
  if (!stack.released && !stack.isObserved)
    return { phase: "Waiting", reason: "AwaitingRelease", message: "No revision has been released to it yet." };
  if (queuedSlot(stack)?.wasRefused)
    return {
      phase: "Waiting",
      reason: "AwaitingRelease",
      message: "What held its change up is over. It waits for its turn.",
    };
  const phase = !report || report.phase === "Deleted" ? "Waiting" : report.phase;
  const failure = failureOf(stack);
  if (failure) return { phase, ...failure };
  if (!report || report.phase === "Deleted")
    return { phase, reason: "AwaitingAgent", message: "Its agent has not reported on this intent yet." };
  const health = healthOf(stack);
  if (health?.state === "checking") return { phase, reason: "AwaitingHealth", message: health.message };
  return { phase, reason: report.reason, message: report.message };
}

/** What its agent says of the current intent and the current checks. */
export function healthOf(stack: Stack): Pick<Health, "state" | "message"> | undefined {
  const report = currentReport(stack);
  if (report?.phase !== "Ready") return undefined;
  const checks = stack.slots.rollout?.checks;
  if (report.health?.checks === (checks && digestOf(checks))) return report.health;
  return { state: "checking", message: "Its agent has not reported on the current checks yet." };
}

/** Invariant 4: this is all that passes a gate. */
export function hasSucceeded(stack: Stack): boolean {
  return currentReport(stack)?.phase === "Ready" && (healthOf(stack)?.state ?? "healthy") === "healthy";
}

/** Why its current intent has failed: it has stalled, turned unhealthy or missed its deadline. */
export function failureOf(stack: Stack): Cause | undefined {
  const [report, denial, health] = [currentReport(stack), denialOf(stack), healthOf(stack)];
  if (denial && !passesByItself(denial)) return denial;
  if (report?.phase === "Stalled") return { reason: report.reason ?? "AgentError", message: report.message ?? "" };
  if (health?.state === "unhealthy") return { reason: "Unhealthy", message: health.message ?? "" };
  const { deadline, released } = stack;
  if (!deadline?.isMissed || deadline.serial !== released?.serial || hasSucceeded(stack)) return undefined;
  const last =
    health?.message ?? report?.message ?? (report ? `It is ${report.phase}.` : "Its agent has not reported.");
  return {
    reason: "DeadlineMissed",
    message: `It was not healthy within ${formatDuration(deadline.allowedMs)}. ${last}`,
  };
}

export function isDrifted(stack: Stack | undefined): boolean {
  return (stack?.report?.drift?.count ?? 0) > 0;
}

export function denialOf(stack: Stack): Cause | undefined {
  return currentReport(stack)?.reason === "AwaitingHub" ? stack.bindingDenied : undefined;
}

export function passesByItself({ reason }: Cause): boolean {
  return reason === "NoCluster" || reason === "AwaitingPredecessor" || reason === "AwaitingDependency";
}

const ON_OTHERS: readonly Reason[] = [
  "AwaitingPredecessor",
  "DestroyFailed",
  "AwaitingDependents",
  "AwaitingDependency",
  "DependencyStalled",
];

/** Whether it waits on another stack, whose progress is no change to any of the planner's inputs. */
export function isBlocked({ obstacle, bindingDenied, slots }: Stack): boolean {
  const causes = [obstacle, slots.rollout?.refusal, slots.inputs?.refusal];
  return bindingDenied !== undefined || causes.some((cause) => cause && ON_OTHERS.includes(cause.reason));
}

/** Whether the hub has more to do for it or to hear of it, so that its phase is not the last word. */
export function isUnsettled(stack: Stack): boolean {
  return (
    queuedSlot(stack) !== undefined || stack.hasNews === true || (isOnTrial(stack) && healthOf(stack) !== undefined)
  );
}

/** Whether a release is waiting to hear how its current intent turns out. */
function isOnTrial(stack: Stack): boolean {
  return slotsOf(stack).some(({ state }) => state === "released");
}

/** The slot of a change that is on its way to the stack; the rollout's if there are two. */
export function queuedSlot(stack: Stack): Slot | undefined {
  return slotsOf(stack).find((slot) => slot.state === "pending" && !isPinnedOff(stack, slot));
}

export function isPinnedOff({ pinnedRevision }: Stack, { revision }: Slot): boolean {
  return pinnedRevision !== undefined && pinnedRevision !== revision;
}

/** In the order in which a person should hear of them. */
export const CONCERNS = ["stalled", "retrying", "blocked", "leaving"] as const;
export type Concern = (typeof CONCERNS)[number];

/** Why a stack deserves attention, if it does. A stall is no news once a change for the stack is queued. */
export function concernOf(stack: Stack): Concern | undefined {
  if (stack.lifecycle === "orphaned") return undefined;
  if (stack.lifecycle === "retired" || (stack.lifecycle === "deleting" && stack.obstacle)) return "leaving";
  const phase = stack.lifecycle === "deleting" ? currentReport(stack)?.phase : conditionOf(stack).phase;
  const hasFailed = stack.lifecycle === "active" && failureOf(stack) !== undefined;
  if (phase === "Stalled" || (hasFailed && isOnTrial(stack))) return queuedSlot(stack) ? "retrying" : "stalled";
  if (phase === "Retrying" || hasFailed) return "retrying";
  if (stack.lifecycle === "deleting") return "leaving";
  return stack.obstacle || isBlocked(stack) ? "blocked" : undefined;
}
