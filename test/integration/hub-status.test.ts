// What `status` and the filters say of a fleet, and how many stacks they read for it. SIMULATED: Pulumi.
import assert from "node:assert/strict";
import path from "node:path";
import { after, it } from "node:test";
import { listStacks } from "../../hub/api/listings.ts";
import { statusOf } from "../../hub/api/status.ts";
import { Store } from "../../hub/store/store.ts";
import { StackFilter, type DeepPartial } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const CLUSTERS = { eu1: "eu", us1: "us" };
const shop = (commit: string, spec: object = {}) =>
  pinnedSet("shop", { commit: commit.repeat(40), config: { fail: "${customer.config.fail:-no}" } }, spec);
const TOGETHER = { rollout: { waves: [{ name: "all" }], maxFailures: "100%" } };
const FAILING = { config: { fail: true } };

async function cli(fleet: TestFleet, ...args: string[]) {
  const result = await runCli(args, { env: { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") } });
  assert.equal(result.exitCode, 0, result.stderr);
  return result.stdout;
}

/** One that the hub does not use, so that a test can watch it. */
function ownStore({ main: { hub } }: TestFleet) {
  return hub.store.ask((client) => Promise.resolve(new Store(client, hub.store.fullKey("").slice(0, -1))));
}

it("groups stacks by cause, and keeps the time at which they began to fail", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
  await fleet.deploy(customer("well", ["eu"]), shop("a", TOGETHER));
  await fleet.outcome(await fleet.apply(customer("zeta", ["eu"], FAILING)));
  const [first] = await fleet.stacks({ customers: ["zeta"] });
  await fleet.apply(customer("acme", ["eu", "us"], FAILING), customer("far", ["mars"]));
  const causes = async (filter = {}) =>
    (await fleet.api.getStatus(filter)).causes.map(({ reason, stacks, regions }) => [reason, stacks, regions]);
  await eventually(async () =>
    assert.deepEqual(await causes(), [
      ["UpdateFailed", 3, ["eu", "us"]],
      ["NoCluster", 1, ["mars"]],
    ]),
  );
  assert.deepEqual(await causes({ regions: ["us"] }), [["UpdateFailed", 1, ["us"]]]);
  assert.deepEqual(await causes({ customers: ["acme"] }), [["UpdateFailed", 2, ["eu", "us"]]]);

  await fleet.outcome((await fleet.api.reconcile({ filter: { customers: ["zeta"] } })).scope);
  assert.notEqual((await fleet.stacks({ customers: ["zeta"] }))[0]!.lastRun!.id, first!.lastRun!.id);
  const [cause] = (await fleet.api.getStatus({})).causes;
  assert.deepEqual([cause!.examples[0], cause!.since], ["shop/zeta/eu", first!.since]);

  const status = await cli(fleet, "status");
  assert.match(status, /shop\/zeta\/eu and 2 more +Stalled +UpdateFailed +for \S+ +shop\/zeta\/eu was told to fail\n/);
  const command = /shop in eu, us: stackfleet (.*)/.exec(status)![1]!;
  const listed = JSON.parse(await cli(fleet, ...command.split(" "), "-o", "json")) as { id: string }[];
  assert.deepEqual(
    listed.map(({ id }) => id),
    ["shop/acme/eu", "shop/acme/us", "shop/zeta/eu"],
  );

  await fleet.deploy(customer("zeta", ["eu"]));
  assert.ok((await fleet.stacks({ customers: ["zeta"] }))[0]!.since! > first!.since!);
});

it("says which version each region is on, and lists the stacks of one", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
  await fleet.deploy(customer("acme", ["eu", "us"]), customer("bolt", ["us"]), shop("a"));
  const release = fleet.world.hold("shop/bolt/us");
  const scope = await fleet.apply(shop("b"));
  await eventually(async () =>
    assert.deepEqual(
      (await fleet.api.getStatus({})).versions.map(({ region, revision, stacks }) => [region, revision, stacks]),
      [
        ["eu", 2, 1],
        ["us", 2, 1],
        ["us", 1, 1],
      ],
    ),
  );
  const [status, byRevision, byCommit] = await Promise.all([
    cli(fleet, "status"),
    cli(fleet, "get", "stacks", "--revision", "1"),
    cli(fleet, "get", "stacks", "--commit", "bbbbbbb", "--region", "us"),
  ]);
  assert.match(status, /Versions\n.*\n +shop +eu +2 +b{12} +1\n +shop +us +2 +b{12} +1\n +shop +us +1 +a{12} +1\n/);
  assert.match(byRevision, /^ID.*\nshop\/bolt\/us .* 1->2 .*$/);
  assert.match(byCommit, /^ID.*\nshop\/acme\/us .*$/);
  release();
  await fleet.done(scope);
  assert.doesNotMatch(await cli(fleet, "status"), /Versions/);
});

it("shows a silent cluster's stacks as Unknown, with the age of their last reports", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
  await fleet.deploy(customer("acme", ["eu", "us"]), customer("bolt", ["us"]), shop("a"));
  await fleet.stopAgent("us1");
  const [{ causes, silentClusters }, table] = await Promise.all([fleet.api.getStatus({}), cli(fleet, "get", "stacks")]);
  assert.deepEqual(
    causes.map(({ id, phase, stacks, since }) => [id, phase, stacks, since]),
    [["silent", "Unknown", 2, silentClusters[0]!.lastSeenAt]],
  );
  assert.match(table, /shop\/acme\/eu +eu1 +Ready .* Connected /);
  assert.match(table, /shop\/acme\/us +us1 +Unknown .* Silent, reported \S+ ago /);
  await fleet.shows(["shop/acme/us us1 Unknown ClusterSilent", "shop/bolt/us us1 Unknown ClusterSilent"], {
    causes: ["silent"],
  });
});

it("lists a stack that is placed while the list is being read", async (test) => {
  const fleet = await TestFleet.start(test, redis.url);
  await fleet.apply(customer("acme", ["eu"]), shop("a"));
  await fleet.shows(["shop/acme/eu Waiting NoCluster"]);
  const store = await ownStore(fleet);
  const counters = store.counters.bind(store);
  test.mock.method(store, "counters").mock.mockImplementationOnce(async (table) => {
    const stale = await counters(table);
    await fleet.join("eu1", "eu");
    await fleet.done();
    return stale;
  });
  const pages = await Array.fromAsync(listStacks(store, StackFilter.create({ regions: ["eu"] })));
  assert.deepEqual(
    pages.flatMap(({ stacks }) => stacks.map(({ cluster }) => cluster)),
    ["eu1"],
  );
});

it("reads no more stacks for a status as the fleet grows, and for a list only those that it returns", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
  await fleet.join("us1", "us", { labels: { tier: "gold" } });
  const crowd = (from: number, to: number) =>
    Array.from({ length: to - from }, (_, at) => customer(`c${from + at}`, ["eu"], at % 2 ? FAILING : {}));
  const settled = (count: number) =>
    eventually(async () => assert.equal((await fleet.stacks({ phases: ["Ready", "Stalled"] })).length, count));
  await fleet.deploy(customer("vip", ["eu"], {}, { tier: "gold" }), customer("yank", ["us"]), shop("a", TOGETHER));
  await fleet.apply(...crowd(0, 30));
  await settled(32);

  const store = await ownStore(fleet);
  const reads = test.mock.method(store, "getMany");
  const stacksRead = async (query: () => Promise<unknown>) => {
    reads.mock.resetCalls();
    await query();
    return reads.mock.calls.flatMap(({ arguments: [{ name }, keys] }) => (name === "stack" ? keys : [])).length;
  };
  const status = () => statusOf(store, StackFilter.create());
  const atFirst = await stacksRead(status);
  await fleet.apply(...crowd(30, 120));
  await settled(122);
  assert.equal(await stacksRead(status), atFirst);
  assert.deepEqual(
    (await status()).causes.map(({ stacks }) => stacks),
    [60],
  );

  const cases: [DeepPartial<StackFilter>, number][] = [
    [{ regions: ["us"] }, 1],
    [{ regions: ["us"], phases: ["Ready"], revisions: [1] }, 1],
    [{ regions: ["us"], phases: ["Stalled"] }, 0],
    [{ phases: ["Stalled"] }, 60],
    [{ revisions: [2] }, 0],
    [{ commits: ["aaaa"] }, 62],
    [{ drifted: true }, 0],
    [{ selector: "tier=gold" }, 2],
    [{ selector: "tier,tier!=silver" }, 2],
  ];
  for (const [filter, count] of cases) {
    let listed = 0;
    const read = await stacksRead(async () => {
      for await (const { stacks } of listStacks(store, StackFilter.create(filter))) listed += stacks.length;
    });
    assert.deepEqual({ filter, listed, read }, { filter, listed: count, read: count });
  }
});
