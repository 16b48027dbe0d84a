import { isJsonObject, own, put, type Json, type JsonObject } from "./json.ts";
import { MAX_PROBLEMS, MAX_TEMPLATE_MIB, MIB } from "./limits.ts";
import type { Labels } from "./names.ts";
import type { Path, Problem } from "./problem.ts";
import { mayHoldSecret } from "./secret-fields.ts";
import { suggestion } from "./suggest.ts";

/** What one stack's placeholders stand for. */
export interface PlaceholderValues {
  set: string;
  region: string;
  customer?: { name: string; labels: Labels; config: JsonObject };
  cluster: { name: string; labels: Labels };
}

interface Placeholder {
  token: string;
  name: string;
  fallback?: string;
}

const NAMES = ["set", "customer", "region", "cluster"];
const MAPS = ["customer.labels.", "customer.config.", "cluster.labels."];
const TOKEN = /(\$\$\{|\$\{[^}]*\}?)/;
const FAULT_IN_SECRET = 'it holds a placeholder that has no meaning here. Write "$${" for a literal "${".';
const TOO_LARGE = `the placeholders come to more than ${MAX_TEMPLATE_MIB} MiB. Put large values in the program's source, or in a ConfigMap.`;

export function hasPlaceholder(text: string): boolean {
  return text.includes("${");
}

/** Changes the parts of a text that are neither placeholders nor escapes, and the placeholders' defaults. */
export function mapLiteralParts(text: string, change: (part: string) => string): string {
  const changeDefault = (token: string): string => token.replace(/(?<=:-).+(?=\}$)/s, change);
  return text
    .split(TOKEN)
    .map((part, index) => (index % 2 === 1 ? changeDefault(part) : part && change(part)))
    .join("");
}

/** A value that `fillPlaceholders` turns back into this one. */
export function escapePlaceholders(value: Json): Json {
  return mapText(value, [], [], (text) => text.replaceAll("${", () => "$${"));
}

/** Finds what is wrong whatever the stack: a name that is unknown, or that means nothing without a customer. */
export function checkPlaceholders(value: Json, path: Path, hasCustomer: boolean): Problem[] {
  const problems: Problem[] = [];
  mapText(value, path, [], (text, at) => {
    for (const token of text.split(TOKEN).filter((part) => part.startsWith("${"))) {
      if (problems.length >= MAX_PROBLEMS) break;
      const message = faultOf(token, hasCustomer);
      if (message !== undefined) problems.push({ path: at, message: mayHoldSecret(at) ? FAULT_IN_SECRET : message });
    }
    return text;
  });
  return problems;
}

function faultOf(token: string, hasCustomer: boolean): string | undefined {
  if (!token.endsWith("}")) return 'a placeholder is not closed. Add "}", or write "$${" for a literal "${".';
  if (hasPlaceholder(token.slice(2))) return 'a placeholder cannot hold another. Close the first with "}".';
  const { name } = parse(token);
  if (!NAMES.includes(name) && !MAPS.some((map) => name.startsWith(map) && name !== map)) {
    const key = name.split(".").slice(2).join(".") || "KEY";
    const hint = suggestion(name, [...NAMES, ...MAPS.map((map) => map + key)]);
    return `unknown placeholder ${token}. ${hint} Write "$\${" for a literal "\${".`;
  }
  if (!hasCustomer && name.startsWith("customer")) return `${token} has no value in a set with "per: cluster".`;
  return undefined;
}

/**
 * Fills the placeholders of a value that passed `checkPlaceholders`, in its texts and its keys.
 * What is filled in is never read for placeholders again, so a customer's text stays text.
 */
export function fillPlaceholders(value: Json, values: PlaceholderValues): { value: Json; problems: Problem[] } {
  const problems: Problem[] = [];
  // A short template may ask for a customer's long value any number of times.
  let room = MAX_TEMPLATE_MIB * MIB;
  const filled = mapText(value, [], problems, (text, path) => {
    if (!hasPlaceholder(text)) return text;
    const parts = partsOf(text);
    const results = parts.map((each): Json => {
      if (typeof each === "string") return each;
      const { token: part, name, fallback } = each;
      if (room < 0 || problems.length >= MAX_PROBLEMS) return part;
      const found = lookUp(name, values) ?? (parts.length === 1 ? typed(fallback) : fallback);
      if (found === undefined) {
        problems.push({ path, message: `${part} has no value. Set it, or give a default: \${${name}:-VALUE}.` });
      } else if ((room -= asText(found).length) < 0) {
        problems.push({ path, message: TOO_LARGE });
      } else if (parts.length > 1 && typeof found === "object") {
        problems.push({
          path,
          message: `${part} is a list or a map, so it must be the whole value, not part of a text.`,
        });
      }
      return found ?? "";
    });
    return results.length === 1 ? (results[0] ?? "") : results.map(asText).join("");
  });
  return { value: filled, problems };
}

/** The placeholders that a value holds, and for each whether this stack gets its default. */
export function placeholdersIn(value: Json, values: PlaceholderValues): { name: string; isDefault: boolean }[] {
  const texts: string[] = [];
  mapText(value, [], [], (text) => (texts.push(text), text));
  const tokens = texts.flatMap((text) => text.split(TOKEN).filter((part) => part.startsWith("${")));
  return tokens.map(parse).map(({ name }) => ({ name, isDefault: (lookUp(name, values) ?? null) === null }));
}

/** Texts that are filled for every stack of a set are taken apart once. */
const known = new Map<string, (string | Placeholder)[]>();
const KNOWN_TEXTS = 1000;
const KNOWN_LENGTH = 1000;

function partsOf(text: string): (string | Placeholder)[] {
  const found = known.get(text);
  if (found) return found;
  const parts = text
    .split(TOKEN)
    .filter((part) => part !== "")
    .map((part) => (part.startsWith("${") ? parse(part) : part === "$${" ? "${" : part));
  if (known.size >= KNOWN_TEXTS) known.clear();
  if (text.length <= KNOWN_LENGTH) known.set(text, parts);
  return parts;
}

function parse(token: string): Placeholder {
  const [name = "", ...rest] = token.slice(2, -1).split(":-");
  return { token, name: name.trim(), fallback: rest.length > 0 ? rest.join(":-") : undefined };
}

function lookUp(name: string, { set, region, customer, cluster }: PlaceholderValues): Json | undefined {
  if (!name.includes(".")) return own({ set, region, customer: customer?.name, cluster: cluster.name }, name);
  const [owner, map, ...rest] = name.split(".");
  if (map === "labels") return own((owner === "cluster" ? cluster : customer)?.labels, rest.join("."));
  // A key that holds dots is tried before a path through nested maps.
  return (
    own(customer?.config, rest.join(".")) ??
    rest.reduce<Json | undefined>((item, key) => (isJsonObject(item) ? own(item, key) : undefined), customer?.config)
  );
}

/** A default that is a number or a boolean becomes one, unless that would change its text, as with `1.10`. */
function typed(fallback: string | undefined): Json | undefined {
  if (fallback === "true" || fallback === "false") return fallback === "true";
  const number = Number(fallback);
  return Number.isFinite(number) && String(number) === fallback ? number : fallback;
}

function asText(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function mapText(value: Json, path: Path, clashes: Problem[], change: (text: string, path: Path) => Json): Json {
  if (typeof value === "string") return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapText(item, [...path, index], clashes, change));
  if (!isJsonObject(value)) return value;
  const mapped: JsonObject = {};
  for (const key in value) {
    const at = [...path, key];
    const newKey = asText(change(key, at));
    if (Object.hasOwn(mapped, newKey))
      clashes.push({ path: at, message: `another key of this map also becomes "${newKey}".` });
    put(mapped, newKey, mapText(value[key] as Json, at, clashes, change));
  }
  return mapped;
}
