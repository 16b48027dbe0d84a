// The engine applies `ignoreChanges` to a program's inputs. Here it also covers what others do to those fields.
import { isItemOf, type FieldPath } from "../../lib/model/fields.ts";
import { valueAt, type Json } from "../../lib/model/json.ts";
import type { Edit } from "../fields/edit.ts";

const STEP = /\["((?:\\.|[^"\\])*)"\]|\[(\d+|\*)\]|([^.[\]]+)/g;

/** `patterns` are such as `manifest.spec.replicas` or `patch.spec.template.spec.containers[*].image`. */
export function ignoredBy(patterns: string[], edit: Edit | undefined): (path: FieldPath) => boolean {
  const inContent = patterns
    .map((pattern) =>
      [...pattern.matchAll(STEP)].map(([, key, index, name]) => key?.replace(/\\(.)/g, "$1") ?? index ?? name),
    )
    .filter(([input]) => input === "*" || input === "patch" || input === "manifest")
    .map((steps) => steps.slice(1) as string[]);
  return (path) => inContent.some((steps) => matches(steps, path, edit?.body));
}

function matches([token, ...tokens]: string[], [step, ...steps]: FieldPath, given: Json | undefined): boolean {
  if (token === undefined || step === undefined) return true;
  const child = valueAt(given, [token === "*" && typeof step === "string" ? step : token]);
  const isNamed =
    typeof step === "string"
      ? token === step || (token === "stringData" && step === "data")
      : child !== undefined && isItemOf(step, child);
  const item = typeof step === "object" && Array.isArray(given) ? given.find((one) => isItemOf(step, one)) : undefined;
  return (token === "*" || isNamed) && matches(tokens, steps, item ?? child);
}
