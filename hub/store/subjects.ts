import { ownerOfId } from "../plan/ids.ts";
import type { Cluster, CustomerRecord, Placement, Revision, SetRecord } from "../plan/inputs.ts";

import type { Site } from "../plan/render.ts";
import type { Stack } from "../plan/stack.ts";
import { clusters, customers, placements, revisionKey, revisions } from "./collections.ts";
import { COUNTS, stacks } from "./stacks.ts";
import type { Store } from "./store.ts";
import type { Stored } from "./transaction.ts";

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
    Promise.all(names.map((name) => store.find(stacks, "subject", { is: `${set}/${name}` }))),
  ]);
  return names.map((name, index) => ({
    name,
    customer: customerRecords.get(name)?.value,
    placement: placementRecords.get(name),
    stacks: (found[index] ?? []).filter(({ value }) => !value.isObserved),
  }));
}

/** Every subject that a set could select. */
export function candidateSubjects(store: Store, set: Pick<SetRecord, "spec">): Promise<string[]> {
  return set.spec.per === "cluster" ? store.keys(clusters) : store.keys(customers);
}

/** What a `Placer` is made from. */
export function readClusterLoads(store: Store): Promise<[Map<string, Cluster>, Map<string, number>]> {
  return Promise.all([store.values(clusters), store.counters(COUNTS.load)]);
}

/** Those of a set's revisions that exist, by number. */
export async function readRevisions(
  store: Store,
  set: SetRecord,
  numbers: (number | undefined)[],
): Promise<Map<number, Revision>> {
  const keys = [...new Set(numbers)].flatMap((number) =>
    number === undefined ? [] : revisionKey(set.name, set.born, number),
  );
  return new Map([...(await store.getMany(revisions, keys)).values()].map(({ value }) => [value.number, value]));
}

export async function readNewestRevision(store: Store, set: SetRecord | undefined): Promise<Revision | undefined> {
  return set?.revision && (await store.get(revisions, revisionKey(set.name, set.born, set.revision.number)))?.value;
}

/** The stack that has this id and is not being deleted. */
export async function readLiveStack(store: Store, id: string): Promise<Stored<Stack> | undefined> {
  const { set, subject } = ownerOfId(id);
  const found = await store.find(stacks, "subject", { is: `${set}/${subject}` });
  return found.find(({ value }) => value.id === id && !value.isObserved && value.lifecycle !== "deleting");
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
