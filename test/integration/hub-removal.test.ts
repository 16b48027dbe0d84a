import assert from "node:assert/strict";
import { after, describe, it, type TestContext } from "node:test";
import { collectGarbage } from "../../hub/jobs/garbage.ts";
import { told } from "../../hub/store/notices.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const acme = customer("acme", ["us", "eu"], {}, { tier: "paid" });
const shop = (template: object = {}) => pinnedSet("shop", template, { customers: { matchLabels: { tier: "paid" } } });

async function deployed(test: TestContext, template?: object, options = {}) {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" }, options);
  await fleet.deploy(acme, shop(template));
  fleet.world.takeRuns();
  return fleet;
}

describe("a stack that is no longer selected", () => {
  it("is Retired and stays deployed (invariant 1), and comes back on the revision that it missed", async (test) => {
    const fleet = await deployed(test, { destroyOnFinalize: true });
    await fleet.deploy(customer("acme", ["us", "eu"]));
    await fleet.deploy(shop({ config: { image: "2" } }));
    await fleet.shows(["shop/acme/eu eu1 Retired NotSelected", "shop/acme/us us1 Retired NotSelected"]);
    assert.deepEqual(fleet.world.takeRuns(), []);

    const uids = (await fleet.stacks()).map(({ uid }) => uid);
    await fleet.deploy(acme);
    assert.deepEqual(
      (await fleet.stacks()).map(({ uid, appliedRevision }) => [uid, appliedRevision]),
      uids.map((uid) => [uid, 2]),
    );
  });

  it("is all that a prune removes, even one that follows the apply at once", async (test) => {
    const fleet = await deployed(test);
    await fleet.apply(customer("acme", ["us"], {}, { tier: "paid" }));
    await assert.rejects(fleet.api.prune({}), /destroyOnFinalize is not given in set shop/);
    assert.equal((await fleet.api.prune({ filter: { regions: ["us"] }, mode: "destroy" })).destroyed, 0);

    const { destroyed, scope } = await fleet.api.prune({ mode: "destroy" });
    await fleet.done(scope);
    assert.deepEqual([destroyed, fleet.world.takeRuns()], [1, ["destroy shop/acme/eu"]]);
    await fleet.shows(["shop/acme/us us1 Ready"]);
  });

  it("is pruned as its set says now, even if its template can no longer be rendered", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const needy = (destroyOnFinalize: boolean) =>
      shop({ destroyOnFinalize, config: { plan: "${customer.config.plan}" } });
    await fleet.deploy(customer("acme", ["eu"], { config: { plan: "gold" } }, { tier: "paid" }), needy(true));
    await fleet.deploy(customer("acme", ["eu"]));
    await fleet.apply(needy(false));
    const { destroyed, orphaned } = await fleet.api.prune({});
    assert.deepEqual([destroyed, orphaned], [0, 1]);
  });

  it("is spared by a prune once an apply has selected it again", async (test) => {
    const fleet = await deployed(test);
    await fleet.deploy(customer("acme", ["us", "eu"]));
    await fleet.apply(acme);
    assert.equal((await fleet.api.prune({ mode: "destroy" })).destroyed, 0);
  });
});

describe("a delete", () => {
  it("follows each stack's destroyOnFinalize as last applied", async (test) => {
    const fleet = await deployed(test);
    const overrides = [{ match: { regions: ["eu"] }, template: { destroyOnFinalize: false } }];
    await fleet.apply(pinnedSet("shop", { destroyOnFinalize: true }, { overrides }));
    const { destroyed, orphaned, scope } = await fleet.api.delete({ customers: ["acme"] });
    await fleet.done(scope);
    assert.deepEqual([destroyed, orphaned, [...fleet.world.deployed.keys()]], [1, 1, ["shop/acme/eu"]]);
    await fleet.shows([]);
  });

  it("deletes nothing if it is unclear or names something that does not exist", async (test) => {
    const fleet = await deployed(test);
    await assert.rejects(fleet.api.delete({ sets: ["shop"] }), /INVALID_ARGUMENT.*--destroy.*--orphan/);
    await assert.rejects(fleet.api.delete({ sets: ["shop", "shpo"], mode: "destroy" }), /NOT_FOUND.*set\/shpo/);
    await assert.rejects(fleet.api.delete({ mode: "destroy" }), /Name a set or a customer/);
    await assert.rejects(fleet.api.delete({ sets: ["shop"], mode: "" }), /must be destroy or orphan/);
    await fleet.done();
    assert.equal((await fleet.stacks()).length, 2);
  });

  it("stays visible until the agent confirms it (invariant 2), and the id's next stack waits for it", async (test) => {
    const fleet = await deployed(test);
    await fleet.stopAgent("us1");
    const { scope } = await fleet.api.delete({ customers: ["acme"], mode: "destroy" });
    await fleet.apply(customer("acme", ["us"], {}, { tier: "paid" }));
    await fleet.shows(["shop/acme/us us1 Deleting ClusterSilent", "shop/acme/us us1 Unknown ClusterSilent"]);
    assert.equal((await fleet.api.getProgress(scope!)).state, "waiting");

    const finish = fleet.world.hold("shop/acme/us");
    await fleet.startAgent("us1");
    await fleet.shows(["shop/acme/us us1 Deleting", "shop/acme/us us1 Waiting AwaitingPredecessor"]);
    finish();
    await fleet.shows(["shop/acme/us us1 Ready"]);
    assert.deepEqual(fleet.world.takeRuns(), ["destroy shop/acme/eu", "destroy shop/acme/us", "shop/acme/us"]);
  });

  it("of a set does not reach the set that is created under its name at once", async (test) => {
    const fleet = await deployed(test, { config: { image: "1" } });
    await fleet.api.delete({ sets: ["shop"], mode: "destroy" });
    await fleet.deploy(shop({ config: { image: "2" } }));
    await fleet.shows(["shop/acme/eu eu1 Ready", "shop/acme/us us1 Ready"]);
    assert.deepEqual([...fleet.world.deployed.values()], [{ image: "2" }, { image: "2" }]);
    assert.equal(fleet.world.takeRuns().filter((run) => run.startsWith("destroy")).length, 2);
  });

  it("that fails says why, and can be given up", async (test) => {
    const fleet = await deployed(test, { config: { failDestroy: true } });
    const { state, attention } = await fleet.outcome(
      (await fleet.api.delete({ sets: ["shop"], mode: "destroy" })).scope,
    );
    assert.deepEqual([state, attention[0]?.phase, attention[0]?.reason], ["failed", "Deleting", "DestroyFailed"]);

    await fleet.stopAgent("us1");
    await fleet.done((await fleet.api.delete({ sets: ["shop"], mode: "orphan" })).scope);
    await fleet.shows([]);
    const { scheduler } = await fleet.startAgent("us1");
    await eventually(() => assert.deepEqual([...scheduler.inventory()], []));
    assert.equal(fleet.world.deployed.size, 2);
  });

  it("that has stalled fails its successor's wait in the successor's own wave, and can be given up alone", async (test) => {
    const fleet = await deployed(test);
    await fleet.deploy(
      pinnedSet(
        "shop",
        {},
        { overrides: [{ match: { regions: ["eu"] }, template: { config: { failDestroy: true } } }] },
      ),
    );
    await fleet.outcome((await fleet.api.delete({ sets: ["shop"], mode: "destroy" })).scope);
    const { state, attention } = await fleet.outcome(await fleet.apply(shop()));
    assert.deepEqual([state, attention[0]?.reason], ["failed", "DestroyFailed"]);
    await fleet.shows(["shop/acme/us us1 Waiting AwaitingRelease"], { regions: ["us"] });

    assert.equal((await fleet.api.prune({ mode: "orphan" })).orphaned, 0);
    assert.equal((await fleet.api.prune({ mode: "orphan", filter: { phases: ["Deleting"] } })).orphaned, 1);
    await fleet.shows(["shop/acme/eu eu1 Ready", "shop/acme/us us1 Ready"]);
  });

  it("of a customer remembers its cluster if anything of it was ever orphaned (invariant 8)", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { us1: "us", us2: "us" });
    const [first, second] = [customer("a", ["us"]), customer("b", ["us"])];
    await fleet.deploy(first, second, pinnedSet("shop"));
    await fleet.shows(["shop/a/us us1 Ready", "shop/b/us us2 Ready"]);
    await fleet.api.delete({ sets: ["shop"], mode: "orphan" });
    await fleet.api.delete({ customers: ["a", "b"], mode: "destroy" });
    await fleet.deploy(second, pinnedSet("shop"));
    await fleet.shows(["shop/b/us us2 Ready"]);
  });

  it("leaves nothing behind in Redis or on the agents but its audit entries, until those expire", async (test) => {
    const fleet = await deployed(test, { config: { secret: true } }, { notifyEvery: 200 });
    await fleet.done((await fleet.api.delete({ sets: ["shop"], customers: ["acme"], mode: "destroy" })).scope);
    const { hub } = fleet.main;
    const leftAfter = async (hours: number) => {
      await collectGarbage(hub, new Date(Date.now() + hours * 3_600_000));
      const keys = await hub.store.ask((client) => client.keys(hub.store.fullKey("*")));
      const left = keys.map((key) => key.slice(hub.store.fullKey("").length)).filter((key) => !key.startsWith("jobs:"));
      return left.sort();
    };
    const lasting = [
      "doc:certificate",
      "doc:cluster",
      "doc:connection",
      "doc:fleet",
      "doc:key-use",
      "doc:kube-cluster",
      "doc:stamp",
      "doc:told",
      "history",
    ];
    await eventually(async () => {
      assert.deepEqual(await leftAfter(2), ["doc:audit", ...lasting, "index:audit:newest"]);
      assert.deepEqual([...(await hub.store.values(told)).values()], [{ rollouts: {}, silentClusters: [] }]);
      for (const { scheduler } of fleet.agents.values()) assert.deepEqual([...scheduler.inventory()], []);
    });
    assert.deepEqual(await leftAfter(401 * 24), lasting);
  });
});
