// The revision that a stack is meant to be on, and the ones that an undo can return it to.
import type { Stack } from "./stack.ts";

/** An undo passes over those that it takes back too. */
const TRAIL_KEPT = 3;

/** `rollout` is the id of the one that moves it. Only a revision on which it has been healthy is one to return to. */
export function movedTo(stack: Stack, revision: number, rollout: number): Stack {
  if (stack.revision === revision) return stack;
  // A hot-fix may have given it this very revision ahead of the others.
  const left = stack.healthyRevision === revision ? stack.revision : stack.healthyRevision;
  const earlier = (stack.earlierRevisions ?? []).filter((each) => each !== left && each !== revision);
  const earlierRevisions = left === undefined ? earlier : [...earlier, left].slice(-TRAIL_KEPT);
  return { ...stack, revision, movedIn: rollout, earlierRevisions };
}

/** Undefined if it had none before these. */
export function movedBack(stack: Stack, undone: number[]): Stack | undefined {
  const earlierRevisions = (stack.earlierRevisions ?? []).filter((each) => !undone.includes(each));
  const revision = earlierRevisions.pop();
  if (revision === undefined) return undefined;
  return { ...stack, revision, healthyRevision: revision, movedIn: undefined, earlierRevisions };
}

/** One that it is only yet to leave does not count. */
export function withHealthNoted(stack: Stack): Stack {
  const { released, pinnedRevision, revision } = stack;
  return released?.revision === (pinnedRevision ?? revision)
    ? { ...stack, healthyRevision: released?.revision }
    : stack;
}
