// Whether a resource needs an update or a replacement. It asks no cluster: a refresh has put what that says in the state.
import { isSameValue, keyText, pathText } from "../../lib/model/fields.ts";
import { isJsonObject, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import { ignoredBy } from "../inputs/ignored.ts";
import { readInputs } from "../inputs/inputs.ts";
import { hasSecret, isSecret, isUnknown, revealed } from "../plugin/values.ts";
import { groupOf, stateOf } from "./state.ts";

export interface DiffQuestion {
  urn: string;
  olds: JsonObject;
  oldInputs: JsonObject;
  inputs: JsonObject;
  ignoreChanges: string[];
  defaultNamespace: () => Promise<string>;
}

interface PropertyChange {
  name: string;
  /** The name, and what within it differs. `replaceOnChanges` is matched against this. */
  path: string;
  kind: "ADD" | "DELETE" | "UPDATE";
  isInput: boolean;
}

export interface ResourceDiff {
  isChanged: boolean;
  properties: PropertyChange[];
  /** The input that causes a replacement. */
  replacedBy?: string;
  deletesFirst: boolean;
}

export async function diffResource(question: DiffQuestion): Promise<ResourceDiff> {
  const { urn, oldInputs, inputs } = question;
  const { target: old, record, fields, drift = {}, unfinished = false } = stateOf(question.olds);
  const { target, edit, isApply } = readInputs(urn, inputs);
  const naming = isApply ? "manifest" : "target";

  // A manifest that is wholly unknown is most likely text with an output in it, about the same object.
  const isMoved = target
    ? !isSameValue([groupOf(old), old.kind, old.name], [groupOf(target), target.kind, target.name]) ||
      (old.namespace !== undefined && old.namespace !== (target.namespace ?? (await question.defaultNamespace())))
    : !isUnknown(revealed(inputs.manifest ?? null));
  // The recorded fields may have other names in another version, so they are restored in their own.
  const deletesFirst = !isMoved && !record.created && target !== undefined && target.apiVersion !== old.apiVersion;
  const replacedBy = isMoved || deletesFirst ? naming : undefined;

  const properties = [...new Set([...Object.keys(oldInputs), ...Object.keys(inputs)])].flatMap(
    (name): PropertyChange[] => {
      const [before = null, after = null] = [oldInputs[name], inputs[name]];
      const isSame = isSameValue(revealed(before), revealed(after)) && hasSecret(before) === hasSecret(after);
      if (name.startsWith("__") || (isSame && name !== replacedBy)) return [];
      const changes =
        name === replacedBy
          ? [{ path: name, kind: "UPDATE" as const }]
          : changesAt(name, before ?? undefined, after ?? undefined);
      return changes.map((change) => ({ ...change, name, isInput: true }));
    },
  );
  const isIgnored = ignoredBy(question.ignoreChanges, edit);
  if (fields.some(({ path }) => Object.hasOwn(drift, pathText(path)) && !isIgnored(path))) {
    properties.push({ name: "drift", path: "drift", kind: "DELETE", isInput: false });
  }
  // After a rename the record must follow, or a new resource of the old name would take it for its own.
  return { isChanged: properties.length > 0 || unfinished || record.urn !== urn, properties, replacedBy, deletesFirst };
}

/** A secret is one value, and so is a list whose length changes. */
function changesAt(
  path: string,
  before: Json | undefined,
  after: Json | undefined,
): Pick<PropertyChange, "path" | "kind">[] {
  if (isSameValue(before, after)) return [];
  if (isJsonObject(before) && isJsonObject(after) && !isSecret(before) && !isSecret(after)) {
    return Object.keys({ ...before, ...after }).flatMap((key) =>
      changesAt(path + keyText(key), valueAt(before, [key]), valueAt(after, [key])),
    );
  }
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return after.flatMap((item, index) => changesAt(`${path}[${index}]`, before[index], item));
  }
  return [{ path, kind: before === undefined ? "ADD" : after === undefined ? "DELETE" : "UPDATE" }];
}
