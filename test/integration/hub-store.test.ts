import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, it, type TestContext } from "node:test";
import { Redis } from "ioredis";
import { Bus } from "../../hub/store/bus.ts";
import { changes, customers, fleet, FORMAT, ONLY, stamps } from "../../hub/store/collections.ts";
import { changeFleet, currentGeneration } from "../../hub/store/fleet-changes.ts";
import { connectRedis } from "../../hub/store/redis.ts";
import { claimStore } from "../../hub/store/stamp.ts";
import { Fenced, Store } from "../../hub/store/store.ts";
import type { Collection } from "../../hub/store/transaction.ts";
import { openConnection, updateConnection } from "../../hub/sync/connections.ts";
import { Hello } from "../../proto/gen/stackfleet/v1/link.ts";
import { PROTOCOL_VERSION } from "../../proto/transport.ts";
import { log } from "../support/hub-fleet.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const accounts: Collection<{ owner: string; balance: number }> = {
  name: "account",
  indexes: ({ owner }) => ({ owner }),
  claims: ({ owner }) => ({ owner }),
  counters: ({ balance }) => [["bank", "total", balance]],
};

type Commit = (...args: unknown[]) => Promise<number>;

/** `around` wraps each commit, to play a connection that is lost at the worst moment. */
function openStore(
  test: TestContext,
  prefix: string = randomUUID(),
  around?: (commit: () => Promise<number>) => Promise<number>,
) {
  const client = new Redis(redis.url) as Redis & { commit: Commit };
  test.after(() => client.disconnect());
  const store = new Store(client, prefix);
  const commit = client.commit.bind(client);
  if (around) client.commit = (...args) => around(() => commit(...args));
  return store;
}

function deposit(store: Store, key: string, owner: string, amount: number) {
  return store.transact(async (transaction) => {
    const before = await store.get(accounts, key);
    const rival = await store.claimant(accounts, "owner", owner);
    if (rival && rival.key !== key) return false;
    transaction.write(accounts, key, before, { owner, balance: (before?.value.balance ?? 0) + amount });
    return true;
  });
}

describe("a transaction", () => {
  it("loses no update when many write one document", async (test) => {
    const store = openStore(test);
    await Promise.all(Array.from({ length: 20 }, () => deposit(store, "a", "ann", 1)));
    assert.deepEqual(
      [(await store.get(accounts, "a"))?.value.balance, await store.counter("bank", "total")],
      [20, 20n],
    );
  });

  it("writes more documents than one command can, and tells a channel of each", async (test) => {
    const store = openStore(test);
    const subscriber = new Redis(redis.url);
    test.after(() => subscriber.disconnect());
    const heard: string[] = [];
    await new Bus(store, subscriber).subscribe("news", (message) => heard.push(message));
    const keys = Array.from({ length: 5000 }, (_, index) => `k${index}`);
    await store.transact((transaction) => {
      for (const key of keys) {
        transaction.write({ ...accounts, indexes: ({ owner }) => ({ owner, all: "" }) }, key, undefined, {
          owner: `ö ${key}`,
          balance: 2,
        });
        transaction.publish("news", key);
      }
    });
    await eventually(() => assert.deepEqual(heard, keys));
    assert.equal(await store.counter("bank", "total"), 10_000n);
    const wanted = [
      { range: { is: "ö k7" } },
      { range: { is: "nobody" } },
      { range: { prefix: "ö k1" }, limit: 2 },
      { range: { prefix: "ö" } },
    ];
    const found = await store.findEach(accounts, "owner", wanted);
    assert.deepEqual(
      found.map(({ length }) => length),
      [1, 0, 2, 5000],
    );
    assert.deepEqual(
      found,
      await Promise.all(wanted.map(({ range, limit }) => store.find(accounts, "owner", range, limit))),
    );
    assert.equal((await store.findEach(accounts, "all", [{ range: { is: "" }, limit: 3 }]))[0]!.length, 3);
  });

  it("takes effect once when it is sent twice", async (test) => {
    const store = openStore(test, undefined, (commit) => commit().then(commit));
    await deposit(store, "a", "ann", 5);
    assert.deepEqual([(await store.get(accounts, "a"))?.value.balance, await store.counter("bank", "total")], [5, 5n]);
  });

  it("gives a claim to one of those that want it at once", async (test) => {
    const store = openStore(test);
    const granted = await Promise.all(["a", "b", "c"].map((key) => deposit(store, key, "ann", 1)));
    assert.equal(granted.filter(Boolean).length, 1);
  });

  it("writes nothing behind a fence that has moved", async (test) => {
    const store = openStore(test);
    await deposit(store, "a", "ann", 1);
    const stale = (await store.get(accounts, "a"))!;
    await deposit(store, "a", "ann", 1);
    const late = store.transact((transaction) => {
      transaction.write(accounts, "b", undefined, { owner: "bob", balance: 1 });
      transaction.fence(accounts, stale);
    });
    await assert.rejects(late, Fenced);
    assert.equal(await store.get(accounts, "b"), undefined);
  });

  it("keeps any text whole, and tells a value from one that starts with it", async (test) => {
    const store = openStore(test);
    const owners = ["ann", "anna", 'a"\\/é😀'];
    for (const [index, owner] of owners.entries()) await deposit(store, String(index), owner, 1);
    const find = async (range: { is: string } | { prefix: string }) =>
      (await store.find(accounts, "owner", range)).map(({ value }) => value.owner);
    assert.deepEqual(
      [await find({ is: "ann" }), await find({ prefix: "ann" }), await find({ is: owners[2]! })],
      [["ann"], ["ann", "anna"], [owners[2]]],
    );
  });
});

it("a large change is stored whole or not at all, wherever its hub dies", async (test) => {
  const names = Array.from({ length: 1500 }, (_, index) => `c${index}`);
  const outcomes = new Set<string>();
  for (let survived = 0, isFinished = false; !isFinished; survived++) {
    const prefix = randomUUID();
    let commits = 0;
    const dying = openStore(test, prefix, (commit) =>
      commits++ < survived ? commit() : Promise.reject(new Error("died")),
    );
    isFinished = await changeFleet(dying, ({ transaction, note, generation }) => {
      for (const name of names) {
        transaction.write(customers, name, undefined, {
          name,
          labels: {},
          regions: ["eu"],
          homeRegion: "eu",
          config: {},
          clusters: {},
          born: generation,
        });
        note("customer", name);
      }
      return Promise.resolve();
    }).then(
      () => true,
      () => false,
    );

    const next = openStore(test, prefix);
    const wasHalfMoved = ((await next.get(fleet, ONLY))?.value.staged?.length ?? 0) > 0;
    outcomes.add(
      `generation ${await currentGeneration(next)}, ${(await next.keys(customers)).length} customers${wasHalfMoved ? ", finished by the next" : ""}`,
    );
    assert.equal(await next.size(changes), await next.size(customers));
  }
  assert.deepEqual(
    [...outcomes],
    ["generation 0, 0 customers", "generation 1, 1500 customers, finished by the next", "generation 1, 1500 customers"],
  );
});

describe("a hub refuses", () => {
  it("a Redis that could lose data, naming every setting to change", async (test) => {
    const own = await startRedis();
    const client = new Redis(own.url);
    test.after(() => (client.disconnect(), own.stop()));
    await client.config("SET", "appendonly", "no", "maxmemory-policy", "allkeys-lru");
    await assert.rejects(
      connectRedis({ redis: own.url, redisPrefix: "" }, log),
      /"appendonly yes".*"maxmemory-policy noeviction"/,
    );
  });

  it("a Redis that is not there, without showing its password", async () => {
    const gone = await startRedis();
    await gone.stop();
    const address = new URL(gone.url);
    address.password = "canary";
    await assert.rejects(
      connectRedis({ redis: address.href, redisPrefix: "" }, log),
      ({ message }: Error) => message.includes(`Cannot use Redis at ${address.host}`) && !message.includes("canary"),
    );
  });

  it("to migrate data that an older hub is serving", async (test) => {
    const store = openStore(test);
    const formatOf = async () => (await store.get(stamps, ONLY))?.value.format;
    await store.transact((transaction) =>
      transaction.write(stamps, ONLY, undefined, { format: 3, caFingerprint: "ours" }),
    );
    const link = await openConnection(store, "eu1", Hello.fromPartial({ protocolVersion: PROTOCOL_VERSION }));
    await assert.rejects(claimStore(store, "ours"), /Stop all older hubs/);
    assert.equal(await formatOf(), 3);
    await updateConnection(store, link, { isOpen: false });
    await claimStore(store, "ours");
    assert.equal(await formatOf(), FORMAT);
  });

  it("data of another key file or a newer format", async (test) => {
    const store = openStore(test);
    await claimStore(store, "ours");
    await claimStore(store, "ours");
    await assert.rejects(claimStore(store, "theirs"), /another key file/);
    await store.transact(async (transaction) =>
      transaction.write(stamps, ONLY, await store.get(stamps, ONLY), { format: 99, caFingerprint: "ours" }),
    );
    await assert.rejects(claimStore(store, "ours"), /has format 99/);
  });
});
