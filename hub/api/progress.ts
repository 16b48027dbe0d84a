import { describeRecovery } from "../../lib/model/recovery.ts";
import { Progress, StackFilter, type Scope } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { mayView } from "../auth/rules.ts";
import type { Caller } from "../auth/tokens.ts";
import { concernOf } from "../plan/condition.ts";
import type { Stack } from "../plan/stack.ts";
import { releasesOf, type Release } from "../rollout/standing.ts";
import { isAtGate, verdictOf } from "../rollout/verdict.ts";
import { progress, sets } from "../store/collections.ts";
import { currentGeneration, isPlanned, settledRename } from "../store/fleet-changes.ts";
import { readRecovery } from "../store/recovery.ts";
import { readSituationOf, type SetSituation } from "../store/situation.ts";
import { tallyOf, total, type Tally } from "../store/tallies.ts";
import type { Store } from "../store/store.ts";
import { Reach } from "./reach.ts";
import { namespaceRemovals } from "./removal-namespaces.ts";
import { underPresentNames } from "./renamed-scope.ts";
import { describeFailure } from "../explain/blockers.ts";
import { outlookOf } from "./set-outlook.ts";
import { StackQuery, within } from "./stack-query.ts";
import { attentionViews, findConcerns, findUnknown, isUpToDate, MAX_ATTENTION, regionCounts } from "./stack-views.ts";

/** What a part of a scope adds to the answer. */
interface Finding {
  tallies: Tally[];
  remaining: number;
  stalled: Stack[];
  notable: Stack[];
  errors: { set: string; error: string }[];
  /** The sets of which it looked at every stack. */
  wholeSets?: string[];
  needsApproval?: true;
}

export async function progressOf(
  store: Store,
  scope: Scope,
  caller: Pick<Caller, "role" | "limit">,
): Promise<Progress> {
  const { limit } = caller;
  for (;;) {
    const rename = await settledRename(store);
    const present = rename.value === 0 ? scope : await underPresentNames(store, scope);
    const reach = await Reach.open(store, limit);
    const filters = present.filters.map((filter) => within(limit, filter));
    const seen = present.sets.filter((set) => reach.seesSet(set));
    const found = await readProgress(store, { ...present, filters, sets: seen }, reach, mayView(caller));
    // A stack that was renamed meanwhile may have been seen under neither name.
    if ((await settledRename(store)).version === rename.version) return found;
  }
}

async function readProgress(store: Store, scope: Scope, reach: Reach, isViewer: boolean): Promise<Progress> {
  const recovery = await readRecovery(store);
  if (recovery) return Progress.fromPartial({ state: "failed", errors: [describeRecovery(recovery)] });
  const named = [...(await store.getMany(sets, scope.sets)).values()].map(({ value }) => value);
  // Later changes to the fleet are not waited for. But a later revision of these sets replaces the one applied, and
  // new outputs may be an effect of it.
  const revised = named.map(({ revision }) => revision?.generation ?? 0);
  const generation = Math.max(
    scope.touchedSince || (await currentGeneration(store)),
    await lastAnnouncement(store),
    ...revised,
  );
  const unpinned = named.filter(({ name, sourceError }) => sourceError && scope.unpinned.includes(name));
  const sourceErrors = unpinned.map(
    ({ name, sourceError = "" }) => `Set ${name}: ${isViewer ? sourceError : "its source is not available."}`,
  );
  const lacksSource = unpinned.some(({ isSourcePending }) => !isSourcePending);
  if (!(await isPlanned(store, generation)))
    return Progress.fromPartial({ state: lacksSource ? "failed" : "waiting", errors: sourceErrors });

  const query = await StackQuery.openLazily(store);
  const look = async (): Promise<Finding[]> =>
    scope.deletion ? [await inspectDeletion(query, scope.filters)] : inspect(store, query, scope, reach);
  const first = await look();
  const seen = first.flatMap(({ tallies }) => tallies.map(({ set }) => set));
  const involved = scope.deletion ? [] : [...new Set([...scope.sets, ...seen])].sort();
  const outlooks = await Promise.all(involved.map((set) => outlookOf(store, set, scope.sets.includes(set))));
  const whole = outlooks.filter(({ set }) => first.some(({ wholeSets }) => wholeSets?.includes(set)));
  // The stack that has stopped a rollout may have failed after the first look, and the answer should name it.
  const findings = whole.some(({ errors }) => errors.length > 0) ? await look() : first;
  const all = <K extends "tallies" | "stalled" | "notable" | "errors">(key: K): Finding[K][number][] =>
    findings.flatMap<Finding[K][number]>((finding) => finding[key]);

  const deleted = scope.deletion ? scope.filters.flatMap(({ customers }) => customers) : [];
  const namespaces = await namespaceRemovals(store, deleted);
  const hasNamespace = (state: string): boolean => namespaces.some((removal) => removal.state === state);

  const remaining = findings.reduce((sum, finding) => sum + finding.remaining, 0);
  // An apply's wait sees its rollout out: past the failures that are within its budget, and to the end of a rollback.
  const moving = new Set(whole.filter(({ isSeenOut }) => isSeenOut).map(({ set }) => set));
  const errors = [
    ...whole.flatMap(({ set, errors: own }) => own.map((error) => ({ set, error }))),
    ...all("errors"),
  ].map(({ set, error }) => (isViewer ? told(reach, set, error) : `Set ${set}: its rollout has stopped.`));
  const hasStalled = all("stalled").some(({ set }) => !moving.has(set));
  const hasFailed = errors.length > 0 || hasStalled || lacksSource || hasNamespace("Stalled");
  const needsApproval = [...whole, ...findings].some((each) => each.needsApproval);
  // A change of outputs may have been announced to their dependents while the stacks were being read.
  const isOutdated = (await lastAnnouncement(store)) > generation;
  const isWaiting = remaining + unpinned.length + moving.size > 0 || isOutdated || hasNamespace("Deleting");
  return {
    state: hasFailed ? "failed" : needsApproval ? "approval" : isWaiting ? "waiting" : "done",
    regions: regionCounts(all("tallies")),
    rollouts: outlooks.flatMap(({ rollouts }) => rollouts).filter((rollout) => isViewer && reach.seesRollout(rollout)),
    attention: attentionViews(query, [...all("stalled"), ...all("notable")]),
    errors: [...sourceErrors, ...errors],
    total: total(all("tallies")),
    remaining,
    namespaces: namespaces.filter(({ cluster }) => reach.holdsCluster(cluster)),
  };
}

/** What has stopped a rollout may be a stack outside the limit. */
function told(reach: Reach, set: string, error: string): string {
  return reach.holdsSet(set) ? error : `Set ${set}: its rollout has stopped. It reaches outside this token's limit.`;
}

async function lastAnnouncement(store: Store): Promise<number> {
  return Math.max(0, ...[...(await store.values(progress)).values()].map(({ announcedIn = 0 }) => announcedIn));
}

async function inspect(store: Store, query: StackQuery, scope: Scope, reach: Reach): Promise<Finding[]> {
  const [only] = scope.filters;
  const isWholeSets = (filter: StackFilter): boolean =>
    StackQuery.isCounted(filter) && [filter.regions, filter.clusters, filter.phases].every((list) => list.length === 0);
  if (only && scope.filters.length === 1 && scope.sets.length === 0 && scope.touchedSince === 0 && isWholeSets(only)) {
    return [await inspectSets(query, only)];
  }
  const ofSets = within(reach.limit, StackFilter.fromPartial({ sets: scope.sets }));
  const whole = scope.sets.length > 0 ? [await inspectSets(query, ofSets)] : [];
  return [...whole, await inspectEach(store, query, scope)];
}

/** From the counters. */
async function inspectSets(query: StackQuery, filter: StackFilter): Promise<Finding> {
  const isSelected = ({ lifecycle }: Stack): boolean => lifecycle === "active";
  const tallies = (await query.tallies(filter)).filter(({ phase }) => phase !== "Retired" && phase !== "Deleting");
  const concerning = await findConcerns(query, filter, ["stalled", "retrying", "blocked"], isSelected);
  const unknown = tallies.some(({ phase }) => phase === "Unknown") ? await findUnknown(query, filter) : [];
  return {
    tallies,
    remaining: total(tallies.filter((tally) => !isUpToDate(tally))),
    stalled: concerning.filter((stack) => concernOf(stack) === "stalled"),
    notable: [...concerning, ...unknown],
    errors: [],
    wholeSets: [...new Set([...filter.sets, ...tallies.map(({ set }) => set)])],
  };
}

async function inspectEach(store: Store, query: StackQuery, scope: Scope): Promise<Finding> {
  const finding: Finding = { tallies: [], remaining: 0, stalled: [], notable: [], errors: [] };
  const bySet = new Map<string, SetReleases>();
  const blockers = new Map<Release, SetSituation>();
  for await (const stack of query.matchingAny(await outsideWholeSets(store, scope))) {
    if (stack.lifecycle !== "active" || scope.sets.includes(stack.set) || stack.touchedIn < scope.touchedSince)
      continue;
    const { situation, releases } = bySet.get(stack.set) ?? indexed(await readSituationOf(store, stack.set));
    bySet.set(stack.set, { situation, releases });
    const isSilent = query.isSilent(stack.cluster);
    const verdict = verdictOf(stack, {
      since: scope.touchedSince,
      isSilent,
      releaseOf: (lane, slot) => releases.get(`${lane} ${slot.release}`),
    });

    finding.tallies.push(query.seen(tallyOf(stack)));
    if (verdict.kind === "done") continue;
    finding.remaining++;
    if (verdict.kind === "blocked" && situation) blockers.set(verdict.release, situation);
    if (verdict.kind === "approval") finding.needsApproval = true;
    if (verdict.kind === "stalled") keepFew(finding.stalled, stack);
    else if (isSilent || concernOf(stack)) keepFew(finding.notable, stack);
  }
  for (const [release, situation] of blockers) {
    const { name } = situation.set;
    finding.errors.push({
      set: name,
      error: `Set ${name}: ${(await describeFailure(store, situation, release)) ?? ""}`,
    });
  }
  return finding;
}

/** The counters answer for a scope's sets, so their stacks need not be read for its customers. */
async function outsideWholeSets(store: Store, { filters, sets: whole }: Scope): Promise<StackFilter[]> {
  if (whole.length === 0 || filters.length === 0) return filters;
  const all = await store.keys(progress);
  return filters.flatMap((filter) => {
    if (filter.customers.length === 0) return filter;
    const others = (filter.sets.length > 0 ? filter.sets : all).filter((set) => !whole.includes(set));
    return others.length > 0 ? { ...filter, sets: others } : [];
  });
}

interface SetReleases {
  situation?: SetSituation;
  /** By lane and id. */
  releases: Map<string, Release & { isAtGate: boolean }>;
}

function indexed(situation: SetSituation | undefined): SetReleases {
  if (!situation) return { releases: new Map() };
  const releases = releasesOf(situation).map((release) => ({ ...release, isAtGate: isAtGate(situation, release) }));
  return { situation, releases: new Map(releases.map((release) => [`${release.lane} ${release.id}`, release])) };
}

async function inspectDeletion(query: StackQuery, filters: StackFilter[]): Promise<Finding> {
  const finding: Finding = { tallies: [], remaining: 0, stalled: [], notable: [], errors: [] };
  for await (const stack of query.matchingAny(filters.map((filter) => ({ ...filter, phases: ["Deleting"] })))) {
    finding.tallies.push(tallyOf(stack));
    finding.remaining++;
    const concern = concernOf(stack);
    if (concern === "stalled") keepFew(finding.stalled, stack);
    else if (concern === "retrying" || query.isSilent(stack.cluster)) keepFew(finding.notable, stack);
  }
  return finding;
}

function keepFew(stacks: Stack[], stack: Stack): void {
  if (stacks.length < MAX_ATTENTION) stacks.push(stack);
}
