import { isJsonObject, type Json, type JsonObject } from "./json.ts";
import type { Path, Problem } from "./problem.ts";
import { updateShape, workspaceShape } from "./template.ts";

const NO_POD = "has no effect, since stacks run in the agent and not in pods of their own.";
const NO_UPDATE = "has no effect, since there are no Update objects.";

/**
 * Takes out of a template the fields that are accepted for the operator's sake and do nothing, with a warning for
 * each. They are not kept, since a pod's template can hold secrets.
 */
export function withoutIneffective<T extends object>(template: T): { template: T; warnings: Problem[] } {
  const warnings: Problem[] = [];
  const keep = (value: Json | undefined, path: Path, known: string[], message: string): Json | undefined => {
    if (!isJsonObject(value)) return value;
    const entries = Object.entries(value);
    for (const [key] of entries) {
      if (!known.includes(key) && key !== "apiVersion" && key !== "kind")
        warnings.push({ path: [...path, key], message });
    }
    return Object.fromEntries(entries.filter(([key]) => known.includes(key)));
  };
  const { workspaceReclaimPolicy, ...kept } = template as JsonObject;
  if (workspaceReclaimPolicy !== undefined) warnings.push({ path: ["workspaceReclaimPolicy"], message: NO_POD });

  for (const [field, shape, message] of [
    ["workspaceTemplate", workspaceShape, NO_POD],
    ["updateTemplate", updateShape, NO_UPDATE],
  ] as const) {
    const outer = keep(kept[field], [field], ["spec"], message);
    if (!isJsonObject(outer)) continue;
    const spec = keep(outer.spec, [field, "spec"], Object.keys(shape), message);
    kept[field] = spec === undefined ? {} : { spec };
    (isJsonObject(spec) && Array.isArray(spec.env) ? spec.env : []).forEach((variable, index) => {
      const path = [field, "spec", "env", index, "valueFrom"];
      if (isJsonObject(variable)) keep(variable.valueFrom, path, ["secretKeyRef", "configMapKeyRef"], NO_POD);
    });
  }

  const [first, ...others] = ["projectRepo", "fluxSource", "programRef"].filter(
    (field) => (kept[field] ?? null) !== null,
  );
  warnings.push(
    ...others.map((field) => ({ path: [field], message: `has no effect, since ${first ?? ""} comes first.` })),
  );
  if (kept.repoDir !== undefined && (first === "fluxSource" || first === "programRef")) {
    warnings.push({ path: ["repoDir"], message: `has no effect with ${first}.` });
  }
  return { template: kept as T, warnings };
}
