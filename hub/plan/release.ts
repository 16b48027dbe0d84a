import { AGENT_VOLUME, backendLocation, type Intent } from "../../lib/model/intent.ts";
import { conditionOf } from "./condition.ts";
import type { Rendering } from "./render.ts";
import type { Cause, Lane, Slot, Stack } from "./stack.ts";

/** Gives a stack its turn in a release: `rendering`, made at the slot's revision, becomes its intent. */
export function release(before: Stack, lane: Lane, slot: Slot, rendering: Rendering): Stack {
  const stack = { ...before, secrets: rendering.secrets.length > 0 ? rendering.secrets : undefined };
  const taken: Slot = { ...slot, state: "released", refusal: undefined };
  const refuse = (refusal: Cause): Stack => ({ ...stack, slots: { ...stack.slots, [lane]: { ...taken, refusal } } });
  if (stack.obstacle) return refuse(stack.obstacle);
  if (rendering.refusal) return refuse(rendering.refusal);

  const { intent, digest, needs, unfilled, unmet } = rendering;
  const needsRun = digest !== stack.released?.digest || stack.heldRequest !== undefined;
  // An adoption that has not happened has written nothing, so a new intent may lead to another state.
  const isUnbound =
    digest !== stack.released?.digest && !stack.deployed && !!(intent.adopts ?? stack.released?.intent.adopts);
  const refusal = needsRun ? ((isUnbound ? undefined : bindingChange(stack, intent)) ?? unmet) : undefined;
  if (refusal) return refuse(refusal);

  const serial = (stack.released?.serial ?? 0) + (needsRun ? 1 : 0);
  const released = {
    revision: slot.revision,
    serial,
    digest,
    intent,
    request: stack.heldRequest ?? stack.released?.request,
    needs: needs.length > 0 ? needs : undefined,
    unfilled,
  };
  const allNeeds = [...new Set([...(stack.needs ?? []), ...needs])];
  // The rendering has the latest inputs, so a rollout's turn is also that of a change in the other lane.
  const inputs = stack.slots.inputs && {
    ...stack.slots.inputs,
    revision: slot.revision,
    state: taken.state,
    refusal: undefined,
  };
  return closeReadySlots({
    ...stack,
    ...(isUnbound && { binding: undefined, sealedPassphrase: undefined }),
    released,
    needs: allNeeds.length > 0 ? allNeeds : undefined,
    heldRequest: undefined,
    slots: { ...stack.slots, inputs, [lane]: taken },
  });
}

/** Asks for another run of the intent that a stack has. Asking again with the same `request` changes nothing. */
export function requestRun(stack: Stack, request: string): Stack {
  const { released } = stack;
  if (!released || released.request === request) return stack;
  return { ...stack, released: { ...released, request, serial: released.serial + 1 } };
}

/** Whether a request must wait for the stack's dependencies. With a change queued, that wait would release the change. */
export function mustHoldRequest({ lifecycle, obstacle, released, slots }: Stack): boolean {
  return lifecycle === "active" && !obstacle && released?.needs !== undefined && slots.inputs?.state !== "pending";
}

/** Asks for a run through a turn in the release `id`, which the set's job takes up like any that waits for a dependency. */
export function holdRequest(stack: Stack, request: string, id: number): Stack {
  const { released, region, slots } = stack;
  if (!released) return stack;
  const refusal: Cause = { reason: "AwaitingDependency", message: "Waiting for the stacks that it depends on." };
  const turn = slots.inputs ?? { release: id, wave: region, revision: released.revision, state: "released" };
  return { ...stack, heldRequest: request, slots: { ...slots, inputs: { ...turn, refusal } } };
}

/** An unchanged digest passes through here straight from `release`, and so advances with no run. */
export function closeReadySlots(stack: Stack): Stack {
  if (conditionOf(stack).phase !== "Ready") return stack;
  const { rollout, inputs } = stack.slots;
  return {
    ...stack,
    appliedRevision: stack.released?.revision,
    needs: stack.released?.needs,
    slots: {
      rollout: rollout?.state === "released" ? { ...rollout, state: "ready" } : rollout,
      inputs: inputs?.state === "released" ? undefined : inputs,
    },
  };
}

/** The edits that the hub can see. The agent also checks what only the source tells, such as the project. */
function bindingChange({ binding, released }: Stack, { pulumiStack, spec, adopts }: Intent): Cause | undefined {
  if (!binding) return undefined;
  // A variable may have named the backend in force, and then the field has never counted.
  const harmless = [binding.backend, released?.intent.spec.backend ?? ""].map(backendLocation);
  let edit: string | undefined;
  if (pulumiStack !== binding.stack) edit = `Pulumi stack name from ${binding.stack} to ${pulumiStack}`;
  else if (spec.backend !== undefined && !harmless.includes(backendLocation(spec.backend))) {
    edit = `backend from ${binding.backend === AGENT_VOLUME ? "the agent's volume" : backendLocation(binding.backend)} to ${backendLocation(spec.backend)}`;
  }
  if (edit === undefined) return undefined;
  const outcome = adopts
    ? "It is deployed, and cannot adopt another state"
    : "Pulumi would start from empty state and duplicate everything";
  return { reason: "BindingChanged", message: `This would change its ${edit}. ${outcome}. Revert the edit.` };
}
