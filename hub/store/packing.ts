// Stores an object as a list of its values, for documents of which there are so many that field names would fill Redis.
import { rememberRecent } from "../../lib/model/remember.ts";

/**
 * How a field is stored. A `text` is stored once however often a document repeats it. A time, in `ms` or in `iso`
 * form, is stored in milliseconds: since the document's time before it if that is near, or else since 1970.
 */
type Leaf = "json" | "text" | "iso" | "ms";
type Kind<Value> = "json" | (Value extends string ? "text" | "iso" : Value extends number ? "ms" : Inner<Value>);
type Inner<Value> = string extends keyof Value ? never : Nested<Value>;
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

/** What a document has said so far. */
interface Context {
  texts: unknown[];
  lastMs: number;
}

/** A stored time below this, some 25 days, is a difference. */
const NEAR_MS = 2 ** 31;

/** The first item of a list has a bit for each field that is present, and JavaScript's integers have 53. */
const MAX_FIELDS = 53;

/**
 * The document's key and the `common` texts are never spelt out, so that list is part of the format too. An absent
 * field is unpacked as `undefined`. A document that was stored with its field names is read as it is.
 */
export function packingOf<T>(layout: Layout<T>, common: readonly string[] = []): Packing<T> {
  const shape = shapeOf(layout);
  const contextOf = (key: string): Context => ({ texts: [...common, key], lastMs: 0 });
  return {
    pack: (document, key) => pack(shape, document as Fields, contextOf(key)),
    unpack: (stored, key) => (Array.isArray(stored) ? unpack(shape, stored, contextOf(key)) : stored) as T,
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

function pack({ fields }: Shape, object: Fields, context: Context): unknown[] {
  const list: unknown[] = [0];
  let present = 0;
  let bit = 1;
  for (const { name, kind } of fields) {
    const value = object[name];
    if (value !== undefined) {
      present += bit;
      if (kind === "json" || value === null) list.push(value);
      else if (typeof kind === "object") list.push(pack(kind, value as Fields, context));
      // Not all that an agent sends is checked. What is not of its kind is wrapped in a list.
      else list.push((kind === "text" ? packText(value, context) : packTime(kind, value, context)) ?? [value]);
    }
    bit *= 2;
  }
  list[0] = present;
  return list;
}

function packText(text: unknown, { texts }: Context): string | number | undefined {
  if (typeof text !== "string") return undefined;
  const number = texts.indexOf(text);
  if (number < 0) texts.push(text);
  return number < 0 ? text : number;
}

function packTime(kind: "iso" | "ms", time: unknown, context: Context): number | undefined {
  const ms = kind === "ms" ? time : typeof time === "string" && Date.parse(time);
  if (typeof ms !== "number" || !Number.isSafeInteger(ms) || ms < NEAR_MS) return undefined;
  if (kind === "iso" && timeOf(ms) !== time) return undefined;
  const sinceLast = ms - context.lastMs;
  context.lastMs = ms;
  return Math.abs(sinceLast) < NEAR_MS ? sinceLast : ms;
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

function unpack({ fields, blank }: Shape, list: unknown[], context: Context): Fields {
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
    else if (typeof kind === "object") object[name] = unpack(kind, item as unknown[], context);
    else if (Array.isArray(item)) object[name] = item[0];
    else if (typeof item !== "number") context.texts.push((object[name] = item));
    else if (kind === "text") object[name] = context.texts[item];
    else {
      context.lastMs = item < NEAR_MS ? context.lastMs + item : item;
      object[name] = kind === "ms" ? context.lastMs : timeOf(context.lastMs);
    }
  }
  return object;
}
