import { withoutIneffective } from "../../lib/model/ineffective.ts";
import { valueAt, type JsonObject } from "../../lib/model/json.ts";
import { formatPath, type Problem } from "../../lib/model/problem.ts";
import { check } from "../../lib/model/schema.ts";
import { fleetSecretsOf } from "../../lib/model/secret-fields.ts";
import { sourceOf, type Source } from "../../lib/model/source.ts";
import { stackSpec, type StackSpec } from "../../lib/model/template.ts";
import type { StackObject } from "./objects.ts";

export interface ValidSpec {
  spec: StackSpec;
  source: Source;
  /** Names the fields that have no effect, if there are any. */
  warning?: string;
}

/** A Stack's spec, or the sentences that say what is wrong with it. */
export function readSpec({ spec: given = {} }: StackObject): ValidSpec | string {
  const { value, problems } = check(stackSpec, given);
  if (problems) return describe(problems);
  const source = sourceOf(value as JsonObject);
  if (typeof source === "string")
    return `spec: ${source.replace(" sourceDir,", "").replace(/ \(in an override.*\)/, "")}`;
  if (fleetSecretsOf(value).length > 0) return "spec: a FleetSecret works only in a stack that is applied to a hub.";
  const { template, warnings } = withoutIneffective(value);
  return { spec: template, source, warning: warnings.length > 0 ? describe(warnings) : undefined };
}

// These two read the spec unchecked, since a mistake elsewhere in it must not change how the Stack is deleted.

export function isDestroyedOnDelete({ spec }: StackObject): boolean {
  return spec?.destroyOnFinalize === true && spec.preview !== true;
}

export function prerequisiteNames({ spec }: StackObject): string[] {
  const entries = Array.isArray(spec?.prerequisites) ? spec.prerequisites : [];
  return entries.map((entry) => valueAt(entry, ["name"])).filter((name) => typeof name === "string");
}

function describe(problems: Problem[]): string {
  return problems.map(({ path, message }) => `${formatPath(["spec", ...path])}: ${message}`).join("\n");
}
