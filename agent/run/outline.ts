// A chart with large definitions is tens of megabytes, in the state and twice in each event log, for every run under way.
import { targetOf } from "../checks/object-changes.ts";
import { isProvider, type ResourceFields, type StateResource, type Step } from "./resources.ts";

const AUTONAMED = "pulumi.com/autonamed";

/** What the checks and the ledger read of a resource. It must never be written back to a state. */
export function outlineOf(resource: StateResource): StateResource {
  const { urn, type, custom, external, id, parent, provider, dependencies, retainOnDelete, sourcePosition } = resource;
  // A provider's inputs tell its cluster, or by being secret that it cannot be told.
  const inputs = isProvider(resource) ? resource.inputs : outlineOfFields(resource.inputs);
  const target = targetOf(resource);
  const outputs = target ? { ...outlineOfFields(resource.outputs), target } : outlineOfFields(resource.outputs);
  const relations = { parent, provider, dependencies };
  return { urn, type, custom, external, id, ...relations, retainOnDelete, sourcePosition, inputs, outputs };
}

export function outlineOfStep({ op, urn, type, old, new: after, diffs, detailedDiff }: Step): Step {
  const paths = Object.keys(detailedDiff ?? {});
  const differing = paths.length > 0 ? paths : diffs;
  return {
    op,
    urn,
    type,
    old: old && outlineOf(old),
    new: after && outlineOf(after),
    ...(differing && { diffs: differing }),
  };
}

/** The plain values, and what names a Kubernetes object, a release's objects or a definition's kind. */
function outlineOfFields(fields: ResourceFields | null | undefined): ResourceFields | undefined {
  if (!fields) return undefined;
  const { name, namespace, uid, annotations } = fields.metadata ?? {};
  const names = (fields.spec as { names?: unknown } | null | undefined)?.names;
  return {
    ...Object.fromEntries(Object.entries(fields).filter(([, value]) => typeof value !== "object")),
    ...(typeof fields.metadata === "object" && {
      metadata: { name, namespace, uid, annotations: { [AUTONAMED]: annotations?.[AUTONAMED] } },
    }),
    ...(fields.resourceNames !== undefined && { resourceNames: fields.resourceNames }),
    ...(names !== undefined && { spec: { names } }),
  };
}
