// A printed template names a fleet secret wherever its Stack has a value that may be secret, or a Secret out of reach.
import { digestOf, isJsonObject, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { ResourceRef } from "../../lib/model/references.ts";
import type { StackSpec } from "../../lib/model/template.ts";
import { distinctNames, type NamedStack } from "./names.ts";
import { nameOf } from "./stacks.ts";

export interface FleetSecret {
  name: string;
  /** Where its value is now. */
  origin: string;
}

export interface WithFleetSecrets {
  /** The spec of each Stack, in order, with no secret in it. */
  specs: JsonObject[];
  secrets: FleetSecret[];
}

interface Use {
  stack: NamedStack;
  ref: JsonObject;
  field: string;
  /** What the value is, or where. */
  identity: string;
}

/** A set's Stacks share a fleet secret for a field if they all have one value there. Else it is `SET-CUSTOMER-KEY`. */
export function withFleetSecrets(stacks: NamedStack[]): WithFleetSecrets {
  const specs = stacks.map((stack) => structuredClone(withOnlyRefs(stack)) as JsonObject);
  const spread = new Set(
    [...Map.groupBy(stacks, ({ set }) => set)].flatMap(([set, members]) => (soleNamespaceOf(members) ? [] : set)),
  );
  const uses = stacks.flatMap((stack, index): Use[] => {
    const { secretsRef, secretPaths, envRefs, gitAuth } = specs[index] ?? {};
    return Object.entries({ secretsRef, secretPaths, envRefs, gitAuth })
      .flatMap(([field, value]) => refsIn(value, field))
      .filter(({ ref }) => (ref.type === "Secret" ? spread.has(stack.set) : ref.type === "Literal" && !isEmpty(ref)))
      .map((use) => {
        const place = use.ref.type === "Secret" ? stack.metadata.namespace : "";
        return { ...use, stack, identity: digestOf([use.ref, place]) };
      });
  });

  // Names are made from places alone, since a hash of a value could confirm a guess at it.
  const groups = [...Map.groupBy(uses, ({ stack, field }) => `${stack.set} ${field}`).values()].flatMap((same) =>
    same.length > 1 && new Set(same.map(({ identity }) => identity)).size === 1
      ? { uses: same, isShared: true }
      : same.map((use) => ({ uses: [use], isShared: false })),
  );
  const wishes = groups.map(({ uses: [use], isShared }): [string, string[]] => {
    const owner = [use?.stack.set, ...(isShared ? [] : [use?.stack.customer])].join("/");
    const field = use?.field ?? "";
    const short = field.replace(/^(secretsRef|envRefs)\.(PULUMI_(CONFIG_)?)?/, "");
    return [`${owner} ${field}`, [`${owner}/${short}`, `${owner}/${field}`]];
  });
  const names = distinctNames(new Map(wishes));
  const secrets = groups.flatMap(({ uses: same }, index) => {
    const name = names.get(wishes[index]?.[0] ?? "") ?? "";
    const origin = same[0] ? originOf(same[0]) : "";
    for (const { ref } of same) Object.assign(ref, { type: "FleetSecret", fleetSecret: { name } });
    return { name, origin };
  });
  return { specs: specs.map((spec) => withoutUnusedSiblings(spec)), secrets };
}

export function soleNamespaceOf(stacks: NamedStack[]): string | undefined {
  const [first, second] = new Set(stacks.map(({ metadata }) => metadata.namespace));
  return second === undefined ? first : undefined;
}

/** The same spec, in which values in clear are `Literal` refs, and no variable names the backend that `adopt` has. */
function withOnlyRefs({ spec: { secrets = {}, ...spec }, backend }: NamedStack): StackSpec {
  const literal = (value: string): ResourceRef => ({ type: "Literal", literal: { value } });
  const { env = [], ...workspace } = spec.workspaceTemplate?.spec ?? {};
  const inClear = env.flatMap(({ name, value = "", valueFrom }) =>
    valueFrom ? [] : [[name, literal(value)] as const],
  );
  const referring = env.flatMap(({ name, valueFrom }) => (valueFrom ? { name, valueFrom } : []));
  const secretsRef = Object.fromEntries(Object.entries(secrets).map(([key, value]) => [key, literal(value)]));
  const envRefs = { ...spec.envRefs, ...Object.fromEntries(inClear) };
  if (backend !== undefined) delete envRefs.PULUMI_BACKEND_URL;
  return {
    ...spec,
    secretsRef: { ...secretsRef, ...spec.secretsRef },
    envRefs,
    workspaceTemplate: { spec: { ...workspace, ...(referring.length > 0 && { env: referring }) } },
  };
}

function refsIn(value: Json | undefined, field: string): { ref: JsonObject; field: string }[] {
  if (!isJsonObject(value)) return [];
  if (typeof value.type === "string") return [{ ref: value, field }];
  return Object.entries(value).flatMap(([key, item]) => refsIn(item, `${field}.${key}`));
}

/** A fleet secret cannot be empty, and a passphrase often is. */
function isEmpty(ref: JsonObject): boolean {
  return valueAt(ref, ["literal", "value"]) === "";
}

function originOf({ stack, ref, field }: Use): string {
  const { secret } = ref as ResourceRef;
  return ref.type === "Secret" && secret
    ? `key ${secret.key} of Secret ${stack.metadata.namespace}/${secret.name}`
    : `${field.slice(field.indexOf(".") + 1)} in Stack ${nameOf(stack)}`;
}

/** A ref may hold a `literal` that its type does not use. */
function withoutUnusedSiblings(spec: JsonObject): JsonObject {
  for (const field of ["secretsRef", "secretPaths", "envRefs", "gitAuth"]) {
    for (const { ref } of refsIn(spec[field], field)) {
      if (ref.type !== "Literal") delete ref.literal;
      if (ref.type !== "Secret") delete ref.secret;
    }
  }
  return spec;
}
