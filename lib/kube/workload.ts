// The kinds that keep pods running, and the few fields of them that readiness needs.
import type { KubeObject } from "./mirror.ts";

export const WORKLOAD_API = "apps/v1";
export const WORKLOAD_PLURALS = { Deployment: "deployments", StatefulSet: "statefulsets", DaemonSet: "daemonsets" };
export type WorkloadKind = keyof typeof WORKLOAD_PLURALS;

export const DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision";
export const DAEMON_SET_GENERATION = "deprecated.daemonset.template.generation";

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: "In" | "NotIn" | "Exists" | "DoesNotExist"; values?: string[] }[];
}

export interface Workload extends KubeObject {
  spec: {
    replicas?: number;
    paused?: boolean;
    selector?: LabelSelector;
    updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } };
  };
  status?: {
    observedGeneration?: number;
    conditions?: Condition[];
    replicas?: number;
    updatedReplicas?: number;
    availableReplicas?: number;
    updateRevision?: string;
    desiredNumberScheduled?: number;
    updatedNumberScheduled?: number;
    numberAvailable?: number;
  };
}

export function isWorkloadKind(kind: string): kind is WorkloadKind {
  return Object.hasOwn(WORKLOAD_PLURALS, kind);
}

/** Drops the pod template, the labels and all else that makes an object large. */
export function trimWorkload({ metadata, spec, status }: Workload): Workload {
  const { name, namespace, uid, resourceVersion, generation, deletionTimestamp } = metadata;
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => key === DEPLOYMENT_REVISION || key === DAEMON_SET_GENERATION,
    ),
  );
  const { replicas, paused, selector, updateStrategy } = spec;
  return {
    metadata: { name, namespace, uid, resourceVersion, generation, deletionTimestamp, annotations },
    spec: { replicas, paused, selector, updateStrategy },
    status: { ...status, conditions: status?.conditions?.filter(tellsOfFailure) },
  };
}

function tellsOfFailure({ type, status }: Condition): boolean {
  return (type === "Progressing" && status === "False") || (type === "ReplicaFailure" && status === "True");
}

/** As the API's `labelSelector` takes it. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists" ? key : `!${key}`;
    return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join(",");
}
