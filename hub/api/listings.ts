import { matchesLabels, parseLabelSelector, type Selectable } from "../../lib/model/selector.ts";
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { batches } from "../../proto/transport.ts";
import { maskSealed } from "../auth/sealer.ts";
import { commitOfRevision, type CustomerRecord } from "../plan/inputs.ts";
import { certificates, clusters, connections, isRevoked, kubeClusters, revocations, twins } from "../store/clusters.ts";
import { customers, sets } from "../store/collections.ts";
import { keysWithLabel, neededLabelOf } from "../store/labels.ts";
import { COUNTS } from "../store/stacks.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import { total } from "../store/tallies.ts";
import type { Collection } from "../store/transaction.ts";
import { isConnected } from "../sync/connections.ts";
import { rivalsOf } from "../sync/rivals.ts";
import { rolloutViews } from "./rollout-views.ts";
import { StackQuery } from "./stack-query.ts";
import { isUpToDate, stackView } from "./stack-views.ts";

const RECORDS_PER_READ = 500;
const VIEW_BYTES = 1000;

export async function* listStacks(store: Store, filter: api.StackFilter): AsyncGenerator<api.StackPage> {
  const query = await StackQuery.openLazily(store);
  for await (const page of query.pages(filter)) {
    const views = page.map(({ value }) => stackView(query, value));
    for (const stacks of batches(views, (view) => VIEW_BYTES + (view.outputsJson?.length ?? 0))) yield { stacks };
  }
}

export async function* listCustomers(store: Store, filter: api.NameFilter): AsyncGenerator<api.CustomerPage> {
  const label = filter.selector === undefined ? undefined : neededLabelOf(parseLabelSelector(filter.selector));
  const names = label && filter.names.length === 0 ? await keysWithLabel(store, customers, label) : filter.names;
  if (label && names.length === 0) return;
  for await (const page of named(store, customers, { ...filter, names })) {
    const sizeOf = ({ configJson, listsJson }: api.Customer): number =>
      VIEW_BYTES + configJson.length + listsJson.length;
    for (const batch of batches(page.map(wireCustomer), sizeOf)) yield { customers: batch };
  }
}

export function wireCustomer(record: CustomerRecord): api.Customer {
  const { config, adopt = [], windows = [], aliases = [], isRetired = false, ...rest } = record;
  const [configJson, listsJson] = [JSON.stringify(config), JSON.stringify({ adopt, windows, aliases })];
  return { ...rest, configJson, listsJson, retired: isRetired };
}

export async function listSets(store: Store, filter: api.NameFilter): Promise<api.Set[]> {
  const [records, query] = await Promise.all([allNamed(store, sets, filter), StackQuery.open(store)]);
  const bySet = Map.groupBy(await query.allTallies(), ({ set }) => set);
  return Promise.all(
    records.map(async (set) => {
      const { name, labels, spec, aliases, sourceError } = set;
      const revision = await readNewestRevision(store, set);
      const own = bySet.get(name) ?? [];
      return {
        ...{ name, labels, sourceError, per: spec.per, specJson: maskSealed(JSON.stringify({ ...spec, aliases })) },
        retired: set.isRetired === true,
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
  const [links, held, revoked, kubes, doubles, load, now] = await Promise.all([
    store.values(connections),
    store.values(certificates),
    store.values(revocations),
    store.values(kubeClusters),
    store.values(twins),
    store.counters(COUNTS.load),
    store.now(),
  ]);
  return records.map(({ identity, isLeaving = false, ...cluster }) => {
    const link = links.get(cluster.name);
    const { lastSeenAt, agentVersion, unknownStacks = 0 } = link ?? {};
    return {
      ...cluster,
      ...rivalsOf({ link, kube: kubes.get(cluster.name), twin: doubles.get(cluster.name) }, now),
      revoked: isRevoked({ identity }, revoked.get(cluster.name)),
      deleting: isLeaving,
      certificateExpiresAt: held.get(cluster.name)?.expiresAt ?? "",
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
