import { FleetError } from "../../lib/model/errors.ts";
import { Scope, StackFilter, type DeleteRequest, type Removal } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { clusterOfSet, displayName, ownerOfId } from "../plan/ids.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { programIdOf, programKey, programLookUps } from "../plan/programs.ts";
import { removalMode, type Stack } from "../plan/stack.ts";
import { customers, orphanOwners, placements, programs, progress, sets } from "../store/collections.ts";
import { changeFleet, type FleetChange, type Precondition } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import { requireConfirmation } from "./confirmation.ts";
import { renameHints } from "./references.ts";
import { orderNamespaces, withNamespacesLeft } from "./removal-namespaces.ts";
import { prepareRemoval } from "./removal-order.ts";
import { awaitPlanned, countModes, findStacks, newlyDestroyed, parseMode } from "./removal.ts";
import { readOnly } from "./stack-details.ts";

/** Removes objects, and orders the stacks of sets and customers removed. The planner carries the order out. */
export async function deleteObjects(
  hub: Hub,
  request: DeleteRequest,
  signal: AbortSignal,
  precondition?: Precondition,
): Promise<Removal> {
  const { store } = hub;
  const mode = parseMode(request.mode);
  const setNames = [
    ...new Set([...request.sets, ...(await Promise.all(request.stacks.map((id) => setOfStack(store, id))))]),
  ];
  const [customerNames, programIds] = [[...new Set(request.customers)], [...new Set(request.programs)]];
  // An empty list would match every stack.
  const filters = [{ sets: setNames }, { customers: customerNames }]
    .filter((filter) => Object.values(filter).flat().length > 0)
    .map((filter) => StackFilter.fromPartial(filter));
  if (filters.length + programIds.length === 0) throw new FleetError("invalid", "Name a set or a customer to delete.");

  const { result } = await changeFleet(store, async (change) => {
    const { generation, transaction, note } = change;
    await precondition?.();
    await awaitPlanned(store, generation - 1, signal);
    const found = await findStacks(store, filters);
    const affected = found.filter(({ isObserved }) => !isObserved);
    const [setRecords, customerRecords, allSets, allPrograms, withNamespaces] = await Promise.all([
      store.getMany(sets, setNames),
      store.getMany(customers, customerNames),
      store.values(sets),
      store.keys(programs),
      withNamespacesLeft(store, customerNames, mode),
    ]);
    const programsOf = (set: SetRecord): string[] =>
      programLookUps(set).flatMap((keys) => keys.find((key) => allPrograms.includes(key)) ?? []);
    const usedByDeleted = [...setRecords.values()].flatMap(({ value }) => programsOf(value));
    const copiesOf = (id: string): string[] => copiesMeant(id, allPrograms, usedByDeleted);
    const programRecords = await store.getMany(programs, programIds.flatMap(copiesOf));
    const [ofSet, ofCustomer] = [
      Map.groupBy(affected, ({ set }) => set),
      Map.groupBy(affected, ({ customer }) => customer),
    ];
    const missingSets = setNames.filter((name) => !setRecords.has(name) && !ofSet.has(name));
    const observed = found.find(({ set }) => missingSets.includes(set));
    if (observed) throw readOnly(observed.id);
    const missing = [
      ...missingSets.map((name) => `${clusterOfSet(name) === undefined ? "set" : "stack"}/${displayName(name)}`),
      ...customerNames
        .filter((name) => !customerRecords.has(name) && !ofCustomer.has(name) && !withNamespaces.has(name))
        .map((name) => `customer/${name}`),
      ...programIds.filter((id) => copiesOf(id).length === 0).map((id) => `program/${id}`),
    ];
    if (missing.length > 0) {
      const hints = await renameHints(store, missingSets, customerNames);
      throw new FleetError("not-found", `Nothing was deleted, since there is no ${missing.join(", ")}.${hints}`);
    }
    const deletedSets = [...setNames, ...[...setRecords.values()].flatMap(({ value }) => value.aliases ?? [])];
    for (const set of [...allSets.values()].filter(({ name }) => !setNames.includes(name))) {
      refuseIfNeeded(set, set.spec.dependsOn?.find((dependency) => deletedSets.includes(dependency.set))?.set);
      refuseIfNeeded(
        set,
        programsOf(set)
          .filter((key) => programRecords.has(key))
          .map(programIdOf)[0],
      );
    }
    const counts = countModes(affected, mode);
    requireConfirmation(hub, "destroy", newlyDestroyed(affected, mode), request.confirmed);
    await prepareRemoval(store, affected, mode);

    for (const name of setNames) {
      transaction.write(sets, name, setRecords.get(name), undefined);
      note("set", name, { generation, mode });
    }
    for (const [id, before] of programRecords) {
      transaction.write(programs, id, before, undefined);
      note("program", id);
    }
    for (const name of customerNames) {
      transaction.write(customers, name, customerRecords.get(name), undefined);
      note("customer", name, { generation, mode });
    }
    const isDestroyed = (stack: Stack): boolean => removalMode(stack, mode) === "destroy";
    await forgetPlacements(
      store,
      change,
      customerNames.filter((name) => (ofCustomer.get(name) ?? []).every(isDestroyed)),
    );
    const deleted = {
      names: customerNames,
      exists: (name: string) => customerRecords.has(name),
      stacks: customerNames.flatMap((name) => ofCustomer.get(name) ?? []),
    };
    return { ...counts, namespaces: await orderNamespaces(store, change, deleted, mode) };
  });
  await hub.wakeAllSets();
  return { ...result, scope: Scope.fromPartial({ filters, deletion: true }) };
}

/** A customer that comes back must find whatever of it was orphaned, so then its placement is remembered. */
async function forgetPlacements(store: Store, { transaction }: FleetChange, names: string[]): Promise<void> {
  const [places, kept] = await Promise.all([store.getMany(placements, names), store.getMany(orphanOwners, names)]);
  for (const [name, before] of places) if (!kept.has(name)) transaction.write(placements, name, before, undefined);
}

async function setOfStack(store: Store, id: string): Promise<string> {
  if (!id.split("/")[0]?.includes("."))
    throw new FleetError("invalid", `${id} is not a Stack's id, which is namespace.name/cluster.`);
  if (id.includes("/")) return ownerOfId(id).set;
  const known = new Set([...(await store.keys(sets)), ...(await store.keys(progress))]);
  const [only, other] = [...known].filter((name) => name.startsWith(`${id}@`));
  if (only === undefined) throw new FleetError("not-found", `Nothing was deleted, since there is no stack/${id}.`);
  if (other !== undefined)
    throw new FleetError(
      "invalid",
      `Stack ${id} is on several clusters. Name one, as in ${displayName(only)}, or with --cluster.`,
    );
  return only;
}

/** `id` may end in `/cluster`. If it does not, it means the copies that the deleted Stacks use or, with none, all. */
function copiesMeant(id: string, stored: string[], usedByDeleted: string[]): string[] {
  const [name = "", cluster] = id.split("/");
  const copies = stored.filter((key) => programIdOf(key) === name);
  if (cluster !== undefined) return [programKey(name, cluster), name].filter((key) => copies.includes(key)).slice(0, 1);
  const used = copies.filter((key) => usedByDeleted.includes(key));
  return used.length > 0 ? used : copies;
}

function refuseIfNeeded({ name }: SetRecord, needed: string | undefined): void {
  if (needed === undefined) return;
  const user = displayName(name);
  throw new FleetError(
    "invalid",
    `Nothing was deleted, since ${user} needs ${displayName(needed)}. Delete ${user} with it, or change it first.`,
  );
}
