// StackSets that give each adopted stack the spec that its Stack had.
import { canonicalJson, isJsonObject, own, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import { API_VERSION } from "../../lib/model/manifests.ts";
import { escapePlaceholders } from "../../lib/model/placeholders.ts";
import type { ConfigKeyOf } from "./customers.ts";
import { soleNamespaceOf, withFleetSecrets, type FleetSecret } from "./fleet-secrets.ts";
import type { NamedStack } from "./names.ts";
import { nameOf } from "./stacks.ts";

/** `adopt` and `dependsOn` have the first three. The others would keep a new region from starting, or do nothing. */
const NOT_CARRIED = ["stack", "backend", "prerequisites", "useLocalStackOnly", "initOnCreate", "shallow", "config"];

export function setsOf(stacks: NamedStack[], keyOf: ConfigKeyOf): { manifests: JsonObject[]; secrets: FleetSecret[] } {
  const { specs, secrets } = withFleetSecrets(stacks);
  const members = stacks.map((stack, index) => ({ ...stack, template: templateOf(stack, specs[index] ?? {}, keyOf) }));
  const byName = new Map(stacks.map((stack) => [nameOf(stack), stack]));
  const bySet = [...Map.groupBy(members, ({ set }) => set)].sort(([a], [b]) => (a < b ? -1 : 1));
  const manifests = bySet.map(([name, group]) => {
    const backend = group[0]?.backend;
    const isOneBackend = backend !== undefined && group.every((stack) => stack.backend === backend);
    const kinds = [...Map.groupBy(group, ({ template }) => canonicalJson(template)).values()];
    const [common = [], ...rare] = kinds.sort((a, b) => b.length - a.length);
    const template = common[0]?.template ?? {};
    const overrides = rare.map((alike) => ({
      match: { customers: namesOf(alike) },
      template: patchBetween(template, alike[0]?.template ?? {}),
    }));
    const dependsOn = dependenciesOf(group, byName).map((set) => ({ set }));
    const namespace = soleNamespaceOf(group);
    const spec = {
      // Any other customer would start from empty state.
      customers: namesOf(group),
      template: { ...template, ...(isOneBackend && { backend: escapePlaceholders(backend) }) },
      ...(overrides.length > 0 && { overrides }),
      ...(dependsOn.length > 0 && { dependsOn }),
      ...(group.every(({ customer, metadata }) => customer === metadata.namespace) && {
        naming: { namespace: "${customer}" },
      }),
    };
    return { apiVersion: API_VERSION, kind: "StackSet", metadata: { name, ...(namespace && { namespace }) }, spec };
  });
  return { manifests, secrets };
}

function templateOf({ set, customer, config }: NamedStack, spec: JsonObject, keyOf: ConfigKeyOf): JsonObject {
  const carried = Object.entries(spec).filter(([field, value]) => !NOT_CARRIED.includes(field) && !isEmptyMap(value));
  const keys = Object.keys(config).map((key) => [key, `\${customer.config.${keyOf(set, key)}}`] as const);
  const template = escapePlaceholders(Object.fromEntries(carried)) as JsonObject;
  // So a customer that is added later needs secrets of its own, and is not given another's.
  for (const refs of [template.secretsRef, template.secretPaths, template.envRefs].filter(isJsonObject)) {
    for (const secret of Object.values(refs).map((ref) => valueAt(ref, ["fleetSecret"]))) {
      if (isJsonObject(secret) && typeof secret.name === "string")
        secret.name = secret.name.replace(new RegExp(`(?<=^${set}-)${customer}(?=-)`), () => "${customer}");
    }
  }
  return {
    ...template,
    ...(keys.length > 0 && { config: Object.fromEntries(keys) }),
  };
}

/** The other sets in which each of the Stacks has a prerequisite, and that of its own customer. */
function dependenciesOf(members: NamedStack[], byName: ReadonlyMap<string, NamedStack>): string[] {
  const [first = [], ...others] = members.map(({ spec, metadata, customer, set }) =>
    (spec.prerequisites ?? []).flatMap(({ name }) => {
      const prerequisite = byName.get(`${metadata.namespace}/${name}`);
      return prerequisite?.customer === customer && prerequisite.set !== set ? prerequisite.set : [];
    }),
  );
  return [...new Set(first)].filter((set) => others.every((sets) => sets.includes(set)));
}

/** What `mergePatch` lays over `from` to give `to`. */
function patchBetween(from: JsonObject, to: JsonObject): JsonObject {
  const entries = [...new Set([...Object.keys(from), ...Object.keys(to)])].flatMap((key): [string, Json][] => {
    const [before = null, after = null] = [own(from, key), own(to, key)];
    if (canonicalJson(before) === canonicalJson(after)) return [];
    return [[key, isJsonObject(before) && isJsonObject(after) ? patchBetween(before, after) : after]];
  });
  return Object.fromEntries(entries);
}

function namesOf(stacks: NamedStack[]): string[] {
  return stacks.map(({ customer }) => customer).sort();
}

function isEmptyMap(value: Json): boolean {
  return isJsonObject(value) && Object.values(value).every(isEmptyMap);
}
