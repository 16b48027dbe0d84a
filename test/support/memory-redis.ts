// SIMULATED: the few commands of Redis that the store uses, in memory and on a clock that the test moves.
import type { Redis } from "ioredis";
import { VERSION_LENGTH } from "../../hub/store/transaction.ts";

interface Body {
  checks: [key: number, field: string, version: string][];
  commands: [name: string, key: number, args: number][];
}

export class MemoryRedis {
  nowMs = Date.parse("2030-01-07T00:00:00Z");
  /** Runs before each command, so that a test can let something else happen first, or cut the caller off. */
  beforeCommand: (commit: string | undefined) => Promise<void> | undefined = () => undefined;
  /** How many values all answers have held. */
  valuesRead = 0;
  afterCommit: () => void = () => undefined;
  readonly #hashes = new Map<string, Map<string, string>>();
  readonly #sets = new Map<string, Set<string>>();

  hash(key: string) {
    return this.#hashes.get(key) ?? this.#hashes.set(key, new Map()).get(key)!;
  }

  #set(key: string) {
    return this.#sets.get(key) ?? this.#sets.set(key, new Set()).get(key)!;
  }

  client(): Redis {
    const commands = {
      time: () => [Math.floor(this.nowMs / 1000), (this.nowMs % 1000) * 1000],
      hget: (key: string, field: string) => this.hash(key).get(field) ?? null,
      hmget: (key: string, ...fields: string[]) => fields.map((field) => this.hash(key).get(field) ?? null),
      hgetall: (key: string) => Object.fromEntries(this.hash(key)),
      hscan: (key: string) => ["0", [...this.hash(key)].flat()],
      keys: () => [...this.#hashes.keys(), ...this.#sets.keys()],
      zrange: (key: string) => [...this.#set(key)],
      zrangebylex: (key: string, from: string, to: string, _limit: string, _offset: number, count: number) =>
        this.#range(key, from, to, count),
      ranges: (_count: number, key: string, ranges: string) =>
        JSON.stringify(
          (JSON.parse(ranges) as [string, string, number][]).map((range) => this.#range(key, ...range).join("\0")),
        ),
      commit: (_count: number, keys: string[], _version: string, args: string[], body: string) =>
        this.#commit(keys, [...args], JSON.parse(body) as Body),
    };
    const methods = Object.entries(commands).map(([name, run]) => [
      name,
      async (...args: unknown[]) => {
        await this.beforeCommand(name === "commit" ? args.slice(-2).join() : undefined);
        const answer = (run as (...args: unknown[]) => unknown)(...args);
        this.valuesRead += typeof answer === "object" && answer ? Object.values(answer).flat().length : 1;
        return answer;
      },
    ]);
    return { ...Object.fromEntries(methods), defineCommand: () => undefined, on: () => undefined } as Redis;
  }

  #range(key: string, from: string, to: string, count: number) {
    return [...this.#set(key)]
      .filter((member) => (from.startsWith("[") ? member >= from.slice(1) : member > from.slice(1)))
      .filter((member) => to === "+" || member < to.slice(1))
      .sort()
      .slice(0, count);
  }

  #commit(keys: string[], all: string[], { checks, commands }: Body) {
    const failed = checks.findIndex(
      ([key, field, version]) => (this.hash(keys[key - 1]!).get(field) ?? "").slice(0, VERSION_LENGTH) !== version,
    );
    if (failed >= 0) return failed + 1;
    for (const [name, number, count] of commands) {
      const [key, args] = [keys[number - 1]!, all.splice(0, count)];
      while (args.length > 0) {
        const [first = "", second = ""] = args.splice(0, name === "ZREM" || name === "HDEL" ? 1 : 2);
        if (name === "ZADD") this.#set(key).add(second);
        else if (name === "ZREM") this.#set(key).delete(first);
        else {
          const value = name === "HINCRBY" ? String(Number(this.hash(key).get(first) ?? 0) + Number(second)) : second;
          if (name === "HDEL" || (name === "HINCRBY" && value === "0")) this.hash(key).delete(first);
          else this.hash(key).set(first, value);
        }
      }
    }
    this.afterCommit();
    return 0;
  }
}
