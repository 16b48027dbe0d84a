// The part of an apply that follows from `--prune`.
import { namesOf } from "../../lib/model/aliases.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { matchesLabels, parseLabelSelector, type Selectable } from "../../lib/model/selector.ts";
import type { ApplyRequest } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { clusterOfSet, displayName } from "../plan/ids.ts";
import type { Aliased, Retirable, SetRecord } from "../plan/inputs.ts";
import { customers, sets } from "../store/collections.ts";
import { keysWithLabel, neededLabelOf } from "../store/labels.ts";
import type { Store } from "../store/store.ts";
import type { Stored } from "../store/transaction.ts";
import { edit, type Edit } from "./check-edits.ts";
import type { Renaming } from "./renames.ts";

type Edits = Pick<Renaming, "setEdits" | "customerEdits">;

/** Edits that retire the sets and customers that match the selector and were not sent. Each has the index -1. */
export async function retireAbsentees(
  store: Store,
  { prune, cluster }: Pick<ApplyRequest, "prune" | "cluster">,
  sent: Edits,
): Promise<Edits> {
  if (prune === undefined) return { setEdits: [], customerEdits: [] };
  if (prune.trim() === "") throw new FleetError("invalid", "--prune needs a label selector that is not empty.");
  const selector = parseLabelSelector(prune);
  const label = neededLabelOf(selector);
  const [storedSets, storedCustomers] = await Promise.all([
    store.getMany(sets, await store.keys(sets)),
    store.getMany(customers, label ? await keysWithLabel(store, customers, label) : await store.keys(customers)),
  ]);
  const retire = <T extends Aliased & Selectable & Retirable>(stored: Stored<T>[], edits: Edit<T>[]): Edit<T>[] => {
    const present = new Set(edits.flatMap(({ after }) => namesOf(after)));
    return stored
      .filter(({ key, value }) => !present.has(key) && !value.isRetired && matchesLabels(selector, value.labels))
      .map((before) => edit(-1, before, { ...before.value, isRetired: true }));
  };
  // One cluster's folder says nothing about the Stacks of another.
  const inReach = [...storedSets.values()].filter(({ key }) => !cluster || (clusterOfSet(key) ?? cluster) === cluster);
  const setEdits = retire(inReach, sent.setEdits);

  const after = new Map([...storedSets].map(([name, { value }]) => [name, value]));
  for (const name of sent.setEdits.flatMap(({ replaces = [] }) => replaces)) after.delete(name);
  for (const each of [...sent.setEdits, ...setEdits]) after.set(each.after.name, each.after);
  for (const each of setEdits) refuseIfNeeded(each.after, [...after.values()]);
  return { setEdits, customerEdits: retire([...storedCustomers.values()], sent.customerEdits) };
}

function refuseIfNeeded(leaving: SetRecord, all: SetRecord[]): void {
  const user = all.find(
    ({ isRetired, spec }) => !isRetired && spec.dependsOn?.some(({ set }) => namesOf(leaving).includes(set)),
  );
  if (!user) return;
  const [name, userName] = [displayName(leaving.name), displayName(user.name)];
  throw new FleetError(
    "invalid",
    `Nothing was changed, since --prune would retire ${name}, which ${userName} needs. Add its manifest, or change ${userName}.`,
  );
}
