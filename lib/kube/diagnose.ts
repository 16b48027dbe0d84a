import { resourcePath, type KubeClient } from "./client.ts";
import { listAll } from "./list.ts";
import { findingAmong, type Pod } from "./pod-faults.ts";
import { countsOf, heldBack, isObserved, readinessOf, type Readiness } from "./readiness.ts";
import {
  DAEMON_SET_GENERATION,
  DEPLOYMENT_REVISION,
  selectorText,
  WORKLOAD_API,
  type Workload,
  type WorkloadKind,
} from "./workload.ts";

interface ReplicaSet {
  metadata: Pod["metadata"] & { uid: string; annotations?: Record<string, string> };
}

/** A workload's readiness, with what its pods add. One that is ready costs no request. Throws a KubeError. */
export async function diagnose(
  kube: KubeClient,
  kind: WorkloadKind,
  workload: Workload,
  signal: AbortSignal,
): Promise<Readiness> {
  const own = readinessOf(kind, workload);
  if (own.state === "ready" || !isObserved(workload)) return own;
  const pods = await currentPods(kube, kind, workload, signal).catch((error: unknown) => {
    if (own.state === "failing") return [];
    throw error;
  });
  const finding = findingAmong(pods, countsOf(kind, workload).wanted);
  if (!finding) return own;
  if (own.state === "failing") return { state: "failing", cause: `${own.cause}, and ${finding.cause}` };
  return { state: finding.isFault ? "failing" : "progressing", cause: finding.cause };
}

/** Without the pods that a rollout is replacing: a fix must not be blamed for what it fixes. */
export async function currentPods(
  kube: KubeClient,
  kind: WorkloadKind,
  workload: Workload,
  signal: AbortSignal,
): Promise<Pod[]> {
  const { uid, namespace, annotations = {} } = workload.metadata;
  const labelSelector = selectorText(workload.spec.selector);
  const list = <Item>(apiVersion: string, plural: string): Promise<Item[]> =>
    listAll(kube, resourcePath(apiVersion, plural, namespace), { labelSelector }, signal);
  const keepsOldPods = heldBack(workload) > 0;
  const pods = await list<Pod>("v1", "pods");

  if (kind === "Deployment") {
    const sets = (await list<ReplicaSet>(WORKLOAD_API, "replicasets"))
      .filter((set) => isOwnedBy(set, uid))
      .filter(
        ({ metadata }) =>
          keepsOldPods || metadata.annotations?.[DEPLOYMENT_REVISION] === annotations[DEPLOYMENT_REVISION],
      );
    return pods.filter((pod) => sets.some((set) => isOwnedBy(pod, set.metadata.uid)));
  }
  const [label, revision] =
    kind === "StatefulSet"
      ? ["controller-revision-hash", workload.status?.updateRevision]
      : ["pod-template-generation", annotations[DAEMON_SET_GENERATION]];
  // After a return to an earlier template, a DaemonSet's pods are up to date under the generation that made them.
  const { wanted, updated } = countsOf(kind, workload);
  const countsAll = keepsOldPods || (kind === "DaemonSet" && updated >= wanted);
  return pods.filter((pod) => isOwnedBy(pod, uid) && (countsAll || pod.metadata.labels?.[label] === revision));
}

function isOwnedBy({ metadata }: Pod | ReplicaSet, uid: string): boolean {
  return metadata.ownerReferences?.some((owner) => owner.uid === uid) ?? false;
}
