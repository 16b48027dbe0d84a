import { FleetError } from "../../lib/model/errors.ts";
import { pause } from "../../lib/platform/backoff.ts";
import {
  Scope,
  StackFilter,
  type DeleteRequest,
  type PruneRequest,
  type Removal,
} from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { removalMode, tombstone, type Stack } from "../plan/stack.ts";
import { customers, fleet, ONLY, placements, sets } from "../store/collections.ts";
import { changeFleet, settledFleet } from "../store/fleet-changes.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { isPlanned } from "./progress.ts";
import { StackQuery } from "./stack-query.ts";

const STACKS_PER_BATCH = 250;
const PLAN_POLL_MS = 25;

type Mode = "destroy" | "orphan" | undefined;

/** Removes sets and customers, and orders their stacks removed. The planner carries the order out. */
export async function deleteObjects(hub: Hub, request: DeleteRequest, signal: AbortSignal): Promise<Removal> {
  const { store } = hub;
  const mode = parseMode(request.mode);
  const [setNames, customerNames] = [[...new Set(request.sets)], [...new Set(request.customers)]];
  // An empty list would match every stack.
  const filters = [{ sets: setNames }, { customers: customerNames }]
    .filter((filter) => Object.values(filter).flat().length > 0)
    .map((filter) => StackFilter.fromPartial(filter));
  if (filters.length === 0) throw new FleetError("invalid", "Name a set or a customer to delete.");

  const { result } = await changeFleet(store, async ({ generation, transaction, note }) => {
    await awaitPlanned(store, generation - 1, signal);
    const affected = await findStacks(store, filters);
    const [setRecords, customerRecords] = await Promise.all([
      store.getMany(sets, setNames),
      store.getMany(customers, customerNames),
    ]);
    const [ofSet, ofCustomer] = [
      Map.groupBy(affected, ({ set }) => set),
      Map.groupBy(affected, ({ customer }) => customer),
    ];
    const missing = [
      ...setNames.filter((name) => !setRecords.has(name) && !ofSet.has(name)).map((name) => `set/${name}`),
      ...customerNames
        .filter((name) => !customerRecords.has(name) && !ofCustomer.has(name))
        .map((name) => `customer/${name}`),
    ];
    if (missing.length > 0)
      throw new FleetError("not-found", `Nothing was deleted, since there is no ${missing.join(", ")}.`);
    const counts = countModes(affected, mode);

    for (const name of setNames) {
      transaction.write(sets, name, setRecords.get(name), undefined);
      note("set", name, { generation, mode });
    }
    const places = await store.getMany(placements, customerNames);
    for (const name of customerNames) {
      transaction.write(customers, name, customerRecords.get(name), undefined);
      note("customer", name, { generation, mode });
      // A customer that comes back must find what was orphaned, so then its placement is remembered.
      const leavesNothing = (ofCustomer.get(name) ?? []).every((stack) => removalMode(stack, mode) === "destroy");
      if (leavesNothing) transaction.write(placements, name, places.get(name), undefined);
    }
    return counts;
  });
  await hub.wakeAllSets();
  return { ...result, scope: Scope.fromPartial({ filters, deletion: true }) };
}

/** Removes retired stacks. With `orphan` it also gives up earlier prunes that have not finished. */
export async function prune(hub: Hub, request: PruneRequest, signal: AbortSignal): Promise<Removal> {
  const { store } = hub;
  const mode = parseMode(request.mode);
  const filter = request.filter ?? StackFilter.fromPartial({});
  const isPrunable = ({ lifecycle, deletedIn }: Stack): boolean =>
    lifecycle === "retired" || (lifecycle === "deleting" && deletedIn === undefined);
  const phases = ["Retired", "Deleting"].filter((phase) => filter.phases.length === 0 || filter.phases.includes(phase));
  if (phases.length === 0) throw new FleetError("invalid", "Only Retired stacks are pruned. Leave --phase out.");

  await awaitPlanned(store, (await settledFleet(store))?.value.generation ?? 0, signal);
  const chosen = (await findStacks(store, [{ ...filter, phases }])).filter(isPrunable);
  countModes(chosen, mode);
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
        const stackMode = isPrunable(before.value) ? removalMode(before.value, mode) : undefined;
        if (stackMode) writeStack(transaction, before, tombstone(before.value, stackMode));
        return stackMode ? before.value : [];
      });
    });
    pruned.push(...done);
  }
  await hub.wakeAllSets();
  const filters = pruned.length > 0 ? [{ ids: pruned.map(({ id }) => id) }] : [];
  return { ...countModes(pruned, mode), scope: Scope.fromPartial({ filters, deletion: true }) };
}

function parseMode(mode: string | undefined): Mode {
  if (mode === undefined || mode === "destroy" || mode === "orphan") return mode;
  throw new FleetError("invalid", `The mode must be destroy or orphan, not "${mode}".`);
}

/** Refuses to guess for a stack whose set does not say what a delete means. */
function countModes(affected: Stack[], mode: Mode): { destroyed: number; orphaned: number } {
  const byMode = Map.groupBy(affected, (stack) => removalMode(stack, mode));
  const undecided = [...new Set(byMode.get(undefined)?.map(({ set }) => set))];
  if (undecided.length > 0) {
    throw new FleetError(
      "invalid",
      `Nothing was deleted, since destroyOnFinalize is not given in set ${undecided.join(", ")}. ` +
        "Add --destroy to remove the stacks' resources, or --orphan to leave them.",
    );
  }
  return { destroyed: byMode.get("destroy")?.length ?? 0, orphaned: byMode.get("orphan")?.length ?? 0 };
}

async function findStacks(store: Store, filters: StackFilter[]): Promise<Stack[]> {
  return Array.fromAsync((await StackQuery.open(store)).matchingAny(filters));
}

async function awaitPlanned(store: Store, generation: number, signal: AbortSignal): Promise<void> {
  while (!(await isPlanned(store, generation))) {
    await pause(PLAN_POLL_MS, signal);
    signal.throwIfAborted();
  }
}
