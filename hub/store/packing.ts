// Stores an object as a list of its values, for documents of which there are so many that field names would fill Redis.
import { rememberRecent } from "../../lib/model/remember.ts";

/**
 * How a field is stored. A `text` is stored once however often a document repeats it, a `time` in ISO form as its
 * milliseconds, and `json` as it is.
 */
type Leaf = "json" | "text" | "time";
type Kind<Value> = "json" | (Value extends string ? Leaf : string extends keyof Value ? never : Nested<Value>);
type Nested<Value> = Value extends unknown[] ? never : Value extends object ? Layout<Value> : never;

/** Every field of `T`. The order is the stored format, so a new field goes last. */
export type Layout<T> = { [Field in keyof T]-?: Kind<NonNullable<T[Field]>> };

/** How a document becomes the JSON that Redis holds, and back. */
export interface Packing<T> {
  pack(document: T, key: string): unknown;
  unpack(stored: unknown, key: string): T;
}

type Fields = Record<string, unknown>;

interface Shape {
  fields: { name: string; kind: Leaf | Shape }[];
  /** Copies of one object share its hidden class, which makes reading and copying them several times faster. */
  blank: Fields;
}

/** The first item of a list has a bit for each field that is present, and JavaScript's integers have 53. */
const MAX_FIELDS = 53;

/**
 * The document's key and the `common` texts are never spelt out, so that list is part of the format too. An absent
 * field is unpacked as `undefined`. A document that was stored with its field names is read as it is.
 */
export function packingOf<T>(layout: Layout<T>, common: readonly string[] = []): Packing<T> {
  const shape = shapeOf(layout);
  return {
    pack: (document, key) => pack(shape, document as Fields, [...common, key]),
    unpack: (stored, key) => (Array.isArray(stored) ? unpack(shape, stored, [...common, key]) : stored) as T,
  };
}

function shapeOf(layout: object): Shape {
  const fields = Object.entries(layout as Record<string, Leaf | object>).map(([name, kind]) => ({
    name,
    kind: typeof kind === "string" ? kind : shapeOf(kind),
  }));
  if (fields.length > MAX_FIELDS) throw new Error(`A layout may have at most ${MAX_FIELDS} fields.`);
  // The parser's objects hold their fields inline, however many there are.
  const blank = JSON.parse(JSON.stringify(Object.fromEntries(fields.map(({ name }) => [name, null])))) as Fields;
  for (const { name } of fields) blank[name] = undefined;
  return { fields, blank };
}

function pack({ fields }: Shape, object: Fields, texts: unknown[]): unknown[] {
  const list: unknown[] = [0];
  let present = 0;
  let bit = 1;
  for (const { name, kind } of fields) {
    const value = object[name];
    if (value !== undefined) {
      present += bit;
      if (kind === "json" || value === null) list.push(value);
      else if (typeof kind === "object") list.push(pack(kind, value as Fields, texts));
      // Not all that an agent sends is checked.
      else if (typeof value !== "string") list.push([value]);
      else list.push(kind === "text" ? packText(value, texts) : packTime(value));
    }
    bit *= 2;
  }
  list[0] = present;
  return list;
}

function packText(text: string, texts: unknown[]): string | number {
  const number = texts.indexOf(text);
  if (number < 0) texts.push(text);
  return number < 0 ? text : number;
}

function packTime(text: string): string | number {
  const ms = Date.parse(text);
  return !Number.isNaN(ms) && timeOf(ms) === text ? ms : text;
}

// `toISOString` is slow, and most times of a document and of its neighbours lie in the same few minutes.
const minuteOf = rememberRecent((minute: number) =>
  new Date(minute * 60_000).toISOString().slice(0, -"00.000Z".length),
);

function timeOf(ms: number): string {
  const minute = Math.floor(ms / 60_000);
  const rest = String(100_000 + ms - minute * 60_000);
  return `${minuteOf(minute)}${rest.slice(1, 3)}.${rest.slice(3)}Z`;
}

function unpack({ fields, blank }: Shape, list: unknown[], texts: unknown[]): Fields {
  const object = { ...blank };
  let present = list[0] as number;
  let next = 1;
  for (const { name, kind } of fields) {
    if (present === 0) break;
    const bit = present & 1;
    present = (present - bit) / 2;
    if (bit === 0) continue;
    const item = list[next++];
    if (kind === "json" || item === null) object[name] = item;
    else if (typeof kind === "object") object[name] = unpack(kind, item as unknown[], texts);
    else if (typeof item === "number") object[name] = kind === "text" ? texts[item] : timeOf(item);
    else if (Array.isArray(item)) object[name] = item[0];
    else if (kind === "text") texts.push((object[name] = item));
    else object[name] = item;
  }
  return object;
}
