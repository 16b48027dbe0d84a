import { isSameJson } from "../../lib/model/json.ts";
import type { RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import { hasGates, opensAtMs, waveOf } from "../rollout/policy.ts";
import type { ReleaseState } from "../rollout/state.ts";
import { failureOf, isPinnedOff } from "./condition.ts";
import { joinRollouts } from "./join-rollouts.ts";
import { needsRun, refusalOf, refused } from "./release.ts";
import type { Rendering, Site } from "./render.ts";
import { HOT_FIX_WAVE, mapSlots, settleSlots } from "./slots.ts";
import type { Lane, Slot, Stack } from "./stack.ts";

export interface EnqueueContext extends ReleaseState {
  generation: number;
  nowMs: number;
  site: Site;
  /** Of the set as last applied. */
  policy: RolloutPolicy;
  /** The release that a new slot in the inputs lane joins. */
  inputsRelease: number;
  render: (revision: number) => Rendering;
}

/** Gives a placed, selected stack the slots that will bring it to what it should be. It releases nothing. */
export function enqueue(before: Stack, context: EnqueueContext): Stack {
  const { policy, site, nowMs, generation } = context;
  const joined = joinRollouts({ ...before, wave: waveOf(policy, site) }, context, site);
  const queued = isTakenOver(joined, context) ? withInputs(joined, undefined) : followChanges(joined, context);
  // Its windows may be what has changed.
  const stack = mapSlots(queued, (slot) => {
    const opensAt = slot.closedUntilMs === undefined ? nowMs : opensAtMs(policy, site, nowMs);
    return { ...slot, closedUntilMs: opensAt > nowMs ? opensAt : undefined };
  });
  const isAsked =
    !stack.released || stack.slots.inputs?.state === "pending" || !isSameJson(turnsOf(stack), turnsOf(before));
  return isAsked ? { ...stack, touchedIn: generation } : stack;
}

function turnsOf({ slots }: Stack): unknown {
  return [slots.rollout, slots.inputs].map((slot) => slot && [slot.release, slot.state, slot.refusal]);
}

/**
 * A new rollout takes over the inputs on their way, so that a change to a set and its customers arrives as one. Behind
 * gates that could take days, and in part of the set it would upset their order, so there it does so only if they do
 * not fit the revision that the stack is on. One that has failed stays, and goes on holding the rest of its release.
 */
function isTakenOver(stack: Stack, { rollouts, render }: EnqueueContext): boolean {
  const { rollout: slot, inputs } = stack.slots;
  const rollout = rollouts.find(({ id }) => id === slot?.release);
  if (!slot || !rollout || rollout.waves || isPinnedOff(stack, slot) || inputs?.hasFailed) return false;
  if (!hasGates(rollout.policy) && !(rollout.scope.regions ?? rollout.scope.customers)) return true;
  const revision = presentRevision(stack);
  return revision !== undefined && render(revision).refusal?.reason === "TemplateInvalid";
}

function followChanges(before: Stack, context: EnqueueContext): Stack {
  const stack = retry(before, "rollout", context);
  const { rollout } = stack.slots;
  // The fix for a stack that has failed in a rollout comes at that rollout's revision.
  if (rollout?.hasFailed && rollout.state !== "ready" && !isPinnedOff(stack, rollout)) return stack;
  // An output that a rollout's turn waits for is also a change of inputs, and later waves must not get it sooner.
  // Any other change can wait for that turn, but not a first deployment while that waits behind another set's gate.
  const mayGoFirst = stack.released ? stack.released.needs : rollout?.refusal?.holdsOnlyRollouts;
  if (before.slots.rollout?.refusal && !mayGoFirst) return stack;
  return followInputs(stack, context);
}

/** A stack that has failed, or was sent nothing, is given another turn as soon as that would come out otherwise. */
function retry(stack: Stack, lane: Lane, { render, nowMs }: EnqueueContext): Stack {
  const slot = stack.slots[lane];
  if (!slot || !isHeld(stack, slot)) return stack;
  const rendering = render(slot.revision);
  const refusal = refusalOf(stack, lane, slot, rendering);
  if (refusal) return refused(stack, lane, { ...slot, refusal }, rendering, nowMs);
  if (!slot.refusal && !needsRun(stack, rendering)) return stack;
  return {
    ...stack,
    slots: {
      ...stack.slots,
      [lane]: { ...slot, state: "pending", refusal: undefined, wasRefused: slot.refusal && true },
    },
  };
}

function isHeld(stack: Stack, { state, refusal, hasFailed }: Slot): boolean {
  return state === "released" && (refusal ?? hasFailed ?? failureOf(stack)) !== undefined;
}

/** The one at which changes of inputs reach it. */
function presentRevision({ pinnedRevision, slots: { rollout }, released, revision }: Stack): number | undefined {
  return pinnedRevision ?? (isYetToCome(rollout) && released ? released.revision : (revision ?? released?.revision));
}

function isYetToCome(slot: Slot | undefined): boolean {
  return slot?.state === "pending" || slot?.refusal !== undefined;
}

function followInputs(stack: Stack, context: EnqueueContext): Stack {
  const { inputs, rollout } = stack.slots;
  const revision = presentRevision(stack);
  if (revision === undefined) return withInputs(stack, undefined);
  if (inputs?.revision === revision && isHeld(stack, inputs)) return retry(stack, "inputs", context);
  const rendering = context.render(revision);
  // A customer that fits only the revision on its way waits for that one.
  if (!stack.released && rendering.refusal?.reason === "TemplateInvalid" && isYetToCome(rollout)) return stack;
  if (revision === stack.released?.revision && !needsRun(stack, rendering)) {
    if (!inputs || (inputs.state !== "pending" && !inputs.refusal)) return stack;
    // A change that was reverted before its turn has nothing to wait for.
    const over: Slot = { ...inputs, revision, state: "released", refusal: undefined, closedUntilMs: undefined };
    return settleSlots(withInputs(stack, over), context.nowMs);
  }
  const isHotFix = stack.pinnedRevision !== undefined && revision !== stack.released?.revision;
  const slot = { release: inputs?.release ?? context.inputsRelease, revision, state: "pending" } as const;
  return withInputs(
    stack,
    isHotFix
      ? { ...slot, wave: HOT_FIX_WAVE, isUrgent: true }
      : {
          ...slot,
          wave: stack.wave ?? stack.region,
          hasFailed: inputs?.hasFailed,
          wasRefused: inputs?.wasRefused,
          closedUntilMs: inputs?.closedUntilMs,
        },
  );
}

function withInputs(stack: Stack, inputs: Slot | undefined): Stack {
  return { ...stack, slots: { ...stack.slots, inputs } };
}
