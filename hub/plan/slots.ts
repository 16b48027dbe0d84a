// How a stack's slots stand, and how they follow from what its agent reports.
import { rememberRecent } from "../../lib/model/remember.ts";
import { denialOf, failureOf, hasSucceeded, healthOf, isPinnedOff, passesByItself } from "./condition.ts";
import { withHealthNoted } from "./revision-trail.ts";
import { currentReport, LANES, slotsOf, type Lane, type Slot, type Stack } from "./stack.ts";

/** Of a `pin` that moves a stack. No policy can name it, and it is under no limit. */
export const HOT_FIX_WAVE = "(hot-fix)";

export type SlotState =
  | "pending"
  /** Pending, and still at work on an earlier intent. */
  | "requeued"
  /** Pending, and outside its windows. */
  | "closed"
  | "pinned"
  /** For another stack. It holds no slot, and has no deadline. */
  | "waiting"
  | "running"
  | "retrying"
  | "stopped"
  /** Stopped by the failure of a stack that it depends on, which says nothing about its own revision. */
  | "blocked"
  | "ready";

/** `mending`: it has failed, and a fix or another attempt is on its way. */
export type Trouble = "none" | "mending" | "failed";

/** The slots that are alike in all that a rollout's decisions depend on. They are counted and indexed by this. */
export interface SlotGroup {
  lane: Lane;
  release: number;
  wave: string;
  state: SlotState;
  trouble: Trouble;
  cluster: string;
  region: string;
}

export const slotGroupsOf = rememberRecent((stack: Stack): readonly SlotGroup[] => {
  const { cluster = "", region } = stack;
  const groups: SlotGroup[] = [];
  for (const lane of LANES) {
    const slot = stack.slots[lane];
    if (!slot) continue;
    const { release, wave } = slot;
    const state = stateOf(stack, slot);
    const trouble = troubleOf(stack, slot, state);
    // Only a soak asks where a healthy stack is, so without one the counts shrink to one for each region.
    const isAnywhere = slot.isUngated && state === "ready" && trouble === "none";
    groups.push({ lane, release, wave, state, trouble, cluster: isAnywhere ? "" : cluster, region });
  }
  return groups;
});

function stateOf(stack: Stack, slot: Slot): SlotState {
  if (slot.state === "ready") return "ready";
  if (slot.refusal?.reason === "DependencyStalled") return "blocked";
  if (slot.refusal) return passesByItself(slot.refusal) ? "waiting" : "stopped";
  if (slot.state === "released") {
    if (failureOf(stack)) return "stopped";
    return currentReport(stack)?.phase === "Retrying" ? "retrying" : "running";
  }
  if (isPinnedOff(stack, slot)) return "pinned";
  if (slot.closedUntilMs !== undefined) return "closed";
  return stack.deadline && !failureOf(stack) ? "requeued" : "pending";
}

function hasStopped(state: SlotState): boolean {
  return state === "stopped" || state === "blocked";
}

function troubleOf(stack: Stack, slot: Slot, state: SlotState): Trouble {
  if (!slot.hasFailed && !hasStopped(state)) return "none";
  if (state === "pinned") return "failed";
  const isFixQueued = slotsOf(stack).some(
    (each) => each.state === "pending" && each.hasFailed && !isPinnedOff(stack, each),
  );
  const isFailing = hasStopped(state) || (state === "ready" && failureOf(stack) !== undefined);
  return isFailing && !isFixQueued ? "failed" : "mending";
}

/** Whether its agent has the intent, and is waiting for room or for another stack before it starts. */
export function isAwaitingItsAgent(stack: Stack): boolean {
  const reason = (denialOf(stack) ?? currentReport(stack))?.reason;
  return reason === "Queued" || reason === "AwaitingPredecessor";
}

export function mapSlots(stack: Stack, change: (slot: Slot, lane: Lane) => Slot | undefined): Stack {
  const { rollout, inputs } = stack.slots;
  return {
    ...stack,
    slots: { rollout: rollout && change(rollout, "rollout"), inputs: inputs && change(inputs, "inputs") },
  };
}

/** Notes successes, failures and relapses. An unchanged digest comes here straight from `release`, and so needs no run. */
export function settleSlots(stack: Stack, nowMs: number): Stack {
  if (stack.lifecycle !== "active") return stack;
  const isGood = hasSucceeded(stack);
  const settled = mapSlots(stack, (slot, lane) => {
    if (slot.state === "pending") return slot;
    if (slot.state === "ready") {
      const hasChanged = slot.hasFailed ? isGood : failureOf(stack) !== undefined && mayRelapse(stack, slot);
      return hasChanged ? { ...slot, healthChangedAtMs: nowMs, hasFailed: slot.hasFailed ? undefined : true } : slot;
    }
    if (slot.refusal ?? !isGood) return hasStopped(stateOf(stack, slot)) ? { ...slot, hasFailed: true } : slot;
    if (lane === "inputs") return undefined;
    const tookMs = nowMs - (stack.deadline?.fromMs ?? nowMs);
    return {
      ...slot,
      state: "ready",
      hasFailed: undefined,
      tookMs,
      allowedMs: stack.deadline?.allowedMs,
      healthChangedAtMs: slot.isLate ? undefined : nowMs,
    };
  });
  if (currentReport(stack)?.phase !== "Ready") return settled;
  const { released } = stack;
  const ready = { ...settled, appliedRevision: released?.revision, needs: released?.needs };
  if (isGood) return withHealthNoted({ ...ready, deadline: undefined });
  const allowedMs = isUnseen(ready) ? ready.slots.rollout?.allowedMs : undefined;
  if (!released || allowedMs === undefined) return ready;
  return { ...ready, deadline: stack.deadline ?? { serial: released.serial, fromMs: nowMs, allowedMs } };
}

/** It has been healthy in its rollout, and its agent can no longer tell whether it is. */
export function isUnseen(stack: Stack): boolean {
  const { rollout } = stack.slots;
  return rollout?.state === "ready" && mayRelapse(stack, rollout) && healthOf(stack)?.state === "checking";
}

/** For a relapse that was over before the hub heard of it. */
export function withUnseenRelapse(stack: Stack, nowMs: number): Stack {
  return mapSlots(stack, (slot) =>
    slot.state === "ready" && mayRelapse(stack, slot) ? { ...slot, healthChangedAtMs: nowMs } : slot,
  );
}

/** What a later change of inputs or a hot-fix has broken is not the rollout's doing. */
function mayRelapse({ slots, released }: Stack, { revision }: Slot): boolean {
  const { state, hasFailed, refusal, wasRefused } = slots.inputs ?? {};
  const hasGotChange = (state === "released" || hasFailed) && !refusal && !(wasRefused && state === "pending");
  return released?.revision === revision && !hasGotChange;
}
