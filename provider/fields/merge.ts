// Strategic merge and apply. They are done here, since the API server can only patch the object as it is now, and an
// update must patch it as it was before the earlier patch.
import { FleetError } from "../../lib/model/errors.ts";
import { isItemOf, isSameValue } from "../../lib/model/fields.ts";
import { isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { ItemStep, Shape } from "./shape.ts";

/** `strategic` follows a kind's patch strategies and directives, and `apply` its list and map types. */
export type MergeStyle = "strategic" | "apply";

const DIRECTIVE = /^\$(patch|retainKeys|(deleteFromPrimitiveList|setElementOrder)\/(.+))$/;

export function isDirective(name: string): boolean {
  return DIRECTIVE.test(name);
}

export function merge(base: Json | undefined, patch: Json, shape: Shape, style: MergeStyle): Json | undefined {
  if (patch === null) return undefined;
  if (Array.isArray(patch)) return mergeList(Array.isArray(base) ? base : [], patch, shape, style);
  if (!isJsonObject(patch)) return patch;
  const directive = style === "strategic" ? directiveOf(patch) : undefined;
  if (directive === "delete") return undefined;
  const isReplaced =
    style === "strategic"
      ? directive === "replace" || shape.schema["x-kubernetes-patch-strategy"] === "replace"
      : shape.schema["x-kubernetes-map-type"] === "atomic";
  const merged = new Map(Object.entries(isJsonObject(base) && !isReplaced ? base : {}));
  for (const [name, value] of Object.entries(patch)) {
    if (style === "strategic" && isDirective(name)) continue;
    const child = merge(merged.get(name), value, shape.field(name), style);
    if (child === undefined) merged.delete(name);
    else merged.set(name, child);
  }
  if (style === "strategic") followListDirectives(merged, patch);
  return Object.fromEntries(merged);
}

function directiveOf(value: Json): Json | undefined {
  const directive = isJsonObject(value) ? own(value, "$patch") : undefined;
  if (directive === undefined || directive === "delete" || directive === "replace" || directive === "merge") {
    return directive;
  }
  throw new FleetError("invalid", 'The directive "$patch" must be "delete", "replace" or "merge".');
}

function followListDirectives(merged: Map<string, Json>, patch: JsonObject): void {
  for (const [name, given] of Object.entries(patch)) {
    const [, directive, verb, field = ""] = DIRECTIVE.exec(name) ?? [];
    if (directive === undefined || directive === "patch") continue;
    if (!Array.isArray(given)) throw new FleetError("invalid", `The directive "${name}" must be a list.`);
    const list = merged.get(field);
    const rankOf = (item: Json): number =>
      given.findIndex((entry) => isItemOf(isJsonObject(entry) ? { key: entry } : { member: entry }, item));
    if (directive === "retainKeys") {
      for (const key of merged.keys()) if (!given.includes(key)) merged.delete(key);
    } else if (Array.isArray(list) && verb === "deleteFromPrimitiveList") {
      merged.set(
        field,
        list.filter((item) => rankOf(item) < 0),
      );
    } else if (Array.isArray(list)) {
      const ordered = list.filter((item) => rankOf(item) >= 0).sort((a, b) => rankOf(a) - rankOf(b));
      merged.set(
        field,
        list.map((item) => (rankOf(item) < 0 ? item : (ordered.shift() ?? item))),
      );
    }
  }
}

function mergeList(base: Json[], patch: Json[], shape: Shape, style: MergeStyle): Json[] {
  const isMarker = (item: Json): boolean => style === "strategic" && isSameValue(item, { $patch: "replace" });
  const items = patch.filter((item) => !isMarker(item));
  const keys = mergeKeysOf(shape, style);
  if (!keys || base.length === 0 || items.length < patch.length) {
    return items.map((item) => item && merge(undefined, item, shape.item, style)).filter((item) => item !== undefined);
  }
  const merged = [...base];
  // As with kubectl, a new item goes right after the patch's previous one, or first.
  let next = 0;
  for (const item of items) {
    const step = stepOf(item, keys, shape, style);
    const at = merged.findIndex((candidate) => isItemOf(step, candidate));
    const child = merge(merged[at], item, shape.item, style);
    if (at >= 0) {
      merged.splice(at, 1, ...(child === undefined ? [] : [child]));
      next = child === undefined ? next - Number(at < next) : Math.max(next, at + 1);
    } else if (child !== undefined) merged.splice(next++, 0, child);
  }
  return merged;
}

/** Empty for a set, and undefined for a list that is replaced. */
function mergeKeysOf({ schema }: Shape, style: MergeStyle): string[] | undefined {
  if (style === "apply") return schema["x-kubernetes-list-type"] === "set" ? [] : schema["x-kubernetes-list-map-keys"];
  const key = schema["x-kubernetes-patch-merge-key"];
  if (!schema["x-kubernetes-patch-strategy"]?.includes("merge")) return undefined;
  // Kubernetes merges ports by number alone, which confuses DNS over UDP with DNS over TCP.
  return key === undefined ? [] : [key, ...(schema["x-kubernetes-list-map-keys"] ?? []).filter((name) => name !== key)];
}

function stepOf(item: Json, keys: string[], shape: Shape, style: MergeStyle): ItemStep {
  if (keys.length === 0) return { member: item };
  const isGiven = (name: string): boolean => isJsonObject(item) && own(item, name) !== undefined;
  const names = style === "apply" ? keys : keys.filter((name, index) => index === 0 || isGiven(name));
  const step = shape.keyOf(item, names);
  if (step && (style === "apply" || names.every(isGiven))) return step;
  throw new FleetError("invalid", `An item of a list lacks "${names.join('" or "')}", by which that list is merged.`);
}
