import { isSameValue, type FieldPath } from "../../lib/model/fields.ts";
import { canonicalJson, isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { Shape } from "./shape.ts";

export interface Difference {
  /** What differs. What was added is listed value by value, and what was removed as a whole. */
  fields: FieldPath[];
  /** The maps, lists and items that were added, outermost first. */
  parents: FieldPath[];
}

export function compare(before: Json | undefined, after: Json | undefined, shape: Shape): Difference {
  const found: Difference = { fields: [], parents: [] };
  const visit = (a: Json | undefined, b: Json | undefined, at: Shape, path: FieldPath): void => {
    if (a === b) return;
    const last = path.at(-1);
    const isMember = typeof last === "object" && "member" in last;
    const children = isMember ? undefined : childrenOf(a ?? undefined, b, at);
    if (!children) {
      if (!isSameValue(a, b)) found.fields.push(path);
      return;
    }
    if (a === undefined || a === null) found.parents.push(path);
    for (const child of children) visit(child.a, child.b, child.shape, [...path, child.step]);
  };
  visit(before, after, shape, []);
  return found;
}

interface Child {
  step: FieldPath[number];
  a?: Json;
  b?: Json;
  shape: Shape;
}

/** Undefined if the two are compared as single values. */
function childrenOf(a: Json | undefined, b: Json | undefined, shape: Shape): Child[] | undefined {
  if (isJsonObject(b) && (a === undefined || isJsonObject(a))) {
    const names = [...new Set([...Object.keys(a ?? {}), ...Object.keys(b)])];
    return names.map((name) => ({ step: name, a: own(a, name), b: own(b, name), shape: shape.field(name) }));
  }
  if (!Array.isArray(b) || !(a === undefined || Array.isArray(a))) return undefined;
  const [stepsOfA, stepsOfB] = [shape.stepsOf(a ?? []), shape.stepsOf(b)];
  if (!stepsOfA || !stepsOfB) return undefined;
  const [idsOfA, idsOfB] = [stepsOfA.map(canonicalJson), stepsOfB.map(canonicalJson)];
  const shared = (ids: string[]): string[] => ids.filter((id) => idsOfA.includes(id) && idsOfB.includes(id));
  // No item's address can express a new order.
  if (!isSameValue(shared(idsOfA), shared(idsOfB))) return undefined;
  const steps = new Map([...stepsOfA, ...stepsOfB].map((step) => [canonicalJson(step), step]));
  return [...steps].map(([id, step]) => ({
    step,
    a: a?.[idsOfA.indexOf(id)],
    b: b[idsOfB.indexOf(id)],
    shape: shape.item,
  }));
}

/** The JSON merge patch that turns `before` into `after`. */
export function mergePatchBetween(before: JsonObject, after: JsonObject): JsonObject {
  const names = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  const changes = names.flatMap((name): [string, Json][] => {
    const [a, b] = [own(before, name), own(after, name)];
    if (isSameValue(a, b)) return [];
    return [[name, isJsonObject(a) && isJsonObject(b) ? mergePatchBetween(a, b) : (b ?? null)]];
  });
  return Object.fromEntries(changes);
}
