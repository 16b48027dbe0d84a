// What an import says on standard error. It names fields, objects and keys, and quotes no value that may be secret.
import type { ResourceRef } from "../../lib/model/references.ts";
import type { ConfigKeyOf, Place } from "./customers.ts";
import { soleNamespaceOf, type FleetSecret } from "./fleet-secrets.ts";
import type { NamedStack } from "./names.ts";
import { nameOf } from "./stacks.ts";

const MAX_LISTED = 5;
/** These refer to objects in the Stack's namespace, and a fleet secret cannot stand in for them. */
const NAMESPACED_FIELDS = [
  "accessTokenSecret",
  "configRef",
  "envs",
  "envSecrets",
  "fluxSource",
  "gitAuthSecret",
  "serviceAccountName",
] as const;

/** `secrets` is given if the sets are printed too. */
export function notesOn(stacks: NamedStack[], keyOf: ConfigKeyOf, place: Place, secrets?: FleetSecret[]): string {
  const customers = new Set(stacks.map(({ customer }) => customer));
  const heading = `${count(stacks.length, "Stack")} of ${place.cluster} (${place.region}), as ${count(customers.size, "Customer")}.`;
  const sets = [...Map.groupBy(stacks, ({ set }) => set)].map(([set, members]) =>
    [
      `Set ${set}, for ${some(members.map(({ customer }) => customer))}. Its template ${secrets ? "has" : "must give"}:`,
      ...Object.entries(needsOf(members, keyOf)).flatMap(([what, texts]) => rowsOf(what, texts)),
    ].join("\n  "),
  );
  const steps = [
    secrets ? "Read the sets. Each selects only the customers that it adopts." : "Write the sets, or add --with-sets.",
    ...(secrets?.length
      ? [
          [
            'Give each of these values with "stackfleet secret set NAME --from-file -":',
            ...secrets.map(({ name, origin }) => `${name}: ${origin}`),
          ].join("\n       "),
        ]
      : []),
    ...(stacks.some(({ spec }) => spec.programRef)
      ? [
          'Copy each Program to the hub, into the set\'s namespace: "kubectl get program NAME -o yaml | stackfleet apply -f -".',
        ]
      : []),
    'Run "stackfleet apply -f FILE". Each stack stalls as AdoptionRefused while its Stack exists.',
    "Once it does, save a copy of the Stack, set destroyOnFinalize: false, and only then delete it. Its stack is then previewed and adopted.",
  ];
  return [heading, ...sets, ["Next:", ...steps.map((step, index) => `${index + 1}. ${step}`)].join("\n  ")].join(
    "\n\n",
  );
}

/** What differs by customer may be cut short. A key never is: without it the update would change live objects. */
function rowsOf(what: string, texts: string[]): string[] {
  const isByCustomer = ["source", "backend", "passphrase"].includes(what);
  const rows = isByCustomer ? some(texts, "\n").split("\n") : [...new Set(texts)];
  return rows.map((row, index) => (index === 0 ? `${what}:` : "").padEnd(12) + row);
}

function needsOf(members: NamedStack[], keyOf: ConfigKeyOf): Record<string, string[]> {
  const each = (describe: (stack: NamedStack) => string | string[]): string[] => members.flatMap(describe);
  return {
    source: each(({ program, spec: { branch, commit } }) =>
      [program.description, branch ?? commit ?? []].flat().join(", at "),
    ),
    backend: each(describeBackend),
    passphrase: each(describePassphrase),
    config: each(({ set, config }) =>
      Object.keys(config).map((key) => `${key}: \${customer.config.${keyOf(set, key)}}`),
    ),
    secrets: each(({ spec }) => Object.keys({ ...spec.secrets, ...spec.secretsRef, ...spec.secretPaths })),
    variables: each(({ spec }) => [
      ...Object.keys(spec.envRefs ?? {}),
      ...(spec.workspaceTemplate?.spec?.env ?? []).map(({ name }) => name),
    ]).filter((name) => !["PULUMI_CONFIG_PASSPHRASE", "PULUMI_BACKEND_URL"].includes(name)),
    also: each(({ spec }) =>
      ([...NAMESPACED_FIELDS, "gitAuth", "environment", "targets", "prerequisites"] as const).filter(
        (field) => field in spec,
      ),
    ),
  };
}

function describeBackend(stack: NamedStack): string {
  const { backend, spec, censored } = stack;
  if (backend !== undefined) return `${backend} (in adopt; new regions use the template's)`;
  const variable = describeVariable(stack, "PULUMI_BACKEND_URL");
  if (variable !== undefined) return variable;
  if (censored.includes("backend")) return "the Stack's, as PULUMI_BACKEND_URL in envRefs";
  if (spec.accessTokenSecret ?? describeVariable(stack, "PULUMI_ACCESS_TOKEN")) return "Pulumi Cloud, with its token";
  return "the Stack names none, so that of its variables or Pulumi.yaml, or the agent's volume";
}

function describePassphrase(stack: NamedStack): string {
  const { secretsProvider = "" } = stack.spec;
  if (secretsProvider.includes("://")) return `none, but the credentials for ${secretsProvider.replace(/:.*/s, "")}`;
  return (
    describeVariable(stack, "PULUMI_CONFIG_PASSPHRASE") ??
    "the Stack names none; if its state has one, give it as PULUMI_CONFIG_PASSPHRASE in envRefs"
  );
}

function describeVariable({ spec, metadata }: NamedStack, name: string): string | undefined {
  const variable = spec.workspaceTemplate?.spec?.env?.findLast((each) => each.name === name);
  const ref: Partial<ResourceRef> | undefined = spec.envRefs?.[name];
  if (!ref && !variable) return undefined;
  const secret = !variable && ref?.type === "Secret" ? ref.secret : variable?.valueFrom?.secretKeyRef;
  return `${name}, ${secret ? `from key ${secret.key} of Secret ${metadata.namespace}/${secret.name}` : "as in the Stack"}`;
}

export function warningsOn(stacks: NamedStack[], knownCustomers: ReadonlySet<string> | undefined): string[] {
  const known = stacks.map(({ customer }) => customer).filter((name) => knownCustomers?.has(name));
  const shared = Map.groupBy(
    stacks.filter(({ sharedCustomer }) => sharedCustomer !== undefined),
    ({ set, sharedCustomer = "" }) => `${sharedCustomer} has several Stacks for set ${set}`,
  );
  return [
    ...stacks.flatMap((stack) =>
      stack.censored.map((field) => `Stack ${nameOf(stack)} has credentials in its ${field}, which are not printed.`),
    ),
    ...[...shared].map(
      ([cause, group]) => `${cause}, so each is a customer of its own: ${some(group.map(({ customer }) => customer))}.`,
    ),
    ...[...Map.groupBy(stacks, ({ set }) => set)].flatMap(([set, members]) => warningsOnSet(set, members)),
    ...(known.length > 0
      ? [`The hub has ${some(known)} already, and an apply replaces a whole Customer. Merge the two first.`]
      : []),
  ];
}

function warningsOnSet(set: string, members: NamedStack[]): string[] {
  const programs = new Set(members.map(({ program }) => program.key));
  const bound = members.flatMap(({ spec }) => [
    ...NAMESPACED_FIELDS.filter((field) => field in spec),
    ...(Object.keys(spec.workspaceTemplate?.spec ?? {}).length > 0 ? ["workspaceTemplate"] : []),
  ]);
  return [
    ...(programs.size > 1
      ? [`Set ${set} has Stacks of ${programs.size} different programs. Choose those of one with -l or -n.`]
      : []),
    ...(soleNamespaceOf(members) === undefined && bound.length > 0
      ? [
          `The Stacks of set ${set} are in several namespaces, but a set's references resolve in one. ` +
            `Copy what these fields name there, under a name for each customer if it differs: ${[...new Set(bound)].join(", ")}.`,
        ]
      : []),
  ];
}

function some(texts: string[], separator = ", "): string {
  const distinct = [...new Set(texts)];
  const rest = distinct.length > MAX_LISTED ? ` and ${distinct.length - MAX_LISTED} more` : "";
  return distinct.slice(0, MAX_LISTED).join(separator) + rest;
}

function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
