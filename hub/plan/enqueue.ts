import { slotStateOf } from "./condition.ts";
import { release } from "./release.ts";
import type { Rendering } from "./render.ts";
import { LANES, type Slot, type Stack } from "./stack.ts";

export interface Rollout {
  release: number;
  revision: number;
  /** Absent while the stacks are being given their slots, which must end before any is released. */
  waves?: string[];
  startedAt: string;
  finishedAt?: string;
  /** A stack that failed in it and has since been retired or deleted. That mends nothing, so it still counts. */
  halt?: { wave: string; id: string };
}

/** Where a set's releases stand. */
export interface ReleaseState {
  /** The latest. */
  rollout?: Rollout;
  /** The last revision whose rollout reached every stack. New stacks start on it. */
  completedRevision?: number;
}

export interface EnqueueContext extends ReleaseState {
  generation: number;
  /** The release that a new slot in the inputs lane joins. */
  inputsRelease: number;
  render: (revision: number) => Rendering;
}

/** Gives a placed, selected stack the slots that will bring it to what it should be. */
export function enqueue(stack: Stack, context: EnqueueContext): Stack {
  const { rollout, generation } = context;
  const isOutside = rollout && !rollout.finishedAt && stack.slots.rollout?.release !== rollout.release;
  if (!rollout || (rollout.waves && !isOutside)) return followInputs(stack, context);

  const slot = { release: rollout.release, revision: rollout.revision, state: "pending" } as const;
  if (!rollout.waves) {
    // A new rollout takes over the inputs on their way, so that a change to a set and its customers arrives as one.
    return { ...stack, touchedIn: generation, slots: { rollout: { ...slot, wave: waveOf(stack) } } };
  }
  if (stack.released?.revision === rollout.revision) return followInputs(stack, context);
  const slots = { ...stack.slots, rollout: { ...slot, wave: rollout.waves.at(-1) ?? waveOf(stack) } };
  return followInputs({ ...stack, touchedIn: generation, slots }, context);
}

/** One wave for each region. Waves go in name order. */
function waveOf(stack: Stack): string {
  return stack.region;
}

function followInputs(stack: Stack, context: EnqueueContext): Stack {
  const { generation, completedRevision, render } = context;
  // A stack that failed, or waits for another, has had its turn. So it goes on at once, even in a paused release.
  const heldLane = LANES.find((lane) => stack.slots[lane]?.refusal ?? slotStateOf(stack, lane) === "failed");
  const held = heldLane && stack.slots[heldLane];
  if (heldLane && held) {
    const retried = release(keepingItsWave(stack, context), heldLane, held, render(held.revision));
    const isSame =
      retried.released?.serial === stack.released?.serial &&
      retried.slots[heldLane]?.refusal?.message === held.refusal?.message;
    return isSame ? retried : { ...retried, touchedIn: generation };
  }

  const revision = Math.max(stack.released?.revision ?? 0, completedRevision ?? 0);
  if (revision === 0) return { ...stack, touchedIn: generation };
  const { inputs, rollout } = stack.slots;
  const rendering = render(revision);
  // A customer that fits only the revision on its way waits for that one.
  if (!stack.released && rendering.refusal?.reason === "TemplateInvalid" && rollout?.state === "pending")
    return { ...stack, touchedIn: generation };
  if (revision === stack.released?.revision && rendering.digest === stack.released.digest) {
    // A change that was reverted before its turn has nothing to wait for.
    return inputs?.state === "pending" ? release(stack, "inputs", { ...inputs, revision }, rendering) : stack;
  }
  return withInputsSlot(stack, revision, context);
}

/** An output that a rollout's turn waits for is also a change of inputs. Later waves must not get it sooner. */
function keepingItsWave(stack: Stack, context: EnqueueContext): Stack {
  const { released, slots } = stack;
  if (slots.rollout?.refusal?.reason !== "AwaitingDependency" || slots.inputs || !released?.needs) return stack;
  const isAffected = context.render(released.revision).digest !== released.digest;
  return isAffected ? withInputsSlot(stack, released.revision, context) : stack;
}

function withInputsSlot(stack: Stack, revision: number, { generation, inputsRelease }: EnqueueContext): Stack {
  const release = stack.slots.inputs?.release ?? inputsRelease;
  const inputs: Slot = { release, wave: waveOf(stack), revision, state: "pending" };
  return { ...stack, touchedIn: generation, slots: { ...stack.slots, inputs } };
}
