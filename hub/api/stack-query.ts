import { FleetError } from "../../lib/model/errors.ts";
import { sortedBy } from "../../lib/model/order.ts";
import { PHASES, type Phase } from "../../lib/model/report.ts";
import { matchesLabels, parseLabelSelector } from "../../lib/model/selector.ts";
import { suggestion } from "../../lib/model/suggest.ts";
import type { StackFilter } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Limit } from "../auth/limit.ts";
import { SILENT_CAUSE, sinceMsOf } from "../plan/cause.ts";
import type { Stack } from "../plan/stack.ts";
import { clusters, connections, type Connection } from "../store/clusters.ts";
import { customers, sets } from "../store/collections.ts";
import { settledFleet } from "../store/fleet-changes.ts";
import { readPage } from "../store/paging.ts";
import { stacks } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import { readTallies, tallyOf, valueIn, type Tally } from "../store/tallies.ts";
import type { Stored } from "../store/transaction.ts";
import { isConnected } from "../sync/connections.ts";
import { noSuch } from "./names.ts";
import { placeOfId, placesOf, steadyPlacesOf, type Counted, type Place } from "./stack-ranges.ts";

const STACKS_AT_ONCE = 500;

interface Link {
  isConnected: boolean;
  lastSeenAt: string;
}

type LimitedFilter = StackFilter & { limit?: Limit };

/** A filter that also leaves out every stack and every count outside the limit. So do copies of it. */
export function within(limit: Limit, filter: StackFilter): LimitedFilter {
  return { ...filter, limit };
}

/** Answers questions about stacks from the indexes and counters, for one request. */
export class StackQuery {
  readonly #store: Store;
  /** Null for a cluster that has never connected. */
  readonly #links = new Map<string, Link | null>();
  #allLinks: Promise<void> | undefined;
  #hasAllLinks = false;

  static async open(store: Store): Promise<StackQuery> {
    const query = new StackQuery(store);
    // A rename that is under way is finished first, so that no stack shows under a former id.
    await Promise.all([query.#readAllLinks(), settledFleet(store)]);
    return query;
  }

  /** It reads only the connections of the stacks and tallies that it gives, and can tell of no other cluster. */
  static async openLazily(store: Store): Promise<StackQuery> {
    await settledFleet(store);
    return new StackQuery(store);
  }

  private constructor(store: Store) {
    this.#store = store;
  }

  #readAllLinks(): Promise<void> {
    return (this.#allLinks ??= (async () => {
      const [records, now] = await Promise.all([this.#store.values(connections), this.#store.now()]);
      for (const [name, record] of records) if (!this.#links.has(name)) this.#links.set(name, linkOf(record, now));
      this.#hasAllLinks = true;
    })());
  }

  async #readLinksOf(found: Stored<Stack>[]): Promise<void> {
    if (this.#hasAllLinks) return;
    const names = [...new Set(found.flatMap(({ value }) => value.cluster ?? []))].filter(
      (name) => !this.#links.has(name),
    );
    if (names.length === 0) return;
    const [records, now] = await Promise.all([this.#store.getMany(connections, names), this.#store.now()]);
    for (const name of names) {
      const record = records.get(name);
      this.#links.set(name, record ? linkOf(record.value, now) : null);
    }
  }

  isSilent(cluster: string | undefined): boolean {
    if (cluster === undefined) return false;
    if (!this.#hasAllLinks && !this.#links.has(cluster)) throw new Error(`The connection of ${cluster} was not read.`);
    return !this.#links.get(cluster)?.isConnected;
  }

  async #readTallies(): Promise<Tally[]> {
    return (await Promise.all([readTallies(this.#store), this.#readAllLinks()]))[0];
  }

  /** With `Unknown` for the phases that rest on reports. A delete or a retirement stays visible (invariant 2). */
  seen(tally: Tally): Tally {
    const isKnown = !this.isSilent(tally.cluster) || tally.phase === "Deleting" || tally.phase === "Retired";
    return isKnown ? tally : { ...tally, phase: "Unknown", cause: SILENT_CAUSE };
  }

  /** When it came into the phase in which it is seen or, if it is failing, when that began. */
  sinceOf(stack: Stack): string | undefined {
    if (this.seen(tallyOf(stack)).phase === "Unknown") return this.#links.get(stack.cluster ?? "")?.lastSeenAt;
    const sinceMs = sinceMsOf(stack);
    return sinceMs === undefined ? undefined : new Date(sinceMs).toISOString();
  }

  /** Whether the counters can answer for this filter, at a cost that does not grow with the number of stacks. */
  static isCounted({ ids, customers, selector }: StackFilter): boolean {
    return ids.length === 0 && customers.length === 0 && selector === undefined;
  }

  async allTallies(): Promise<Tally[]> {
    return (await this.#readTallies()).map((tally) => this.seen(tally));
  }

  async tallies(filter: StackFilter): Promise<Tally[]> {
    if (StackQuery.isCounted(filter)) return (await this.allTallies()).filter(tallyMatcher(filter));
    const tallies: Tally[] = [];
    for await (const page of this.pages(filter)) tallies.push(...page.map(({ value }) => this.seen(tallyOf(value))));
    return tallies;
  }

  /** The stacks that match, each once, a page at a time. `within` must hold all that are wanted. */
  async *pages(filter: StackFilter, within?: Place[]): AsyncGenerator<Stored<Stack>[]> {
    const keepMatching = await this.#matcher(filter);
    const given = new Set<string>();
    for await (const page of within ? this.#read(within) : this.#candidates(filter)) {
      const matching = (await keepMatching(page)).filter(({ key }) => given.size < given.add(key).size);
      if (matching.length > 0) yield matching;
    }
  }

  /** One page of a list that is read over several requests. */
  async page(
    filter: StackFilter,
    paging: { limit: number; cursor?: string },
  ): Promise<{ items: Stack[]; next?: string }> {
    const ranges = await steadyPlacesOf(this.#store, filter, () => this.#counted(filter));
    return readPage(this.#store, stacks, { ...paging, ranges, keep: await this.#matcher(filter) });
  }

  /** The stacks that match any of the filters, each once. */
  async *matchingAny(filters: StackFilter[]): AsyncGenerator<Stack> {
    const given = new Set<string>();
    for (const filter of filters) {
      for await (const page of this.pages(filter)) {
        for (const { key, value } of page) if (given.size < given.add(key).size) yield value;
      }
    }
  }

  /** The stack with this id. While an earlier one is being deleted, that one, since it is the one that runs. */
  async one(id: string): Promise<Stack> {
    const { index, range } = placeOfId(id);
    const found = await this.#store.find(stacks, index, range);
    await this.#readLinksOf(found);
    const named = found.map(({ value }) => value).filter((stack) => stack.id === id);
    const stack =
      named.find(({ lifecycle }) => lifecycle === "deleting") ??
      named.find(({ isObserved }) => !isObserved) ??
      named[0];
    if (stack) return stack;
    throw await noSuch(this.#store, "stack", id);
  }

  /** The first few of the stacks that match and have this cause, by how long they have had it. */
  async longestWith(cause: string, filter: StackFilter, limit: number): Promise<Stack[]> {
    const narrowed = { ...filter, causes: [cause] };
    const places = StackQuery.isCounted(filter) ? await this.#longestPlaces(narrowed, limit) : undefined;
    let found = (await Array.fromAsync(this.pages(narrowed, places))).flat();
    // The first in each range may all fail another filter.
    if (found.length === 0) for await (found of this.pages(narrowed)) if (found.length > 0) break;
    const values = found.map(({ value }) => value);
    return sortedBy(values, (stack) => `${this.sinceOf(stack) ?? ""} ${stack.id}`).slice(0, limit);
  }

  /** The `limit` ranges whose first stacks have had their cause longest. It reads one index entry for each tally. */
  async #longestPlaces(filter: StackFilter, limit: number): Promise<Place[]> {
    const wanted = (await this.#counted(filter)).filter(({ isWanted }) => isWanted);
    const dated = await Promise.all(
      wanted.map(async ({ stored, isUnknown }) => {
        if (isUnknown) {
          // The narrowest, so that retired and orphaned stacks do not take the few places.
          const index = (["phase", "revision"] as const).find((each) => valueIn(each, stored)) ?? "cluster";
          const value = valueIn(index, stored) ?? "";
          const place = { index, range: index === "cluster" ? { is: value } : { prefix: value }, size: limit, limit };
          return { place, since: this.#links.get(stored.cluster ?? "")?.lastSeenAt };
        }
        const prefix = valueIn("cause", stored) ?? "";
        const place = { index: "cause", range: { prefix }, size: limit, limit };
        const first = await this.#store.scan(stacks, place.index, place.range, 1).next();
        return { place, since: first.done ? undefined : first.value[0]?.value.slice(prefix.length) };
      }),
    );
    return sortedBy(dated, ({ since }) => since ?? "never")
      .slice(0, limit)
      .map(({ place }) => place);
  }

  async #counted(filter: StackFilter): Promise<Counted[]> {
    const matches = tallyMatcher(filter);
    return (await this.#readTallies()).map((stored) => {
      const seen = this.seen(stored);
      return { stored, isWanted: matches(seen), isUnknown: seen.phase === "Unknown" };
    });
  }

  /** Stacks with no cluster come first, and then the rest are counted anew, so that none is missed as it is placed. */
  async *#candidates(filter: StackFilter): AsyncGenerator<Stored<Stack>[]> {
    const choose = (): Promise<Place[]> => placesOf(this.#store, filter, () => this.#counted(filter));
    const places = await choose();
    const unplaced = places.filter(({ isUnplaced }) => isUnplaced);
    yield* this.#read(unplaced);
    yield* this.#read(unplaced.length === 0 ? places : (await choose()).filter(({ isUnplaced }) => !isUnplaced));
  }

  /** Small ranges are read together, in one round trip. */
  async *#read(places: Place[]): AsyncGenerator<Stored<Stack>[]> {
    const read = async (batch: Place[]): Promise<Stored<Stack>[]> => {
      const found: Stored<Stack>[] = [];
      for (const [index, ranges] of Map.groupBy(batch, ({ index }) => index))
        found.push(...(await this.#store.findEach(stacks, index, ranges)).flat());
      return found;
    };
    let [batch, size]: [Place[], number] = [[], 0];
    for (const place of places) {
      if (batch.length > 0 && size + place.size > STACKS_AT_ONCE) {
        yield await read(batch);
        [batch, size] = [[], 0];
      }
      if (place.size > STACKS_AT_ONCE) yield* this.#store.pages(stacks, place.index, place.range);
      else [batch, size] = [[...batch, place], size + place.size];
    }
    if (batch.length > 0) yield await read(batch);
  }

  async #matcher(filter: StackFilter): Promise<(page: Stored<Stack>[]) => Promise<Stored<Stack>[]>> {
    const [matchesTally, matchesId, matchesCustomer] = [
      tallyMatcher(filter),
      oneOf(filter.ids),
      oneOf(filter.customers),
    ];
    const matchLabels = await this.#labelMatcher(filter.selector);
    const matches = (stack: Stack): boolean =>
      stack.lifecycle !== "orphaned" &&
      matchesId(stack.id) &&
      matchesCustomer(stack.customer) &&
      matchesTally(this.seen(tallyOf(stack)));
    return async (page) => {
      await this.#readLinksOf(page);
      return matchLabels(page.filter(({ value }) => matches(value)));
    };
  }

  async #labelMatcher(text: string | undefined): Promise<(page: Stored<Stack>[]) => Promise<Stored<Stack>[]>> {
    if (text === undefined) return (page) => Promise.resolve(page);
    const selector = parseLabelSelector(text);
    const [allSets, allClusters] = await Promise.all([this.#store.values(sets), this.#store.values(clusters)]);
    return async (page) => {
      const owners = await this.#store.getMany(
        customers,
        page.flatMap(({ value }) => value.customer ?? []),
      );
      return page.filter(({ value: { set, cluster = "", customer = "" } }) =>
        matchesLabels(selector, {
          ...allSets.get(set)?.labels,
          ...allClusters.get(cluster)?.labels,
          ...owners.get(customer)?.value.labels,
        }),
      );
    };
  }
}

function linkOf(record: Connection, now: Date): Link {
  return { isConnected: isConnected(record, now), lastSeenAt: record.lastSeenAt };
}

function tallyMatcher(filter: LimitedFilter): (tally: Tally) => boolean {
  const unknown = filter.phases.find((phase) => !PHASES.includes(phase as Phase));
  if (unknown !== undefined)
    throw new FleetError("invalid", `"${unknown}" is not a phase. ${suggestion(unknown, PHASES)}`);
  const [inSets, inRegions, inClusters, inPhases] = [
    oneOf(filter.sets),
    oneOf(filter.regions),
    oneOf(filter.clusters),
    oneOf(filter.phases),
  ];
  const [onRevisions, ofCauses] = [oneOf(filter.revisions), oneOf(filter.causes)];
  return ({ set, region, cluster, phase, isDrifted = false, revision, commit, cause }) =>
    filter.limit?.hasStack({ set, region }) !== false &&
    inSets(set) &&
    inRegions(region) &&
    inClusters(cluster) &&
    inPhases(phase) &&
    onRevisions(revision) &&
    ofCauses(cause) &&
    (isDrifted || !filter.drifted) &&
    (filter.commits.length === 0 || filter.commits.some((start) => isCommit(commit ?? "", start)));
}

/** Flux puts a branch and an algorithm before the hash. */
function isCommit(commit: string, start: string): boolean {
  return commit.startsWith(start) || commit.slice(commit.lastIndexOf(":") + 1).startsWith(start.toLowerCase());
}

function oneOf<T>(wanted: T[]): (value: T | undefined) => boolean {
  const values = new Set<T | undefined>(wanted);
  return (value) => values.size === 0 || values.has(value);
}
