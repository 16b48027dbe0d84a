// The readiness of an object of any kind, with what the objects around it add.
import { valueAt, type JsonObject } from "../model/json.ts";
import type { ObjectRef } from "../model/object-changes.ts";
import { KubeError, resourcePath, type KubeClient } from "./client.ts";
import { currentPods, diagnose } from "./diagnose.ts";
import { listAll } from "./list.ts";
import { readinessOfObject, type ObjectReadiness } from "./object-readiness.ts";
import { failedContainerAmong, findingAmong, type Pod } from "./pod-faults.ts";
import { readinessOf } from "./readiness.ts";
import { isWorkloadKind, selectorText, WORKLOAD_API, type LabelSelector, type Workload } from "./workload.ts";

/** An object as it has just been read. */
export interface Subject {
  kube: KubeClient;
  ref: ObjectRef;
  plural: string;
  object: JsonObject;
  signal: AbortSignal;
}

interface KubeEvent {
  involvedObject: { uid?: string; kind?: string; name?: string };
  reason?: string;
  message?: string;
  lastTimestamp?: string | null;
  eventTime?: string | null;
}

interface Definition {
  spec: {
    versions: {
      name: string;
      subresources?: { status?: object };
      additionalPrinterColumns?: { jsonPath: string }[];
    }[];
  };
}

const MAX_EVENTS = 3;
/** The messages of these may quote a container's command or output. */
const QUOTING_EVENTS = /^(Unhealthy|ProbeWarning|Failed|Failed\w+Hook)$/;

/** It is `silent` only if a controller may be about to give it its first status. Throws a KubeError. */
export async function diagnoseObject(subject: Subject): Promise<ObjectReadiness> {
  const { kube, ref, object, signal } = subject;
  if (ref.apiVersion === WORKLOAD_API && isWorkloadKind(ref.kind)) {
    const workload = object as unknown as Workload;
    return (await ifAllowed(diagnose(kube, ref.kind, workload, signal))) ?? readinessOf(ref.kind, workload);
  }
  const own = readinessOfObject(ref, object);
  if (own.state === "silent") return judgeSilence(subject);
  if (is(ref, "v1", "Service") && own.state === "ready") return judgeEndpoints(subject);
  if (is(ref, "v1", "PersistentVolumeClaim") && own.state === "progressing" && (await awaitsItsPod(subject))) {
    return { state: "ready" };
  }
  return own;
}

/** What its pods and the latest warnings add to a failure. It is only a help, so what cannot be read is left out. */
export async function cluesTo(subject: Subject): Promise<string[]> {
  const { kube, ref, object, signal } = subject;
  const pods = await podsOf(subject).catch(() => []);
  const uids = new Set([valueAt(object, ["metadata", "uid"]), ...pods.map(({ metadata }) => metadata.uid)]);
  const path = resourcePath("v1", "events", ref.namespace ?? "default");
  const events = await listAll<KubeEvent>(kube, path, { fieldSelector: "type=Warning" }, signal).catch(() => []);
  const timeOf = (event: KubeEvent): string => event.lastTimestamp ?? event.eventTime ?? "";
  const warnings = events
    .filter(({ involvedObject }) => involvedObject.uid !== undefined && uids.has(involvedObject.uid))
    .sort((a, b) => timeOf(b).localeCompare(timeOf(a)))
    .map(({ involvedObject: { kind = "", name = "" }, reason = "", message = "" }) => {
      const isQuoting = kind === "Pod" && QUOTING_EVENTS.test(reason);
      return `event on ${kind} ${name}: ${reason}${isQuoting ? "" : `: ${message}`}`;
    });
  const finding = findingAmong(pods, pods.length)?.cause ?? failedContainerAmong(pods);
  return [...(finding === undefined ? [] : [finding]), ...[...new Set(warnings)].slice(0, MAX_EVENTS)];
}

async function podsOf({ kube, ref, object, signal }: Subject): Promise<Pod[]> {
  if (is(ref, "v1", "Pod")) return [object as unknown as Pod];
  if (ref.apiVersion === WORKLOAD_API && isWorkloadKind(ref.kind)) {
    return currentPods(kube, ref.kind, object as unknown as Workload, signal);
  }
  const selector = valueAt(object, ["spec", "selector"]);
  const isService = is(ref, "v1", "Service");
  if (!selector || !(isService || is(ref, "batch/v1", "Job"))) return [];
  const labelSelector = selectorText((isService ? { matchLabels: selector } : selector) as LabelSelector);
  return listAll<Pod>(kube, resourcePath("v1", "pods", ref.namespace), { labelSelector }, signal);
}

/** A custom resource that is new looks just like one that never has a status. Its definition tells them apart. */
async function judgeSilence({ kube, ref, plural, object, signal }: Subject): Promise<ObjectReadiness> {
  const [group = "", versionName] = ref.apiVersion.split("/");
  if (!group.includes(".")) return { state: "ready" };
  const path = resourcePath("apiextensions.k8s.io/v1", "customresourcedefinitions", undefined, `${plural}.${group}`);
  const found = await ifAllowed(kube.getIfPresent<Definition>(path, signal).then((definition) => ({ definition })));
  const version = found?.definition?.spec.versions.find(({ name }) => name === versionName);
  if (version?.additionalPrinterColumns?.some(({ jsonPath }) => /conditions.*["']Ready["']/.test(jsonPath))) {
    return { state: "progressing", cause: "its controller has not given it a Ready condition" };
  }
  const mayGetStatus = found ? version?.subresources?.status !== undefined : !group.endsWith(".k8s.io");
  return { state: mayGetStatus && object.status === undefined ? "silent" : "ready" };
}

async function judgeEndpoints({ kube, ref, object, signal }: Subject): Promise<ObjectReadiness> {
  const { selector = {}, clusterIP, type } = object.spec as { selector?: object; clusterIP?: string; type?: string };
  if (Object.keys(selector).length === 0 || clusterIP === "None" || type === "ExternalName") return { state: "ready" };
  type Slice = { endpoints?: { conditions?: { ready?: boolean } }[] | null };
  const path = resourcePath("discovery.k8s.io/v1", "endpointslices", ref.namespace);
  const labelSelector = `kubernetes.io/service-name=${ref.name}`;
  const slices = await listAll<Slice>(kube, path, { labelSelector }, signal);
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  if (endpoints.some(({ conditions }) => conditions?.ready !== false)) return { state: "ready" };
  const cause = endpoints.length > 0 ? "none of its pods is ready" : "its selector matches no running pod";
  return { state: "progressing", cause };
}

/** Such a claim is bound only once a pod uses it, and that pod may depend on this wait. */
async function awaitsItsPod({ kube, object, signal }: Subject): Promise<boolean> {
  const name = valueAt(object, ["spec", "storageClassName"]);
  const hasPod = valueAt(object, ["metadata", "annotations", "volume.kubernetes.io/selected-node"]) !== undefined;
  if (typeof name !== "string" || name === "" || hasPod) return false;
  const path = resourcePath("storage.k8s.io/v1", "storageclasses", undefined, name);
  const storageClass = await ifAllowed(kube.getIfPresent<JsonObject>(path, signal));
  return storageClass?.volumeBindingMode === "WaitForFirstConsumer";
}

function is(ref: ObjectRef, apiVersion: string, kind: string): boolean {
  return ref.apiVersion === apiVersion && ref.kind === kind;
}

/** Whoever may change an object need not have the right to read what is around it. */
function ifAllowed<Result>(reading: Promise<Result>): Promise<Result | undefined> {
  return reading.catch((error: unknown) => {
    if (error instanceof KubeError && error.status === 403) return undefined;
    throw error;
  });
}
