import { canonicalJson, type JsonObject } from "../../lib/model/json.ts";
import { API_VERSION } from "../../lib/model/manifests.ts";
import type { NamedStack } from "./names.ts";

export interface Place {
  cluster: string;
  region: string;
}

/** The key in a Customer's config that has the value of a set's config key. */
export type ConfigKeyOf = (set: string, key: string) => string;

/** A key is as in the Stacks, unless two of one customer's disagree on it. Then it is `SET.KEY`, for every customer. */
export function configKeysOf(stacks: NamedStack[]): ConfigKeyOf {
  const values = new Map<string, string>();
  const disputed = new Set<string>();
  for (const { customer, config } of stacks) {
    for (const [key, value] of Object.entries(config)) {
      const [id, text] = [`${customer} ${key}`, canonicalJson(value)];
      if ((values.get(id) ?? text) !== text) disputed.add(key);
      values.set(id, text);
    }
  }
  // A key that is spelt like one made here moves aside in the same way.
  const made = new Set(stacks.flatMap(({ set }) => [...disputed].map((key) => `${set}.${key}`)));
  return (set, key) => (disputed.has(key) || made.has(key) ? `${set}.${key}` : key);
}

export function customersOf(stacks: NamedStack[], keyOf: ConfigKeyOf, { cluster, region }: Place): JsonObject[] {
  const byCustomer = [...Map.groupBy(stacks, ({ customer }) => customer)].sort(([a], [b]) => (a < b ? -1 : 1));
  return byCustomer.map(([name, own]) => {
    const config = own.flatMap(({ set, config }) =>
      Object.entries(config).map(([key, value]) => [keyOf(set, key), value] as const),
    );
    const adopt = own.map(({ set, spec, backend, metadata }) => ({
      set,
      region,
      stack: spec.stack,
      ...(backend !== undefined && { backend }),
      // The operator runs a Stack in a pod of its namespace, which is then the default for its objects.
      namespace: metadata.namespace,
    }));
    const spec = {
      regions: [region],
      homeRegion: region,
      clusters: { [region]: cluster },
      ...(config.length > 0 && { config: Object.fromEntries(config) }),
      adopt,
    };
    return { apiVersion: API_VERSION, kind: "Customer", metadata: { name }, spec };
  });
}
