import type { Subject } from "../plan/plan-subject.ts";
import { MustChoose } from "../plan/place.ts";
import { clusters } from "../store/clusters.ts";
import type { Store } from "../store/store.ts";
import type { ClusterLoads } from "../store/subjects.ts";

/**
 * Runs a pure computation that places these subjects' stacks. Most are placed already, so it is first tried with only
 * their own clusters read. If one needs a cluster chosen, it is run again with all of them.
 */
export async function withClusters<T>(
  store: Store,
  subjects: Pick<Subject, "name" | "placement" | "stacks">[],
  readAll: () => Promise<ClusterLoads>,
  compute: (loads: ClusterLoads) => Promise<T> | T,
): Promise<T> {
  const names = new Set<string>();
  for (const { name, placement, stacks } of subjects)
    for (const each of [name, ...Object.values(placement), ...stacks.map(({ cluster }) => cluster)])
      names.add(each ?? name);
  const own = new Map([...(await store.getMany(clusters, [...names]))].map(([name, { value }]) => [name, value]));
  try {
    return await compute([own]);
  } catch (error) {
    if (!(error instanceof MustChoose)) throw error;
    return compute(await readAll());
  }
}
