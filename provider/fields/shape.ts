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

  /** Whether it is a map or a list to which each owner may add entries of its own. */
  get isShared(): boolean {
    const { additionalProperties, "x-kubernetes-map-type": map, "x-kubernetes-list-type": list } = this.schema;
    return list === "map" || list === "set" || (Boolean(additionalProperties) && map !== "atomic");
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
   * ServiceAccount's `imagePullSecrets`, goes by `name` and any `namespace`, if those tell its items apart.
   */
  stepsOf(list: Json[]): ItemStep[] | undefined {
    const mergeKey = this.schema["x-kubernetes-patch-merge-key"];
    const declared = this.schema["x-kubernetes-list-map-keys"] ?? (mergeKey === undefined ? undefined : [mergeKey]);
    const stepsBy = (names: string[]): (ItemStep | undefined)[] => list.map((item) => this.keyOf(item, names));
    if (this.schema["x-kubernetes-list-type"] === "set") return ifDistinct(list.map((member) => ({ member })));
    if (declared) return ifDistinct(stepsBy(declared));
    const [short, long] = [stepsBy(["name"]), stepsBy(["name", "namespace"])];
    // The address of an item with no namespace would also find its namesakes that have one.
    const namespaced = new Set(short.filter((_, index) => long[index]).map(canonicalJson));
    return ifDistinct(
      short.map((step, index) => long[index] ?? (namespaced.has(canonicalJson(step)) ? undefined : step)),
    );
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

function ifDistinct(steps: (ItemStep | undefined)[]): ItemStep[] | undefined {
  const known = steps.filter((step) => step !== undefined);
  return new Set(known.map(canonicalJson)).size === steps.length ? known : undefined;
}
