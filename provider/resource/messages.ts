// What a user is told about an object, with none of its secrets.
import { KubeError } from "../../lib/kube/client.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { fieldAt, pathText, type FieldPath } from "../../lib/model/fields.ts";
import type { Json } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { nameOf } from "../cluster/target.ts";
import { compare } from "../fields/compare.ts";
import { contentOf } from "../fields/edit.ts";
import type { Shape } from "../fields/shape.ts";
import type { Outcome } from "./write.ts";

const HIDDEN = "[secret]";
const MAX_VALUE_LENGTH = 500;
/** Hiding a shorter text wherever it occurs would garble a message. The API's own quotes are hidden at any length. */
const MIN_SECRET_LENGTH = 4;
const QUOTED = String.raw`"(?:\\.|[^"\\])*"`;
/** The API server's refusal of a malformed patch quotes the whole patched object. */
const WHOLE_OBJECT = new RegExp(String.raw`^.*? is invalid: patch: Invalid value: ${QUOTED}: `, "s");
const QUOTED_VALUE = new RegExp(String.raw`(?<= value: |Not found: )(?:${QUOTED}|[^\s"]*[{[].*[}\]]|[^\s:,]+)`, "gs");

export function describeChanges(ref: ObjectRef, { before, after, isSecret }: Outcome, shape: Shape): string {
  if (!before) return `${nameOf(ref)} will be created.`;
  const paths = compare(contentOf(before), contentOf(after), shape).fields;
  if (paths.length === 0) return `${nameOf(ref)} has these values already.`;
  const shown = (value: Json | undefined): string => {
    if (value === undefined) return "(absent)";
    const text = isSecret ? HIDDEN : JSON.stringify(value);
    return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}...` : text;
  };
  const lines = paths.flatMap((path) => {
    const [old, next] = [fieldAt(before, path), fieldAt(after, path)];
    const changed = isSecret ? [] : changedLines(old, next);
    return changed.length > 0
      ? [`${pathText(path)}:`, ...changed]
      : `${pathText(path)}: ${shown(old)} => ${shown(next)}`;
  });
  return [`${nameOf(ref)} will change:`, ...lines].join("\n  ");
}

/** Of a file in a ConfigMap, and the like. */
function changedLines(before: Json | undefined, after: Json | undefined): string[] {
  if (typeof before !== "string" || typeof after !== "string" || !before.trim().includes("\n")) return [];
  const [old, next] = [new Set(before.split("\n")), new Set(after.split("\n"))];
  return [
    ...[...old.difference(next)].map((line) => `  - ${line}`),
    ...[...next.difference(old)].map((line) => `  + ${line}`),
  ];
}

export function describeLeftAlone(ref: ObjectRef, paths: FieldPath[]): string {
  return `Someone else has changed these fields of ${nameOf(ref)}, or now applies them too, so they are not restored: ${paths.map(pathText).join(", ")}.`;
}

/** A refusal of the API server, with its fix. `secrets` is given if the object's values may not be shown. */
export function explained(error: unknown, doing: string, ref: ObjectRef, secrets?: string[]): unknown {
  if (!(error instanceof KubeError)) return error;
  let cause = error.message.replace(WHOLE_OBJECT, "").replace(/\.$/, "");
  if (secrets) {
    const texts = secrets.filter((text) => text.length >= MIN_SECRET_LENGTH && !Object.values(ref).includes(text));
    const forms = texts.flatMap((text) => [
      text,
      JSON.stringify(text).slice(1, -1),
      Buffer.from(text).toString("base64"),
    ]);
    // An immutable pod's refusal goes on with a diff of its spec.
    cause = (cause.split("\n")[0] ?? "").replace(QUOTED_VALUE, HIDDEN);
    for (const text of forms.sort((a, b) => b.length - a.length)) cause = cause.replaceAll(text, HIDDEN);
  }
  return new FleetError("failed", `Cannot ${doing} ${nameOf(ref)}: ${cause}.${fixFor(error, doing)}`);
}

function fixFor({ status, message }: KubeError, doing: string): string {
  const [, verb, resource] = / cannot (\w+) resource "([^"]+)"/.exec(message) ?? [];
  if (status === 403 && verb && resource) return ` Grant that user ${verb} on ${resource}.`;
  if (status === 401) return " Renew the credentials in the provider's kubeconfig.";
  if (status === 404 && message.startsWith("namespaces ")) return " Create the namespace first, and depend on it.";
  if (doing === "restore" && status === 422)
    return " Put that right, or set retainOnDelete to leave the object as it is.";
  if (doing === "apply" && /immutable|may not change/.test(message)) {
    return " An object that this resource created can be made anew with replaceOnChanges and deleteBeforeReplace.";
  }
  return "";
}
