// Pulumi's resources, as its state and its event log give them.

/** The parts that the agent reads. The rest passes through untouched. */
export interface StateResource {
  urn: string;
  type: string;
  /** False for a component. */
  custom?: boolean;
  /** It is only read, with `get`. */
  external?: boolean;
  id?: string;
  parent?: string;
  /** The provider's URN, two colons and its id. */
  provider?: string;
  dependencies?: string[];
  propertyDependencies?: Record<string, string[] | null>;
  protect?: boolean;
  retainOnDelete?: boolean;
  ignoreChanges?: string[];
  /** It has been replaced, and is still to be deleted. */
  delete?: boolean;
  sourcePosition?: string;
  /** It has been deleted, and its replacement is still to be created. */
  pendingReplacement?: boolean;
  initErrors?: string[];
  inputs?: ResourceFields | null;
  outputs?: ResourceFields | null;
}

/** A secret value is an object here, and so no name. */
export interface ResourceFields {
  [field: string]: unknown;
  metadata?: {
    name?: unknown;
    namespace?: unknown;
    uid?: unknown;
    annotations?: Record<string, unknown>;
    managedFields?: { manager?: string; operation?: string; fieldsV1?: unknown }[];
  };
  __fieldManager?: string;
}

/** What an operation does to one resource. A replacement is three: `create-replacement`, `replace`, `delete-replaced`. */
export interface Step {
  op: string;
  urn: string;
  type: string;
  /** Its URN is the former one if an alias has matched. */
  old?: StateResource | null;
  new?: StateResource | null;
  /** The properties that differ: the topmost and, if the provider tells, their paths. */
  diffs?: string[] | null;
  detailedDiff?: Record<string, unknown> | null;
}

const PROVIDER_TYPE = "pulumi:providers:";
const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export function isProvider({ type }: Pick<StateResource, "type">): boolean {
  return type.startsWith(PROVIDER_TYPE);
}

/** It stands for something outside the state that the stack manages: no component, provider or read. */
export function isManaged(resource: StateResource): boolean {
  return resource.custom === true && !resource.external && !isProvider(resource);
}

export function providerUrnOf({ provider }: StateResource): string | undefined {
  return provider?.slice(0, provider.lastIndexOf("::")) || undefined;
}

/** A name may itself hold two colons. */
export function parseUrn(urn: string): { type: string; name: string } {
  const [, , types = "", ...name] = urn.split("::");
  return { type: types.slice(types.lastIndexOf("$") + 1), name: name.join("::") };
}

/** The value if it is text, and neither secret nor, in a preview, still unknown. */
export function knownText(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" && value !== UNKNOWN && !value.includes("[secret]")
    ? value
    : undefined;
}
