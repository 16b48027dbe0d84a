// Chooses the index ranges to read for a filter, so that a list costs about what it returns.
import { matchesLabels, parseLabelSelector } from "../../lib/model/selector.ts";
import type { StackFilter } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { SILENT_CAUSE } from "../plan/cause.ts";
import { ownerOfId } from "../plan/ids.ts";
import { clusters } from "../store/clusters.ts";
import { customers, progress, sets } from "../store/collections.ts";
import { keysWithLabel, neededLabelOf } from "../store/labels.ts";
import type { Range, Store } from "../store/store.ts";
import { TALLY_INDEXES, UNINDEXED_PHASE, valueIn, type Tally, type TallyIndex } from "../store/tallies.ts";

export interface Place {
  index: string;
  range: Range;
  /** About how many stacks it holds. */
  size: number;
  /** Only so many of them are read. */
  limit?: number;
  /** Its stacks have no cluster, and move to another range when they get one. */
  isUnplaced?: boolean;
}

/** A stored tally, and how a query sees it. */
export interface Counted {
  stored: Tally;
  isWanted: boolean;
  isUnknown: boolean;
}

/** A subject has a stack for each of its regions. */
const SUBJECT_SIZE = 2;

export function placeOfId(id: string): Place {
  const { set, subject } = ownerOfId(id);
  return { index: "subject", range: { is: `${set}/${subject}` }, size: SUBJECT_SIZE };
}

/** Places that together hold every stack that matches. */
export async function placesOf(store: Store, filter: StackFilter, count: () => Promise<Counted[]>): Promise<Place[]> {
  const bySubject = await placesOfSubjects(store, filter);
  if (bySubject) return bySubject;
  const counted = await count();
  const byTallies = placesOfTallies(filter, counted);
  const labelled = await labelledFor(store, filter, counted);
  if (!labelled) return byTallies;
  const byLabel = [...labelled.ofCustomers, ...placesOfTallies(filter, labelled.inheriting)];
  return sizeOf(byLabel) < sizeOf(byTallies) ? byLabel : byTallies;
}

/** The same, but all of one index, which does not depend on how many stacks there are. So a position in them lasts. */
export async function steadyPlacesOf(
  store: Store,
  filter: StackFilter,
  count: () => Promise<Counted[]>,
): Promise<Place[]> {
  const bySubject = await placesOfSubjects(store, filter);
  if (bySubject) return bySubject;
  const counted = await count();
  const labelled = await labelledFor(store, filter, counted);
  if (labelled && !labelled.inheriting.some(({ isWanted }) => isWanted)) return labelled.ofCustomers;
  const isOfSilent = filter.phases.includes("Unknown") || filter.causes.includes(SILENT_CAUSE);
  const named = namedIndexes(filter).filter((each) => !isOfSilent || (each !== "phase" && each !== "cause"));
  const index = named.at(-1) ?? "cluster";
  return counted.flatMap(({ stored, isWanted }) => (isWanted ? (placeIn(index, stored) ?? []) : []));
}

async function placesOfSubjects(store: Store, filter: StackFilter): Promise<Place[] | undefined> {
  if (filter.ids.length > 0) return filter.ids.map(placeOfId);
  if (filter.customers.length > 0) return placesOfCustomers(store, filter, filter.customers);
  if (!isOfWholeSets(filter)) return undefined;
  const prefixes = filter.sets.length > 0 ? filter.sets.map((set) => `${set}/`) : [""];
  return prefixes.map((prefix) => ({ index: "subject", range: { prefix }, size: Infinity }));
}

/** The stacks that have a label which the filter needs: from their customers, or from their sets and clusters. */
async function labelledFor(
  store: Store,
  filter: StackFilter,
  counted: Counted[],
): Promise<{ ofCustomers: Place[]; inheriting: Counted[] } | undefined> {
  const label = filter.selector === undefined ? undefined : neededLabelOf(parseLabelSelector(filter.selector));
  if (!label) return undefined;
  const [allSets, allClusters, owners] = await Promise.all([
    store.values(sets),
    store.values(clusters),
    keysWithLabel(store, customers, label),
  ]);
  const inherits = ({ set, cluster = "" }: Tally): boolean =>
    matchesLabels({ matchExpressions: [label] }, { ...allSets.get(set)?.labels, ...allClusters.get(cluster)?.labels });
  return {
    ofCustomers: await placesOfCustomers(store, filter, owners),
    inheriting: counted.map((entry) => ({ ...entry, isWanted: entry.isWanted && inherits(entry.stored) })),
  };
}

function isOfWholeSets({ sets, selector, drifted, ...lists }: StackFilter): boolean {
  return selector === undefined && !drifted && Object.values(lists).every((list) => list.length === 0);
}

async function placesOfCustomers(store: Store, filter: StackFilter, names: string[]): Promise<Place[]> {
  const inSets = filter.sets.length > 0 ? filter.sets : await store.keys(progress);
  return inSets.flatMap((set) => names.map((customer) => placeOfId(`${set}/${customer}`)));
}

/**
 * The smallest range for each tally that is wanted. It is of an index that the filter names: a stack could leave any
 * other range before that is read, and be missed though it matches all along.
 */
function placesOfTallies(filter: StackFilter, counted: Counted[]): Place[] {
  const places = new Map<string, Place>();
  const choices = counted.flatMap(({ stored, isWanted, isUnknown }) => {
    const options = namedIndexes(filter).flatMap((index) => {
      const key = `${index} ${valueIn(index, stored) ?? ""}`;
      const place = places.get(key) ?? placeIn(index, stored);
      if (!place) return [];
      places.set(key, place);
      place.size += stored.count;
      return isUnknown && (index === "phase" || index === "cause") ? [] : [place];
    });
    return isWanted ? [options] : [];
  });
  return [...new Set(choices.map((options) => options.reduce((a, b) => (b.size < a.size ? b : a))))];
}

function namedIndexes(filter: StackFilter): TallyIndex[] {
  const isNamed: Record<TallyIndex, boolean> = {
    cluster: true,
    phase: filter.phases.length > 0 && !filter.phases.includes(UNINDEXED_PHASE),
    revision: filter.revisions.length > 0 || filter.commits.length > 0,
    drift: filter.drifted === true,
    cause: filter.causes.length > 0,
  };
  return TALLY_INDEXES.filter((index) => isNamed[index]);
}

function placeIn(index: TallyIndex, tally: Tally): Place | undefined {
  const value = valueIn(index, tally);
  if (value === undefined) return undefined;
  const range = index === "cluster" ? { is: value } : { prefix: value };
  return { index, range, size: 0, isUnplaced: tally.cluster === undefined };
}

function sizeOf(places: Place[]): number {
  return places.reduce((sum, { size }) => sum + size, 0);
}
