import type { CustomerRecord, Placement, Revision, SetRecord } from "../plan/inputs.ts";
import { Placer } from "../plan/place.ts";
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
    stacks: found[index] ?? [],
  }));
}

/** Every subject that a set could select. */
export function candidateSubjects(store: Store, set: Pick<SetRecord, "spec">): Promise<string[]> {
  return set.spec.per === "cluster" ? store.keys(clusters) : store.keys(customers);
}

export async function readPlacer(store: Store): Promise<Placer> {
  return new Placer(...(await Promise.all([store.values(clusters), store.counters(COUNTS.load)])));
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
