import { namesOf } from "../../lib/model/aliases.ts";
import { formerIds, type FirstNames } from "../plan/first-names.ts";
import { ownerOfId, stackId } from "../plan/ids.ts";
import type { Aliased, Cluster, CustomerRecord, Placement, Revision, SetRecord } from "../plan/inputs.ts";
import { storedNames, type Renames } from "../plan/renames.ts";
import type { Site } from "../plan/render.ts";
import type { Stack } from "../plan/stack.ts";
import { clusters } from "./clusters.ts";
import { customers, fleet, ONLY, orphanNames, placements, revisionKey, revisions, sets } from "./collections.ts";
import { COUNTS, stacks } from "./stacks.ts";
import type { Store } from "./store.ts";
import type { Collection, Stored } from "./transaction.ts";

/** What is stored about one customer or cluster in one set. */
export interface StoredSubject {
  name: string;
  customer?: CustomerRecord;
  placement?: Stored<Placement>;
  stacks: Stored<Stack>[];
}

export async function readSubjects(store: Store, set: string, names: string[]): Promise<StoredSubject[]> {
  const [customerRecords, placementRecords, found] = await Promise.all([
    store.getMany(customers, names),
    store.getMany(placements, names),
    store.findEach(
      stacks,
      "subject",
      names.map((name) => ({ range: { is: `${set}/${name}` } })),
    ),
  ]);
  return names.map((name, index) => ({
    name,
    customer: customerRecords.get(name)?.value,
    placement: placementRecords.get(name),
    stacks: (found[index] ?? []).filter(({ value }) => !value.isObserved),
  }));
}

/** The first names of the orphans whose places these subjects' stacks could take, by id. */
export async function readOrphanNames(
  store: Store,
  set: SetRecord,
  subjects: StoredSubject[],
): Promise<Map<string, FirstNames>> {
  const ids = subjects.flatMap(({ name, customer }) => {
    if (set.spec.per === "cluster") return formerIds(stackId(set.name, name), set);
    const regions = set.spec.per === "customer" ? [undefined] : (customer?.regions ?? []);
    return regions.flatMap((region) => formerIds(stackId(set.name, name, region), set, customer));
  });
  return new Map([...(await store.getMany(orphanNames, ids))].map(([id, { value }]) => [id, value]));
}

/** The set or customer that has this name, or has it as an alias. */
export async function readByAnyName<T extends Aliased>(
  store: Store,
  collection: Collection<T>,
  name: string,
): Promise<T | undefined> {
  return ((await store.get(collection, name)) ?? (await store.find(collection, "alias", { is: name }, 1))[0])?.value;
}

/** The name of the set or customer that has each alias. */
export async function readAliases<T extends Aliased>(
  store: Store,
  collection: Collection<T>,
): Promise<Map<string, string>> {
  const entries = await Array.fromAsync(store.scan(collection, "alias", { prefix: "" }));
  return new Map(entries.flat().map(({ value, key }) => [value, key]));
}

/** The names of the sets that depend on this one, by any of its names. */
export async function readDependents(store: Store, set: Aliased): Promise<string[]> {
  const found = await Promise.all(namesOf(set).map((name) => store.find(sets, "needs", { is: name })));
  return found.flat().map(({ key }) => key);
}

/** Every subject that a set could select. */
export function candidateSubjects(store: Store, set: Pick<SetRecord, "spec">): Promise<string[]> {
  return set.spec.per === "cluster" ? store.keys(clusters) : store.keys(customers);
}

/** What a `Placer` is made from. */
export type ClusterLoads = [clusters: Map<string, Cluster>, loads?: Map<string, number>];

export function readClusterLoads(store: Store): Promise<Required<ClusterLoads>> {
  return Promise.all([store.values(clusters), store.counters(COUNTS.load)]);
}

/** The same for batch after batch. It reads the clusters again only when the fleet's inputs have changed. */
export function clusterLoadReader(store: Store): () => Promise<ClusterLoads> {
  let known: { version?: string; records: Map<string, Cluster> } | undefined;
  return async () => {
    const [inputs, loads] = await Promise.all([store.get(fleet, ONLY), store.counters(COUNTS.load)]);
    if (!known || known.version !== inputs?.version)
      known = { version: inputs?.version, records: await store.values(clusters) };
    return [known.records, loads];
  };
}

/** Those of a set's revisions that exist, by number. */
export async function readRevisions(
  store: Store,
  set: SetRecord,
  numbers: (number | undefined)[],
): Promise<Map<number, Revision>> {
  const keys = [...new Set(numbers)].flatMap((number) =>
    number === undefined ? [] : revisionKey(set.bornAs ?? set.name, set.born, number),
  );
  return new Map([...(await store.getMany(revisions, keys)).values()].map(({ value }) => [value.number, value]));
}

export async function readNewestRevision(store: Store, set: SetRecord | undefined): Promise<Revision | undefined> {
  return set?.revision && (await readRevisions(store, set, [set.revision.number])).get(set.revision.number);
}

/** The stack that has this id and is not being deleted. */
export async function readLiveStack(store: Store, id: string): Promise<Stored<Stack> | undefined> {
  return (await readLiveStacks(store, [id]))[0];
}

export async function readLiveStacks(store: Store, ids: string[]): Promise<(Stored<Stack> | undefined)[]> {
  const ranges = ids.map(ownerOfId).map(({ set, subject }) => ({ range: { is: `${set}/${subject}` } }));
  return (await store.findEach(stacks, "subject", ranges)).map((found, index) =>
    found.find(({ value }) => value.id === ids[index] && !value.isObserved && value.lifecycle !== "deleting"),
  );
}

/** Gives `readLiveStack` for the ids of customers' stacks as they will be after `renames`. */
export function liveStackReader(store: Store, renames: Renames): (id: string) => Promise<Stack | undefined> {
  const [ofSet, ofCustomer] = [storedNames(renames.sets), storedNames(renames.customers)];
  return async (id) => {
    const [set = "", customer = "", ...region] = id.split("/");
    const ids = ofSet(set).flatMap((name) => ofCustomer(customer).map((subject) => stackId(name, subject, ...region)));
    return (await Promise.all(ids.map((each) => readLiveStack(store, each)))).find((found) => found)?.value;
  };
}

/** Reads the customers and clusters of placed stacks. The function that it gives throws for one that has gone. */
export async function readSites(store: Store, placed: Stack[]): Promise<(stack: Stack) => Site> {
  const [customerRecords, clusterRecords] = await Promise.all([
    store.getMany(
      customers,
      placed.flatMap(({ customer }) => customer ?? []),
    ),
    store.getMany(clusters, [...new Set(placed.flatMap(({ cluster }) => cluster ?? []))]),
  ]);
  return (stack) => {
    const customer = stack.customer === undefined ? undefined : customerRecords.get(stack.customer)?.value;
    const cluster = clusterRecords.get(stack.cluster ?? "")?.value;
    if (!cluster || customer?.name !== stack.customer) throw new Error(`An input of ${stack.id} is missing.`);
    return { ...stack, customer, cluster };
  };
}
