// Whether a state's Kubernetes objects are those of this cluster. A preview cannot tell: it compares with the state.
import { resourcePath, type KubeClient } from "../../lib/kube/client.ts";
import type { StateResource } from "../run/resources.ts";
import { targetOf } from "./object-changes.ts";
import { describeObject, objectsOf, type KubeObject } from "./objects.ts";
import { HERE, type PlaceOf } from "./places.ts";

const PARALLEL_READS = 16;
/** The cluster removes these by itself once they have ended. */
const SHORT_LIVED = ["Job", "Pod"];

/** The UID of the object that has this name now, if any has. */
export type LiveUidOf = (object: KubeObject) => Promise<string | undefined>;

export interface Stray {
  /** Undefined if its provider leads to no known cluster. */
  place: string | undefined;
  text: string;
}

/** The objects that should be in this cluster and are not. A state that may span clusters must have some here. */
export async function straysAmong(
  resources: StateResource[],
  placeOf: PlaceOf,
  { liveUidOf, maySpanClusters }: { liveUidOf: LiveUidOf; maySpanClusters: boolean },
): Promise<Stray[]> {
  const placed = (objectsIn: (resource: StateResource) => KubeObject[]): { object: KubeObject; place?: string }[] =>
    resources.flatMap((resource) => {
      const place = placeOf(resource);
      return place?.startsWith("folder ") ? [] : objectsIn(resource).map((object) => ({ object, place }));
    });
  const owned = placed(realObjectsOf);
  // Whoever made a patch's target may well have made it anew, so targets are the last resort.
  const all = owned.length > 0 ? owned : placed((resource) => [targetOf(resource) ?? []].flat());
  const here = all.filter(({ place }) => place === HERE);
  const expected = maySpanClusters && here.length > 0 ? here : all;
  const liveUids: (string | undefined)[] = [];
  for (let start = 0; start < expected.length; start += PARALLEL_READS) {
    const batch = expected.slice(start, start + PARALLEL_READS);
    liveUids.push(...(await Promise.all(batch.map(({ object }) => liveUidOf(object)))));
  }

  // Another address, or a secret one, may lead to this cluster too.
  const matched = expected.filter(({ object }, index) => object.uid !== undefined && object.uid === liveUids[index]);
  const provenPlaces = new Set(matched.map(({ place }) => place));
  const strays = expected.flatMap(({ object, place }, index) => {
    const live = liveUids[index];
    const isElsewhere = place !== undefined && place !== HERE && !provenPlaces.has(place);
    if (isElsewhere) return { place, text: `${describeObject(object)} is in the cluster at ${place}` };
    // Of a Helm release's objects, the state has only the names.
    if (live !== undefined && live === (object.uid ?? live)) return [];
    if (live === undefined && provenPlaces.has(place) && SHORT_LIVED.includes(object.kind)) return [];
    const fault = live === undefined ? "does not exist" : `has the UID ${live}, not ${object.uid ?? ""}`;
    return { place, text: `${describeObject(object)} ${fault}` };
  });
  if (!maySpanClusters || here.length > 0) return strays;
  // A name shows the cluster only where no UID can.
  const hasUids = all.some(({ object }) => object.uid !== undefined);
  return (hasUids ? matched.length > 0 : strays.length < all.length) ? [] : strays;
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
