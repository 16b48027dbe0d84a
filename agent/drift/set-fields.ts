// Which fields a manifest sets, and what the API server has made of them. Pure.
import { fieldAt, isItemOf, isSameValue, type Field, type FieldPath, type FieldStep } from "../../lib/model/fields.ts";
import { isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import { coversAll, patternsAt, type Pattern } from "./ignore-changes.ts";
import { isAtomic, itemSteps, sharesAt, sharesOf, type Share } from "./managed-fields.ts";

const SET_METADATA = ["labels", "annotations", "finalizers", "ownerReferences"];

export interface SetField extends Field {
  /** The parts of the value that `ignoreChanges` names. */
  except?: Pattern[];
}

export interface Written {
  manifest: JsonObject;
  /** The object as it was read after the write, which may be minutes after. */
  stored: JsonObject | undefined;
  ignored: Pattern[];
  isOwnManager: (manager: string) => boolean;
  isSecret: (text: string) => boolean;
}

interface Spot {
  path: FieldPath;
  given: Json;
  stored: Json | undefined;
  shares: Share[];
  ignored: Pattern[];
  /** It is within an object or an item that someone has removed since the write. */
  isLost: boolean;
}

type ItemStep = Exclude<FieldStep, string>;
type Typed = Partial<Record<"apiVersion" | "kind", Json>>;

export function setFields(written: Written): SetField[] {
  const { manifest, stored, ignored } = written;
  const given = bodyOf(isSecretKind(manifest) ? withEncodedData(manifest) : manifest);
  const top = { path: [], given, stored, shares: sharesOf(stored), ignored: asStored(manifest, ignored) };
  return fieldsAt({ ...top, isLost: !stored }, written);
}

/** A Secret's `stringData` is stored as its `data`. */
export function asStored(object: Typed, ignored: Pattern[]): Pattern[] {
  const encoded = isSecretKind(object) ? patternsAt(ignored, "stringData").map((rest) => ["data", ...rest]) : [];
  return [...ignored, ...encoded];
}

function isSecretKind({ apiVersion, kind }: Typed): boolean {
  return apiVersion === "v1" && kind === "Secret";
}

function fieldsAt(spot: Spot, written: Written): SetField[] {
  const { path, given, stored, shares } = spot;
  if (coversAll(spot.ignored) || setsNothing(spot)) return [];
  const below = (step: FieldStep, index: string | number, item: Json): SetField[] => {
    const found = fieldAt(stored, [step]);
    const inner = sharesAt(shares, step);
    // An item that a webhook drops from the write is still listed as the writer's.
    const isRemoved = found === undefined && !inner.some(({ manager }) => written.isOwnManager(manager));
    const isLost = spot.isLost || (typeof step !== "string" && isRemoved);
    const rest = { shares: inner, ignored: patternsAt(spot.ignored, index), isLost };
    return fieldsAt({ path: [...path, step], given: item, stored: found, ...rest }, written);
  };
  if (isJsonObject(given) && (path.length === 0 || !isAtomic(shares))) {
    return Object.entries(given).flatMap(([key, item]) => below(key, key, item));
  }
  const steps = Array.isArray(given) ? stepsTo(given, itemSteps(shares)) : undefined;
  // A path is shown, so a list whose keys are secret is followed as a whole.
  if (Array.isArray(given) && steps && !steps.some((step) => textsIn(step).some(written.isSecret))) {
    return steps.flatMap((step, index) => below(step, index, given[index] ?? null));
  }
  // What the server has normalized is still the writer's. What another manager has taken was changed after the write.
  const isTaken = shares.length > 0 && !shares.some(({ manager }) => written.isOwnManager(manager));
  const value = spot.isLost || (isTaken && !isSameValue(given, stored)) ? given : stored;
  return [{ path, value, ...(spot.ignored.length > 0 && { except: spot.ignored }) }];
}

/** Charts are full of empty values, which others then fill. An empty selector does say something: it selects all. */
function setsNothing({ path, given, stored }: Spot): boolean {
  const isBlank = (value: Json): boolean =>
    value === null || (typeof value === "object" && Object.values(value).every(isBlank));
  const last = path.at(-1);
  if (given === "") return stored !== "";
  if (typeof last === "string" && /selector$/i.test(last) && isSameValue(given, stored)) return false;
  return Array.isArray(given) ? given.length === 0 : isBlank(given);
}

/** One for each item, or undefined if they have no keys. A key's field may be a default, as a port's protocol is. */
function stepsTo(items: Json[], known: ItemStep[]): ItemStep[] | undefined {
  const [sample] = known;
  if (!sample) return undefined;
  if ("member" in sample) return items.map((member) => ({ member }));
  const unclaimed = known.filter((step) => !items.some((item) => isItemOf(step, item)));
  return items.map((item) => {
    const given = Object.keys(sample.key).flatMap((name): [string, Json][] => {
      const value = isJsonObject(item) ? own(item, name) : undefined;
      return value === undefined ? [] : [[name, value]];
    });
    const partial = { key: Object.fromEntries(given) };
    const defaulted = unclaimed.find((step) => "key" in step && isItemOf(partial, step.key));
    return known.find((step) => isItemOf(step, item)) ?? defaulted ?? partial;
  });
}

function textsIn(step: ItemStep): string[] {
  return ("key" in step ? Object.values(step.key) : [step.member]).filter((value) => typeof value === "string");
}

function bodyOf({ apiVersion, kind, status, metadata, ...rest }: JsonObject): JsonObject {
  const kept = Object.entries(isJsonObject(metadata) ? metadata : {}).filter(([key]) => SET_METADATA.includes(key));
  return { metadata: Object.fromEntries(kept), ...rest };
}

function withEncodedData({ stringData, data, ...rest }: JsonObject): JsonObject {
  const encoded = Object.entries(isJsonObject(stringData) ? stringData : {}).map(([key, text]): [string, Json] => [
    key,
    typeof text === "string" ? Buffer.from(text).toString("base64") : null,
  ]);
  return { ...rest, data: { ...(isJsonObject(data) && data), ...Object.fromEntries(encoded) } };
}
