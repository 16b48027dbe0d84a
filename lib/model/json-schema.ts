// The manifests as a JSON Schema, for editors. It never refuses what `apply` takes, and `apply` checks more.
import * as z from "zod";
import { API_VERSION, customerManifest, setManifest } from "./manifests.ts";
import { programManifest, PULUMI_API_VERSIONS, stackManifest } from "./pulumi-objects.ts";
import { filledTemplate, stackSpec } from "./template.ts";

type Schema = z.core.JSONSchema.JSONSchema;

const NULL: Schema = { type: "null" };
const PLACEHOLDER: Schema = { type: "string", pattern: "\\$\\{" };
/** To the operator these are an absent field. */
const ZERO_VALUES: Schema[] = [NULL, { const: "" }, { type: "number" }];

export function manifestsJsonSchema(): Schema {
  const template = { $ref: "#/definitions/template" };
  const kinds: Record<string, Schema> = {
    Customer: schemaOf(customerManifest),
    StackSet: replaceAt(
      replaceAt(schemaOf(setManifest), ["spec", "template"], template),
      ["spec", "overrides", "template"],
      template,
    ),
    Stack: replaceAt(schemaOf(stackManifest), ["spec"], loosened(schemaOf(stackSpec), ZERO_VALUES)),
    Program: schemaOf(programManifest),
  };
  const when = (field: string, values: readonly string[]): Schema => ({
    type: "object",
    required: [field],
    properties: { [field]: { enum: [...values] } },
  });
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "stackfleet manifests",
    allOf: [
      // Objects of other APIs may lie beside them.
      { if: when("apiVersion", [API_VERSION, ...PULUMI_API_VERSIONS]), then: when("kind", Object.keys(kinds)) },
      ...Object.entries(kinds).map(([kind, then]) => ({ if: when("kind", [kind]), then })),
    ],
    definitions: { template: loosened(schemaOf(filledTemplate), [PLACEHOLDER, NULL]) },
  };
}

function schemaOf(type: z.ZodType): Schema {
  const { $schema, ...schema } = z.toJSONSchema(type, { target: "draft-7", io: "input", unrepresentable: "any" });
  return JSON.parse(
    JSON.stringify(schema, (key, value: unknown) => (isUnportable(key, value) ? undefined : value)),
  ) as Schema;
}

/** Formats are zod's own. Validators compile patterns with different flags, and only some know Unicode properties. */
function isUnportable(key: string, value: unknown): boolean {
  if (typeof value !== "string") return false;
  return key === "format" || (key === "pattern" && /\\[pP]\{|\\0/.test(value));
}

/** `path` names fields, and goes through lists. */
function replaceAt(schema: Schema, path: string[], replacement: Schema): Schema {
  const [field, ...rest] = path;
  if (field === undefined) return { description: schema.description, ...replacement };
  if (schema.items) return { ...schema, items: replaceAt(schema.items as Schema, path, replacement) };
  const replaced = replaceAt(schema.properties?.[field] as Schema, rest, replacement);
  return { ...schema, properties: { ...schema.properties, [field]: replaced } };
}

/** Lets one of `others` stand for any value within, and requires no field, since another layer may give it. */
function loosened({ required, propertyNames, ...schema }: Schema, others: Schema[]): Schema {
  const within = (inner: unknown): Schema => {
    // Outside the alternatives, an editor shows it before the field has a value.
    const { description, ...rest } = inner as Schema;
    return { description, anyOf: [loosened(rest, others), ...others] };
  };
  const { properties, additionalProperties, items } = schema;
  return {
    ...schema,
    ...(properties && {
      properties: Object.fromEntries(Object.entries(properties).map(([name, inner]) => [name, within(inner)])),
    }),
    ...(typeof additionalProperties === "object" && { additionalProperties: within(additionalProperties) }),
    ...(items && { items: within(items) }),
  };
}
