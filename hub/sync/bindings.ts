// One Pulumi state has one owner. If two transactions give it away at once, the store's claim on it fails the second,
// which then finds the owner.
import { settleSlots } from "../plan/slots.ts";
import type { Stack } from "../plan/stack.ts";
import { proposedBinding, withBinding } from "../rollout/reports.ts";
import { stacks, stateClaim } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";

/** Grants or denies the bindings that these stacks propose. All of them must be written in one transaction. */
export async function grantBindings(store: Store, asking: Stack[], nowMs: number): Promise<Stack[]> {
  const proposals = asking.map((stack) => {
    const binding = proposedBinding(stack);
    return binding && { binding, state: stateClaim(binding) };
  });
  const states = proposals.flatMap((proposal) => proposal?.state ?? []);
  if (states.length === 0) return asking;
  // A Stack object asks the hub for nothing, so it has no claim.
  const [claimants, objects] = await Promise.all([
    store.claimants(stacks, "state", states),
    store.findEach(
      stacks,
      "observedState",
      states.map((state) => ({ range: { is: state }, limit: 1 })),
    ),
  ]);
  const owners = new Map(states.map((state, index) => [state, (claimants.get(state) ?? objects[index]?.[0])?.value]));
  return asking.map((stack, index) => {
    const proposal = proposals[index];
    if (!proposal) return stack;
    const owner = owners.get(proposal.state);
    owners.set(proposal.state, owner ?? stack);
    return settleSlots(withBinding(stack, proposal.binding, owner), nowMs);
  });
}
