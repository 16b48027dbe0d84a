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

/** An index is that of the program's list, `given`. The live list may have the item elsewhere. */
function matches([token, ...tokens]: string[], [step, ...steps]: FieldPath, given: Json | undefined): boolean {
  if (token === undefined || step === undefined) return true;
  const place = typeof step === "string" ? step : [given ?? []].flat().findIndex((item) => isItemOf(step, item));
  const isNamed = token === "*" || token === String(place) || (token === "stringData" && place === "data");
  return isNamed && matches(tokens, steps, valueAt(given, [place]));
}
