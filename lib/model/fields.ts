// Addresses of the fields of a Kubernetes object, which stay right when a list's items change places.
import { canonicalJson, isJsonObject, own, type Json, type JsonObject } from "./json.ts";

/** A map's key, a list's item by the values of its key fields, or a member of a list that is a set. */
export type FieldStep = string | { key: JsonObject } | { member: Json };
export type FieldPath = FieldStep[];

/** With no `value`, the field is absent. */
export interface Field {
  path: FieldPath;
  value?: Json;
}

export function isItemOf(step: Exclude<FieldStep, string>, item: Json): boolean {
  if ("member" in step) return isSameValue(step.member, item);
  return isJsonObject(item) && Object.entries(step.key).every(([name, value]) => isSameValue(own(item, name), value));
}

export function isSameValue(a: Json | undefined, b: Json | undefined): boolean {
  return a === b || canonicalJson(a) === canonicalJson(b);
}

export function fieldAt(object: Json | undefined, path: FieldPath): Json | undefined {
  return path.reduce<Json | undefined>((value, step) => {
    if (typeof step === "string") return isJsonObject(value) ? own(value, step) : undefined;
    return Array.isArray(value) ? value.find((item) => isItemOf(step, item)) : undefined;
  }, object);
}

/** Such as `spec.template.spec.containers[name=web].image` or `metadata.labels["app.kubernetes.io/name"]`. */
export function pathText(path: FieldPath): string {
  const plain = (value: Json): string => (typeof value === "string" ? value : canonicalJson(value));
  const parts = path.map((step) => {
    if (typeof step === "string") return keyText(step);
    if ("member" in step) return `[=${plain(step.member)}]`;
    const keys = Object.entries(step.key).map(([name, value]) => `${name}=${plain(value)}`);
    return `[${keys.sort().join(",")}]`;
  });
  return parts.join("").replace(/^\./, "");
}

/** The step into a map, as Pulumi's property paths also write it. */
export function keyText(key: string): string {
  return /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
}
