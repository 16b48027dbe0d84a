import * as z from "zod";
import { adoptionProblems, adoptionSchema, type Adoption } from "./adoption.ts";
import { aliasesSchema } from "./aliases.ts";
import { driftSchema } from "./drift.ts";
import { isJsonObject, own, type JsonObject } from "./json.ts";
import { MAX_MANIFEST_MIB, MAX_PROBLEMS } from "./limits.ts";
import { isLargerThan, nestingProblem } from "./measure.ts";
import type { Labels } from "./names.ts";
import { namingSchema } from "./naming.ts";
import type { Path, Problem } from "./problem.ts";
import { programManifest, stackManifest, type ProgramManifest, type StackManifest } from "./pulumi-objects.ts";
import { rolloutSchema } from "./rollout-policy.ts";
import { check, dnsLabel, fields, jsonMap, labels, regionGlobs, selector, type Checked } from "./schema.ts";
import { suggestion } from "./suggest.ts";
import { setProblems, stackProblems } from "./template-checks.ts";
import { STACK_SPEC_TITLE } from "./template.ts";
import { windowsSchema, type Window } from "./windows.ts";

export const API_VERSION = "stackfleet.dev/v1";

const apiVersion = z.literal(API_VERSION).describe("The API's group and version.");

const metadataShape = {
  name: dnsLabel.describe("Its name, a DNS label."),
  labels: labels.optional().describe("Labels, for selectors and `-l`."),
  annotations: z.record(z.string(), z.string()).optional().describe("Any text, as in Kubernetes."),
};

const customerSpec = fields({
  regions: z.array(dnsLabel).min(1).describe("The regions that serve the customer. At least one."),
  homeRegion: dnsLabel.optional().describe("Where its `per: customer` stacks run. Required with several regions."),
  config: jsonMap.optional().describe("Any values, for templates to read as `${customer.config.KEY}`."),
  clusters: z
    .record(dnsLabel, dnsLabel)
    .optional()
    .describe(
      "A fixed cluster for a region, as in `{ us-east-1: us1 }`. In other regions the hub places the customer. See docs/stacks.md.",
    ),
  adopt: z
    .array(adoptionSchema)
    .optional()
    .describe("Pulumi stacks that exist, to be taken over. See docs/adoption.md."),
  windows: windowsSchema
    .optional()
    .describe("When its stacks may be changed, in every set. Default: always. See docs/gates.md#maintenance-windows."),
  aliases: aliasesSchema.optional(),
});

const matchShape = {
  customers: selector.optional().describe("Only these customers; `[]` is none. Default: all."),
  clusters: selector.optional().describe("Only these clusters; `[]` is none. Default: all."),
  regions: regionGlobs.optional().describe("Only these regions: names, with `*` and `?`. Default: all."),
};

// Templates are checked by `setProblems`, since a placeholder can stand for a value of any type.
const template = jsonMap.meta({ title: STACK_SPEC_TITLE });

const setSpec = fields({
  per: z
    .enum(["customer-region", "customer", "cluster"])
    .default("customer-region")
    .describe("What there is one stack for. It cannot change. See docs/manifests.md#stackset."),
  ...matchShape,
  template: template.describe("What each stack is. It may hold placeholders. See docs/manifests.md#the-template."),
  overrides: z
    .array(
      fields({
        match: fields(matchShape).describe("The stacks that it is for."),
        template: template.describe(
          "What differs for them. Maps merge, lists and scalars replace, and `null` removes.",
        ),
      }),
    )
    .optional()
    .describe("Changes for some of the stacks. Those that match are laid over the template in order."),
  dependsOn: z
    .array(
      fields({
        set: dnsLabel.describe("The other set."),
        config: z
          .record(z.string(), z.string().min(1))
          .optional()
          .describe("For each config key to fill, the name of one of its outputs."),
      }),
    )
    .optional()
    .describe("The sets that must be Ready first, and the outputs to take from them. See docs/dependencies.md."),
  naming: namingSchema
    .optional()
    .describe("Keeps the stacks' objects apart. Both fields take placeholders. See docs/naming.md."),
  guard: fields({
    maxDeletes: z.int().min(0).describe("The most resources that a run may delete or replace."),
  })
    .optional()
    .describe("Previews every run, and stalls one that would remove too much. See docs/safety.md."),
  drift: driftSchema.optional().describe("What is done about changes made outside Pulumi. See docs/drift.md."),
  rollout: rolloutSchema
    .optional()
    .describe("How changes reach the stacks: waves, limits and gates. See docs/rollouts.md."),
  aliases: aliasesSchema.optional(),
});

export const customerManifest = fields({
  apiVersion,
  kind: z.literal("Customer").describe("The kind of object."),
  metadata: fields(metadataShape).describe("What it is known by."),
  spec: customerSpec.describe("Where it is served from, and with what values."),
}).describe("A tenant, and the regions that serve it.");

export const setManifest = fields({
  apiVersion,
  kind: z.literal("StackSet").describe("The kind of object."),
  metadata: fields({
    ...metadataShape,
    namespace: dnsLabel
      .optional()
      .describe("Where its references to Secrets and ConfigMaps resolve, in each cluster. Default: the agent's."),
  }).describe("What it is known by."),
  spec: setSpec.describe("What runs, where, and how it is released."),
}).describe("A Pulumi program, and the customers, regions and clusters that get a stack of it.");

export type SetSpec = z.infer<typeof setSpec>;
export type Match = Pick<SetSpec, "customers" | "clusters" | "regions">;
export type CustomerManifest = z.infer<typeof customerManifest>;
export type SetManifest = z.infer<typeof setManifest>;
export type Manifest = CustomerManifest | SetManifest | StackManifest | ProgramManifest;

const KINDS: Record<Manifest["kind"], [schema: z.ZodType<Manifest>, moreProblems: (spec: JsonObject) => Problem[]]> = {
  Customer: [customerManifest, (spec) => [...customerProblems(spec), ...adoptionProblems(spec)]],
  StackSet: [setManifest, setProblems],
  Stack: [stackManifest, stackProblems],
  Program: [programManifest, () => []],
};

/** Whether a document is an object of some other Kubernetes API, such as a Secret, which `apply` skips. */
export function isForeign(document: unknown): boolean {
  if (!isJsonObject(document)) return false;
  const { apiVersion, kind } = document;
  if (typeof apiVersion !== "string" || typeof kind !== "string" || Object.hasOwn(KINDS, kind)) return false;
  return !/^(stackfleet\.dev|pulumi\.com)\//.test(apiVersion);
}

/** A Customer with its defaults filled in. */
export interface Customer {
  name: string;
  labels: Labels;
  regions: string[];
  homeRegion: string;
  config: JsonObject;
  clusters: Record<string, string>;
  adopt?: Adoption[];
  windows?: Window[];
  aliases?: string[];
}

export function customerOf({ metadata, spec }: CustomerManifest): Customer {
  const { regions, homeRegion = regions[0] ?? "", config = {}, clusters = {}, adopt, windows, aliases } = spec;
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    regions: regions.toSorted(),
    homeRegion,
    config,
    clusters,
    ...(adopt && { adopt }),
    ...(windows && { windows }),
    ...(aliases && { aliases }),
  };
}

/** Checks all that can be told from one document alone, and gives every problem that it finds. */
export function parseManifest(document: unknown): Checked<Manifest> {
  if (!isJsonObject(document)) {
    return { problems: [{ path: [], message: "expected a map with apiVersion, kind, metadata and spec." }] };
  }
  const tooDeep = nestingProblem(document);
  if (tooDeep) return { problems: [tooDeep] };
  if (isLargerThan(document, MAX_MANIFEST_MIB)) {
    const message = `this manifest is larger than ${MAX_MANIFEST_MIB} MiB. Put large values in the program's source.`;
    return { problems: [{ path: [], message }] };
  }
  const { kind } = document;
  const [schema, moreProblems] = (typeof kind === "string" ? own(KINDS, kind) : undefined) ?? [];
  if (!schema || !moreProblems) {
    const message =
      typeof kind === "string"
        ? `unknown kind ${JSON.stringify(kind)}. ${suggestion(kind, Object.keys(KINDS))}`
        : "expected Customer, StackSet, Stack or Program. If this is no manifest, keep it apart from them.";
    return { problems: [{ path: ["kind"], message }] };
  }
  const shape = check(schema, document);
  const problems = [...(shape.problems ?? []), ...(isJsonObject(document.spec) ? moreProblems(document.spec) : [])];
  return problems.length > 0 ? { problems: problems.slice(0, MAX_PROBLEMS) } : shape;
}

// It reads a spec that may be malformed, so that one pass reports everything.
function customerProblems({ regions, homeRegion, clusters }: JsonObject): Problem[] {
  if (!Array.isArray(regions)) return [];
  const problems: Problem[] = [];
  const listed = new Set<unknown>();
  regions.forEach((region, index) => {
    if (listed.size === listed.add(region).size)
      problems.push({ path: ["spec", "regions", index], message: "listed twice." });
  });
  if (homeRegion === undefined && listed.size > 1) {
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
  for (const [region, path] of named.filter(([region]) => !listed.has(region))) {
    problems.push({
      path: ["spec", ...path],
      message: `"${region}" is not among spec.regions. Add it there, or name another.`,
    });
  }
  return problems;
}
