// Whether an object that is no workload is ready, by its own status. No I/O.
import { valueAt, type JsonObject } from "../model/json.ts";
import { conditionOf, describeCondition, isStale, UNOBSERVED } from "./conditions.ts";
import { findingAmong, type Pod } from "./pod-faults.ts";
import type { Readiness } from "./readiness.ts";

/**
 * - `failed`: no wait will change it.
 * - `silent`: it has no `Ready` condition. Whether one is to come depends on its kind.
 */
export type ObjectReadiness = Readiness | { state: "failed"; cause: string } | { state: "silent" };

const READY = { state: "ready" } as const;
const progressing = (cause: string): ObjectReadiness => ({ state: "progressing", cause });
const failed = (cause: string): ObjectReadiness => ({ state: "failed", cause });

const RULES = new Map<string, (object: JsonObject) => ObjectReadiness>([
  ["batch/v1 Job", ofJob],
  ["v1 Pod", ofPod],
  ["v1 Service", ofService],
  ["v1 PersistentVolumeClaim", ofClaim],
  ["apiextensions.k8s.io/v1 CustomResourceDefinition", ofDefinition],
]);

export function readinessOfObject(type: { apiVersion: string; kind: string }, object: JsonObject): ObjectReadiness {
  return (RULES.get(`${type.apiVersion} ${type.kind}`) ?? byConditions)(object);
}

function ofJob(job: JsonObject): ObjectReadiness {
  const [failure] = ["Failed", "FailureTarget"].map((type) => conditionOf(job, type)).filter(isTrue);
  if (failure) return failed(describeCondition(failure));
  if (isTrue(conditionOf(job, "Complete")) || valueAt(job, ["spec", "suspend"]) === true) return READY;
  return progressing("it has not completed");
}

function ofPod(object: JsonObject): ObjectReadiness {
  const pod = object as unknown as Pod;
  const { phase = "Pending", reason = "Failed" } = pod.status ?? {};
  if (phase === "Failed") return failed(`it has ended as ${reason}`);
  if (phase === "Succeeded") return READY;
  const ready = conditionOf(object, "Ready");
  if (ready && isStale(object, ready)) return progressing(UNOBSERVED);
  if (isTrue(ready)) return READY;
  const finding = findingAmong([pod], 1);
  if (finding) return { state: finding.isFault ? "failing" : "progressing", cause: finding.cause };
  return progressing(`it is ${phase}, and not ready`);
}

function ofService(service: JsonObject): ObjectReadiness {
  const hasAddress = valueAt(service, ["status", "loadBalancer", "ingress", 0]) !== undefined;
  if (valueAt(service, ["spec", "type"]) !== "LoadBalancer" || hasAddress) return READY;
  return progressing("its load balancer has no address");
}

function ofClaim(claim: JsonObject): ObjectReadiness {
  const phase = valueAt(claim, ["status", "phase"]);
  if (phase === "Lost") return failed("it has lost its volume");
  return phase === "Bound" ? READY : progressing("it is not bound to a volume");
}

function ofDefinition(definition: JsonObject): ObjectReadiness {
  const names = conditionOf(definition, "NamesAccepted");
  if (names?.status === "False") return { state: "failing", cause: describeCondition(names) };
  return isTrue(conditionOf(definition, "Established")) ? READY : progressing("it is not established");
}

function byConditions(object: JsonObject): ObjectReadiness {
  const [ready, stalled] = ["Ready", "Stalled"].map((type) => conditionOf(object, type));
  if (isStale(object, ready)) return progressing(UNOBSERVED);
  if (stalled && isTrue(stalled) && !isStale(object, stalled)) return failed(describeCondition(stalled));
  if (!ready) return { state: "silent" };
  return isTrue(ready) ? READY : progressing(describeCondition(ready));
}

function isTrue(condition: { status: string } | undefined): boolean {
  return condition?.status.toLowerCase() === "true";
}
