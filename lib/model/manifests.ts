import { z } from "zod";
import { isJsonObject, own, type Json, type JsonObject } from "./json.ts";
import type { Labels } from "./names.ts";
import { checkPlaceholders, hasPlaceholder } from "./placeholders.ts";
import type { Path, Problem } from "./problem.ts";
import { check, dnsLabel, fields, jsonMap, labels, regionGlobs, selector, type Checked } from "./schema.ts";
import { namesSource, sourceOf } from "./source.ts";
import { suggestion } from "./suggest.ts";
import { filledTemplate, SOURCE_FIELDS } from "./template.ts";

export const API_VERSION = "stackfleet.dev/v1";

const metadataShape = {
  name: dnsLabel,
  labels: labels.optional(),
  annotations: z.record(z.string(), z.string()).optional(),
};

const customerSpec = fields({
  regions: z.array(dnsLabel).min(1),
  homeRegion: dnsLabel.optional(),
  config: jsonMap.optional(),
  clusters: z.record(dnsLabel, dnsLabel).optional(),
});

const matchShape = { customers: selector.optional(), clusters: selector.optional(), regions: regionGlobs.optional() };

// Templates are checked by `templateProblems`, since a placeholder can stand for a value of any type.
const setSpec = fields({
  per: z.enum(["customer-region", "customer", "cluster"]).default("customer-region"),
  ...matchShape,
  template: jsonMap,
  overrides: z.array(fields({ match: fields(matchShape), template: jsonMap })).optional(),
});

const customerManifest = fields({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal("Customer"),
  metadata: fields(metadataShape),
  spec: customerSpec,
});

const setManifest = fields({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal("StackSet"),
  metadata: fields({ ...metadataShape, namespace: dnsLabel.optional() }),
  spec: setSpec,
});

export type SetSpec = z.infer<typeof setSpec>;
export type Match = Pick<SetSpec, "customers" | "clusters" | "regions">;
export type CustomerManifest = z.infer<typeof customerManifest>;
export type SetManifest = z.infer<typeof setManifest>;
export type Manifest = CustomerManifest | SetManifest;

/** A Customer with its defaults filled in. */
export interface Customer {
  name: string;
  labels: Labels;
  regions: string[];
  homeRegion: string;
  config: JsonObject;
  clusters: Record<string, string>;
}

export function customerOf({ metadata, spec }: CustomerManifest): Customer {
  const { regions, homeRegion = regions[0] ?? "", config = {}, clusters = {} } = spec;
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    regions: regions.toSorted(),
    homeRegion,
    config,
    clusters,
  };
}

/** Checks all that can be told from one document alone, and gives every problem that it finds. */
export function parseManifest(document: unknown): Checked<Manifest> {
  if (!isJsonObject(document)) {
    return { problems: [{ path: [], message: "expected a map with apiVersion, kind, metadata and spec." }] };
  }
  const { kind } = document;
  if (kind !== "Customer" && kind !== "StackSet") {
    const message =
      typeof kind === "string"
        ? `unknown kind ${JSON.stringify(kind)}. ${suggestion(kind, ["Customer", "StackSet"])}`
        : "expected Customer or StackSet. If this is no manifest, keep it apart from them.";
    return { problems: [{ path: ["kind"], message }] };
  }
  const spec = isJsonObject(document.spec) ? document.spec : {};
  const shape = check<Manifest>(kind === "Customer" ? customerManifest : setManifest, document);
  const problems = [...(shape.problems ?? []), ...(kind === "Customer" ? customerProblems(spec) : setProblems(spec))];
  return problems.length > 0 ? { problems } : shape;
}

// The checks below read documents that may be malformed, so that one pass reports everything.

function customerProblems({ regions, homeRegion, clusters }: JsonObject): Problem[] {
  if (!Array.isArray(regions)) return [];
  const problems: Problem[] = [];
  regions.forEach((region, index) => {
    if (regions.indexOf(region) < index) problems.push({ path: ["spec", "regions", index], message: "listed twice." });
  });
  if (homeRegion === undefined && new Set(regions).size > 1) {
    problems.push({
      path: ["spec", "homeRegion"],
      message: "required when there are several regions. Name one of them.",
    });
  }
  const named: [string, Path][] = Object.keys(isJsonObject(clusters) ? clusters : {}).map((key) => [
    key,
    ["clusters", key],
  ]);
  if (typeof homeRegion === "string") named.push([homeRegion, ["homeRegion"]]);
  for (const [region, path] of named.filter(([region]) => !regions.includes(region))) {
    problems.push({
      path: ["spec", ...path],
      message: `"${region}" is not among spec.regions. Add it there, or name another.`,
    });
  }
  return problems;
}

function setProblems(spec: JsonObject): Problem[] {
  const { template, overrides } = spec;
  if (!isJsonObject(template)) return [];
  const hasCustomer = spec.per !== "cluster";
  const layers: { match: Json | undefined; matchPath: Path; path: Path; layer: Json | undefined }[] = [
    { match: spec, matchPath: ["spec"], path: ["spec", "template"], layer: template },
    ...(Array.isArray(overrides) ? overrides : []).map((override, index) => ({
      match: isJsonObject(override) ? override.match : undefined,
      matchPath: ["spec", "overrides", index, "match"],
      path: ["spec", "overrides", index, "template"],
      layer: isJsonObject(override) ? override.template : undefined,
    })),
  ];
  return layers.flatMap(({ match, matchPath, path, layer }) => {
    if (!isJsonObject(layer)) return [];
    const isOverride = layer !== template;
    const problems = [...templateProblems(layer, path, isOverride), ...checkPlaceholders(layer, path, hasCustomer)];
    if (!hasCustomer && isJsonObject(match) && match.customers !== undefined) {
      problems.push({
        path: [...matchPath, "customers"],
        message: 'a set with "per: cluster" has no customers to select.',
      });
    }
    // A misspelt or mistyped field would also read as a missing source.
    const source = problems.some((problem) => problem.path.length === path.length + 1)
      ? undefined
      : sourceOf(template, layer);
    if (typeof source === "string" && (!isOverride || namesSource(layer))) problems.push({ path, message: source });
    return problems;
  });
}

function templateProblems(template: JsonObject, path: Path, isOverride: boolean): Problem[] {
  const isOpen = (value: Json | undefined): boolean => typeof value === "string" && hasPlaceholder(value);
  const wrong = (check(filledTemplate, template).problems ?? []).filter(({ path: [field] }) => {
    const value = own(template, String(field));
    return !Object.hasOwn(filledTemplate.shape, String(field)) || !(isOpen(value) || (isOverride && value === null));
  });
  const unpinnable = SOURCE_FIELDS.filter((field) => isOpen(template[field])).map((field) => ({
    path: [field],
    message:
      "a revision pins the source, so it takes no placeholder. Use an override to give some stacks another source.",
  }));
  return [...wrong, ...unpinnable].map((problem) => ({ ...problem, path: [...path, ...problem.path] }));
}
