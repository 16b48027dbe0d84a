import type { KubeClient } from "./client.ts";

const PAGE_SIZE = 250;

/** Every page of a collection. Throws a KubeError. */
export async function listAll<Item>(
  kube: KubeClient,
  path: string,
  selectors: { labelSelector?: string; fieldSelector?: string },
  signal: AbortSignal,
): Promise<Item[]> {
  const items: Item[] = [];
  const query = { ...selectors, limit: String(PAGE_SIZE), continue: "" };
  do {
    const url = `${path}?${new URLSearchParams(query).toString()}`;
    const page = await kube.request<{ items: Item[]; metadata: { continue?: string } }>("GET", url, { signal });
    items.push(...page.items);
    query.continue = page.metadata.continue ?? "";
  } while (query.continue);
  return items;
}
