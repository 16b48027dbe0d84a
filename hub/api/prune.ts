import { FleetError } from "../../lib/model/errors.ts";
import { Scope, StackFilter, type PruneRequest, type Removal } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { removalMode, tombstone, type Stack } from "../plan/stack.ts";
import { fleet, ONLY } from "../store/collections.ts";
import { settledFleet } from "../store/fleet-changes.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import { pagesOf } from "../store/store.ts";
import { requireConfirmation } from "./confirmation.ts";
import { prepareRemoval } from "./removal-order.ts";
import { awaitPlanned, countModes, findStacks, newlyDestroyed, parseMode } from "./removal.ts";

const STACKS_PER_BATCH = 250;

/** Removes retired stacks. `orphan` also gives up earlier prunes and, if asked for by phase, any other destroy. */
export async function prune(hub: Hub, request: PruneRequest, signal: AbortSignal): Promise<Removal> {
  const { store } = hub;
  const mode = parseMode(request.mode);
  const filter = request.filter ?? StackFilter.fromPartial({});
  const isPrunable = ({ lifecycle, deletedIn }: Stack): boolean =>
    lifecycle === "retired" ||
    (lifecycle === "deleting" &&
      (deletedIn === undefined || (mode === "orphan" && filter.phases.includes("Deleting"))));
  const phases = ["Retired", "Deleting"].filter((phase) => filter.phases.length === 0 || filter.phases.includes(phase));
  if (phases.length === 0) throw new FleetError("invalid", "Only Retired stacks are pruned. Leave --phase out.");

  await awaitPlanned(store, (await settledFleet(store))?.value.generation ?? 0, signal);
  const chosen = (await findStacks(store, [{ ...filter, phases }])).filter(isPrunable);
  countModes(chosen, mode);
  const doomed = newlyDestroyed(chosen, mode);
  requireConfirmation(hub, "destroy", doomed, request.confirmed);
  // An apply between two batches may change destroyOnFinalize, and must not add to the stacks that were counted.
  const counted = new Set(doomed);
  const isUncounted = (stack: Stack): boolean => newlyDestroyed([stack], mode).some((id) => !counted.has(id));
  await prepareRemoval(store, chosen, mode);
  const pruned: Stack[] = [];
  for (const page of pagesOf(chosen, STACKS_PER_BATCH)) {
    const done = await store.transact(async (transaction) => {
      // A stack that an apply has just selected again must not be destroyed.
      const generation = await settledFleet(store);
      await awaitPlanned(store, generation?.value.generation ?? 0, signal);
      transaction.require(fleet, ONLY, generation);
      const current = [
        ...(
          await store.getMany(
            stacks,
            page.map(({ uid }) => uid),
          )
        ).values(),
      ];
      return current.flatMap((before) => {
        const stackMode =
          isPrunable(before.value) && !isUncounted(before.value) ? removalMode(before.value, mode) : undefined;
        if (stackMode) writeStack(transaction, before, tombstone(before.value, stackMode));
        return stackMode ? before.value : [];
      });
    });
    pruned.push(...done);
  }
  await hub.wakeAllSets();
  const filters = pruned.length > 0 ? [{ ids: pruned.map(({ id }) => id) }] : [];
  return { ...countModes(pruned, mode), namespaces: 0, scope: Scope.fromPartial({ filters, deletion: true }) };
}
