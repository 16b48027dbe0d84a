// Which rollout a stack is in, and which revision it is meant to be on.
import { UNMATCHED_WAVE } from "../../lib/model/rollout-policy.ts";
import { completedAnywhere, completedIn } from "../rollout/completions.ts";
import { waveOf } from "../rollout/policy.ts";
import { covers, type ReleaseState, type Rollout } from "../rollout/state.ts";
import { isPinnedOff } from "./condition.ts";
import { movedTo } from "./release.ts";
import type { Site } from "./render.ts";
import type { Slot, Stack } from "./stack.ts";

/** Takes a stack through all that has happened to its set's rollouts since it was last planned. */
export function joinRollouts(before: Stack, state: ReleaseState, site: Site): Stack {
  let stack = followCompletions(followMissedUndos(before, state, site), state);
  for (const rollout of state.rollouts) {
    const isOpen = !rollout.end && rollout.id > (stack.lastRollout ?? 0);
    if (!isOpen || !covers(rollout.scope, stack.region, site.customer)) continue;
    const joined = rollout.isUndo ? joinUndo(stack, rollout, state, site) : join(stack, rollout, site);
    stack = { ...joined, lastRollout: rollout.id };
  }
  const slot = stack.slots.rollout;
  return slot && !stands(slot, state) ? withSlot(stack, undefined) : obeyPin(stack);
}

/** For a stack that was retired or could be given nothing while its revision was taken back. */
function followMissedUndos(stack: Stack, { rolledBack = [], rollouts }: ReleaseState, { customer }: Site): Stack {
  const { revision, previousRevision, lastRollout = 0, region } = stack;
  const hasMissed = rolledBack.some(
    (each) =>
      each.revision === revision &&
      each.undo > lastRollout &&
      covers(each.scope, region, customer) &&
      !rollouts.some(({ id, end }) => id === each.undo && !end),
  );
  return hasMissed && previousRevision ? { ...stack, revision: previousRevision, undoneRevision: revision } : stack;
}

/** For a stack that is new, or was retired or without a cluster while rollouts passed. */
function followCompletions(stack: Stack, { completions }: ReleaseState): Stack {
  const { lastRollout } = stack;
  const completed = completedIn(completions, stack.region);
  if (completed && completed.rollout > (lastRollout ?? 0))
    return { ...withSlot(movedTo(stack, completed.revision), undefined), lastRollout: completed.rollout };
  // Only a new stack borrows from other regions. One that was there already waits until its own is started.
  return lastRollout === undefined
    ? { ...stack, revision: completedAnywhere(completions)?.revision, lastRollout: 0 }
    : stack;
}

function join(stack: Stack, { id, revision, policy, waves }: Rollout, site: Site): Stack {
  const slot = { release: id, revision, state: "pending" } as const;
  if (!waves) return withSlot(stack, { ...slot, wave: waveOf(policy, site) });
  if (stack.revision === revision) return stack;
  return withSlot(stack, { ...slot, wave: waves.at(-1) ?? UNMATCHED_WAVE, isLate: true });
}

function joinUndo(stack: Stack, undo: Rollout, { completions }: ReleaseState, site: Site): Stack {
  if (stack.revision !== undo.revision) return stack;
  if (!stack.released) {
    const completed = completedIn(completions, stack.region) ?? completedAnywhere(completions);
    return { ...stack, revision: completed?.revision };
  }
  const { previousRevision: revision, slots } = stack;
  if (revision === undefined || revision === undo.revision) return stack;
  const itsOwn = slots.rollout?.revision === undo.revision ? slots.rollout.wave : waveOf(undo.policy, site);
  const wave = undo.waves ? (undo.waves.at(-1) ?? UNMATCHED_WAVE) : itsOwn;
  const slot: Slot = { release: undo.id, wave, revision, state: "pending", isUrgent: true };
  return { ...withSlot(stack, slot), undoneRevision: undo.revision };
}

/** A stack that is pinned away from a revision that has not worked for it is back to waiting for that one. */
function obeyPin(stack: Stack): Stack {
  const slot = stack.slots.rollout;
  if (!slot || !isPinnedOff(stack, slot) || slot.state === "pending" || (slot.state === "ready" && !slot.hasFailed))
    return stack;
  const revision = stack.revision === slot.revision ? (stack.previousRevision ?? stack.revision) : stack.revision;
  return { ...withSlot(stack, { ...slot, state: "pending", refusal: undefined, checks: undefined }), revision };
}

/** For a stack that can be given nothing for now. A turn that it has had stands, so that a failure goes on counting. */
export function withStandingTurn(stack: Stack, state: ReleaseState): Stack {
  const { rollout } = stack.slots;
  const isKept = rollout && rollout.state !== "pending" && stands(rollout, state);
  return isKept ? { ...stack, slots: { rollout } } : { ...leaveRollout(stack), slots: {} };
}

/** A stack that leaves before it has got the revision can join again. */
export function leaveRollout(stack: Stack): Stack {
  const { rollout } = stack.slots;
  const hasMissedIt = rollout && rollout.revision !== stack.revision;
  return withSlot(hasMissedIt ? { ...stack, lastRollout: rollout.release - 1 } : stack, undefined);
}

function stands({ release }: Slot, { rollouts }: ReleaseState): boolean {
  return rollouts.some(({ id, isWithdrawn }) => id === release && !isWithdrawn);
}

function withSlot(stack: Stack, rollout: Slot | undefined): Stack {
  return { ...stack, slots: { ...stack.slots, rollout } };
}
