// The inputs of both resources, read into one form.
import * as z from "zod";
import { parseWaitRule, type WaitRule } from "../../lib/kube/wait-rules.ts";
import { parseDurationMs } from "../../lib/model/duration.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { isJsonObject, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import { OBJECT_APPLY_TYPE, OBJECT_PATCH_TYPE, type ObjectRef } from "../../lib/model/object-changes.ts";
import { formatPath, type Path } from "../../lib/model/problem.ts";
import { check, dnsLabel, duration, fields } from "../../lib/model/schema.ts";
import type { Edit } from "../fields/edit.ts";
import { hasSecret, hasUnknown, isSecret, isUnknown, revealed, secret } from "../plugin/values.ts";
import { readOperations } from "./operations.ts";
import { parseYamlText } from "./yaml-text.ts";

const DEFAULT_TIMEOUT = "10m";
const DEFAULT_TARGET_TIMEOUT = "5m";
/** An apply waits only for its kind, whose definition may have been created a moment ago. */
const KIND_TIMEOUT = "1m";

export interface Inputs {
  isApply: boolean;
  /** With the namespace as it is given. Absent while it is unknown. */
  target?: ObjectRef;
  /** Absent while it is unknown. */
  edit?: Edit;
  /** Whether the object's values may not be shown. */
  isSecret: boolean;
  /** Absent: do not wait. */
  waitFor?: WaitRule[];
  timeoutMs: number;
  targetTimeoutMs: number;
}

const kindFields = {
  apiVersion: z.string().regex(/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/, "expected a version such as v1 or apps/v1."),
  kind: z.string().min(1),
};
const nameFields = {
  name: z.string().regex(/^(?!\.\.?$)[^/%]+$/, 'expected a name, with no "/". A namespace has a field of its own.'),
  namespace: z.preprocess((value) => (value === "" ? undefined : value), dnsLabel.nullish()),
};
const targetSchema = fields({ ...kindFields, ...nameFields });
const headSchema = z.object({ ...kindFields, metadata: z.object(nameFields) });

const present = z.unknown().refine((value) => value !== undefined, "this field is required.");
const waiting = {
  waitFor: z.union([z.string(), z.array(z.string())], "expected a rule, or a list of rules.").optional(),
  skipAwait: z.boolean().optional(),
  timeout: duration.optional(),
};
const patchOptions = {
  type: z.enum(["strategic", "merge", "json"]).optional(),
  targetTimeout: z.union([z.literal(["0", "0s"]), duration], "expected a duration such as 90s or 1h30m.").optional(),
};
const patchSchema = fields({ target: present, patch: present, ...patchOptions, ...waiting });
const applySchema = fields({ manifest: present, ...waiting });
const CONTENT = ["target", "patch", "manifest"];

/** Throws a FleetError that says what is wrong with them, as far as they are known. */
export function readInputs(urn: string, given: JsonObject): Inputs {
  const isApply = isApplyUrn(urn);
  const all = revealed(given) as JsonObject;
  const isUsable = ([name, value]: [string, Json]): boolean =>
    value !== null && !name.startsWith("__") && (CONTENT.includes(name) || !hasUnknown(value));
  const known = Object.fromEntries(Object.entries(all).filter(isUsable));
  const options: Partial<z.infer<typeof patchSchema>> = isApply ? valid(applySchema, known) : valid(patchSchema, known);
  const { target, edit } = isApply ? readManifest(all.manifest) : readPatch(all, options.type);
  const waitFor = [options.waitFor ?? []].flat().map(parseWaitRule);
  const targetTimeout = isApply ? KIND_TIMEOUT : (options.targetTimeout ?? DEFAULT_TARGET_TIMEOUT);
  return {
    isApply,
    target,
    edit,
    isSecret: hasSecret(given.patch ?? given.manifest) || isSecretKind(target),
    waitFor: options.skipAwait ? undefined : waitFor,
    timeoutMs: parseDurationMs(options.timeout ?? DEFAULT_TIMEOUT) ?? 0,
    targetTimeoutMs: parseDurationMs(targetTimeout) ?? 0,
  };
}

/** What the engine is to show and keep: a Secret's values are secret, even if the program did not say so. */
export function checkedInputs(urn: string, given: JsonObject): JsonObject {
  const { isApply } = readInputs(urn, given);
  const name = isApply ? "manifest" : "patch";
  const content = given[name] ?? null;
  const head = revealed((isApply ? content : given.target) ?? null);
  // Its name may still be unknown.
  const kind = typeof head === "string" && !isUnknown(head) ? parseYamlText(name, head) : head;
  if (!isJsonObject(kind) || !isSecretKind(kind) || isSecret(content)) return given;
  if (!isApply || !isJsonObject(content)) return { ...given, [name]: secret(content) };
  // The agent reads which object it is from the rest. kubectl copies the data into an annotation.
  const hidden = (holder: JsonObject, keys: string[]): JsonObject =>
    Object.fromEntries(Object.entries(holder).map(([key, value]) => [key, keys.includes(key) ? secret(value) : value]));
  const metadata = isJsonObject(content.metadata) ? { metadata: hidden(content.metadata, ["annotations"]) } : undefined;
  return { ...given, manifest: { ...hidden(content, ["data", "stringData"]), ...metadata } };
}

export function isApplyUrn(urn: string): boolean {
  const type = urn.split("::")[2]?.split("$").at(-1) ?? "";
  if (type === OBJECT_APPLY_TYPE || type === OBJECT_PATCH_TYPE) return type === OBJECT_APPLY_TYPE;
  throw new FleetError("invalid", `There is no type ${type}. Known: ${OBJECT_PATCH_TYPE}, ${OBJECT_APPLY_TYPE}.`);
}

function isSecretKind(head: { apiVersion?: Json; kind?: Json } | undefined): boolean {
  return head?.apiVersion === "v1" && head.kind === "Secret";
}

function readPatch(
  all: JsonObject,
  type: Exclude<Edit["style"], "apply"> | undefined,
): Pick<Inputs, "target" | "edit"> {
  const target = hasUnknown(all.target) ? undefined : refOf(valid(targetSchema, all.target, ["target"]));
  if (hasUnknown(all.patch) || hasUnknown(all.type)) return { target };
  const body = typeof all.patch === "string" ? parseYamlText("patch", all.patch) : all.patch;
  const style = type ?? (Array.isArray(body) ? "json" : "strategic");
  if (style === "json") return { target, edit: { style, body: readOperations(body) } };
  if (isJsonObject(body)) return { target, edit: { style, body } };
  const fix = Array.isArray(body) ? 'A list of operations has the type "json".' : "For a file, give its text.";
  throw new FleetError("invalid", `patch must be a map, or the YAML text of one. ${fix}`);
}

function readManifest(given: Json | undefined): Pick<Inputs, "target" | "edit"> {
  if (isUnknown(given)) return {};
  const manifest = typeof given === "string" ? parseYamlText("manifest", given) : given;
  if (!isJsonObject(manifest) || manifest.kind === "List") {
    const fix = "For a file, give its text. For several objects, make a resource for each.";
    throw new FleetError("invalid", `manifest must be one object, or the YAML text of one. ${fix}`);
  }
  const naming = [["apiVersion"], ["kind"], ["metadata"], ["metadata", "name"], ["metadata", "namespace"]];
  if (naming.some((path) => isUnknown(valueAt(manifest, path)))) return {};
  const { metadata, ...kind } = valid(headSchema, manifest, ["manifest"]);
  // One that was saved from a cluster has a status. The namespace is the target's, which may be a default or none.
  const { status, ...body } = manifest;
  const { namespace, ...rest } = manifest.metadata as JsonObject;
  const edit: Edit = { style: "apply", body: { ...body, metadata: rest } };
  return { target: refOf({ ...kind, ...metadata }), edit: hasUnknown(manifest) ? undefined : edit };
}

function refOf({ apiVersion, kind, namespace, name }: z.infer<typeof targetSchema>): ObjectRef {
  return { apiVersion, kind, namespace: namespace ?? undefined, name };
}

function valid<T>(schema: z.ZodType<T>, input: unknown, base: Path = []): T {
  const { value, problems } = check(schema, input);
  if (!problems) return value;
  const lines = problems.map(({ path, message }) => `${formatPath([...base, ...path])}: ${message}`);
  throw new FleetError("invalid", lines.join("\n"));
}
