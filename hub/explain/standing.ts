// Why a stack is where it is, and how far it has come.
import { describeDrift, type Drift } from "../../lib/model/drift.ts";
import { own } from "../../lib/model/json.ts";
import { DEDICATED_LABEL } from "../../lib/model/names.ts";
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { healthOf } from "../plan/condition.ts";
import { clusterOfSet } from "../plan/ids.ts";
import type { Placement } from "../plan/inputs.ts";
import type { Site } from "../plan/render.ts";
import { currentReport, type Stack } from "../plan/stack.ts";

export function whyThere(stack: Stack, site: Site | undefined, placement: Placement | undefined): string {
  const { set, customer, region, cluster, obstacle, isObserved } = stack;
  if (cluster === undefined) return obstacle?.message ?? "It has no cluster yet.";
  if (isObserved) return `It is a Stack object in cluster ${cluster}.`;
  if (clusterOfSet(set) !== undefined) return `The Stack was applied for cluster ${cluster}.`;
  if (customer === undefined) return `Set ${set} has a stack on each cluster that it selects.`;
  if (own(site?.customer?.clusters, region) === cluster)
    return `Customer ${customer} names it for ${region}, in spec.clusters.`;
  if (site?.cluster.labels[DEDICATED_LABEL] !== undefined) return `The cluster is dedicated to customer ${customer}.`;
  const shared = own(placement, region) ?? cluster;
  const rule = "A stack that names no cluster takes the least loaded one that its set selects, and never moves.";
  return shared === cluster
    ? `It is the cluster of customer ${customer} in ${region}, which the customer's first stack there chose. ${rule}`
    : `The customer's cluster in ${region}, ${shared}, could not take it when it was placed. ${rule}`;
}

/** `blocker` is what holds up the change that is queued for it. */
export function conditionsOf(stack: Stack, view: api.Stack, blocker: string | undefined): api.Condition[] {
  const { cluster, connected, queuedRevision, pinnedRevision, desiredRevision } = view;
  const condition = (type: string, holds: boolean | undefined, message?: string): api.Condition => ({
    type,
    status: holds === undefined ? "Unknown" : holds ? "True" : "False",
    message,
  });
  if (cluster === undefined) return [condition("Placed", false, view.message)];

  // What a silent cluster last said is no longer known.
  const heard = <T>(value: T): T | undefined => (connected ? value : undefined);
  const [report, health, drift] = [currentReport(stack), healthOf(stack), stack.report?.drift];
  const pin = pinnedRevision === undefined ? undefined : `It is pinned to revision ${pinnedRevision}.`;
  const queued =
    queuedRevision === undefined ? undefined : `A change at revision ${queuedRevision} waits for its turn.`;
  const isApplied = report?.phase === "Ready";
  const applied = desiredRevision === undefined ? undefined : `Revision ${desiredRevision}.`;
  return [
    condition("Placed", true),
    condition("Connected", connected, connected ? undefined : `The agent of cluster ${cluster} is not connected.`),
    ...(stack.isObserved
      ? []
      : [
          condition(
            "Released",
            !!stack.released && !queued,
            [queued, blocker, pin].filter(Boolean).join(" ") || undefined,
          ),
        ]),
    condition("Applied", heard(isApplied), isApplied ? applied : report?.reason),
    ...(health
      ? [
          condition(
            "Healthy",
            heard({ healthy: true, unhealthy: false, checking: undefined }[health.state]),
            health.message,
          ),
        ]
      : []),
    ...(stack.deployed && stack.drift?.mode !== "off"
      ? [condition("InSync", heard(isInSync(drift)), driftMessage(drift))]
      : []),
  ];
}

function isInSync(drift: Drift | undefined): boolean | undefined {
  if (drift?.count) return false;
  return drift?.error === undefined ? true : undefined;
}

function driftMessage(drift: Drift | undefined): string | undefined {
  return drift?.count ? describeDrift(drift) : (drift?.error ?? drift?.unwatched);
}
