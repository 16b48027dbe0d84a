// Whether a workload is ready, by its own status. No I/O.
import { UNOBSERVED } from "./conditions.ts";
import type { Workload, WorkloadKind } from "./workload.ts";

/** `cause` has no counts in it, so it stays the same while pods come and go. */
export type Readiness = { state: "ready" } | { state: "progressing" | "failing"; cause: string };

export function readinessOf(kind: WorkloadKind, workload: Workload): Readiness {
  if (!isObserved(workload)) return { state: "progressing", cause: UNOBSERVED };
  const { wanted, updated, outdated, available } = countsOf(kind, workload);
  const isRolling = updated < wanted - heldBack(workload) || (outdated > 0 && heldBack(workload) === 0);
  if (!isRolling && available >= wanted) return { state: "ready" };

  const { conditions = [] } = workload.status ?? {};
  const refusal = conditions.find(({ type, status }) => type === "ReplicaFailure" && status === "True");
  const refused = refusal && `its pods cannot be created: ${withoutPodName(refusal.message ?? "")}`;
  if (conditions.some(({ reason }) => reason === "ProgressDeadlineExceeded") && !workload.spec.paused) {
    return { state: "failing", cause: `ProgressDeadlineExceeded${refused ? `, and ${refused}` : ""}` };
  }
  // A quota that is full only slows a rollout, or caps a scale-up, as long as some pods of the revision exist.
  if (refused) return { state: updated === 0 ? "failing" : "progressing", cause: refused };
  return { state: "progressing", cause: isRolling ? "it is rolling out" : "not all of its pods are available" };
}

/** Until then its status, and its pods, tell of an earlier spec. */
export function isObserved({ metadata, status }: Workload): boolean {
  return (status?.observedGeneration ?? 0) >= metadata.generation;
}

/** How many pods may stay on an earlier revision, because the spec says so. */
export function heldBack({ spec: { paused, updateStrategy } }: Workload): number {
  return paused || updateStrategy?.type === "OnDelete" ? Infinity : (updateStrategy?.rollingUpdate?.partition ?? 0);
}

export function countsOf(
  kind: WorkloadKind,
  { spec, status = {} }: Workload,
): Record<"wanted" | "updated" | "outdated" | "available", number> {
  if (kind === "DaemonSet") {
    const { desiredNumberScheduled = 0, updatedNumberScheduled = 0, numberAvailable = 0 } = status;
    return { wanted: desiredNumberScheduled, updated: updatedNumberScheduled, outdated: 0, available: numberAvailable };
  }
  const { replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = status;
  const outdated = replicas - updatedReplicas;
  return { wanted: spec.replicas ?? 1, updated: updatedReplicas, outdated, available: availableReplicas };
}

/** Each refused attempt has a new random name. */
function withoutPodName(message: string): string {
  return message.replace(/^pods "[^"]*" is forbidden: /, "");
}
