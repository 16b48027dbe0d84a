// A patch or a manifest, laid over an object.
import { FleetError } from "../../lib/model/errors.ts";
import { fieldAt, isSameValue, pathText, type FieldPath } from "../../lib/model/fields.ts";
import { isJsonObject, mergePatch, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import { compare } from "./compare.ts";
import { applyOperation, tokensOf, type Operation } from "./json-patch.ts";
import { isDirective, merge, type MergeStyle } from "./merge.ts";
import { isWithin, withField } from "./paths.ts";
import type { Shape } from "./shape.ts";

export type Edit = { style: MergeStyle | "merge"; body: JsonObject } | { style: "json"; body: Operation[] };

export interface Edited {
  object: JsonObject;
  /** The fields that the edit names, which include those that had the value already. */
  named: FieldPath[];
}

const IDENTITY: FieldPath[] = [["apiVersion"], ["kind"], ["metadata", "name"], ["metadata", "namespace"]];
const BOOKKEEPING = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/** Without what the API server keeps for itself, which a manifest saved from `kubectl get` still has. */
export function contentOf(object: JsonObject): JsonObject {
  return BOOKKEEPING.reduce((rest, name) => withField(rest, ["metadata", name], undefined), object);
}

export function applyEdit(base: JsonObject, edit: Edit, shape: Shape): Edited {
  const stored = (object: JsonObject): JsonObject =>
    contentOf(base.apiVersion === "v1" && base.kind === "Secret" ? withoutStringData(object) : object);
  const said = (body: JsonObject): JsonObject =>
    stored(edit.style === "apply" ? (withoutBlanks(body, shape) as JsonObject) : body);
  const edited =
    edit.style === "json"
      ? applyOperations(base, edit.body, shape)
      : applyMerge(base, said(edit.body), edit.style, shape);
  const object = shape.withKeys(stored(edited.object)) as JsonObject;
  const moved = IDENTITY.find((path) => !isSameValue(fieldAt(base, path), fieldAt(object, path)));
  if (moved) throw new FleetError("invalid", `The patch has another ${pathText(moved)} than its target. Leave it out.`);
  const isIdentity = (path: FieldPath): boolean => IDENTITY.some((field) => isWithin(field, path));
  return { object, named: edited.named.filter((path) => !isKeyField(path) && !isIdentity(path)) };
}

function applyMerge(base: JsonObject, body: JsonObject, style: MergeStyle | "merge", shape: Shape): Edited {
  const directives = compare(undefined, body, shape).fields.filter((path) =>
    path.some((step) => typeof step === "string" && isDirective(step)),
  );
  if (style === "merge" && directives[0]) {
    const cause = "is a directive of strategic merge, which custom resources and the type merge do not have";
    throw new FleetError("invalid", `${pathText(directives[0])} ${cause}. Use null, or a JSON patch.`);
  }
  const object = style === "merge" ? mergePatch(base, body) : ((merge(base, body, shape, style) ?? {}) as JsonObject);
  const given = shape.withKeys(body);
  const isInForce = (path: FieldPath): boolean => isSameValue(fieldAt(object, path), fieldAt(given, path) ?? undefined);
  return { object, named: compare(undefined, given, shape).fields.filter(isInForce) };
}

/** A template leaves `annotations:` or `env:` with nothing after it, and does not mean to remove those of others. */
function withoutBlanks(value: Json, shape: Shape): Json {
  if (Array.isArray(value)) return value.map((item) => withoutBlanks(item, shape.item));
  if (!isJsonObject(value)) return value;
  const said = Object.entries(value).filter(([name, item]) => item !== null || !shape.field(name).isShared);
  return Object.fromEntries(said.map(([name, item]) => [name, withoutBlanks(item, shape.field(name))]));
}

function applyOperations(base: JsonObject, operations: Operation[], shape: Shape): Edited {
  const edited: Edited = { object: base, named: [] };
  for (const operation of operations) {
    edited.object = applyOperation(edited.object, operation);
    if (operation.op !== "add" && operation.op !== "replace") continue;
    edited.named.push(...fieldsUnder(edited.object, tokensOf(operation.path), shape));
  }
  return { ...edited, named: edited.named.filter((path) => path[0] !== "stringData") };
}

function fieldsUnder(value: Json | undefined, [token, ...rest]: string[], shape: Shape): FieldPath[] {
  if (token === undefined) return compare(undefined, value, shape).fields;
  if (isJsonObject(value))
    return fieldsUnder(own(value, token), rest, shape.field(token)).map((path) => [token, ...path]);
  if (!Array.isArray(value)) return [[]];
  const index = token === "-" ? value.length - 1 : Number(token);
  const step = shape.stepsOf(value)?.[index];
  return step ? fieldsUnder(value[index], rest, shape.item).map((path) => [step, ...path]) : [[]];
}

/** A patch names an item's key only to find the item, as may any other patch. */
function isKeyField(path: FieldPath): boolean {
  const [item, name] = path.slice(-2);
  return typeof item === "object" && "key" in item && typeof name === "string" && Object.hasOwn(item.key, name);
}

/** The API server moves `stringData` into `data`, and never returns it. */
function withoutStringData({ stringData, ...secret }: JsonObject): JsonObject {
  if (stringData === undefined || stringData === null) return secret;
  if (!isJsonObject(stringData)) throw new FleetError("invalid", "stringData must be a map of texts.");
  return Object.entries(stringData).reduce((result, [name, text]) => {
    if (text !== null && typeof text !== "string") {
      throw new FleetError("invalid", `${pathText(["stringData", name])} must be text. Put it in quotes.`);
    }
    return withField(result, ["data", name], text && Buffer.from(text).toString("base64"));
  }, secret);
}
