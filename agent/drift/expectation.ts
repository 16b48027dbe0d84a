// What one resource expects of one object, and how a live object differs from that. Pure.
import type { Finding } from "../../lib/model/drift.ts";
import { fieldAt, isSameValue, pathText, type FieldPath } from "../../lib/model/fields.ts";
import { digestOf, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { withoutIgnored, type Pattern } from "./ignore-changes.ts";
import { managersOf } from "./managed-fields.ts";
import type { SetField } from "./set-fields.ts";

/** The field managers of ObjectPatch and ObjectApply. */
const PATCH_MANAGER = /^stackfleet/;

export interface ExpectedField {
  path: FieldPath;
  except?: Pattern[];
  digest: string;
}

export interface Expectation {
  urn: string;
  ref: ObjectRef;
  /** For people, and so with no secret in it. */
  label: string;
  /** Its fields win over those of the object's owner. */
  isPatch?: true;
  /** Of the Helm release that it is part of. */
  helmRevision?: number;
  /** Kubernetes itself deletes it. */
  mayVanish?: true;
  fields: ExpectedField[];
}

export type Difference = Omit<Finding, "since">;

export function expectedField({ path, except, value }: SetField, salt: string): ExpectedField {
  return { path, ...(except && { except }), digest: digestOfValue(value, except, salt) };
}

/** `patched` are the fields of this object that any stack's patches set. */
export function differences(
  { label: object, isPatch, mayVanish, fields }: Expectation,
  live: JsonObject | undefined,
  { salt, patched }: { salt: string; patched: FieldPath[] },
): Difference[] {
  if (!live || valueAt(live, ["metadata", "deletionTimestamp"]))
    return mayVanish ? [] : [{ object, change: "deleted" }];
  const found = new Map<string, Difference>();
  for (const { path, except, digest } of fields) {
    const value = fieldAt(live, path);
    if (digestOfValue(value, except, salt) === digest) continue;
    const [manager] = value === undefined ? [] : managersOf(live, path);
    // The manager also tells of a patch whose run is still under way, or whose stack is not watched.
    if (!isPatch && (PATCH_MANAGER.test(manager ?? "") || patched.some((other) => overlap(path, other)))) continue;
    const field = pathText(value === undefined ? missingPart(live, path) : path);
    found.set(field, {
      object,
      field,
      change: value === undefined ? "removed" : "changed",
      ...(manager && { manager }),
    });
  }
  return [...found.values()];
}

function digestOfValue(value: Json | undefined, except: Pattern[] | undefined, salt: string): string {
  return digestOf([salt, withoutIgnored(value, except ?? []) ?? null]).slice(0, 16);
}

/** An item that is gone is named once, and not by each of its fields. */
function missingPart(live: JsonObject, path: FieldPath): FieldPath {
  const at = path.findIndex((step, index) => typeof step !== "string" && !fieldAt(live, path.slice(0, index + 1)));
  return at < 0 ? path : path.slice(0, at + 1);
}

function overlap(a: FieldPath, b: FieldPath): boolean {
  return a.slice(0, b.length).every((step, index) => isSameValue(step, b[index]));
}
