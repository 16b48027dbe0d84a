import assert from "node:assert/strict";
import { after, describe, it, type TestContext } from "node:test";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet, pulumiStack } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const start = (test: TestContext, options = {}) => TestFleet.start(test, redis.url, { eu1: "eu", eu2: "eu" }, options);
const clustersOf = async (fleet: TestFleet) => (await fleet.api.listClusters({})).clusters;
const baseline = (template: object = {}) => pinnedSet("base", template, { per: "cluster" });

/** As the command does. */
async function deleteCluster(fleet: TestFleet, name: string, mode?: string) {
  const first = await fleet.api.deleteCluster({ name, mode });
  await fleet.done(first.scope);
  if (!first.isGone) await eventually(async () => assert.ok((await fleet.api.deleteCluster({ name, mode })).isGone));
  return first;
}

describe("a cordoned cluster", () => {
  it("keeps its stacks, takes no new customer, and takes the waiting ones once it is uncordoned", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(customer("a", ["eu"]), pinnedSet("shop"));
    fleet.world.takeRuns();
    for (const name of ["eu1", "eu2"]) await fleet.api.editCluster({ name, cordoned: true });
    assert.equal((await fleet.api.editCluster({ name: "eu1", cordoned: true })).action, "unchanged");
    await fleet.apply(customer("b", ["eu"]));
    await fleet.shows(["shop/a/eu eu1 Ready", "shop/b/eu Waiting NoCluster"]);

    await fleet.api.editCluster({ name: "eu1", cordoned: false });
    await fleet.shows(["shop/a/eu eu1 Ready", "shop/b/eu eu1 Ready"]);
    assert.deepEqual(fleet.world.takeRuns(), ["shop/b/eu"]);
  });

  it("stays cordoned when its agent is replaced", async (test) => {
    const fleet = await start(test);
    await fleet.api.editCluster({ name: "eu1", cordoned: true });
    await fleet.stopAgent("eu1");
    const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
    await fleet.startAgent("replacement", { joinToken: token, clusterUid: "uid of eu1" });
    assert.equal((await clustersOf(fleet))[0]?.cordoned, true);
  });
});

describe("a cluster's labels", () => {
  it("reach the stacks that use them", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(baseline({ config: { tier: "${cluster.labels.tier:-none}" } }));
    fleet.world.takeRuns();
    await fleet.done((await fleet.api.editCluster({ name: "eu2", setLabels: { tier: "gold", old: "x" } })).scope);
    assert.deepEqual([fleet.world.takeRuns(), fleet.world.deployed.get("base/eu2")], [["base/eu2"], { tier: "gold" }]);
    await fleet.done((await fleet.api.editCluster({ name: "eu2", removeLabels: ["tier"] })).scope);
    assert.deepEqual(fleet.world.deployed.get("base/eu2"), { tier: "none" });
    assert.deepEqual((await clustersOf(fleet))[1]?.labels, { old: "x" });
  });

  it("retire many stacks only if that is confirmed, and destroy none (invariant 1)", async (test) => {
    const fleet = await start(test, { confirmAbove: 1 });
    await fleet.api.editCluster({ name: "eu1", setLabels: { tier: "gold" } });
    const shop = pinnedSet("shop", { destroyOnFinalize: true }, { clusters: { matchLabels: { tier: "gold" } } });
    await fleet.deploy(customer("a", ["eu"]), customer("b", ["eu"]), shop);
    fleet.world.takeRuns();

    const edit = { name: "eu1", removeLabels: ["tier"] };
    await assert.rejects(fleet.api.editCluster(edit), /would retire 2 stacks \(shop\/a\/eu, shop\/b\/eu\)/);
    assert.deepEqual((await clustersOf(fleet))[0]?.labels, { tier: "gold" });
    assert.equal((await fleet.api.editCluster({ ...edit, confirmed: 2 })).retired, 2);
    await fleet.shows(["shop/a/eu eu1 Retired NotSelected", "shop/b/eu eu1 Retired NotSelected"]);
    assert.deepEqual(fleet.world.takeRuns(), []);
  });

  it("are checked, and so is the cluster's name", async (test) => {
    const fleet = await start(test);
    await assert.rejects(fleet.api.editCluster({ name: "eu1", setLabels: { tier: "a b" } }), /not a valid label value/);
    await assert.rejects(fleet.api.editCluster({ name: "ue2", cordoned: true }), /no cluster ue2. Did you mean "eu2"/);
  });
});

describe("deleting a cluster", () => {
  it("is refused while it has a customer's stack (invariant 8) or a Stack, or a mode is missing", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(customer("a", ["eu"]), pinnedSet("shop"), baseline());
    await assert.rejects(fleet.api.deleteCluster({ name: "eu1", mode: "orphan" }), /has shop\/a\/eu, and customers'/);
    await assert.rejects(fleet.api.deleteCluster({ name: "eu2" }), /destroyOnFinalize is not given in set base/);
    const source = { projectRepo: "https://git.example.com/app.git", commit: "a".repeat(40) };
    await fleet.done((await fleet.tryApply([pulumiStack("app", source)], {}, "eu2")).scope);
    await assert.rejects(fleet.api.deleteCluster({ name: "eu2", mode: "orphan" }), /delete stack\/default.app\/eu2/);
    assert.deepEqual(
      (await clustersOf(fleet)).map(({ cordoned, deleting }) => cordoned || deleting),
      [false, false],
    );
  });

  it("is refused for a Retired stack that its customer still asks for, or that another needs", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    const db = (spec: object) => pinnedSet("db", {}, { per: "customer", ...spec });
    await fleet.deploy(
      customer("a", ["eu", "us"]),
      db({}),
      pinnedSet("shop", {}, { regions: ["us"], dependsOn: [{ set: "db" }] }),
    );
    await fleet.apply(db({ clusters: ["us1"] }));
    await assert.rejects(fleet.api.deleteCluster({ name: "eu1", mode: "orphan" }), /has db\/a, and customers'/);
    await fleet.apply(db({ customers: [] }));
    await assert.rejects(fleet.api.deleteCluster({ name: "eu1", mode: "destroy" }), /shop\/a\/us still needs db\/a/);
    assert.equal((await clustersOf(fleet))[0]?.deleting, false);
  });

  it("destroys its stacks first, and then refuses its agent", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(baseline());
    fleet.world.takeRuns();
    const release = fleet.world.hold("base/eu2");
    const { destroyed, isGone } = await fleet.api.deleteCluster({ name: "eu2", mode: "destroy" });
    assert.deepEqual([destroyed, isGone, (await clustersOf(fleet))[1]?.deleting], [1, false, true]);
    await fleet.apply(customer("a", ["eu"], { clusters: { eu: "eu2" } }), pinnedSet("shop"));
    await eventually(async () =>
      assert.match((await fleet.stacks({ sets: ["shop"] }))[0]?.message ?? "", /being deleted/),
    );
    release();

    await deleteCluster(fleet, "eu2", "destroy");
    assert.deepEqual(fleet.world.takeRuns(), ["destroy base/eu2"]);
    await fleet.shows(["base/eu1 eu1 Ready", "shop/a/eu Waiting NoCluster"]);
    assert.deepEqual(
      (await clustersOf(fleet)).map(({ name }) => name),
      ["eu1"],
    );
    await eventually(() => assert.equal(fleet.agents.get("eu2")?.link.connected, false));
    await assert.rejects(fleet.api.deleteCluster({ name: "eu2" }), /There is no cluster eu2/);
  });

  it("has a connected agent let go of what is orphaned", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(baseline({ destroyOnFinalize: false }));
    assert.equal((await deleteCluster(fleet, "eu2")).orphaned, 1);
    await eventually(() => assert.equal(fleet.agents.get("eu2")?.link.connected, false));
    const { scheduler } = fleet.agents.get("eu2")!;
    assert.ok([...scheduler.inventory()].every(({ uid }) => scheduler.report(uid)?.phase === "Deleted"));
    assert.ok(fleet.world.deployed.has("base/eu2"));
  });

  it("that is lost waits for a destroy (invariant 2) until that is given up, and frees its name", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(baseline(), customer("a", ["eu"]), pinnedSet("shop"));
    await fleet.stopAgent("eu1");
    await fleet.apply(customer("a", ["us"]));
    assert.equal((await fleet.api.deleteCluster({ name: "eu1", mode: "destroy" })).isGone, false);
    assert.deepEqual(
      (await fleet.stacks({ clusters: ["eu1"] })).map(({ phase }) => phase),
      ["Deleting", "Deleting"],
    );
    assert.equal((await fleet.api.deleteCluster({ name: "eu1", mode: "orphan" })).isGone, true);

    const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "us" });
    // First, or the customer might be deployed in "us" too.
    await fleet.deploy(customer("a", ["eu"]));
    await fleet.startAgent("rebuilt", { joinToken: token });
    await fleet.join("eu3", "eu");
    await fleet.deploy(pinnedSet("blog"));
    await fleet.shows([
      "base/eu1 eu1 Ready",
      "base/eu2 eu2 Ready",
      "base/eu3 eu3 Ready",
      "blog/a/eu eu2 Ready",
      "shop/a/eu eu2 Ready",
    ]);
  });

  it("is ended by uncordon", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(baseline());
    const release = fleet.world.hold("base/eu2");
    await fleet.api.deleteCluster({ name: "eu2", mode: "destroy" });
    await fleet.api.editCluster({ name: "eu2", cordoned: false });
    await assert.rejects(fleet.api.deleteCluster({ name: "eu2", mode: "destroy", onlyFinish: true }), /uncordoned/);
    release();
    await fleet.shows(["base/eu1 eu1 Ready", "base/eu2 eu2 Ready"]);
  });
});
