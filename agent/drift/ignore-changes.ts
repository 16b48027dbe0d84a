// Pulumi's `ignoreChanges`: paths such as `spec.containers[*].image` or `metadata.labels["a.b/c"]`.
import { isJsonObject, type Json } from "../../lib/model/json.ts";

/** Keys and indexes. A `*` stands for any. */
export type Pattern = string[];

const STEP = /\["((?:\\"|[^"])*)"\]|\[([^\]]*)\]|([^.[]+)/g;

export function parsePattern(text: string): Pattern {
  return [...text.matchAll(STEP)].map(
    ([, quoted, index, name]) => quoted?.replaceAll('\\"', '"') ?? index ?? name ?? "",
  );
}

/** What is left of each pattern below a key or an index. An empty one covers all that is there. */
export function patternsAt(patterns: Pattern[], step: string | number): Pattern[] {
  return patterns.flatMap((pattern) => {
    if (pattern.length === 0) return [pattern];
    return pattern[0] === "*" || pattern[0] === String(step) ? [pattern.slice(1)] : [];
  });
}

export function coversAll(patterns: Pattern[]): boolean {
  return patterns.some((pattern) => pattern.length === 0);
}

export function withoutIgnored(value: Json | undefined, patterns: Pattern[]): Json | undefined {
  if (patterns.length === 0) return value;
  if (coversAll(patterns)) return undefined;
  const keep = (item: Json, step: string | number): Json | undefined =>
    withoutIgnored(item, patternsAt(patterns, step));
  if (Array.isArray(value)) return value.map(keep).filter((item) => item !== undefined);
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, keep(item, key)] as const);
  return Object.fromEntries(entries.filter((entry): entry is [string, Json] => entry[1] !== undefined));
}
