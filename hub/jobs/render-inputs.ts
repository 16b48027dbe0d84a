import type { RenderInputs } from "../plan/render.ts";
import { secrets } from "../store/collections.ts";
import { readUpstream, situationReader, type Reader } from "./upstream.ts";

/**
 * Runs a pure computation that renders intents. Which secrets and stacks it needs shows only as it runs, so it is
 * run again once those that it asked for have been read.
 */
export async function withRenderInputs<T>(job: Reader, compute: (inputs: RenderInputs) => T): Promise<T> {
  const loaded = new Map<string, unknown>();
  const situationOf = situationReader(job.store);
  for (;;) {
    const wanted = new Map<string, () => Promise<unknown>>();
    const lookUp = <Value>(key: unknown[], load: () => Promise<Value>): Value | undefined => {
      const text = JSON.stringify(key);
      if (!loaded.has(text)) wanted.set(text, load);
      return loaded.get(text) as Value | undefined;
    };
    const result = compute({
      secret: (name) => lookUp([name], () => job.store.get(secrets, name))?.value.sealed,
      upstream: (dependency, site) =>
        lookUp([dependency, site.id, site.region, site.cluster.name], () =>
          readUpstream(job, dependency, site, situationOf),
        ) ?? {
          id: "",
        },
    });
    if (wanted.size === 0) return result;
    await Promise.all([...wanted].map(async ([key, load]) => loaded.set(key, await load())));
  }
}
