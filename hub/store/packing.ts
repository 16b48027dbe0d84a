// Stores an object as a list of its values, for documents of which there are so many that field names would fill Redis.

/** `text` is a string, which is stored once however often a document repeats it. `json` is anything, stored as it is. */
type Kind<Value> = "json" | (Value extends string ? "text" : string extends keyof Value ? never : Nested<Value>);
type Nested<Value> = Value extends unknown[] ? never : Value extends object ? Layout<Value> : never;

/** Every field of `T`. The order is the stored format, so a new field goes last. */
export type Layout<T> = { [Field in keyof T]-?: Kind<NonNullable<T[Field]>> };

/** How a document becomes the JSON that Redis holds, and back. */
export interface Packing<T> {
  pack(document: T): unknown;
  unpack(stored: unknown): T;
}

type Fields = Record<string, unknown>;

interface Shape {
  fields: { name: string; kind: "json" | "text" | Shape }[];
  /** Copies of one object share its hidden class, which makes reading and copying them several times faster. */
  blank: Fields;
}

/** The first item of a list has a bit for each field that is present, and JavaScript's integers have 53. */
const MAX_FIELDS = 53;

/** An absent field is unpacked as `undefined`. A document that was stored with its field names is read as it is. */
export function packingOf<T>(layout: Layout<T>): Packing<T> {
  const shape = shapeOf(layout);
  return {
    pack: (document) => pack(shape, document as Fields, []),
    unpack: (stored) => (Array.isArray(stored) ? unpack(shape, stored, []) : stored) as T,
  };
}

function shapeOf(layout: object): Shape {
  const fields = Object.entries(layout as Record<string, "json" | "text" | object>).map(([name, kind]) => ({
    name,
    kind: typeof kind === "string" ? kind : shapeOf(kind),
  }));
  if (fields.length > MAX_FIELDS) throw new Error(`A layout may have at most ${MAX_FIELDS} fields.`);
  // The parser's objects hold their fields inline, however many there are.
  const blank = JSON.parse(JSON.stringify(Object.fromEntries(fields.map(({ name }) => [name, null])))) as Fields;
  for (const { name } of fields) blank[name] = undefined;
  return { fields, blank };
}

/** A text that is in `texts` already is stored as its number there. */
function pack({ fields }: Shape, object: Fields, texts: unknown[]): unknown[] {
  const list: unknown[] = [0];
  let present = 0;
  let bit = 1;
  for (const { name, kind } of fields) {
    const value = object[name];
    if (value !== undefined) {
      present += bit;
      if (kind === "json" || value === null) list.push(value);
      else if (kind !== "text") list.push(pack(kind, value as Fields, texts));
      else {
        const number = texts.indexOf(value);
        if (number < 0) texts.push(value);
        // An agent's intent is not checked, so what should be a text may be a number.
        list.push(number >= 0 ? number : typeof value === "string" ? value : [value]);
      }
    }
    bit *= 2;
  }
  list[0] = present;
  return list;
}

function unpack({ fields, blank }: Shape, list: unknown[], texts: unknown[]): Fields {
  const object = { ...blank };
  let present = list[0] as number;
  let next = 1;
  for (const { name, kind } of fields) {
    const isPresent = present % 2 === 1;
    present = Math.floor(present / 2);
    if (!isPresent) continue;
    const item = list[next++];
    if (kind === "json" || item === null) object[name] = item;
    else if (kind !== "text") object[name] = unpack(kind, item as unknown[], texts);
    else if (typeof item === "number") object[name] = texts[item];
    else texts.push((object[name] = Array.isArray(item) ? item[0] : item));
  }
  return object;
}
