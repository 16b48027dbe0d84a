import type { Json } from "../../lib/model/json.ts";
import type { DescriptionView } from "../../lib/model/views/description.ts";
import type { Description } from "../gen/stackfleet/v1/fleet.ts";
import { runView, stackView } from "./objects.ts";

export function descriptionView(description: Description): DescriptionView {
  const { stack, source, backend, namespace, placement, config, conditions, resources, runs, gap, next } = description;
  if (!stack || !next) throw new Error("The hub's description is not whole.");
  return {
    ...stackView(stack),
    source: source ?? null,
    backend: backend ?? null,
    namespace: namespace ?? null,
    placement,
    config: config.map(({ key, valueJson = "null", origin }) => ({
      key,
      value: JSON.parse(valueJson) as Json,
      origin,
    })),
    conditions: conditions.map((condition) => ({ ...condition, message: condition.message ?? null })),
    resources: resources.map((resource) => ({ ...resource, object: resource.object ?? null })),
    moreResources: description.moreResources,
    runs: runs.map(runView),
    gap: gap ?? null,
    next: { ...next },
  };
}
