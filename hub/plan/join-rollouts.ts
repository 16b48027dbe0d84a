// Which rollout a stack is in, and which revision it is meant to be on.
import { UNMATCHED_WAVE } from "../../lib/model/rollout-policy.ts";
import { completedAnywhere, completedIn, succeededFor } from "../rollout/completions.ts";
import { hasGates, waveOf } from "../rollout/policy.ts";
import { covers, type ReleaseState, type Rollout, type Undoing } from "../rollout/state.ts";
import { isPinnedOff } from "./condition.ts";
import type { Site } from "./render.ts";
import { movedBack, movedTo } from "./revision-trail.ts";
import type { Slot, Stack } from "./stack.ts";

/** Takes a stack through all that has happened to its set's rollouts since it was last planned. */
export function joinRollouts(before: Stack, state: ReleaseState, site: Site): Stack {
  let stack = followCompletions(followMissedUndos(before, state, site), state);
  for (const rollout of state.rollouts) {
    const isOpen = !rollout.end && rollout.id > (stack.lastRollout ?? 0);
    if (!isOpen || !covers(rollout.scope, stack.region, site.customer)) continue;
    const { undoes } = rollout;
    const joined = undoes ? joinUndo(stack, rollout, undoes, state, site) : join(stack, rollout, state, site);
    stack = { ...joined, lastRollout: rollout.id };
  }
  const slot = stack.slots.rollout;
  return slot && !stands(slot, state) ? withSlot(withoutUndo(stack, slot), undefined) : obeyPin(stack, state);
}

/** For a stack that was retired or could be given nothing while its revision was taken back. */
function followMissedUndos(stack: Stack, { rolledBack = [], rollouts }: ReleaseState, { customer }: Site): Stack {
  const missed = rolledBack.find(
    (each) =>
      isTakenBack(stack, each) &&
      each.id > (stack.lastRollout ?? 0) &&
      covers(each.scope, stack.region, customer) &&
      !rollouts.some(({ id, end }) => id === each.id && !end),
  );
  return (missed && movedBack(stack, missed.revisions)) ?? stack;
}

function isTakenBack({ revision = 0, movedIn = 0 }: Stack, { revisions, movedSince = 0 }: Undoing): boolean {
  return revisions.includes(revision) && movedIn >= movedSince;
}

/** For a stack that is new, or was retired or without a cluster while rollouts passed. */
function followCompletions(stack: Stack, { completions }: ReleaseState): Stack {
  const { lastRollout, region } = stack;
  const inRegion = completedIn(completions, region);
  const completed = inRegion ?? succeededFor(completions, region);
  // Only a new stack borrows from other regions. One that was there already waits until its own is started.
  if (lastRollout === undefined && !inRegion)
    return { ...stack, revision: completedAnywhere(completions)?.revision, lastRollout: completed?.rollout ?? 0 };
  if (!completed || completed.rollout <= (lastRollout ?? 0)) return stack;
  const moved = movedTo(stack, completed.revision, completed.rollout);
  return { ...withSlot(moved, undefined), lastRollout: completed.rollout };
}

function join(stack: Stack, { id, revision, policy, waves }: Rollout, state: ReleaseState, site: Site): Stack {
  const slot = { release: id, revision, state: "pending", isUngated: !hasGates(policy) || undefined } as const;
  if (!waves) return withSlot(withCatchUpOwed(stack, state), { ...slot, wave: waveOf(policy, site) });
  if (stack.revision === revision) return stack;
  return withSlot(stack, { ...slot, wave: waves.at(-1) ?? UNMATCHED_WAVE, isLate: true });
}

/** A stack that a successful rollout has deferred is still to get that revision, should the next one never reach it. */
function withCatchUpOwed(stack: Stack, { rollouts }: ReleaseState): Stack {
  const slot = stack.slots.rollout;
  const isOwed = rollouts.some(({ id, end }) => id === slot?.release && end?.state === "Succeeded");
  return slot && isOwed ? movedTo(stack, slot.revision, slot.release) : stack;
}

/** The stack is meant to be on its earlier revision from now on, whatever takes the undo's place. */
function joinUndo(stack: Stack, undo: Rollout, undoes: Undoing, { completions }: ReleaseState, site: Site): Stack {
  const last = stack.slots.rollout;
  const isAffected = isTakenBack(stack, undoes);
  if (isAffected && !stack.released) {
    const completed = completedIn(completions, stack.region) ?? completedAnywhere(completions);
    return { ...stack, revision: completed?.revision };
  }
  // What an earlier undo has left unfinished, this one takes over, and runs again what has failed in it.
  const isLeftOver = last?.isUrgent && last.state !== "ready";
  const heldRequest = isLeftOver && last.hasFailed ? `undo-${undo.id}` : stack.heldRequest;
  const back = isAffected ? movedBack(stack, undoes.revisions) : isLeftOver ? { ...stack, heldRequest } : undefined;
  if (back?.revision === undefined) return stack;
  const itsOwn =
    last && (isLeftOver ?? undoes.revisions.includes(last.revision)) ? last.wave : waveOf(undo.policy, site);
  const wave = undo.waves ? (undo.waves.at(-1) ?? UNMATCHED_WAVE) : itsOwn;
  return withSlot(back, { release: undo.id, wave, revision: back.revision, state: "pending", isUrgent: true });
}

/** An undo that is aborted leaves the stacks that it has not reached where they are. */
function withoutUndo(stack: Stack, { isUrgent, release }: Slot): Stack {
  const { released, pinnedRevision } = stack;
  return isUrgent && released?.revision !== undefined && pinnedRevision === undefined
    ? movedTo(stack, released.revision, release)
    : stack;
}

/** A stack that is pinned away from a revision that it has not proved is back to waiting for that one. */
function obeyPin(stack: Stack, { rollouts }: ReleaseState): Stack {
  const slot = stack.slots.rollout;
  if (!slot || !isPinnedOff(stack, slot) || slot.state === "pending") return stack;
  const isHealthy = slot.state === "ready" && !slot.hasFailed;
  if (isHealthy && !rollouts.some(({ id, waves, passed }) => id === slot.release && waves?.[passed] === slot.wave))
    return stack;
  const hasToLeave = !isHealthy && !slot.isUrgent && stack.revision === slot.revision;
  const back = hasToLeave ? movedBack(stack, [slot.revision]) : undefined;
  return withSlot(back ?? stack, { ...slot, state: "pending", refusal: undefined, checks: undefined });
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
