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
    if (cluster === undefined) return objectOn(flags.cluster, kind, id);
    // Without a dot it is the id of one of a set's stacks.
    if (name.includes(".")) {
      if (flags.namespace === undefined && cluster === (flags.cluster ?? cluster)) return objectOn(cluster, kind, id);
      throw new FleetError("invalid", `${text} names its namespace and cluster. Remove --namespace and --cluster.`);
    }
  }
  throw new FleetError(
    "invalid",
    `"${text}" is not ${FORMS}. To remove one of a set's stacks, stop selecting it and run "stackfleet prune".`,
  );
}

function targetOf({ kind, metadata }: Manifest, cluster: string | undefined): Target {
  if (kind === "Customer") return { kind: "customer", name: metadata.name };
  if (kind === "StackSet") return { kind: "set", name: metadata.name };
  const annotated = own(metadata.annotations, CLUSTER_ANNOTATION);
  return objectOn(annotated ?? cluster, kind === "Stack" ? "stack" : "program", objectId(metadata));
}

function objectOn(cluster: string | undefined, kind: "stack" | "program", id: string): Target {
  return { kind, name: cluster === undefined ? id : `${id}/${cluster}` };
}
