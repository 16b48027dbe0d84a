// Reads the operator's objects as they are now, whichever controller serves them.
import type { JsonObject } from "../model/json.ts";
import type { Labels } from "../model/names.ts";
import { resourcePath, type KubeClient } from "./client.ts";

const PAGE_SIZE = 250;

export interface PulumiObject {
  metadata: { name: string; namespace: string; labels?: Labels; deletionTimestamp?: string };
  spec?: JsonObject;
  program?: JsonObject;
  status?: { projectInfo?: { name?: string } };
}

export interface ListOptions {
  /** Absent: all. */
  namespace?: string;
  labelSelector?: string;
  signal?: AbortSignal;
}

/** Undefined if the cluster has no such kind. Throws a KubeError. */
export async function listPulumiObjects(
  kube: KubeClient,
  plural: "stacks" | "programs",
  { namespace, labelSelector = "", signal }: ListOptions = {},
): Promise<PulumiObject[] | undefined> {
  // Anyone may ask this, while a listing is forbidden before it is found to be of no kind.
  const kinds = await kube.getIfPresent<{ resources: { name: string }[] }>("/apis/pulumi.com/v1", signal);
  if (!kinds?.resources.some(({ name }) => name === plural)) return undefined;

  type Page = { items: PulumiObject[]; metadata: { continue?: string } };
  const path = resourcePath("pulumi.com/v1", plural, namespace);
  const items: PulumiObject[] = [];
  let next = "";
  do {
    const query = new URLSearchParams({ limit: String(PAGE_SIZE), labelSelector, continue: next });
    const page = await kube.request<Page>("GET", `${path}?${query.toString()}`, { signal });
    items.push(...page.items);
    next = page.metadata.continue ?? "";
  } while (next !== "");
  return items;
}
