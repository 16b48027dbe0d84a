// What a stack claims, and when two claims meet.
import { isJsonObject, type Json } from "../../lib/model/json.ts";
import { onlyRestores, targetOf } from "../checks/object-changes.ts";
import { objectKey, objectsOf, type KubeObject } from "../checks/objects.ts";
import type { PlaceOf } from "../checks/places.ts";
import { knownText, type StateResource } from "../run/resources.ts";

/** An object that a stack has written or is about to. */
export interface Claim extends KubeObject {
  /** Absent if the provider does not tell. */
  place?: string;
  /** The kind that a CustomResourceDefinition defines. A Helm release does not tell it. */
  defines?: string;
  /** The stack has only changed fields of it, and will give them back. Nobody's writes or deletes depend on that. */
  isBorrowed?: true;
}

export function claimsOf(resources: StateResource[], placeOf: PlaceOf): Claim[] {
  return resources.flatMap((resource) =>
    objectsOf(resource).map((object) => ({
      ...object,
      place: placeOf(resource),
      ...(isDefinition(object) && { defines: definedKind(resource) }),
    })),
  );
}

/** With the objects that they patch or have taken over. */
export function claimsAndLoansOf(resources: StateResource[], placeOf: PlaceOf): Claim[] {
  const loans = resources.filter(onlyRestores).flatMap((resource): Claim | [] => {
    const target = targetOf(resource);
    return target ? { ...target, place: placeOf(resource), isBorrowed: true } : [];
  });
  return [...claimsOf(resources, placeOf), ...loans];
}

/** A uid also tells where a place is unknown, or one cluster has two addresses. */
export function isSameObject(a: Claim, b: Claim): boolean {
  return objectKey(a) === objectKey(b) && (isSamePlace(a, b) || (a.uid !== undefined && a.uid === b.uid));
}

export function isSamePlace(a: Claim, b: Claim): boolean {
  return a.place !== undefined && a.place === b.place;
}

export function mayBeSamePlace(a: Claim, b: Claim): boolean {
  return a.place === undefined || b.place === undefined || a.place === b.place;
}

/** Whether Kubernetes would delete `content` with `container`, unless they are known to be in different clusters. */
export function mayTakeAlong(container: Claim, content: Claim): boolean {
  const scope = scopeMadeBy(container);
  if (scope === undefined || !scopesAround(content).includes(scope)) return false;
  if (container.defines !== undefined && container.defines !== content.kind) return false;
  return mayBeSamePlace(container, content);
}

/** The namespace or the API group that goes, wholly or in part, with this object. */
export function scopeMadeBy(object: KubeObject): string | undefined {
  if (object.apiVersion === "v1" && object.kind === "Namespace") return namespaceScope(object.name);
  // A definition is named `plural.group`.
  return isDefinition(object) ? `group ${object.name.slice(object.name.indexOf(".") + 1)}` : undefined;
}

export function scopesAround({ apiVersion, namespace }: KubeObject): string[] {
  // The group of a custom resource has a dot in it.
  const group = /^([^/]+\.[^/]+)\//.exec(apiVersion)?.[1];
  return [...(namespace === undefined ? [] : [namespaceScope(namespace)]), ...(group ? [`group ${group}`] : [])];
}

export function namespaceScope(namespace: string): string {
  return `namespace ${namespace}`;
}

function isDefinition({ apiVersion, kind }: KubeObject): boolean {
  return kind === "CustomResourceDefinition" && apiVersion.startsWith("apiextensions.k8s.io/");
}

function definedKind({ inputs }: StateResource): string | undefined {
  const spec = (inputs?.spec ?? null) as Json;
  const names = isJsonObject(spec) ? (spec.names ?? null) : null;
  return isJsonObject(names) ? knownText(names.kind) : undefined;
}
