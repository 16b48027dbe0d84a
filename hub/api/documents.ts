// From the documents of an apply to the records that they would become.
import { driftPolicyIn } from "../../lib/model/drift.ts";
import { parseDurationMs } from "../../lib/model/duration.ts";
import { withoutIneffective } from "../../lib/model/ineffective.ts";
import { own, type JsonObject } from "../../lib/model/json.ts";
import { MAX_PROBLEMS } from "../../lib/model/limits.ts";
import {
  customerOf,
  parseManifest,
  type Customer,
  type Manifest,
  type SetManifest,
} from "../../lib/model/manifests.ts";
import { escapePlaceholders, mapLiteralParts } from "../../lib/model/placeholders.ts";
import type { Path } from "../../lib/model/problem.ts";
import { CLUSTER_ANNOTATION, objectId, projectFileOf, type StackManifest } from "../../lib/model/pulumi-objects.ts";
import { mapSecretValues } from "../../lib/model/secret-fields.ts";
import { SOURCE_FIELDS, type FilledTemplate } from "../../lib/model/template.ts";
import { clip } from "../../lib/model/text.ts";
import type { ApplyRequest, Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Sealer } from "../auth/sealer.ts";
import type { Hub } from "../hub.ts";
import { setOfObject } from "../plan/ids.ts";
import type { Dependency, SetRecord } from "../plan/inputs.ts";
import { programIdOf, programKey, programLookUps } from "../plan/programs.ts";
import { clusters } from "../store/clusters.ts";
import { fileUrlProblems } from "./check-file-urls.ts";

const MAX_STEP_LENGTH = 320;
const MAX_MESSAGE_LENGTH = 4000;

export type WantedSet = Pick<SetRecord, "name" | "aliases" | "labels" | "namespace" | "spec" | "archives">;

/** Each with `document`, its place among those sent. */
export interface Wanted {
  customers: { document: number; value: Customer }[];
  sets: { document: number; value: WantedSet }[];
  /** A document is here once for each key that it is stored under. */
  programs: { document: number; value: { name: string; text: string } }[];
  problems: Problem[];
  warnings: Problem[];
}

interface Reading {
  sealer: Sealer;
  allowFileUrls: boolean;
  /** The names of the fleet's clusters, and the one that the apply names. */
  clusters: string[];
  cluster?: string;
}

export async function readDocuments(
  { store, sealer, allowFileUrls }: Hub,
  { documents, cluster }: Pick<ApplyRequest, "documents" | "cluster">,
): Promise<Wanted> {
  const reading: Reading = { sealer, allowFileUrls, cluster, clusters: [] };
  const wanted: Wanted = { customers: [], sets: [], programs: [], problems: [], warnings: [] };
  const seen = new Set<string>();
  for (const [document, { manifestJson, archives }] of documents.entries()) {
    if (wanted.problems.length >= MAX_PROBLEMS) break;
    const { value: manifest, problems = [] } = parseManifest(parseJson(manifestJson));
    // Only these name a cluster, and a customer's change should not cost more in a larger fleet.
    if ((manifest?.kind === "Stack" || manifest?.kind === "Program") && reading.clusters.length === 0)
      reading.clusters = await store.keys(clusters);
    const refused = manifest && !reading.allowFileUrls ? fileUrlProblems(manifest) : [];
    for (const { path, message } of [...problems, ...refused]) wanted.problems.push(problem(document, path, message));
    const name = manifest && add(wanted, document, manifest, archives, reading);
    if (!manifest || name === undefined || seen.size < seen.add(`${manifest.kind} ${name}`).size) continue;
    wanted.problems.push(
      problem(document, ["metadata", "name"], `${manifest.kind} ${name} is given twice. Remove or rename one.`),
    );
    for (const list of [wanted.customers, wanted.sets, wanted.programs])
      if (list.at(-1)?.document === document) list.pop();
  }
  const programs = wanted.programs.flatMap(({ document, value }) =>
    keysOfProgram(value.name, wanted.sets, reading).map((name) => ({ document, value: { ...value, name } })),
  );
  return { ...wanted, programs };
}

/** A Program whose annotation names no cluster goes where the apply's Stacks and sets that use it go. */
function keysOfProgram(key: string, sets: Wanted["sets"], { cluster, clusters }: Reading): string[] {
  if (key !== programIdOf(key)) return [key];
  const used = sets.flatMap(({ value }) => programLookUps(value)).filter((keys) => keys.includes(key));
  if (used.length > 0) return [...new Set(used.map(([first = key]) => first))];
  return [...new Set([programKey(key, cluster), programKey(key, cluster ?? onlyOne(clusters))])];
}

/** A key or a message may hold text of any length, and all problems go into one response. */
export function problem(document: number, path: Path, message: string): Problem {
  return {
    document,
    path: path.map((step) => clip(String(step), MAX_STEP_LENGTH)),
    message: clip(message, MAX_MESSAGE_LENGTH),
  };
}

/** Gives the name that the document is stored under, or undefined if it cannot be. */
function add(
  wanted: Wanted,
  document: number,
  manifest: Manifest,
  archives: Record<string, string>,
  reading: Reading,
): string | undefined {
  const effective = <T extends object>(template: T, at: Path): T => {
    const { template: kept, warnings } = withoutIneffective(template);
    for (const { path, message } of warnings) wanted.warnings.push(problem(document, [...at, ...path], message));
    return kept;
  };
  const push = <T extends { name: string }>(list: { document: number; value: T }[], value: T): string => {
    list.push({ document, value });
    return value.name;
  };
  const isJoined = (cluster: string | undefined): cluster is string => {
    if (cluster !== undefined && reading.clusters.includes(cluster)) return true;
    const fault = cluster === undefined ? "a Stack needs a cluster" : `no cluster ${cluster} has joined`;
    const known = reading.clusters.slice(0, 20).join(", ") || "none";
    const message = `${fault}. Give --cluster or the annotation ${CLUSTER_ANNOTATION}. Clusters: ${known}.`;
    wanted.problems.push(problem(document, ["metadata"], message));
    return false;
  };
  switch (manifest.kind) {
    case "Customer":
      return push(wanted.customers, customerOf(manifest));
    case "Program": {
      const annotated = own(manifest.metadata.annotations, CLUSTER_ANNOTATION);
      const cluster = annotated ?? reading.cluster;
      if (cluster !== undefined && !isJoined(cluster)) return undefined;
      return push(wanted.programs, {
        name: programKey(objectId(manifest.metadata), annotated),
        text: projectFileOf(manifest.metadata.name, manifest.program),
      });
    }
    case "StackSet":
      return push(wanted.sets, setOfManifest(manifest, archives, effective, reading.sealer));
    case "Stack": {
      const cluster =
        own(manifest.metadata.annotations, CLUSTER_ANNOTATION) ?? reading.cluster ?? onlyOne(reading.clusters);
      if (!isJoined(cluster)) return undefined;
      return push(wanted.sets, setOfStack(manifest, effective(manifest.spec, ["spec"]), cluster, reading.sealer));
    }
  }
}

function setOfManifest(
  { metadata, spec: { aliases, ...spec } }: SetManifest,
  archives: Record<string, string>,
  effective: (template: JsonObject, at: Path) => JsonObject,
  sealer: Sealer,
): WantedSet {
  // The placeholders within a secret stay outside the seal, to be filled for each stack.
  const stored = (layer: JsonObject, at: Path): JsonObject =>
    mapSecretValues(effective(layer, at), (text) => mapLiteralParts(text, (part) => sealer.sealText(part)));
  const { prerequisites, ...template } = stored(spec.template, ["spec", "template"]);
  const overrides = spec.overrides?.map((override, index) => ({
    ...override,
    template: stored(override.template, ["spec", "overrides", index, "template"]),
  }));
  const dependsOn = [
    ...(spec.dependsOn ?? []),
    ...dependenciesOf(prerequisites as FilledTemplate["prerequisites"], (name) => name),
  ];
  const { name, labels = {}, namespace } = metadata;
  return {
    name,
    aliases,
    labels,
    namespace,
    archives,
    spec: { ...spec, template, overrides, dependsOn: dependsOn.length > 0 ? dependsOn : undefined },
  };
}

function setOfStack(
  { metadata }: StackManifest,
  { prerequisites, ...spec }: StackManifest["spec"],
  cluster: string,
  sealer: Sealer,
): WantedSet {
  const { namespace, labels = {} } = metadata;
  const setOf = (name: string): string => setOfObject(objectId({ namespace, name }), cluster);
  // As in the operator, a delete leaves the resources unless the Stack says otherwise.
  const sealed = mapSecretValues({ destroyOnFinalize: false, ...spec }, (text) => sealer.sealText(text)) as JsonObject;
  // A Stack has no placeholders. Its source's fields are never filled, and so need no escapes.
  const entries = Object.entries(sealed).map(
    ([field, value]) => [field, SOURCE_FIELDS.includes(field) ? value : escapePlaceholders(value)] as const,
  );
  const dependsOn = prerequisites?.length ? dependenciesOf(prerequisites, setOf) : undefined;
  const { drift } = driftPolicyIn(metadata.annotations);
  return {
    name: setOf(metadata.name),
    labels,
    namespace,
    archives: {},
    spec: { per: "cluster", clusters: [cluster], template: Object.fromEntries(entries), dependsOn, drift },
  };
}

function dependenciesOf(
  prerequisites: FilledTemplate["prerequisites"] = [],
  setOf: (name: string) => string,
): Dependency[] {
  return prerequisites.map(({ name, requirement }) => ({
    set: setOf(name),
    withinMs: parseDurationMs(requirement?.succeededWithinDuration ?? ""),
  }));
}

function onlyOne(names: string[]): string | undefined {
  return names.length === 1 ? names[0] : undefined;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
