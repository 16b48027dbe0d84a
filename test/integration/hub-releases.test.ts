import assert from "node:assert/strict";
import { after, describe, it } from "node:test";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const CLUSTERS = { ap1: "ap", eu1: "eu", us1: "us" };
const acme = (config: object = {}) => customer("acme", ["us", "eu", "ap"], { config });
const shop = (config: object = {}, spec: object = {}) =>
  pinnedSet(
    "shop",
    { config: { plan: "${customer.config.plan:-free}", fail: "${customer.config.fail:-false}", ...config } },
    spec,
  );
const failingIn = (region: string) => ({
  overrides: [{ match: { regions: [region] }, template: { config: { fail: true } } }],
});

async function deployed(test: Parameters<typeof TestFleet.start>[0], ...more: object[]) {
  const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
  await fleet.deploy(acme(), shop(), ...more);
  fleet.world.takeRuns();
  return fleet;
}

async function rollout(fleet: TestFleet) {
  const [only] = (await fleet.api.listRollouts({})).rollouts;
  return { ...only!, waves: only!.waves.map(({ name, state, ready, total }) => `${name} ${state} ${ready}/${total}`) };
}

describe("a new revision", () => {
  it("reaches a region only once the one before is Ready (invariant 4)", async (test) => {
    const fleet = await deployed(test);
    const finishEu = fleet.world.hold("shop/acme/eu");
    const scope = await fleet.apply(shop({ image: "2" }));
    await fleet.shows(["shop/acme/ap ap1 Ready", "shop/acme/eu eu1 Running", "shop/acme/us us1 Ready"]);

    const { state, blockedBy, waves } = await rollout(fleet);
    assert.deepEqual([state, blockedBy], ["Progressing", "Waiting for 1 stack in wave eu: shop/acme/eu is Running."]);
    assert.deepEqual(waves, ["ap Succeeded 1/1", "eu Progressing 0/1", "us Pending 0/1"]);
    const [us] = await fleet.stacks({ regions: ["us"] });
    assert.deepEqual([us?.desiredRevision, us?.appliedRevision, us?.queuedRevision, us?.upToDate], [1, 1, 2, false]);
    assert.equal((await fleet.api.getProgress(scope)).state, "waiting");

    finishEu();
    await fleet.done(scope);
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/ap", "shop/acme/eu", "shop/acme/us"]);
    assert.equal((await rollout(fleet)).state, "Succeeded");
  });

  it("pauses at the first failure, also across a restart (invariant 5), until a fix supersedes it", async (test) => {
    const fleet = await deployed(test);
    const progress = await fleet.outcome(await fleet.apply(shop({ image: "2" }, failingIn("eu"))));
    assert.equal(progress.state, "failed");
    assert.equal(progress.attention[0]?.message, "shop/acme/eu was told to fail");

    await fleet.restartHub();
    // Another set's deployment shows that the new hub's jobs have run.
    await fleet.deploy(pinnedSet("other", {}, { regions: ["us"] }));
    const [, paused] = (await fleet.api.listRollouts({})).rollouts;
    assert.equal(paused?.state, "Paused");
    assert.match(paused.blockedBy!, /wave eu, shop\/acme\/eu stalled \(UpdateFailed\)/);
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/ap", "shop/acme/eu", "other/acme/us"]);

    // The stall is of an earlier intent, so it must not fail this wait.
    await fleet.deploy(shop({ image: "2" }));
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/eu", "shop/acme/us"]);
  });

  it("advances with no run where the digest is unchanged", async (test) => {
    const fleet = await deployed(test);
    await fleet.deploy(
      shop({}, { overrides: [{ match: { regions: ["us"] }, template: { config: { replicas: 2 } } }] }),
    );
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/us"]);
    assert.deepEqual(
      (await fleet.stacks()).map(({ appliedRevision }) => appliedRevision),
      [2, 2, 2],
    );
  });

  it("takes no report from before a change for one on its reversal", async (test) => {
    const fleet = await deployed(test);
    await fleet.stopAgent("ap1");
    await fleet.pretendConnected("ap1");
    for (const [revision, config] of [
      [2, { image: "2" }],
      [3, {}],
    ] as const) {
      await fleet.apply(shop(config));
      await eventually(async () => assert.equal((await fleet.stacks())[0]?.desiredRevision, revision));
    }
    assert.deepEqual((await rollout(fleet)).waves, ["ap Progressing 0/1", "eu Pending 0/1", "us Pending 0/1"]);
    await fleet.startAgent("ap1");
    await fleet.done();
    assert.deepEqual(fleet.world.takeRuns(), []);
  });

  it("arrives together with a change to the customers in the same apply", async (test) => {
    const fleet = await deployed(test);
    await fleet.deploy(acme({ plan: "gold" }), shop({ image: "2" }));
    assert.deepEqual(
      fleet.world.runs.map(({ config }) => [config.plan, config.image]),
      Array(3).fill(["gold", "2"]),
    );
  });

  it("gives a new customer the last completed revision while it is paused", async (test) => {
    const fleet = await deployed(test);
    await fleet.outcome(await fleet.apply(shop({ image: "2" }, failingIn("ap"))));
    await fleet.deploy(customer("globex", ["eu"]));
    const [stack] = await fleet.stacks({ customers: ["globex"] });
    assert.deepEqual([stack?.appliedRevision, stack?.queuedRevision], [1, 2]);
    assert.deepEqual((await rollout(fleet)).waves, ["ap Failed 0/1", "eu Pending 0/1", "us Pending 0/2"]);
  });

  it("goes on by itself when a customer's fix mends the stack that paused it", async (test) => {
    const fleet = await deployed(test);
    const dependsOnCustomer = shop({ fail: "${customer.config.fail:-true}" });
    assert.equal((await fleet.outcome(await fleet.apply(dependsOnCustomer))).state, "failed");
    await fleet.deploy(acme({ fail: false, plan: "gold" }));
    await fleet.done();
    assert.deepEqual(
      (await fleet.stacks()).map(({ appliedRevision }) => appliedRevision),
      [2, 2, 2],
    );
  });
});

describe("a change to a customer", () => {
  it("goes through its regions in order, and touches no other customer", async (test) => {
    const fleet = await deployed(test, customer("globex", ["eu"]));
    await fleet.deploy(acme({ plan: "gold" }));
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/ap", "shop/acme/eu", "shop/acme/us"]);
    assert.equal((await rollout(fleet)).revision, 1);
  });

  it("stops at its first failure, and holds up no later change of another customer", async (test) => {
    const fleet = await deployed(test, customer("globex", ["us"]));
    assert.equal((await fleet.outcome(await fleet.apply(acme({ fail: true })))).state, "failed");
    await fleet.deploy(customer("globex", ["us"], { config: { plan: "gold" } }));
    // A new cluster has every waiting stack looked at again, which must not lift the pause.
    await fleet.join("us2", "us");
    await fleet.deploy(customer("initech", ["us"]));
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/ap", "shop/globex/us", "shop/initech/us"]);

    await fleet.deploy(acme());
    await fleet.done();
    assert.deepEqual(fleet.world.takeRuns(), ["shop/acme/ap"]);
  });

  it("fails the wait of a stack that is queued behind another's failure", async (test) => {
    const fleet = await deployed(test, customer("globex", ["us"]));
    await fleet.outcome(
      await fleet.apply(acme({ fail: true }), customer("globex", ["us"], { config: { plan: "gold" } })),
    );
    const { state, errors } = await fleet.outcome({ filters: [{ customers: ["globex"] }] });
    assert.equal(state, "failed");
    assert.match(errors.join(), /In wave ap, shop\/acme\/ap stalled/);
  });

  it("is not failed by a stall in a set that it did not touch", async (test) => {
    const fleet = await deployed(test);
    await fleet.outcome(await fleet.apply(pinnedSet("broken", { config: { fail: true } }, { per: "customer" })));
    await fleet.deploy(acme({ plan: "gold" }));
    assert.equal(fleet.world.deployed.get("shop/acme/us")?.plan, "gold");
  });
});

describe("a pause (invariant 5)", () => {
  const globex = (spec: object = {}, regions = ["eu"]) => customer("globex", regions, spec);
  const breaksGlobex = shop(
    { image: "2" },
    { overrides: [{ match: { customers: ["globex"] }, template: { config: { fail: true } } }] },
  );
  const waysOut: Record<string, (fleet: TestFleet) => Promise<unknown>> = {
    "is deleted": (fleet) => fleet.api.delete({ customers: ["globex"], mode: "destroy" }),
    "is retired": (fleet) => fleet.apply(globex({}, ["nowhere"])),
    "is named another cluster": (fleet) => fleet.apply(globex({ clusters: { eu: "eu9" } })),
  };
  for (const [name, act] of Object.entries(waysOut)) {
    it(`holds when the stack that failed ${name}`, async (test) => {
      const fleet = await deployed(test, globex());
      await fleet.outcome(await fleet.apply(breaksGlobex));
      await act(fleet);
      await fleet.deploy(customer("newcomer", ["us"]));
      assert.equal((await rollout(fleet)).state, "Paused");
      assert.deepEqual(
        (await fleet.stacks({ regions: ["us"] })).map(({ appliedRevision }) => appliedRevision),
        [1, 1],
      );
      assert.equal((await fleet.outcome(await fleet.apply(breaksGlobex))).state, "failed");

      await fleet.apply(shop({ image: "3" }));
      await fleet.done({ filters: [{ customers: ["acme"] }] });
    });
  }

  it("of a customer's change is not lifted by a rollout that passes through", async (test) => {
    const fleet = await deployed(test, globex({}, ["eu", "us"]));
    const finishAp = fleet.world.hold("shop/acme/ap");
    const scope = await fleet.apply(shop({ image: "2" }));
    await fleet.shows(["shop/acme/ap ap1 Running"], { regions: ["ap"] });
    await fleet.outcome(await fleet.apply(globex({ config: { fail: true } }, ["eu", "us"])));
    finishAp();
    assert.equal((await fleet.outcome(scope)).state, "failed");
    await fleet.deploy(pinnedSet("other", {}, { customers: ["acme"] }));
    assert.ok(!fleet.world.takeRuns().includes("shop/globex/us"));
  });

  it("fails the wait for a customer's change that the rollout is carrying", async (test) => {
    const fleet = await deployed(test, globex({}, ["us"]));
    const changed = globex({ config: { plan: "gold" } }, ["us"]);
    await fleet.outcome(await fleet.apply(changed, shop({}, failingIn("ap"))));
    assert.equal((await fleet.outcome(await fleet.apply(changed))).state, "failed");
  });
});

it("a wait counts a stalled stack that the apply has selected again", async (test) => {
  const fleet = await deployed(test);
  const globex = (region: string) => customer("globex", [region], { config: { fail: true } });
  await fleet.outcome(await fleet.apply(globex("eu")));
  await fleet.apply(globex("nowhere"));
  await fleet.shows(["shop/globex/eu eu1 Retired NotSelected"], { phases: ["Retired"] });
  assert.equal((await fleet.outcome(await fleet.apply(globex("eu")))).state, "failed");
});

it("a new customer that fits only the revision on its way waits for that one", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
  await fleet.deploy(acme({ size: 1 }), shop({ size: "${customer.config.size}" }));
  const finish = fleet.world.hold("shop/acme/ap");
  await fleet.apply(shop());
  await fleet.shows(["shop/acme/ap ap1 Running"], { regions: ["ap"] });
  const scope = await fleet.apply(customer("globex", ["eu"]));
  await fleet.shows(["shop/globex/eu eu1 Waiting AwaitingRelease"], { customers: ["globex"] });
  finish();
  await fleet.done(scope);
});

describe("a binding", () => {
  it("is refused to the second of two stacks that lead to one state, until the first is gone", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
    // Two repositories, so that only the project's name, which the agents read, shows the clash.
    const writer = (name: string, region: string) =>
      pinnedSet(name, { backend: "s3://state", stack: "prod" }, { regions: [region] });
    await fleet.deploy(acme(), writer("first", "us"));
    await fleet.outcome(await fleet.apply(writer("second", "eu")));
    await fleet.shows(["first/acme/us us1 Ready", "second/acme/eu eu1 Stalled StateConflict"]);
    assert.deepEqual(fleet.world.takeRuns(), ["first/acme/us"]);

    await fleet.done((await fleet.api.delete({ sets: ["first"], mode: "destroy" })).scope);
    await fleet.shows(["second/acme/eu eu1 Ready"]);
    assert.deepEqual(fleet.world.takeRuns(), ["destroy first/acme/us", "second/acme/eu"]);
  });
});
