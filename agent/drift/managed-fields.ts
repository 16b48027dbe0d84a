// An object's `managedFields`, which tell who wrote each field, and by which keys a list's items are known.
import { isSameValue, type FieldPath, type FieldStep } from "../../lib/model/fields.ts";
import { isJsonObject, own, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";

/** One manager's part of the object, from some field down. */
export interface Share {
  manager: string;
  node: JsonObject;
}

/** The latest writer's first. */
export function sharesOf(object: Json | undefined): Share[] {
  const entries = valueAt(object, ["metadata", "managedFields"]);
  const timeOf = ({ time }: JsonObject): number => (typeof time === "string" ? Date.parse(time) : 0);
  return (Array.isArray(entries) ? entries.filter(isJsonObject) : [])
    .sort((a, b) => timeOf(b) - timeOf(a))
    .flatMap(({ manager, fieldsV1: node }) =>
      typeof manager === "string" && isJsonObject(node) ? { manager, node } : [],
    );
}

export function sharesAt(shares: Share[], step: FieldStep): Share[] {
  return shares.flatMap(({ manager, node }) => {
    const name = typeof step === "string" ? `f:${step}` : Object.keys(node).find((key) => names(key, step));
    const child = name === undefined ? undefined : own(node, name);
    return isJsonObject(child) ? { manager, node: child } : [];
  });
}

/** How the items of the list at these shares are addressed. None if it is written as a whole. */
export function itemSteps(shares: Share[]): Exclude<FieldStep, string>[] {
  return [...new Set(shares.flatMap(({ node }) => Object.keys(node)))].flatMap((name) => stepOf(name) ?? []);
}

/** Whether the map at these shares is written as a whole, as a selector is. */
export function isAtomic(shares: Share[]): boolean {
  return shares.length > 0 && shares.every(({ node }) => Object.keys(node).length === 0);
}

/** The latest writer first. */
export function managersOf(object: Json, path: FieldPath): string[] {
  let shares = sharesOf(object);
  for (const step of path) {
    if (isAtomic(shares)) break;
    shares = sharesAt(shares, step);
  }
  return shares.map(({ manager }) => manager);
}

function names(name: string, step: Exclude<FieldStep, string>): boolean {
  return isSameValue(stepOf(name), step);
}

function stepOf(name: string): Exclude<FieldStep, string> | undefined {
  if (name.startsWith("k:")) return { key: JSON.parse(name.slice(2)) as JsonObject };
  return name.startsWith("v:") ? { member: JSON.parse(name.slice(2)) as Json } : undefined;
}
