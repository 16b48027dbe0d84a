// What `delete` is to remove.
import { FleetError } from "../../lib/model/errors.ts";
import { own } from "../../lib/model/json.ts";
import type { Manifest } from "../../lib/model/manifests.ts";
import { DNS_LABEL } from "../../lib/model/names.ts";
import { CLUSTER_ANNOTATION, objectId } from "../../lib/model/pulumi-objects.ts";
import { objectName } from "../../lib/model/references.ts";
import type { ObjectFlags } from "../flags.ts";
import { refusal } from "../manifests/mistake.ts";
import { readManifests, refuseObjectFlags } from "../manifests/read.ts";

export interface Target {
  kind: "set" | "customer" | "stack" | "program";
  /** As the hub knows it. */
  name: string;
}

const FORMS = "set/NAME, customer/NAME, stack/NAME or program/NAME";

export async function readTargets(objects: string[], flags: ObjectFlags & { filename?: string[] }): Promise<Target[]> {
  const targets = objects.map((text) => readTarget(text, flags));
  if (flags.filename) {
    const { manifests, mistakes } = await readManifests(flags.filename, flags, false);
    if (mistakes.length > 0) throw refusal(mistakes);
    targets.push(...manifests.map(({ manifest }) => targetOf(manifest, flags.cluster)));
  }
  if (targets.length === 0) throw new FleetError("invalid", `Name what to delete: ${FORMS}, or -f FILE.`);
  return targets;
}

function readTarget(text: string, flags: ObjectFlags): Target {
  const [, word = "", name = "", cluster] =
    /^(?:stack(?=set))?(set|customer|stack|program)s?\/([^/]+)(?:\/([^/]+))?$/i.exec(text) ?? [];
  const kind = word.toLowerCase();
  if ((kind === "set" || kind === "customer") && DNS_LABEL.test(name) && cluster === undefined) {
    refuseObjectFlags(flags);
    return { kind, name };
  }
  if ((kind === "stack" || kind === "program") && objectName.safeParse(name).success) {
    const isId = flags.namespace === undefined && name.includes(".");
    const id = isId ? name : objectId({ namespace: flags.namespace ?? "default", name });
    if (cluster === undefined) return kind === "stack" ? stackOn(flags.cluster, id) : { kind, name: id };
    // Without a dot it is the id of one of a set's stacks.
    if (kind === "stack" && name.includes(".")) {
      if (flags.namespace === undefined && cluster === (flags.cluster ?? cluster)) return stackOn(cluster, id);
      throw new FleetError("invalid", `${text} names its namespace and cluster. Remove --namespace and --cluster.`);
    }
  }
  throw new FleetError(
    "invalid",
    `"${text}" is not ${FORMS}. To remove one of a set's stacks, stop selecting it and run "stackfleet prune".`,
  );
}

function targetOf(manifest: Manifest, cluster: string | undefined): Target {
  switch (manifest.kind) {
    case "Customer":
      return { kind: "customer", name: manifest.metadata.name };
    case "StackSet":
      return { kind: "set", name: manifest.metadata.name };
    case "Program":
      return { kind: "program", name: objectId(manifest.metadata) };
    case "Stack":
      return stackOn(own(manifest.metadata.annotations, CLUSTER_ANNOTATION) ?? cluster, objectId(manifest.metadata));
  }
}

function stackOn(cluster: string | undefined, id: string): Target {
  return { kind: "stack", name: cluster === undefined ? id : `${id}/${cluster}` };
}
