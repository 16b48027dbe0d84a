// What `status` shows. It reads the counters, and a bounded number of stacks.
import { sortedBy } from "../../lib/model/order.ts";
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { rankOfCause } from "../plan/cause.ts";
import { clusters } from "../store/clusters.ts";
import { freezes, ONLY, sets } from "../store/collections.ts";
import { readRecovery } from "../store/recovery.ts";
import type { Store } from "../store/store.ts";
import { total, type Tally } from "../store/tallies.ts";
import { listClusters, listSets } from "./listings.ts";
import { pendingRemovals } from "./removal-namespaces.ts";
import { rolloutViews } from "./rollout-views.ts";
import { StackQuery } from "./stack-query.ts";
import { attentionViews, driftViews, regionCounts, stackView } from "./stack-views.ts";

const MAX_CAUSES = 20;
const EXAMPLES = 10;

export async function statusOf(store: Store, filter: api.StackFilter): Promise<api.Status> {
  // Under load each round trip waits its turn, so as much as possible is asked at once.
  const [query, freeze, recovery] = await Promise.all([
    StackQuery.open(store),
    store.get(freezes, ONLY),
    readRecovery(store),
  ]);
  const [tallies, setsWithSourceErrors, silent, namespaces, drift] = await Promise.all([
    query.tallies(filter),
    listSetsWithSourceErrors(store, filter),
    listSilentClusters(store, query, filter),
    pendingRemovals(store, filter),
    driftViews(query, filter),
  ]);
  const groups = causeGroups(tallies);
  const [found, rollouts] = await Promise.all([
    Promise.all(
      groups.slice(0, MAX_CAUSES).map(async ([id, alike]) => ({
        id,
        alike,
        examples: await query.longestWith(id, filter, EXAMPLES),
      })),
    ),
    rolloutViews(store, distinct(tallies.map(({ set }) => set))),
  ]);
  return {
    regions: regionCounts(tallies),
    versions: versionCounts(tallies),
    rollouts: rollouts.filter(({ finishedAt, isOverBudget }) => finishedAt === undefined || isOverBudget),
    recovery: recovery && { since: recovery.since, cause: recovery.cause },
    freeze: freeze && {
      by: freeze.value.by,
      at: new Date(freeze.value.atMs).toISOString(),
      reason: freeze.value.reason,
    },
    // One with no example has ended since the counters were read.
    causes: found.flatMap(({ id, alike, examples }) =>
      causeView(
        id,
        alike,
        examples.map((stack) => stackView(query, stack)),
      ),
    ),
    moreCauses: groups.length - found.length,
    attention: attentionViews(
      query,
      found.flatMap(({ examples }) => examples),
    ),
    silentClusters: silent.filter(
      ({ connected, region }) => !connected && (filter.regions.length === 0 || filter.regions.includes(region)),
    ),
    setsWithSourceErrors,
    namespaces,
    drifted: total(tallies.filter(({ isDrifted }) => isDrifted)),
    drift,
  };
}

async function listSetsWithSourceErrors(store: Store, filter: api.StackFilter): Promise<api.Set[]> {
  const failing = [...(await store.values(sets)).values()].filter(({ sourceError }) => sourceError !== undefined);
  const names = among(
    failing.map(({ name }) => name),
    filter.sets,
  );
  return names.length > 0 ? listSets(store, { names }) : [];
}

async function listSilentClusters(store: Store, query: StackQuery, filter: api.StackFilter): Promise<api.Cluster[]> {
  const names = among(
    (await store.keys(clusters)).filter((name) => query.isSilent(name)),
    filter.clusters,
  );
  return names.length > 0 ? listClusters(store, { names }) : [];
}

function among(names: string[], wanted: string[]): string[] {
  return wanted.length === 0 ? names : names.filter((name) => wanted.includes(name));
}

/** The gravest first, and then the largest. */
function causeGroups(tallies: Tally[]): [cause: string, alike: Tally[]][] {
  const groups = [...Map.groupBy(tallies, ({ cause }) => cause ?? "")].filter(([cause]) => cause !== "");
  return sortedBy(groups, ([cause]) => cause).sort(
    ([a, ofA], [b, ofB]) => rankOfCause(a) - rankOfCause(b) || total(ofB) - total(ofA),
  );
}

function causeView(id: string, alike: Tally[], examples: api.Stack[]): api.Cause[] {
  return examples.slice(0, 1).map(({ phase, reason, message, since }) => ({
    ...{ id, phase, reason, message, since },
    stacks: total(alike),
    sets: distinct(alike.map(({ set }) => set)),
    regions: distinct(alike.map(({ region }) => region)),
    examples: examples.map((example) => example.id),
  }));
}

/** By set and region, and then the newest revision first. */
function versionCounts(tallies: Tally[]): api.VersionCount[] {
  const counts = new Map<string, api.VersionCount>();
  for (const { set, region, revision, commit, count } of tallies) {
    const key = `${set} ${region} ${revision ?? ""} ${commit ?? ""}`;
    const alike = counts.get(key);
    if (alike) alike.stacks += count;
    else counts.set(key, { set, region, revision, commit, stacks: count });
  }
  const newestFirst = [...counts.values()].sort((a, b) => (b.revision ?? 0) - (a.revision ?? 0));
  return sortedBy(newestFirst, ({ set, region }) => `${set} ${region}`);
}

function distinct(names: string[]): string[] {
  return [...new Set(names)].sort();
}
