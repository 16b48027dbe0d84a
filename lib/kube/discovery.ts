import type { ObjectRef } from "../model/object-changes.ts";
import { resourcePath, type KubeClient } from "./client.ts";

export interface ServedKind {
  plural: string;
  isNamespaced: boolean;
}

interface ResourceList {
  resources: { name: string; kind: string; namespaced: boolean }[];
}

/** Undefined if the cluster does not serve the kind, which may change at any time. Throws a KubeError. */
export async function findKind(
  kube: KubeClient,
  { apiVersion, kind }: Pick<ObjectRef, "apiVersion" | "kind">,
  signal?: AbortSignal,
): Promise<ServedKind | undefined> {
  const group = apiVersion.split("/").map(encodeURIComponent).join("/");
  const list = await kube.getIfPresent<ResourceList>(`/${apiVersion.includes("/") ? "apis" : "api"}/${group}`, signal);
  // A subresource, such as `deployments/status`, has the same kind.
  const served = list?.resources.find((resource) => resource.kind === kind && !resource.name.includes("/"));
  return served && { plural: served.name, isNamespaced: served.namespaced };
}

export function objectPath({ apiVersion, namespace, name }: ObjectRef, { plural, isNamespaced }: ServedKind): string {
  return resourcePath(apiVersion, plural, isNamespaced ? namespace : undefined, name);
}
