// The Pulumi Kubernetes Operator's two kinds, as they come in a file or from a cluster.
import * as z from "zod";
import { driftPolicyIn } from "./drift.ts";
import { objectName } from "./references.ts";
import { dnsLabel, fields, jsonMap, labels } from "./schema.ts";
import { stackSpec } from "./template.ts";

export const PULUMI_API_VERSIONS = ["pulumi.com/v1", "pulumi.com/v1alpha1"] as const;

/** Names the cluster of a Stack that is applied to a hub. */
export const CLUSTER_ANNOTATION = "stackfleet.dev/cluster";

const apiVersion = z.enum(PULUMI_API_VERSIONS).describe("The API's group and version. The two have the same fields.");

// Loose, and with a status, so that what `kubectl get -o yaml` prints can be applied.
const envelope = {
  metadata: z
    .looseObject({
      name: objectName.describe("Its name."),
      namespace: dnsLabel.default("default").describe("Where its references resolve, in its cluster."),
      labels: labels.optional().describe("Labels, for `-l`."),
      annotations: z
        .record(z.string(), z.string())
        .optional()
        .describe(
          "On a hub, `stackfleet.dev/cluster` names its cluster. For a Stack's others, see docs/drift.md#settings and docs/operator.md#asking-for-a-run.",
        ),
    })
    .describe("As in Kubernetes. A hub ignores its other fields."),
  status: z.unknown().optional().describe("Written by an agent, on an object in a cluster. A hub ignores it."),
};

export const stackManifest = fields({
  apiVersion,
  kind: z.literal("Stack").describe("The kind of object."),
  ...envelope,
  metadata: envelope.metadata.superRefine(({ annotations }, context) => {
    for (const { path, message } of driftPolicyIn(annotations).problems) {
      context.addIssue({ code: "custom", path: path.slice(1), message });
    }
  }),
  spec: stackSpec,
}).describe("One Pulumi stack, as the Pulumi Kubernetes Operator writes it. See docs/operator.md.");
export type StackManifest = z.infer<typeof stackManifest>;

// Loose wherever Pulumi YAML knows more than the operator's schema did. The language host checks the rest.
export const programBody = fields({
  configuration: z
    .record(
      z.string(),
      z.looseObject({
        type: z.string().optional().describe("Its type, such as `String` or `List<Number>`."),
        default: z.unknown().optional().describe("Its value in a stack that gives none."),
      }),
    )
    .describe("The config keys that the program reads, by name."),
  config: jsonMap.describe("The same, as a `Pulumi.yaml` declares it under `config`."),
  resources: z
    .record(
      z.string(),
      z.looseObject({
        type: z.string().describe("Its type token, such as `kubernetes:core/v1:ConfigMap`."),
        properties: z.unknown().optional().describe("Its inputs."),
        get: jsonMap.optional().describe("Reads a resource that exists, by `id` and `state`, instead of managing one."),
        options: jsonMap.optional().describe("Its resource options, such as `dependsOn` and `protect`."),
      }),
    )
    .describe("The resources, by logical name."),
  variables: jsonMap.describe("Values that expressions can name."),
  outputs: jsonMap.describe("The stack's outputs, by name."),
  packages: jsonMap.describe("The packages that the program uses, as in a `Pulumi.yaml`."),
})
  .partial()
  .describe("A Pulumi YAML program. The object's name is its project's name.");

export const programManifest = fields({
  apiVersion,
  kind: z.literal("Program").describe("The kind of object."),
  ...envelope,
  program: programBody,
}).describe("A Pulumi YAML program, for the `programRef` of a Stack or a set.");
export type ProgramManifest = z.infer<typeof programManifest>;

/** How a Stack or a Program is known in a fleet. A namespace holds no dot, so the two parts cannot be confused. */
export function objectId({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}.${name}`;
}

/** A Program as the text of a Pulumi.yaml. Its name is the project's, and so a part of every URN. */
export function projectFileOf(name: string, program: ProgramManifest["program"]): string {
  return JSON.stringify({ name, runtime: "yaml", ...program });
}
