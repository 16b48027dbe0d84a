// The Pulumi Kubernetes Operator's two kinds, as they come in a file or from a cluster.
import { z } from "zod";
import { driftPolicyIn } from "./drift.ts";
import { objectName } from "./references.ts";
import { dnsLabel, fields, jsonMap, labels } from "./schema.ts";
import { stackSpec } from "./template.ts";

export const PULUMI_API_VERSIONS = ["pulumi.com/v1", "pulumi.com/v1alpha1"] as const;

/** Names the cluster of a Stack that is applied to a hub. */
export const CLUSTER_ANNOTATION = "stackfleet.dev/cluster";

const envelope = {
  apiVersion: z.enum(PULUMI_API_VERSIONS),
  // Loose, and with a status, so that what `kubectl get -o yaml` prints can be applied.
  metadata: z.looseObject({
    name: objectName,
    namespace: dnsLabel.default("default"),
    labels: labels.optional(),
    annotations: z.record(z.string(), z.string()).optional(),
  }),
  status: z.unknown().optional(),
};

export const stackManifest = fields({
  ...envelope,
  metadata: envelope.metadata.superRefine(({ annotations }, context) => {
    for (const { path, message } of driftPolicyIn(annotations).problems) {
      context.addIssue({ code: "custom", path: path.slice(1), message });
    }
  }),
  kind: z.literal("Stack"),
  spec: stackSpec,
});
export type StackManifest = z.infer<typeof stackManifest>;

// Loose wherever Pulumi YAML knows more than the operator's schema did. The language host checks the rest.
export const programBody = fields({
  configuration: z.record(z.string(), z.looseObject({ type: z.string().optional(), default: z.unknown().optional() })),
  config: jsonMap,
  resources: z.record(
    z.string(),
    z.looseObject({
      type: z.string(),
      properties: z.unknown().optional(),
      get: jsonMap.optional(),
      options: jsonMap.optional(),
    }),
  ),
  variables: jsonMap,
  outputs: jsonMap,
  packages: jsonMap,
}).partial();

export const programManifest = fields({ ...envelope, kind: z.literal("Program"), program: programBody });
export type ProgramManifest = z.infer<typeof programManifest>;

/** How a Stack or a Program is known in a fleet. A namespace holds no dot, so the two parts cannot be confused. */
export function objectId({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}.${name}`;
}

/** A Program as the text of a Pulumi.yaml. Its name is the project's, and so a part of every URN. */
export function projectFileOf(name: string, program: ProgramManifest["program"]): string {
  return JSON.stringify({ name, runtime: "yaml", ...program });
}
