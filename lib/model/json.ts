import { hash } from "node:crypto";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Looks up a key that a user chose, which may be `constructor` or the like. */
export function own<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Sets a key that a user chose, which may be `__proto__`. */
export function put<T>(record: Record<string, T>, key: string, value: T): void {
  if (key !== "__proto__") record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A secret as the hub stores it, between two characters for private use: a name that never changes, and its ciphertext. */
export const SEALED_TEXT = /\uE000([-\w]{32})\.([-\w]+)\uE001/g;

/** JSON with sorted keys, so that equal values give equal text. A sealed text is equal under any key. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(canonical(value));
}

function canonical(value: unknown): unknown {
  if (typeof value === "string") return withoutCiphertext(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(canonical);
  const object = value as Record<string, unknown> & { toJSON?: unknown };
  if (typeof object.toJSON === "function") return canonical(JSON.parse(JSON.stringify(object)));
  const sorted: Record<string, unknown> = {};
  for (const key of Object.keys(object).sort()) if (object[key] !== undefined) put(sorted, key, canonical(object[key]));
  return sorted;
}

function withoutCiphertext(text: string): string {
  return text.includes("\uE000") ? text.replace(SEALED_TEXT, "\uE000$1\uE001") : text;
}

/** Whether two values of JSON have the same `canonicalJson`. What they share is not looked into. */
export function isSameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a === "string" && typeof b === "string") return withoutCiphertext(a) === withoutCiphertext(b);
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => isSameJson(item ?? null, b[index] ?? null));
  if (!isJsonObject(a) || !isJsonObject(b)) return false;
  for (const key in a) if (!isSameJson(a[key], own(b, key))) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

/** 128 bits, as hex. */
export function digestOf(value: unknown): string {
  return hash("sha256", canonicalJson(value)).slice(0, 32);
}

/** Lays `patch` over `base` as RFC 7386 does: maps merge, lists and scalars replace, null removes. */
export function mergePatch(base: Json | undefined, patch: JsonObject): JsonObject {
  const [under, merged]: [JsonObject, JsonObject] = [isJsonObject(base) ? base : {}, {}];
  for (const key in under) if (own(patch, key) !== null) put(merged, key, under[key] as Json);
  for (const key in patch) {
    const value = patch[key] as Json;
    if (value !== null) put(merged, key, isJsonObject(value) ? mergePatch(own(under, key), value) : value);
  }
  return merged;
}

/** What lies at the end of a path of keys and list indexes, if anything. */
export function valueAt(value: Json | undefined, path: readonly (string | number)[]): Json | undefined {
  return path.reduce<Json | undefined>((item, step) => {
    if (Array.isArray(item)) return item[Number(step)];
    return isJsonObject(item) ? own(item, String(step)) : undefined;
  }, value);
}
