// A source that cannot be pinned fails a wait, but for those that only take time.
import type { SetSpec } from "../../lib/model/manifests.ts";
import { matchesRegion, selects } from "../../lib/model/selector.ts";
import { sourcesOf } from "../../lib/model/source.ts";
import type { Cluster } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "./hub.ts";

/**
 * Those of the sets that wait for Flux to make an artifact, or for an agent to connect that has Git credentials.
 * `clusters` are from before the apply, since an agent may have connected just too late for it.
 */
export async function setsWithPendingSources(
  fleet: Pick<Hub["fleet"], "listSets">,
  unpinned: string[],
  clusters: Cluster[],
): Promise<string[]> {
  if (unpinned.length === 0) return [];
  const { sets } = await fleet.listSets({ names: unpinned });
  const pending = sets.filter(({ specJson }) => {
    const spec = JSON.parse(specJson) as SetSpec;
    const hasAgent = clusters.some(
      (cluster) => cluster.connected && selects(spec.clusters, cluster) && matchesRegion(spec.regions, cluster.region),
    );
    return sourcesOf(spec).some(
      (source) => source.kind === "flux" || (source.kind === "git" && source.access !== undefined && !hasAgent),
    );
  });
  return pending.map(({ name }) => name);
}
