// What a kind's OpenAPI schema says about its lists and maps: how they merge, and how their items are told apart.
import type { FieldStep } from "../../lib/model/fields.ts";
import { canonicalJson, isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";

export interface Schema {
  $ref?: string;
  allOf?: Schema[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  default?: Json;
  "x-kubernetes-list-type"?: "atomic" | "set" | "map";
  "x-kubernetes-list-map-keys"?: string[];
  "x-kubernetes-map-type"?: "atomic" | "granular";
  "x-kubernetes-patch-strategy"?: string;
  "x-kubernetes-patch-merge-key"?: string;
  "x-kubernetes-group-version-kind"?: { group: string; version: string; kind: string }[];
}

export type ItemStep = Exclude<FieldStep, string>;

export class Shape {
  readonly schema: Schema;
  readonly #named: Record<string, Schema>;

  /** With no schema, nothing is known. */
  constructor(schema: Schema = {}, named: Record<string, Schema> = {}) {
    const reference = schema.$ref ?? schema.allOf?.[0]?.$ref;
    this.schema = { ...own(named, reference?.split("/").at(-1) ?? ""), ...schema };
    this.#named = named;
  }

  field(name: string): Shape {
    const { properties, additionalProperties: other } = this.schema;
    return new Shape(own(properties, name) ?? (typeof other === "object" ? other : {}), this.#named);
  }

  get item(): Shape {
    return new Shape(this.schema.items, this.#named);
  }

  /** Undefined if some key has neither a value nor a default. */
  keyOf(item: Json, names: string[]): ItemStep | undefined {
    if (!isJsonObject(item)) return undefined;
    const values = names.map((name) => [name, own(item, name) ?? this.item.field(name).schema.default] as const);
    return values.some(([, value]) => value === undefined)
      ? undefined
      : { key: Object.fromEntries(values) as JsonObject };
  }

  /**
   * An address for each item, or undefined if the list is one value. A list that declares no keys, such as a
   * ServiceAccount's `imagePullSecrets`, goes by `name` if that tells its items apart.
   */
  stepsOf(list: Json[]): ItemStep[] | undefined {
    const names = this.schema["x-kubernetes-list-map-keys"] ?? [this.schema["x-kubernetes-patch-merge-key"] ?? "name"];
    const isSet = this.schema["x-kubernetes-list-type"] === "set";
    const steps = list.flatMap((item) => (isSet ? { member: item } : (this.keyOf(item, names) ?? [])));
    return new Set(steps.map(canonicalJson)).size === list.length ? steps : undefined;
  }

  /** Writes out the keys that items leave to a default, such as a port's protocol, so that addresses find them. */
  withKeys(value: Json): Json {
    if (isJsonObject(value)) {
      return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, this.field(name).withKeys(item)]));
    }
    if (!Array.isArray(value)) return value;
    const names = this.schema["x-kubernetes-list-map-keys"];
    return value.map((item) => {
      const step = names && this.keyOf(item, names);
      return this.item.withKeys(step && "key" in step ? { ...(item as JsonObject), ...step.key } : item);
    });
  }
}
