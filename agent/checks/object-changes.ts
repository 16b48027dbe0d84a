// ObjectPatch and ObjectApply, as a state and the engine's events show them.
import { parse } from "yaml";
import { isJsonObject, type JsonObject } from "../../lib/model/json.ts";
import { OBJECT_APPLY_TYPE, OBJECT_PATCH_TYPE, type ObjectRef } from "../../lib/model/object-changes.ts";
import { knownText, type StateResource } from "../run/resources.ts";

export function isObjectChange({ type }: Pick<StateResource, "type">): boolean {
  return type === OBJECT_PATCH_TYPE || type === OBJECT_APPLY_TYPE;
}

/** Its delete gives fields back, and leaves the object where it is. */
export function onlyRestores(resource: StateResource): boolean {
  return isObjectChange(resource) && resource.outputs?.created !== true;
}

/** The object that it changes. Until the provider has answered, only its inputs tell, and without a default namespace. */
export function targetOf(resource: StateResource): (ObjectRef & { uid?: string }) | undefined {
  if (!isObjectChange(resource)) return undefined;
  const { inputs, outputs } = resource;
  const target = refIn(outputs?.target) ?? refIn(inputs?.target) ?? refIn(headOf(inputs?.manifest));
  return target && { ...target, uid: knownText(outputs?.uid) };
}

function refIn(fields: unknown): ObjectRef | undefined {
  if (!isJsonObject(fields)) return undefined;
  const [apiVersion, kind, name] = [fields.apiVersion, fields.kind, fields.name].map(knownText);
  return apiVersion && kind && name ? { apiVersion, kind, namespace: knownText(fields.namespace), name } : undefined;
}

function headOf(manifest: unknown): JsonObject | undefined {
  try {
    const object: unknown = typeof manifest === "string" ? parse(manifest, { logLevel: "error" }) : manifest;
    return isJsonObject(object) && isJsonObject(object.metadata) ? { ...object, ...object.metadata } : undefined;
  } catch {
    return undefined;
  }
}
