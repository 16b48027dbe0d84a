import { randomBytes } from "node:crypto";
import { rememberRecent } from "../../lib/model/remember.ts";
import type { Packing } from "./packing.ts";

export const VERSION_LENGTH = 12;

/**
 * A kind of document, and what is derived from each one. The derived data is never written by hand: a transaction
 * works it out from the old and the new document, so it cannot drift from them (invariant 9).
 */
export interface Collection<T> {
  name: string;
  /** Without it, a document is stored as its JSON. */
  packing?: Packing<T>;
  /** Values by which the document can be found, by index. */
  indexes?: (document: T) => Record<string, string | readonly string[] | undefined>;
  /** Values that only one document may hold, by index. */
  claims?: (document: T) => Record<string, string | undefined>;
  /** True only if two versions of a document have the same claims, which then are not worked out. */
  keepsClaims?: (before: T, after: T) => boolean;
  /** What the document adds to fields of counter tables. */
  counters?: (document: T) => Count[];
}

export type Count = readonly [table: string, field: string, amount: number];

export interface Stored<T> {
  key: string;
  /** Random for each write, so that it never repeats, not even after Redis has lost writes. */
  version: string;
  value: T;
}

/** A document from the text that Redis holds. */
export function storedFrom<T>({ packing }: Collection<T>, key: string, text: string): Stored<T> {
  const json: unknown = JSON.parse(text.slice(VERSION_LENGTH));
  return { key, version: text.slice(0, VERSION_LENGTH), value: packing ? packing.unpack(json, key) : (json as T) };
}

/** A Redis command on one key, which is given without the store's prefix. */
export type Command = [name: string, key: string, ...args: string[]];

export interface Check {
  key: string;
  field: string;
  /** Empty for a field that must be absent. */
  version: string;
  isFence: boolean;
}

/** Index entries are the members `value NUL key` of a sorted set, so one range query finds a value or a prefix. */
export const SEPARATOR = "\0";

export const keyOf = {
  documents: (collection: string): string => `doc:${collection}`,
  index: (collection: string, index: string): string => `index:${collection}:${index}`,
  claims: (collection: string, index: string): string => `claim:${collection}:${index}`,
  counters: (table: string): string => `count:${table}`,
  chunks: (id: string): string => `chunks:${id}`,
  channel: (name: string): string => `channel:${name}`,
};

/** Writes that happen together, and only if every document that they replace is still as it was read. */
export class Transaction {
  readonly version = randomBytes((VERSION_LENGTH * 3) / 4).toString("base64url");
  readonly checks: Check[] = [];
  readonly #commands: Command[] = [];
  /** What it adds, by counter table and field. */
  readonly #sums = new Map<string, Map<string, number>>();
  readonly messages: [channel: string, message: string][] = [];

  get commands(): Command[] {
    const commands = [...this.#commands];
    for (const [table, sums] of this.#sums) {
      for (const [field, sum] of sums)
        if (sum !== 0) commands.push(["HINCRBY", keyOf.counters(table), field, String(sum)]);
    }
    return commands;
  }

  /** Commands of the caller's own, or of another transaction. */
  add(commands: readonly Command[]): void {
    for (const command of commands) this.#commands.push(command);
  }

  /** Creates, replaces or, with no `value`, removes a document. Each document may be written once. */
  write<T>(collection: Collection<T>, key: string, before: Stored<T> | undefined, value: T | undefined): void {
    this.require(collection, key, before);
    const documents = keyOf.documents(collection.name);
    if (value === undefined) this.#commands.push(["HDEL", documents, key]);
    else
      this.#commands.push([
        "HSET",
        documents,
        key,
        this.version + JSON.stringify(collection.packing?.pack(value, key) ?? value),
      ]);
    this.#reindex(collection, key, before?.value, value);
    this.#reclaim(collection, key, before?.value, value);
    if (collection.counters && before) this.#count(collection.counters(before.value), -1);
    if (collection.counters && value !== undefined) this.#count(collection.counters(value), 1);
  }

  /** Writes a document whatever was there. Only for a collection from which nothing is derived. */
  overwrite<T>({ name }: Pick<Collection<T>, "name">, key: string, value: T): void {
    this.#commands.push(["HSET", keyOf.documents(name), key, this.version + JSON.stringify(value)]);
  }

  /** Removes one, on the same terms. */
  discard({ name }: Pick<Collection<never>, "name">, key: string): void {
    this.#commands.push(["HDEL", keyOf.documents(name), key]);
  }

  /** The same, unless it has been written since it was read. That does not fail the transaction. */
  discardIfUnchanged(
    { name }: Pick<Collection<never>, "name">,
    { key, version }: Pick<Stored<never>, "key" | "version">,
  ): void {
    this.#commands.push(["HDELIF", keyOf.documents(name), key, version]);
  }

  /** The transaction fails, to be tried again, if this document has changed. */
  require<T>(collection: Collection<T>, key: string, before: Stored<T> | undefined): void {
    this.checks.push({
      key: keyOf.documents(collection.name),
      field: key,
      version: before?.version ?? "",
      isFence: false,
    });
  }

  /** The transaction fails for good if this document has changed, which means that someone has taken over. */
  fence<T>(collection: Collection<T>, { key, version }: Pick<Stored<T>, "key" | "version">): void {
    this.checks.unshift({ key: keyOf.documents(collection.name), field: key, version, isFence: true });
  }

  /** A message is one line. */
  publish(channel: string, message: string): void {
    this.messages.push([keyOf.channel(channel), message]);
  }

  #reindex<T>({ name, indexes }: Collection<T>, key: string, before: T | undefined, after: T | undefined): void {
    if (!indexes) return;
    const old = before === undefined ? {} : indexes(before);
    const fresh = after === undefined ? {} : indexes(after);
    for (const index in old) {
      const had = old[index];
      if (had !== undefined)
        for (const value of without(had, fresh[index]))
          this.#commands.push(["ZREM", indexKey(name, index), value + SEPARATOR + key]);
    }
    for (const index in fresh) {
      const has = fresh[index];
      if (has !== undefined)
        for (const value of without(has, old[index]))
          this.#commands.push(["ZADD", indexKey(name, index), "0", value + SEPARATOR + key]);
    }
  }

  #reclaim<T>(collection: Collection<T>, key: string, before: T | undefined, after: T | undefined): void {
    const { name, claims, keepsClaims } = collection;
    if (!claims || (before !== undefined && after !== undefined && keepsClaims?.(before, after))) return;
    const old = before === undefined ? {} : claims(before);
    const fresh = after === undefined ? {} : claims(after);
    for (const index of Object.keys({ ...old, ...fresh })) {
      const [had, has, table] = [old[index], fresh[index], keyOf.claims(name, index)];
      if (had === has) continue;
      if (had !== undefined) this.#commands.push(["HDEL", table, had]);
      if (has === undefined) continue;
      this.checks.push({ key: table, field: has, version: "", isFence: false });
      this.#commands.push(["HSET", table, has, key]);
    }
  }

  #count(counts: Count[], sign: 1 | -1): void {
    for (const [table, field, amount] of counts) {
      const sums = this.#sums.get(table) ?? new Map<string, number>();
      if (sums.size === 0) this.#sums.set(table, sums);
      sums.set(field, (sums.get(field) ?? 0) + sign * amount);
    }
  }
}

type IndexValues = string | readonly string[] | undefined;
// The same text again needs no hashing when commands are grouped by key.
const indexKey = rememberRecent(keyOf.index);
const NONE: readonly string[] = [];

function without(values: NonNullable<IndexValues>, others: IndexValues): readonly string[] {
  if (values === others) return NONE;
  if (typeof values === "string") return typeof others === "object" && others.includes(values) ? NONE : [values];
  if (values.length === 0) return NONE;
  const dropped = new Set(typeof others === "string" ? [others] : others);
  return values.filter((value) => !dropped.has(value));
}
