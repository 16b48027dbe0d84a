// What the passing of time does to a stack and to a set's releases.
import { hasWorkLeft, inState, releasesOf, type Situation } from "./standing.ts";
import { isInDoubt, isReachable, type Presence } from "./presence.ts";
import { isAwaitingItsAgent, isUnseen, mapSlots, settleSlots, slotGroupsOf } from "../plan/slots.ts";
import type { Stack } from "../plan/stack.ts";
import { stepOf } from "./step.ts";

const DOUBT_POLL_MS = 1000;

/** When a window of the stack's opens or its deadline passes, whichever is first. */
export function dueAtMs(stack: Stack): number | undefined {
  const { deadline, released, slots } = stack;
  const times = [slots.rollout?.closedUntilMs, slots.inputs?.closedUntilMs].filter((ms) => ms !== undefined);
  // A request for another run starts the time again, which the hub has yet to note.
  if (deadline && isTimed(stack))
    times.push(deadline.serial === released?.serial ? deadline.fromMs + deadline.allowedMs : 0);
  return times.length > 0 ? Math.min(...times) : undefined;
}

function isTimed(stack: Stack): boolean {
  return (
    (!stack.deadline?.isMissed && isUnseen(stack)) ||
    slotGroupsOf(stack).some(inState("running", "retrying", "requeued"))
  );
}

/** The stack at `nowMs`. While its cluster is in doubt the report may be on its way, so the deadline waits. */
export function whenDue(before: Stack, presence: Presence, nowMs: number): Stack {
  const stack = mapSlots(before, (slot) =>
    (slot.closedUntilMs ?? Infinity) > nowMs ? slot : { ...slot, closedUntilMs: undefined },
  );
  const { deadline, released } = stack;
  if (!deadline || !released || !isTimed(stack)) return stack;
  const isOver = deadline.fromMs + deadline.allowedMs <= nowMs;
  if (deadline.serial !== released.serial || (isOver && isAwaitingItsAgent(stack) && isReachable(presence)))
    return { ...stack, deadline: { serial: released.serial, allowedMs: deadline.allowedMs, fromMs: nowMs } };
  if (!isOver) return stack;
  if (isInDoubt(presence))
    return { ...stack, deadline: { ...deadline, fromMs: nowMs + DOUBT_POLL_MS - deadline.allowedMs } };
  return settleSlots({ ...stack, deadline: { ...deadline, isMissed: true } }, nowMs);
}

/** When a decision could next come out otherwise with no event, apart from the stacks' own times. */
export function nextChangeMs(situation: Situation): number | undefined {
  const times = releasesOf(situation).flatMap((release) => {
    const { rollout, waves } = release;
    const step = rollout && !rollout.end ? stepOf(situation, release, rollout) : undefined;
    const isAny = (test: (presence: Presence) => boolean): boolean =>
      waves.some(({ groups }) => groups.some(({ presence }) => test(presence)));
    if (step?.kind === "soak" && !step.isBlind) return step.endsAtMs;
    const awaitsNews =
      step?.kind === "soak" ? isAny(isInDoubt) : hasWorkLeft(release) && isAny((each) => each === "away");
    return awaitsNews ? situation.nowMs + DOUBT_POLL_MS : [];
  });
  return times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : undefined;
}
