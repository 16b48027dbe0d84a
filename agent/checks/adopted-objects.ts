// Whether a state's Kubernetes objects are those of this cluster. A preview cannot tell: it compares with the state.
import { resourcePath, type KubeClient } from "../../lib/kube/client.ts";
import type { StateResource } from "../run/resources.ts";
import { describeObject, objectsOf, type KubeObject } from "./objects.ts";
import { HERE, type PlaceOf } from "./places.ts";

const PARALLEL_READS = 16;
/** The cluster removes these by itself once they have ended. */
const SHORT_LIVED = ["Job", "Pod"];

/** The UID of the object that has this name now, if any has. */
export type LiveUidOf = (object: KubeObject) => Promise<string | undefined>;

export interface Stray {
  place: string;
  text: string;
}

/** The objects that should be in this cluster and are not. One whose provider leads to no known cluster may be anywhere. */
export async function straysAmong(
  resources: StateResource[],
  placeOf: PlaceOf,
  { liveUidOf, maySpanClusters }: { liveUidOf: LiveUidOf; maySpanClusters: boolean },
): Promise<Stray[]> {
  const expected = resources.flatMap((resource) => {
    const place = placeOf(resource);
    const isExpected = place === HERE || (!maySpanClusters && place?.includes("://"));
    return place !== undefined && isExpected ? realObjectsOf(resource).map((object) => ({ object, place })) : [];
  });
  const liveUids: (string | undefined)[] = [];
  for (let start = 0; start < expected.length; start += PARALLEL_READS) {
    const batch = expected.slice(start, start + PARALLEL_READS);
    liveUids.push(...(await Promise.all(batch.map(({ object }) => liveUidOf(object)))));
  }

  const isRightCluster = expected.some(
    ({ object }, index) => object.uid !== undefined && object.uid === liveUids[index],
  );
  return expected.flatMap(({ object, place }, index) => {
    const live = liveUids[index];
    // Another address may lead to this cluster too. Of a Helm release's objects, the state has only the names.
    if (live !== undefined && live === (object.uid ?? (place === HERE ? live : undefined))) return [];
    if (live === undefined && place === HERE && isRightCluster && SHORT_LIVED.includes(object.kind)) return [];
    const here = live === undefined ? "does not exist" : `has the UID ${live}, not ${object.uid ?? ""}`;
    return { place, text: `${describeObject(object)} ${place === HERE ? here : `is in the cluster at ${place}`}` };
  });
}

/** A Helm release is no object itself. */
function realObjectsOf(resource: StateResource): KubeObject[] {
  return objectsOf(resource).filter(({ apiVersion }) => apiVersion !== "helm.sh/v3");
}

export function liveUidsIn(kube: KubeClient, signal: AbortSignal): LiveUidOf {
  type Kinds = { resources: { name: string; kind: string; namespaced: boolean }[] };
  const kindsByApi = new Map<string, Promise<Kinds | undefined>>();
  return async ({ apiVersion, kind, namespace = kube.namespace, name }) => {
    const api = `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
    const kinds = kindsByApi.get(api) ?? kube.getIfPresent<Kinds>(api, signal);
    kindsByApi.set(api, kinds);
    const served = (await kinds)?.resources.find((each) => each.kind === kind && !each.name.includes("/"));
    if (!served) return undefined;
    const path = resourcePath(apiVersion, served.name, served.namespaced ? namespace : undefined, name);
    return (await kube.getIfPresent<{ metadata: { uid: string } }>(path, signal))?.metadata.uid;
  };
}
