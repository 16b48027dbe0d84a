import { FleetError } from "../../lib/model/errors.ts";
import { PHASES, type Phase } from "../../lib/model/report.ts";
import { matchesLabels, parseLabelSelector } from "../../lib/model/selector.ts";
import { suggestion } from "../../lib/model/suggest.ts";
import type { StackFilter } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ownerOfId } from "../plan/ids.ts";
import type { Stack } from "../plan/stack.ts";
import { clusters, connections, customers, progress, sets } from "../store/collections.ts";
import { settledFleet } from "../store/fleet-changes.ts";
import { readTallies, stacks, tallyOf, type Tally } from "../store/stacks.ts";
import { pagesOf, type Range, type Store } from "../store/store.ts";
import type { Stored } from "../store/transaction.ts";
import { isConnected } from "../sync/connections.ts";
import { renameHints } from "./references.ts";

const RANGES_AT_ONCE = 200;

/** Answers questions about stacks from the indexes and counters, for one request. */
export class StackQuery {
  readonly #store: Store;
  readonly #connected: ReadonlySet<string>;

  static async open(store: Store): Promise<StackQuery> {
    // A rename that is under way is finished first, so that no stack shows under a former id.
    const [records, now] = await Promise.all([store.values(connections), store.now(), settledFleet(store)]);
    return new StackQuery(
      store,
      new Set([...records].filter(([, record]) => isConnected(record, now)).map(([name]) => name)),
    );
  }

  private constructor(store: Store, connected: ReadonlySet<string>) {
    this.#store = store;
    this.#connected = connected;
  }

  isSilent(cluster: string | undefined): boolean {
    return cluster !== undefined && !this.#connected.has(cluster);
  }

  /** With `Unknown` for the phases that rest on reports. A delete or a retirement stays visible (invariant 2). */
  seen(tally: Tally): Tally {
    const isKnown = !this.isSilent(tally.cluster) || tally.phase === "Deleting" || tally.phase === "Retired";
    return isKnown ? tally : { ...tally, phase: "Unknown" };
  }

  /** Whether the counters can answer for this filter, at a cost that does not grow with the number of stacks. */
  static isCounted({ ids, customers, selector }: StackFilter): boolean {
    return ids.length === 0 && customers.length === 0 && selector === undefined;
  }

  async tallies(filter: StackFilter): Promise<Tally[]> {
    if (StackQuery.isCounted(filter))
      return (await readTallies(this.#store)).map((tally) => this.seen(tally)).filter(tallyMatcher(filter));
    const tallies: Tally[] = [];
    for await (const page of this.pages(filter)) tallies.push(...page.map(({ value }) => this.seen(tallyOf(value))));
    return tallies;
  }

  /** The stacks that match, each once, a page at a time. `within` names an index range that holds all that are wanted. */
  async *pages(filter: StackFilter, within?: [index: string, ranges: Range[]]): AsyncGenerator<Stored<Stack>[]> {
    const [matchesTally, matchesId, matchesCustomer] = [
      tallyMatcher(filter),
      oneOf(filter.ids),
      oneOf(filter.customers),
    ];
    const matchLabels = await this.#labelMatcher(filter.selector);
    const given = new Set<string>();
    for await (const page of this.#candidates(...(within ?? (await this.#narrowest(filter))))) {
      const matching = page.filter(
        ({ key, value }) =>
          value.lifecycle !== "orphaned" &&
          matchesId(value.id) &&
          matchesCustomer(value.customer) &&
          matchesTally(this.seen(tallyOf(value))) &&
          given.size < given.add(key).size,
      );
      if (matching.length > 0) yield await matchLabels(matching);
    }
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
    const found = (await this.#store.find(stacks, "subject", subjectRange(id))).map(({ value }) => value);
    const named = found.filter((stack) => stack.id === id);
    const stack =
      named.find(({ lifecycle }) => lifecycle === "deleting") ??
      named.find(({ isObserved }) => !isObserved) ??
      named[0];
    if (stack) return stack;
    const { set, subject } = ownerOfId(id);
    const renamed = await renameHints(this.#store, [set], [subject]);
    const hint =
      found.length > 0
        ? suggestion(
            id,
            found.map((other) => other.id),
          )
        : '"stackfleet get stacks" lists them.';
    throw new FleetError("not-found", `There is no stack ${id}.${renamed} ${hint}`);
  }

  async #narrowest(filter: StackFilter): Promise<[index: string, ranges: Range[]]> {
    const inSets = (head: string): Range[] =>
      filter.sets.length > 0 ? filter.sets.map((set) => ({ is: `${head}/${set}` })) : [{ prefix: `${head}/` }];
    if (filter.ids.length > 0) return ["subject", filter.ids.map(subjectRange)];
    if (filter.customers.length > 0) {
      const names = filter.sets.length > 0 ? filter.sets : await this.#store.keys(progress);
      return ["subject", names.flatMap((set) => filter.customers.map((customer) => ({ is: `${set}/${customer}` })))];
    }
    if (filter.drifted) return ["drift", inSets("drifted")];
    if (filter.clusters.length > 0) return ["cluster", filter.clusters.flatMap(inSets)];
    if (filter.phases.length > 0 && !filter.phases.includes("Unknown")) return ["phase", filter.phases.flatMap(inSets)];
    if (filter.phases.length > 0 || filter.regions.length > 0) {
      const tallies = await this.tallies({ ...filter, selector: undefined });
      return [
        "cluster",
        [...new Set(tallies.map(({ cluster = "", set }) => `${cluster}/${set}`))].map((is) => ({ is })),
      ];
    }
    return ["subject", filter.sets.length > 0 ? filter.sets.map((set) => ({ prefix: `${set}/` })) : [{ prefix: "" }]];
  }

  async *#candidates(index: string, ranges: Range[]): AsyncGenerator<Stored<Stack>[]> {
    if (index === "subject" && ranges.every((range) => "is" in range)) {
      // Each holds a handful of stacks, so many are read in one round trip.
      for (const page of pagesOf(ranges, RANGES_AT_ONCE))
        yield (await Promise.all(page.map((range) => this.#store.find(stacks, index, range)))).flat();
    } else {
      for (const range of ranges) yield* this.#store.pages(stacks, index, range);
    }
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

function subjectRange(id: string): Range {
  const { set, subject } = ownerOfId(id);
  return { is: `${set}/${subject}` };
}

function tallyMatcher(filter: StackFilter): (tally: Tally) => boolean {
  const unknown = filter.phases.find((phase) => !PHASES.includes(phase as Phase));
  if (unknown !== undefined)
    throw new FleetError("invalid", `"${unknown}" is not a phase. ${suggestion(unknown, PHASES)}`);
  const [inSets, inRegions, inClusters, inPhases] = [
    oneOf(filter.sets),
    oneOf(filter.regions),
    oneOf(filter.clusters),
    oneOf(filter.phases),
  ];
  return ({ set, region, cluster, phase, isDrifted = false }) =>
    inSets(set) && inRegions(region) && inClusters(cluster) && inPhases(phase) && (isDrifted || !filter.drifted);
}

function oneOf(wanted: string[]): (value: string | undefined) => boolean {
  const values = new Set<string | undefined>(wanted);
  return (value) => values.size === 0 || values.has(value);
}
