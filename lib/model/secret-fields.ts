// The places in a template where a secret's value, or a reference to one, can stand. The template may be a layer of
// a set, with nulls and placeholders in it.
import { isJsonObject, type Json, type JsonObject } from "./json.ts";

type Step = string;
const EACH = "*";

const GIT_AUTH_REFS = ["sshAuth.*", "accessToken", "githubApp.*", "basicAuth.*"].map((path) => `gitAuth.${path}`);
const stepsOf = (path: string): Step[] => path.split(".");
const REFS = ["secretsRef.*", "secretPaths.*", "envRefs.*", ...GIT_AUTH_REFS].map(stepsOf);
const VALUES = [
  ...["secrets.*", "workspaceTemplate.spec.env.*.value"].map(stepsOf),
  ...REFS.map((path) => [...path, "literal", "value"]),
];

const SECRET_FIELDS = ["secrets", "secretsRef", "secretPaths", "envRefs", "gitAuth", "workspaceTemplate"];

/** Whether a secret can stand there, if only by mistake, so that no message may quote what does. */
export function mayHoldSecret(path: readonly PropertyKey[]): boolean {
  const field = path.map(String).find((step) => step === "config" || SECRET_FIELDS.includes(step));
  return field !== undefined && field !== "config";
}

/** Replaces each value that is given in the template itself and may be secret. Any variable's may be. */
export function mapSecretValues<T extends object>(template: T, change: (value: string) => string): T {
  return mapAll(template, VALUES, (value) => (typeof value === "string" ? change(value) : value));
}

/** Replaces each reference of the type `FleetSecret` by a `Literal` with what `valueOf` gives for its name. */
export function fillFleetSecrets<T extends object>(template: T, valueOf: (name: string) => string): T {
  return mapAll(template, REFS, (ref) => {
    const name =
      isJsonObject(ref) && ref.type === "FleetSecret" && isJsonObject(ref.fleetSecret) && ref.fleetSecret.name;
    return typeof name === "string" ? { type: "Literal", literal: { value: valueOf(name) } } : ref;
  });
}

export function fleetSecretsOf(template: object): string[] {
  const names = new Set<string>();
  fillFleetSecrets(template, (name) => (names.add(name), ""));
  return [...names];
}

function mapAll<T extends object>(template: T, paths: Step[][], change: (value: Json) => Json): T {
  return paths.reduce<Json>((value, path) => mapAt(value, path, change), template as JsonObject) as T;
}

function mapAt(value: Json, path: Step[], change: (value: Json) => Json): Json {
  const step = path[0];
  if (step === undefined) return change(value);
  if (Array.isArray(value)) return step === EACH ? value.map((item) => mapAt(item, path.slice(1), change)) : value;
  if (!isJsonObject(value) || (step !== EACH && !Object.hasOwn(value, step))) return value;
  const rest = path.slice(1);
  const entries = Object.entries(value);
  return Object.fromEntries(
    entries.map(([key, item]) => [key, step === EACH || step === key ? mapAt(item, rest, change) : item]),
  );
}
