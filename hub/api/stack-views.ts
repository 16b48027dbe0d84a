import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { concernOf, conditionOf, CONCERNS, healthOf, queuedSlot, type Concern } from "../plan/condition.ts";
import type { Stack } from "../plan/stack.ts";
import { tallyOf, total, type Tally } from "../store/tallies.ts";
import type { StackQuery } from "./stack-query.ts";

export const MAX_ATTENTION = 50;

export function stackView(query: StackQuery, stack: Stack): api.Stack {
  const { id, uid, set, customer, region, cluster, released, report, appliedRevision, reportedAt } = stack;
  const tally = query.seen(tallyOf(stack));
  const isUnheard = query.isSilent(cluster) && tally.phase !== "Retired";
  const silence = { reason: "ClusterSilent", message: `The agent of cluster ${cluster ?? ""} is not connected.` };
  const { reason, message } = isUnheard ? silence : conditionOf(stack);
  const queuedRevision = queuedSlot(stack)?.revision;
  return {
    ...{ id, uid, set, customer, region, cluster, reason, message, appliedRevision, queuedRevision, reportedAt },
    pulumiStack:
      stack.binding?.stack ?? report?.binding?.stack ?? released?.intent.pulumiStack ?? stack.planned?.pulumiStack,
    phase: tally.phase,
    desiredRevision: released?.revision ?? queuedRevision,
    upToDate: isUpToDate(tally),
    commit: report?.commit,
    outputsJson: report?.outputs && JSON.stringify(report.outputs),
    lastRun: report?.lastRun,
    pinnedRevision: stack.pinnedRevision,
    health: isUnheard ? undefined : healthOf(stack)?.state,
    drift: report?.drift,
    readOnly: stack.isObserved === true,
    since: query.sinceOf(stack),
    connected: cluster === undefined ? undefined : !query.isSilent(cluster),
  };
}

export function isUpToDate({ phase, isQueued }: Tally): boolean {
  return phase === "Ready" && !isQueued;
}

export function regionCounts(tallies: Tally[]): api.RegionCounts[] {
  const counts = [...Map.groupBy(tallies, ({ region }) => region)].map(([region, inRegion]) => ({
    region,
    phases: Object.fromEntries(
      [...Map.groupBy(inRegion, ({ phase }) => phase)].map(([phase, alike]) => [phase, total(alike)]),
    ),
    upToDate: total(inRegion.filter(isUpToDate)),
  }));
  return counts.sort((a, b) => (a.region < b.region ? -1 : 1));
}

/** The first few stacks with one of these concerns, the gravest first. */
export function findConcerns(
  query: StackQuery,
  filter: api.StackFilter,
  concerns: readonly Concern[],
  keep?: (stack: Stack) => boolean,
): Promise<Stack[]> {
  return findFirst(query, filter, ["concern", concerns], keep);
}

/** The first few stacks that have drifted, and then those of which that cannot be told. */
export async function driftViews(query: StackQuery, filter: api.StackFilter): Promise<api.Stack[]> {
  const found = await findFirst(query, filter, ["drift", ["drifted", "unchecked"]]);
  return found.map((stack) => ({ ...stackView(query, stack), outputsJson: undefined }));
}

/** For an index whose values are a head, the set and more, with a slash after each. */
async function findFirst(
  query: StackQuery,
  filter: api.StackFilter,
  [index, heads]: [string, readonly string[]],
  keep: (stack: Stack) => boolean = () => true,
): Promise<Stack[]> {
  const places = heads.flatMap((head) =>
    (filter.sets.length > 0 ? filter.sets.map((set) => `${head}/${set}/`) : [`${head}/`]).map((prefix) => ({
      index,
      range: { prefix },
      size: Infinity,
    })),
  );
  const found: Stack[] = [];
  for await (const page of query.pages(filter, places)) {
    found.push(...page.map(({ value }) => value).filter(keep));
    if (found.length >= MAX_ATTENTION) break;
  }
  return found.slice(0, MAX_ATTENTION);
}

/** A few of the stacks whose cluster is silent. */
export async function findUnknown(query: StackQuery, filter: api.StackFilter): Promise<Stack[]> {
  if (filter.phases.length > 0 && !filter.phases.includes("Unknown")) return [];
  for await (const page of query.pages({ ...filter, phases: ["Unknown"] })) {
    if (page.length > 0) return page.slice(0, MAX_ATTENTION).map(({ value }) => value);
  }
  return [];
}

/** For a list of what needs attention, where outputs would only take room. */
export function attentionViews(query: StackQuery, stacks: Stack[]): api.Stack[] {
  const rank = (stack: Stack): number => CONCERNS.indexOf(concernOf(stack) ?? "blocked");
  return [...new Map(stacks.map((stack) => [stack.uid, stack])).values()]
    .sort((a, b) => rank(a) - rank(b) || (a.id < b.id ? -1 : 1))
    .slice(0, MAX_ATTENTION)
    .map((stack) => ({ ...stackView(query, stack), outputsJson: undefined }));
}
