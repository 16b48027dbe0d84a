// A preview may need an archive that no stack of its cluster has yet. The loan ends by itself.
import type { Store } from "./store.ts";

export async function lend(store: Store, digest: string, cluster: string, forMs: number): Promise<void> {
  await store.ask((redis) => redis.set(keyOf(store, digest, cluster), "", "PX", forMs));
}

export async function isLent(store: Store, digest: string, cluster: string): Promise<boolean> {
  return (await store.ask((redis) => redis.exists(keyOf(store, digest, cluster)))) > 0;
}

function keyOf(store: Store, digest: string, cluster: string): string {
  return store.fullKey(`lent:${cluster}/${digest}`);
}
