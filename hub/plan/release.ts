import { AGENT_VOLUME, backendLocation, type Intent } from "../../lib/model/intent.ts";
import { conditionOf } from "./condition.ts";
import type { Rendering } from "./render.ts";
import type { Cause, Lane, Slot, Stack } from "./stack.ts";

/** Gives a stack its turn in a release: `rendering`, made at the slot's revision, becomes its intent. */
export function release(stack: Stack, lane: Lane, slot: Slot, rendering: Rendering): Stack {
  const taken: Slot = { ...slot, state: "released", refusal: undefined };
  const refusal = rendering.refusal ?? bindingChange(stack, rendering.intent);
  if (refusal || rendering.refusal) return { ...stack, slots: { ...stack.slots, [lane]: { ...taken, refusal } } };

  const { intent, digest } = rendering;
  const serial = (stack.released?.serial ?? 0) + (digest === stack.released?.digest ? 0 : 1);
  // The rendering has the latest inputs, so the rollout leaves the other lane nothing to do.
  const slots = lane === "rollout" ? { rollout: taken } : { ...stack.slots, inputs: taken };
  return closeReadySlots({ ...stack, slots, released: { revision: slot.revision, serial, digest, intent } });
}

/** An unchanged digest passes through here straight from `release`, and so advances with no run. */
export function closeReadySlots(stack: Stack): Stack {
  if (conditionOf(stack).phase !== "Ready") return stack;
  const { rollout, inputs } = stack.slots;
  return {
    ...stack,
    appliedRevision: stack.released?.revision,
    slots: {
      rollout: rollout?.state === "released" ? { ...rollout, state: "ready" } : rollout,
      inputs: inputs?.state === "released" ? undefined : inputs,
    },
  };
}

/** The edits that the hub can see. The agent also checks what only the source tells, such as the project. */
function bindingChange({ binding }: Stack, { pulumiStack, spec }: Intent): Cause | undefined {
  if (!binding) return undefined;
  let edit: string | undefined;
  if (pulumiStack !== binding.stack) edit = `Pulumi stack name from ${binding.stack} to ${pulumiStack}`;
  else if (spec.backend !== undefined && backendLocation(spec.backend) !== backendLocation(binding.backend)) {
    edit = `backend from ${binding.backend === AGENT_VOLUME ? "the agent's volume" : binding.backend} to ${spec.backend}`;
  }
  if (edit === undefined) return undefined;
  return {
    reason: "BindingChanged",
    message: `This would change its ${edit}. Pulumi would start from empty state and duplicate everything. Revert the edit.`,
  };
}
