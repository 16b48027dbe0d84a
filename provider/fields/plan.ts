// What an object should become. A create, an update and a destroy are one computation: take the earlier edit out, lay the
// new one (if any) over that, and put back what others have changed meanwhile.
import { fieldAt, isItemOf, isSameValue, type FieldPath, type FieldStep } from "../../lib/model/fields.ts";
import { isJsonObject, type Json, type JsonObject } from "../../lib/model/json.ts";
import { compare } from "./compare.ts";
import { applyEdit, type Edit } from "./edit.ts";
import { apartFrom, distinct, isItemPath, isSamePath, isWithin, outermost, touching, withField } from "./paths.ts";
import type { Shape } from "./shape.ts";

/** A missing `before` or `after` means that the field is absent. */
export interface Entry {
  path: FieldPath;
  before?: Json;
  after?: Json;
  /** Where an item was in its list. */
  index?: number;
  /** The API server's doing, such as a default. It is restored, but is not the edit's own. */
  isSideEffect?: boolean;
}

export interface Undo {
  /** After a write that was cut short, those of the new edit and then those of the old. */
  entries: Entry[];
  /** The maps, lists and items that the edit added. */
  parents: FieldPath[];
}

export const NOTHING: Undo = { entries: [], parents: [] };

export interface PlanOptions {
  /** Absent: restore. */
  edit?: Edit;
  shape: Shape;
  /** The fields whose changes by others stay, though the edit sets them. */
  isIgnored?: (path: FieldPath) => boolean;
  /** The fields that others hold by server-side apply. */
  applied?: FieldPath[];
}

export interface Plan {
  desired: JsonObject;
  /** What is not restored, since someone else has changed it. */
  leftAlone: FieldPath[];
  /** The record for the object as the API server stores it. */
  undoFor: (stored: JsonObject) => Undo;
}

/** The API server may refuse an exact result, so there are others to try. The best comes first. */
export function plans(live: JsonObject, undo: Undo, { edit, shape, isIgnored, applied = [] }: PlanOptions): Plan[] {
  const original = undone(live, undo);
  const { object: edited, named } = edit ? applyEdit(original, edit, shape) : { object: original, named: [] };
  const changedByOthers = [...foreignFields(live, undo, shape), ...contestedFields(live, undo, applied)];
  const ignored = changedByOthers.filter((path) => isIgnored?.(path));
  const wanted = outermost([...compare(original, edited, shape).fields, ...named]).filter(apartFrom(ignored));
  const dropped = undo.parents.filter((parent) => fieldAt(edited, parent) === undefined);
  const own = ownPaths(undo);
  const sideEffects = undo.entries.filter((entry) => edit && entry.isSideEffect).map(({ path }) => path);
  const generated = sideEffects.filter(apartFrom([...wanted, ...dropped.filter(touching(own))]));

  /** One of the `units` that others have changed stays whole, and so do the `spared` fields. */
  const planWith = (units: FieldPath[], spared: FieldPath[]): Plan => {
    const kept = outermost(
      changedByOthers.filter(apartFrom(wanted)).map((path) => units.find((unit) => isWithin(path, unit)) ?? path),
    );
    return {
      desired: [...kept, ...spared].reduce((object, path) => withCopy(object, live, path), edited),
      leftAlone: kept.filter(touching(own)).filter(apartFrom(ignored)),
      undoFor(stored) {
        const { fields, parents } = compare(original, stored, shape);
        const entryAt = (path: FieldPath): Entry => ({
          path,
          before: fieldAt(original, path),
          after: fieldAt(stored, path),
          index: indexIn(original, path),
        });
        const others = fields.filter((path) => path[0] !== "status").filter(apartFrom([...wanted, ...kept]));
        const entries = [
          ...wanted.map(entryAt),
          ...others.map((path) => ({ ...entryAt(path), isSideEffect: true })),
          ...undo.entries.filter(({ path }) => touching(ignored)(path)),
        ];
        // A map of the earlier edit that others have added to is still the edit's to remove, once it is empty.
        const earlier = undo.parents.filter((parent) => !isItemPath(parent)).filter(touching(wanted));
        const added = parents.filter((path) => path[0] !== "status" && !kept.some((outer) => isWithin(path, outer)));
        return { entries, parents: distinct([...earlier, ...added]) };
      },
    };
  };

  // What remains of an item without the edit's own fields would make no sense.
  const items = dropped.filter(isItemPath);
  const [exact, gentle] = [planWith(items, []), planWith(items, generated)];
  // What the API server generated should not be generated anew, unless a field that may have caused it is going.
  const preferred = own.some(apartFrom([...wanted, ...ignored])) ? [exact, gentle] : [gentle, exact];
  return [...preferred, planWith(dropped, generated)].filter(
    ({ desired }, index, all) => all.findIndex((other) => isSameValue(other.desired, desired)) === index,
  );
}

export function ownPaths({ entries }: Undo): FieldPath[] {
  return distinct(entries.filter((entry) => !entry.isSideEffect).map(({ path }) => path));
}

/** A record that is right whether or not the write from `earlier` to `pending` has taken place. */
export function spanning(live: JsonObject, earlier: Undo, pending: Undo = NOTHING): Undo {
  const written = pending.entries.filter(({ path, after }) => isSameValue(fieldAt(live, path), after));
  return { entries: [...written, ...earlier.entries], parents: distinct([...earlier.parents, ...pending.parents]) };
}

/** With the field as it is in `source`, and the whole item around it if `object` lacks that. */
function withCopy(object: JsonObject, source: JsonObject, field: FieldPath): JsonObject {
  const outer = field.map((_, index) => field.slice(0, index + 1));
  const path = outer.find((item) => isItemPath(item) && fieldAt(object, item) === undefined) ?? field;
  return withField(object, path, fieldAt(source, path), indexIn(source, path));
}

/** With every recorded field as it was, whoever has changed it since. */
function undone(live: JsonObject, { entries, parents }: Undo): JsonObject {
  const items = parents.filter(isItemPath);
  let object = items.reduce((rest, path) => withField(rest, path, undefined), live);
  // Removals first, and then items by ascending index, which brings each to its old place.
  const rank = ({ before, index }: Entry): number => (before === undefined ? -1 : (index ?? 0));
  for (const { path, before, index } of entries.toSorted((a, b) => rank(a) - rank(b))) {
    // The address of an item that has been removed could only find another's.
    if (items.some((item) => isWithin(path, item))) continue;
    object = withField(object, path, before, index);
  }
  for (const path of parents.toSorted((a, b) => b.length - a.length)) {
    const value = fieldAt(object, path);
    const isEmpty = (isJsonObject(value) || Array.isArray(value)) && Object.keys(value).length === 0;
    if (isEmpty) object = withField(object, path, undefined);
  }
  return object;
}

/** Recorded fields that hold neither their earlier value nor the edit's, and additions to what the edit added. */
function foreignFields(live: JsonObject, { entries, parents }: Undo, shape: Shape): FieldPath[] {
  const holds = (path: FieldPath, value: Json | undefined): boolean => isSameValue(fieldAt(live, path), value);
  const changed = entries
    .filter(({ path, before, after }) => !holds(path, after) && !holds(path, before))
    .filter(({ path }) => !entries.some((other) => isSamePath(other.path, path) && holds(path, other.after)));
  const added = compare(undefined, live, shape)
    .fields.filter((path) => parents.some((parent) => isWithin(path, parent)))
    .filter(apartFrom(entries.map(({ path }) => path)));
  return [...changed.map(({ path }) => path), ...added];
}

/**
 * Changed fields that are no longer the edit's alone, whatever their value. Their owner has applied that value too, as
 * when a chart catches up with a hot-fix. Or their list has gained a second item of that key, and either may be the edit's.
 */
function contestedFields(live: JsonObject, { entries }: Undo, applied: FieldPath[]): FieldPath[] {
  const isAmbiguous = (list: Json | undefined, step: FieldStep): boolean =>
    typeof step === "object" && Array.isArray(list) && list.filter((item) => isItemOf(step, item)).length > 1;
  return entries.flatMap(({ path, before, after }) => {
    if (isSameValue(before, after)) return [];
    const at = path.findIndex((step, index) => isAmbiguous(fieldAt(live, path.slice(0, index)), step));
    if (at >= 0) return [path.slice(0, at)];
    return isSameValue(fieldAt(live, path), after) && applied.some((other) => isSamePath(other, path)) ? [path] : [];
  });
}

function indexIn(object: JsonObject, path: FieldPath): number | undefined {
  const [list, step] = [fieldAt(object, path.slice(0, -1)), path.at(-1)];
  const index = Array.isArray(list) && typeof step === "object" ? list.findIndex((item) => isItemOf(step, item)) : -1;
  return index < 0 ? undefined : index;
}
