import { matchesLabels, parseLabelSelector, type Selectable } from "../../lib/model/selector.ts";
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { batches } from "../../proto/transport.ts";
import { maskSealed } from "../auth/sealer.ts";
import { CONCERNS } from "../plan/condition.ts";
import { commitOfRevision } from "../plan/inputs.ts";
import { clusters, connections, customers, freezes, ONLY, sets } from "../store/collections.ts";
import { COUNTS, readTallies } from "../store/stacks.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import type { Collection } from "../store/transaction.ts";
import { isConnected } from "../sync/connections.ts";
import { pendingRemovals } from "./removal-namespaces.ts";
import { rolloutViews } from "./rollout-views.ts";
import { StackQuery } from "./stack-query.ts";
import {
  attentionViews,
  driftViews,
  findConcerns,
  findUnknown,
  isUpToDate,
  regionCounts,
  stackView,
  total,
} from "./stack-views.ts";

const RECORDS_PER_READ = 500;
const VIEW_BYTES = 1000;

export async function* listStacks(store: Store, filter: api.StackFilter): AsyncGenerator<api.StackPage> {
  const query = await StackQuery.open(store);
  for await (const page of query.pages(filter)) {
    const views = page.map(({ value }) => stackView(query, value));
    for (const stacks of batches(views, (view) => VIEW_BYTES + (view.outputsJson?.length ?? 0))) yield { stacks };
  }
}

export async function* listCustomers(store: Store, filter: api.NameFilter): AsyncGenerator<api.CustomerPage> {
  for await (const page of named(store, customers, filter)) {
    const views = page.map(({ config, born, ...rest }) => ({ ...rest, configJson: JSON.stringify(config) }));
    for (const batch of batches(views, (view) => VIEW_BYTES + view.configJson.length)) yield { customers: batch };
  }
}

export async function listSets(store: Store, filter: api.NameFilter): Promise<api.Set[]> {
  const [records, query, tallies] = await Promise.all([
    allNamed(store, sets, filter),
    StackQuery.open(store),
    readTallies(store),
  ]);
  const bySet = Map.groupBy(
    tallies.map((tally) => query.seen(tally)),
    ({ set }) => set,
  );
  return Promise.all(
    records.map(async (set) => {
      const { name, labels, spec, aliases, sourceError } = set;
      const revision = await readNewestRevision(store, set);
      const own = bySet.get(name) ?? [];
      return {
        ...{ name, labels, sourceError, per: spec.per, specJson: maskSealed(JSON.stringify({ ...spec, aliases })) },
        revision: revision?.number,
        commit: revision && commitOfRevision(revision),
        stacks: total(own),
        upToDate: total(own.filter(isUpToDate)),
      };
    }),
  );
}

export async function listClusters(store: Store, filter: api.NameFilter): Promise<api.Cluster[]> {
  const records = await allNamed(store, clusters, filter);
  const [links, load, now] = await Promise.all([store.values(connections), store.counters(COUNTS.load), store.now()]);
  return records.map(({ certificateSerial, ...cluster }) => {
    const link = links.get(cluster.name);
    const { lastSeenAt, agentVersion, unknownStacks = 0 } = link ?? {};
    return {
      ...cluster,
      lastSeenAt,
      agentVersion,
      unknownStacks,
      connected: isConnected(link, now),
      stacks: load.get(cluster.name) ?? 0,
    };
  });
}

export async function listRollouts(store: Store, filter: api.NameFilter): Promise<api.Rollout[]> {
  return rolloutViews(
    store,
    (await allNamed(store, sets, filter)).map(({ name }) => name),
  );
}

export async function statusOf(store: Store, filter: api.StackFilter): Promise<api.Status> {
  const query = await StackQuery.open(store);
  const [tallies, concerning, allSets, allClusters] = await Promise.all([
    query.tallies(filter),
    findConcerns(query, filter, CONCERNS),
    listSets(store, { names: filter.sets }),
    listClusters(store, { names: filter.clusters }),
  ]);
  const unknown = tallies.some(({ phase }) => phase === "Unknown") ? await findUnknown(query, filter) : [];
  const freeze = (await store.get(freezes, ONLY))?.value;
  const rollouts = await rolloutViews(store, [...new Set(tallies.map(({ set }) => set))].sort());
  return {
    regions: regionCounts(tallies),
    rollouts: rollouts.filter(({ finishedAt, isOverBudget }) => finishedAt === undefined || isOverBudget),
    freeze: freeze && { by: freeze.by, at: new Date(freeze.atMs).toISOString(), reason: freeze.reason },
    attention: attentionViews(query, [...concerning, ...unknown]),
    silentClusters: allClusters.filter(
      ({ connected, region }) => !connected && (filter.regions.length === 0 || filter.regions.includes(region)),
    ),
    setsWithSourceErrors: allSets.filter(({ sourceError }) => sourceError !== undefined),
    namespaces: await pendingRemovals(store, filter),
    drifted: total(tallies.filter(({ isDrifted }) => isDrifted)),
    drift: await driftViews(query, filter),
  };
}

async function* named<T extends Selectable>(
  store: Store,
  collection: Collection<T>,
  filter: api.NameFilter,
): AsyncGenerator<T[]> {
  const selector = filter.selector === undefined ? {} : parseLabelSelector(filter.selector);
  for (const names of pagesOf(
    filter.names.length > 0 ? filter.names : await store.keys(collection),
    RECORDS_PER_READ,
  )) {
    const found = await store.getMany(collection, names);
    yield [...found.values()].map(({ value }) => value).filter(({ labels }) => matchesLabels(selector, labels));
  }
}

async function allNamed<T extends Selectable>(
  store: Store,
  collection: Collection<T>,
  filter: api.NameFilter,
): Promise<T[]> {
  return (await Array.fromAsync(named(store, collection, filter))).flat();
}
