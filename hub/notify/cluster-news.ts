import type { Notice } from "../../lib/model/notice.ts";
import { countOf } from "../../lib/model/text.ts";
import { clusterView } from "../../proto/views/objects.ts";
import { listClusters } from "../api/listings.ts";
import type { Store } from "../store/store.ts";

/** Longer than an agent's restart takes. */
const SILENT_AFTER_MS = 60_000;

export async function clusterNews(
  store: Store,
  before: string[],
  nowMs: number,
): Promise<{ notices: Notice[]; silent: string[] }> {
  const notices: Notice[] = [];
  const silent: string[] = [];
  for (const cluster of await listClusters(store, { names: [] })) {
    const { name, region, connected, lastSeenAt, stacks } = cluster;
    if (lastSeenAt === undefined) continue;
    // While this hub was away, an agent could not have been heard.
    const silentMs = nowMs - Math.max(Date.parse(lastSeenAt), store.reachableSinceMs ?? nowMs);
    const wasSilent = before.includes(name);
    const isSilent = !connected && (wasSilent || silentMs >= SILENT_AFTER_MS);
    if (isSilent) silent.push(name);
    if (isSilent === wasSilent) continue;
    const news = isSilent
      ? `has been silent since ${lastSeenAt}, with ${countOf(stacks, "stack")}`
      : "is connected again";
    const type = isSilent ? "cluster.silent" : "cluster.connected";
    notices.push({
      type,
      text: `Cluster ${name} in ${region} ${news}.`,
      page: "#/clusters",
      data: clusterView(cluster),
    });
  }
  return { notices, silent };
}
