import type { Redis } from "ioredis";
import { FleetError } from "../../lib/model/errors.ts";
import { sortedBy } from "../../lib/model/order.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import { COMMIT_SCRIPT, LOST } from "./commit-script.ts";
import { condense } from "./condense.ts";
import { HISTORY_KEY, holds, latestPosition, newEpoch, type Position } from "./history.ts";
import { explainFailure } from "./redis-checks.ts";
import { keyOf, SEPARATOR, storedFrom, Transaction, type Collection, type Stored } from "./transaction.ts";

const PAGE_SIZE = 500;
const SCAN_SIZE = 2000;
const MAX_ATTEMPTS = 100;

/** Another job or connection has taken over, and this one must stop. */
export class Fenced extends Error {}

/** Index entries with this value, with this prefix, or from this value on. */
export type Range = { is: string } | { prefix: string } | { from: string };

export function startOf(range: Range): string {
  return "is" in range ? range.is + SEPARATOR : "prefix" in range ? range.prefix : range.from;
}

/** As ZRANGEBYLEX takes it. */
function endOf(range: Range): string {
  return "from" in range ? "+" : `(${startOf(range)}\u{10ffff}`;
}

/** All of a range, or its first `limit`. */
export interface Wanted {
  range: Range;
  limit?: number;
}

/** Reads ranges of the index KEYS[1], given in JSON as [from, to, limit]. It returns, in JSON, the members of each in one text. */
const RANGES_SCRIPT = `
local lists = {}
for number, range in ipairs(cjson.decode(ARGV[1])) do
  lists[number] = table.concat(redis.call('ZRANGEBYLEX', KEYS[1], range[1], range[2], 'LIMIT', 0, range[3]), '\\0')
end
return cjson.encode(lists)
`;

type RedisWithScripts = Redis & {
  ranges(keyCount: 1, index: string, ranges: string): Promise<string>;
  commit(keyCount: number, keys: string[], version: string, args: string[], body: string): Promise<number>;
};

/** Deals with the loss of a position, through a store whose commits do not check for it. */
export type LossHandler = (unguarded: Store, lost: Position) => Promise<void>;

/** Versioned documents in Redis, with their indexes and counters. */
export class Store {
  readonly #redis: RedisWithScripts;
  readonly #prefix: string;
  readonly #replicated: () => Promise<void>;
  #reachableSinceMs: number | undefined;
  #epoch = newEpoch();
  #promised: Position | undefined;
  #onLoss: LossHandler | undefined;
  #handlingLoss: Promise<void> | undefined;

  /** `replicated` resolves once a failover can no longer lose what has been written. */
  constructor(redis: Redis, prefix: string, replicated = (): Promise<void> => Promise.resolve()) {
    redis.defineCommand("commit", { lua: COMMIT_SCRIPT });
    redis.defineCommand("ranges", { lua: RANGES_SCRIPT });
    this.#redis = redis as RedisWithScripts;
    this.#prefix = prefix;
    this.#replicated = replicated;
  }

  /** For each new connection to Redis, which may be another one, or have lost writes. */
  reconnected(): void {
    this.#reachableSinceMs = undefined;
    this.#epoch = newEpoch();
  }

  /** A store on the same connection, whose keys start with this one's prefix and then `suffix`. */
  beside(suffix: string): Store {
    return new Store(this.#redis, this.fullKey(suffix));
  }

  /** From now on nothing is committed to a Redis that lacks the last promise, until `onLoss` has dealt with that. */
  guard(promised: Position | undefined, onLoss: LossHandler): void {
    this.#promised = promised;
    this.#onLoss = onLoss;
  }

  get promised(): Position | undefined {
    return this.#promised;
  }

  /** Changes whenever Redis may have been replaced by another. */
  get term(): string {
    return this.#epoch;
  }

  /**
   * Must precede telling a person or an agent of what was read or written since `term`. Should Redis lose any of it
   * from then on, that will be noticed.
   */
  async promise(term = this.term): Promise<Position> {
    const position = await latestPosition(this);
    await Promise.all([this.verifyPromise(), this.#replicated()]);
    if (term !== this.term)
      throw new FleetError(
        "unavailable",
        "Redis was restarted or replaced meanwhile, and may have lost the change. Try again.",
      );
    if (this.#onLoss && position.count > (this.#promised?.count ?? 0)) this.#promised = position;
    return position;
  }

  async verifyPromise(): Promise<void> {
    const promised = this.#promised;
    if (promised && !(await holds(this, promised))) await this.#handleLoss(promised);
  }

  async #handleLoss(lost: Position): Promise<void> {
    if (lost !== this.#promised) return;
    await (this.#handlingLoss ??= (async () => {
      this.#epoch = newEpoch();
      await this.#onLoss?.(new Store(this.#redis, this.#prefix), lost);
      this.#promised = undefined;
    })().finally(() => (this.#handlingLoss = undefined)));
  }

  /** On Redis's clock: the first time that was read since this process last connected to it. */
  get reachableSinceMs(): number | undefined {
    return this.#reachableSinceMs;
  }

  fullKey(key: string): string {
    return `${this.#prefix}:${key}`;
  }

  /** Runs commands of the caller's own, turning a failure into an error that a user can act on. */
  async ask<T>(request: (redis: Redis) => Promise<T>): Promise<T> {
    try {
      return await request(this.#redis);
    } catch (cause) {
      // No sign of life could be recorded either, so the clusters' silence until now means nothing.
      this.#reachableSinceMs = undefined;
      // The error itself is not kept: it holds the command's arguments, which may be secret.
      throw new FleetError("unavailable", explainFailure(cause));
    }
  }

  /** Redis's clock, the one that all hubs share (invariant 4). */
  async now(): Promise<Date> {
    const [seconds, micros] = await this.ask((redis) => redis.time());
    const nowMs = Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
    this.#reachableSinceMs ??= nowMs;
    return new Date(nowMs);
  }

  async get<T>(collection: Collection<T>, key: string): Promise<Stored<T> | undefined> {
    return (await this.getMany(collection, [key])).get(key);
  }

  /** Those of the documents that exist, by key. */
  async getMany<T>(collection: Collection<T>, keys: readonly string[]): Promise<Map<string, Stored<T>>> {
    const found = new Map<string, Stored<T>>();
    const table = this.fullKey(keyOf.documents(collection.name));
    for (const page of pagesOf(keys, PAGE_SIZE)) {
      const texts = await this.ask((redis) => redis.hmget(table, ...page));
      page.forEach((key, index) => {
        const text = texts[index];
        if (text) found.set(key, storedFrom(collection, key, text));
      });
    }
    return found;
  }

  size<T>(collection: Collection<T>): Promise<number> {
    return this.ask((redis) => redis.hlen(this.fullKey(keyOf.documents(collection.name))));
  }

  /** In order. With a `limit`, any that many. */
  async keys<T>(collection: Collection<T>, limit = Infinity): Promise<string[]> {
    const keys = new Set<string>();
    for await (const pairs of this.#pairs(collection)) {
      for (let index = 0; index < pairs.length; index += 2) keys.add(pairs[index] ?? "");
      if (keys.size >= limit) break;
    }
    return [...keys].sort().slice(0, limit);
  }

  /** Every document's value, by key, in key order. For collections that do not grow with the number of stacks. */
  async values<T>(collection: Collection<T>): Promise<Map<string, T>> {
    const found: [string, T][] = [];
    for await (const pairs of this.#pairs(collection)) {
      for (let index = 0; index < pairs.length; index += 2) {
        const { key, value } = storedFrom(collection, pairs[index] ?? "", pairs[index + 1] ?? "");
        found.push([key, value]);
      }
    }
    return new Map(sortedBy(found, ([key]) => key));
  }

  /** Keys and texts in turn. A document may come twice. */
  async *#pairs({ name }: Pick<Collection<never>, "name">): AsyncGenerator<string[]> {
    const table = this.fullKey(keyOf.documents(name));
    let cursor = "0";
    do {
      const [next, pairs] = await this.ask((redis) => redis.hscan(table, cursor, "COUNT", SCAN_SIZE));
      yield pairs;
      cursor = next;
    } while (cursor !== "0");
  }

  /** The entries of an index, in order of value, a page at a time. `after` is a member of the range. */
  async *scan<T>(
    collection: Collection<T>,
    index: string,
    range: Range,
    pageSize = PAGE_SIZE,
    after?: string,
  ): AsyncGenerator<{ value: string; key: string }[]> {
    const table = this.fullKey(keyOf.index(collection.name, index));
    for (let from = after === undefined ? `[${startOf(range)}` : `(${after}`; ;) {
      const members = await this.ask((redis) => redis.zrangebylex(table, from, endOf(range), "LIMIT", 0, pageSize));
      if (members.length > 0) {
        yield members.map((member) => {
          const [value = "", key = ""] = member.split(SEPARATOR);
          return { value, key };
        });
      }
      if (members.length < pageSize) return;
      from = `(${members.at(-1) ?? ""}`;
    }
  }

  /** The documents in a range of an index, a page at a time. One may have changed since the index was read. */
  async *pages<T>(
    collection: Collection<T>,
    index: string,
    range: Range,
    pageSize = PAGE_SIZE,
  ): AsyncGenerator<Stored<T>[]> {
    for await (const entries of this.scan(collection, index, range, pageSize)) {
      yield [
        ...(
          await this.getMany(
            collection,
            entries.map(({ key }) => key),
          )
        ).values(),
      ];
    }
  }

  /** The documents in a range of an index: all of them, or the first `limit`. */
  async find<T>(collection: Collection<T>, index: string, range: Range, limit?: number): Promise<Stored<T>[]> {
    const found: Stored<T>[] = [];
    for await (const page of this.pages(collection, index, range, limit)) {
      found.push(...page);
      if (limit !== undefined) break;
    }
    return found;
  }

  /** What `find` gives for each of these, with far fewer commands. */
  async findEach<T>(collection: Collection<T>, index: string, wanted: readonly Wanted[]): Promise<Stored<T>[][]> {
    const table = this.fullKey(keyOf.index(collection.name, index));
    const found: Stored<T>[][] = [];
    for (const page of pagesOf(wanted, PAGE_SIZE)) {
      const asked = page.map(({ range, limit = PAGE_SIZE }) => [`[${startOf(range)}`, endOf(range), limit]);
      const lists = JSON.parse(await this.ask(() => this.#redis.ranges(1, table, JSON.stringify(asked)))) as string[];
      const keys = lists.map((list) => list.split(SEPARATOR).filter((_, position) => position % 2 === 1));
      const documents = await this.getMany(collection, keys.flat());
      for (const [position, { range, limit }] of page.entries()) {
        const inRange = keys[position] ?? [];
        const isCutShort = limit === undefined && inRange.length === PAGE_SIZE;
        found.push(
          isCutShort
            ? await this.find(collection, index, range)
            : inRange.map((key) => documents.get(key)).filter((document) => document !== undefined),
        );
      }
    }
    return found;
  }

  async claimant<T>(collection: Collection<T>, index: string, value: string): Promise<Stored<T> | undefined> {
    return (await this.claimants(collection, index, [value])).get(value);
  }

  /** The documents that hold any of these values, by value. */
  async claimants<T>(collection: Collection<T>, index: string, values: string[]): Promise<Map<string, Stored<T>>> {
    if (values.length === 0) return new Map();
    const keys = await this.ask((redis) => redis.hmget(this.fullKey(keyOf.claims(collection.name, index)), ...values));
    const documents = await this.getMany(
      collection,
      keys.filter((key) => key !== null),
    );
    return new Map(
      values.flatMap((value, position) => {
        const holder = documents.get(keys[position] ?? "");
        return holder ? [[value, holder]] : [];
      }),
    );
  }

  /** The fields of a counter table that are not zero, all as of one moment. */
  async counters(table: string): Promise<Map<string, number>> {
    const fields = await this.ask((redis) => redis.hgetall(this.fullKey(keyOf.counters(table))));
    return new Map(Object.entries(fields).map(([field, count]) => [field, Number(count)]));
  }

  async counter(table: string, field: string): Promise<bigint> {
    return BigInt((await this.ask((redis) => redis.hget(this.fullKey(keyOf.counters(table)), field))) ?? 0);
  }

  /** Runs `decide`, which reads and then fills a transaction, again and again until what it read has held. */
  async transact<T>(decide: (transaction: Transaction) => Promise<T> | T): Promise<T> {
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const transaction = new Transaction();
      const result = await decide(transaction);
      if (await this.#commit(transaction)) return result;
      await pause(backoffMs(attempt, { firstMs: 1, maxMs: 200 }));
    }
    throw new FleetError("unavailable", "The same records are being changed by too many others. Try again.");
  }

  async #commit({ version, checks, commands, messages }: Transaction): Promise<boolean> {
    if (commands.length === 0) return true;
    const keys = new Map([[HISTORY_KEY, 1]]);
    const promised = this.#promised;
    const numberOf = (key: string): number => keys.get(key) ?? keys.set(key, keys.size + 1).size;
    const args: string[] = [];
    const body = JSON.stringify({
      checks: checks.map((check) => [numberOf(check.key), check.field, check.version]),
      commands: condense(commands).map(([name, key, ...own]) => {
        args.push(...own);
        return [name, numberOf(key), own.length];
      }),
      messages: [...Map.groupBy(messages, ([channel]) => channel)].map(([channel, onChannel]) => [
        this.fullKey(channel),
        onChannel.map(([, message]) => message).join("\n"),
      ]),
      epoch: this.#epoch,
      promised: promised && [promised.epoch, promised.count],
    });
    const fullKeys = [...keys.keys()].map((key) => this.fullKey(key));
    const outcome = await this.ask(() => this.#redis.commit(keys.size, fullKeys, version, args, body));
    if (promised && outcome === LOST) return this.#handleLoss(promised).then(() => false);
    const failed = checks[outcome - 1];
    if (failed?.isFence) throw new Fenced(`${failed.key} ${failed.field} has a new holder.`);
    return failed === undefined;
  }
}

export function* pagesOf<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}
