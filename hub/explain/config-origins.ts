// Where each value of a stack's config was written.
import { isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import { fillPlaceholders, placeholdersIn } from "../../lib/model/placeholders.ts";
import { formatPath, type Path } from "../../lib/model/problem.ts";
import type { ResourceRef } from "../../lib/model/references.ts";
import { SECRET_MASK } from "../../lib/model/report.ts";
import type { ConfigValue } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { clusterOfSet } from "../plan/ids.ts";
import type { StoredSpec } from "../plan/inputs.ts";
import { matches, type Site } from "../plan/render.ts";
import type { Stack } from "../plan/stack.ts";

type Released = NonNullable<Stack["released"]>;

interface Layer {
  name: string;
  template: JsonObject;
}

/** `spec` is that of the released revision. Without it, or without a site, the origins name no place in the set. */
export function configOf(released: Released, spec: StoredSpec | undefined, site: Site | undefined): ConfigValue[] {
  const { intent, unfilled, needs = [] } = released;
  const {
    config = {},
    configRef = {},
    secrets = {},
    secretsRef = {},
    secretPaths = {},
  } = { ...intent.spec, ...unfilled };
  const layers = spec && site ? layersOf(spec, site) : [];
  const written = (...path: string[]): string => (site && writtenAt(layers, path, site)) ?? "its revision";
  const outputs = new Map(
    spec?.dependsOn?.flatMap(({ set, config: taken = {} }, index) =>
      Object.entries(taken).map(([key, output]) => [key, `output ${output} of ${needs[index] ?? set}`] as const),
    ),
  );

  // Of a key that is given twice, the later in this order wins.
  const byKey = new Map<string, ConfigValue[]>();
  const put = (key: string, value: Json | undefined, origin: string): unknown =>
    byKey.set(key, [{ key, valueJson: value === undefined ? undefined : JSON.stringify(value), origin }]);
  for (const [key, whole] of Object.entries(config)) {
    const values = leavesOf(whole, [key]).map(([path, value]) => ({
      key: path.length > 1 ? formatPath(path) : key,
      valueJson: JSON.stringify(value),
      origin: outputs.get(key) ?? written("config", ...path.map(String)),
    }));
    byKey.set(key, values);
  }
  for (const [key, ref] of Object.entries(configRef))
    put(key, undefined, `${written("configRef", key)}, from key ${ref.key} of ConfigMap ${ref.name}`);
  for (const key of Object.keys(secrets)) put(key, SECRET_MASK, outputs.get(key) ?? written("secrets", key));
  for (const [field, refs] of Object.entries({ secretsRef, secretPaths })) {
    for (const [key, ref] of Object.entries(refs)) put(key, SECRET_MASK, written(field, key) + sourceOfRef(ref));
  }
  for (const name of ["set", "customer", "region", "cluster"] as const) {
    if (intent[name] !== undefined) put(`stackfleet:${name}`, intent[name], "given to every program");
  }
  return [...byKey.values()].flat();
}

/** The one that wins first. */
function layersOf({ template, overrides = [] }: StoredSpec, site: Site): Layer[] {
  const matching = overrides.flatMap((override, index) =>
    matches(override.match, site) ? { name: `spec.overrides[${index}]`, template: override.template } : [],
  );
  return [{ name: clusterOfSet(site.set) === undefined ? "spec.template" : "spec", template }, ...matching].reverse();
}

/** Maps merge, so each of their values may come from another layer. */
function leavesOf(value: Json, path: Path): [Path, Json][] {
  const entries = isJsonObject(value) ? Object.entries(value) : [];
  return entries.length === 0 ? [[path, value]] : entries.flatMap(([key, item]) => leavesOf(item, [...path, key]));
}

function writtenAt(layers: Layer[], path: string[], site: Site): string | undefined {
  for (const { name, template } of layers) {
    const raw = unfilledAt(template, path, site);
    if (raw === undefined) continue;
    // What reads as a placeholder in a secret's own text is not for showing.
    const used = path[0] === "config" ? placeholdersIn(raw, site) : [];
    const sources = used.map(({ name: key, isDefault }) => `${isDefault ? "the default of " : ""}\${${key}}`);
    return sources.length > 0 ? `${name}, from ${[...new Set(sources)].join(" and ")}` : name;
  }
  return undefined;
}

/** What the layer has at this path, or the placeholder above it that stands for a whole map. Keys may hold some too. */
function unfilledAt(value: Json | undefined, [step, ...rest]: string[], site: Site): Json | undefined {
  if (step === undefined || typeof value === "string") return value;
  if (!isJsonObject(value)) return undefined;
  const key = Object.keys(value).find((raw) => fillPlaceholders(raw, site).value === step);
  return unfilledAt(own(value, key ?? step), rest, site);
}

function sourceOfRef({ type, secret, env, filesystem, fleetSecret }: ResourceRef): string {
  const sources = {
    Literal: undefined,
    Secret: secret && `key ${secret.key} of Secret ${secret.name}`,
    Env: env && `the agent's variable ${env.name}`,
    FS: filesystem && `the agent's file ${filesystem.path}`,
    FleetSecret: fleetSecret && `fleet secret ${fleetSecret.name}`,
  };
  return sources[type] === undefined ? "" : `, from ${sources[type]}`;
}
