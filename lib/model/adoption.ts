// A Customer's `adopt`: the Pulumi stacks that exist already, and that its stacks take over.
import * as z from "zod";
import { isJsonObject, own, type JsonObject } from "./json.ts";
import { PULUMI_STACK } from "./names.ts";
import type { Problem } from "./problem.ts";
import { dnsLabel, fields } from "./schema.ts";
import { filledTemplate } from "./template.ts";

export const adoptionSchema = fields({
  set: dnsLabel.describe("The set that runs it from now on. Its source must have the same Pulumi project name."),
  region: dnsLabel
    .optional()
    .describe("The region whose stack it becomes, which `clusters` must name. Default: the home region."),
  stack: z
    .string()
    .regex(PULUMI_STACK, "expected a Pulumi stack's name, such as acme-prod or my-org/acme-prod.")
    .describe("The Pulumi stack's name, with its organization on Pulumi Cloud."),
  backend: filledTemplate.shape.backend.describe(
    "Where its state is. A `PULUMI_BACKEND_URL` among the template's variables wins over it. Default: the template's.",
  ),
  namespace: dnsLabel
    .optional()
    .describe("Where its objects that name no namespace are. Default: the set's `naming.namespace`."),
});

export type Adoption = z.infer<typeof adoptionSchema>;

export function adoptionOf(
  customer: { homeRegion: string; adopt?: Adoption[] } | undefined,
  set: string,
  region: string,
): Adoption | undefined {
  return customer?.adopt?.find((entry) => entry.set === set && (entry.region ?? customer.homeRegion) === region);
}

/** It reads a Customer's spec that may be malformed, so that one pass reports everything. */
export function adoptionProblems({ adopt, regions, homeRegion, clusters }: JsonObject): Problem[] {
  if (!Array.isArray(adopt) || !Array.isArray(regions)) return [];
  const home = homeRegion ?? (regions.length === 1 ? regions[0] : undefined);
  const listed = new Set(regions);
  const firstIndexes = new Map<string, number>();
  return adopt.flatMap((entry, index): Problem | Problem[] => {
    const { set, region = home } = isJsonObject(entry) ? entry : {};
    if (!isJsonObject(entry) || typeof set !== "string" || typeof region !== "string") return [];
    const path = ["spec", "adopt", index];
    if (!listed.has(region)) {
      const message = `"${region}" is not among spec.regions. Add it there, or name another.`;
      return entry.region === undefined ? [] : { path: [...path, "region"], message };
    }
    const first = firstIndexes.get(`${set}/${region}`);
    if (first !== undefined) {
      const message = `spec.adopt[${first}] is for set ${set} in ${region} too, and a stack has one state. Remove one, or name another set or region.`;
      return { path, message };
    }
    firstIndexes.set(`${set}/${region}`, index);
    if (isJsonObject(clusters) && own(clusters, region) !== undefined) return [];
    const message = `a stack can be adopted only on the cluster that has its objects. Name that in spec.clusters, as "${region}: NAME".`;
    return { path, message };
  });
}

/** How the stack with this id gives up a state that another is to adopt. Only a Stack's id has a dot in its first part. */
export function howToHandOver(id: string, isObjectInCluster: boolean): string {
  const [objectId = ""] = id.split("/");
  if (isObjectInCluster) return howToDeleteStackObject(objectId);
  return objectId.includes(".")
    ? `To hand the state over, run "stackfleet delete stack/${id} --orphan".`
    : "Correct the Customer's adopt or, to hand the state over, delete or prune that stack with --orphan.";
}

function howToDeleteStackObject(objectId: string): string {
  const [namespace = "", ...name] = objectId.split(".");
  const kubectl = (verb: string): string => `kubectl -n ${namespace} ${verb} stacks.pulumi.com ${name.join(".")}`;
  return [
    "Delete the Stack without destroying its resources, by setting destroyOnFinalize: false first:",
    `${kubectl("patch")} --type=merge -p '{"spec":{"destroyOnFinalize":false}}'`,
    kubectl("delete"),
  ].join("\n  ");
}
