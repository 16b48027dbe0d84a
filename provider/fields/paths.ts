import { isItemOf, type FieldPath } from "../../lib/model/fields.ts";
import { canonicalJson, isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";

/** Whether `path` is `outer`, or lies within it. */
export function isWithin(path: FieldPath, outer: FieldPath): boolean {
  return (
    outer.length <= path.length &&
    outer.every((step, index) =>
      typeof step === "string" ? step === path[index] : canonicalJson(step) === canonicalJson(path[index]),
    )
  );
}

export function isSamePath(a: FieldPath, b: FieldPath): boolean {
  return a.length === b.length && isWithin(a, b);
}

function overlaps(a: FieldPath, b: FieldPath): boolean {
  return isWithin(a, b) || isWithin(b, a);
}

export function touching(paths: FieldPath[]): (path: FieldPath) => boolean {
  return (path) => paths.some((other) => overlaps(path, other));
}

export function apartFrom(paths: FieldPath[]): (path: FieldPath) => boolean {
  return (path) => !touching(paths)(path);
}

export function distinct(paths: FieldPath[]): FieldPath[] {
  return [...new Map(paths.map((path) => [canonicalJson(path), path])).values()];
}

/** Without those that lie within another. */
export function outermost(paths: FieldPath[]): FieldPath[] {
  const all = new Set(paths.map(canonicalJson));
  return distinct(paths).filter((path) => !path.some((_, length) => all.has(canonicalJson(path.slice(0, length)))));
}

export function isItemPath(path: FieldPath): boolean {
  return typeof path.at(-1) === "object";
}

/**
 * A copy with the field set or, with no value, removed. Missing maps and lists on the way are made, but a missing
 * item is not: whoever removed it removed its fields too. A new item goes to `index`, or last.
 */
export function withField(object: JsonObject, path: FieldPath, value: Json | undefined, index?: number): JsonObject {
  const edit = (holder: Json | undefined, [step, ...rest]: FieldPath): Json | undefined => {
    if (step === undefined) return value;
    if (typeof step === "string") {
      const map = isJsonObject(holder) ? holder : {};
      const child = edit(own(map, step), rest);
      if (child === own(map, step)) return holder;
      if (child !== undefined) return { ...map, [step]: child };
      return Object.fromEntries(Object.entries(map).filter(([name]) => name !== step));
    }
    const list = Array.isArray(holder) ? holder : [];
    const at = list.findIndex((item) => isItemOf(step, item));
    if (at < 0) return rest.length > 0 || value === undefined ? holder : list.toSpliced(index ?? list.length, 0, value);
    const child = edit(list[at], rest);
    return child === undefined ? list.toSpliced(at, 1) : list.with(at, child);
  };
  return edit(object, path) as JsonObject;
}
