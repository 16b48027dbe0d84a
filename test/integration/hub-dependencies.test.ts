import assert from "node:assert/strict";
import { after, describe, it, type TestContext } from "node:test";
import type { Scope } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const acme = customer("acme", ["us", "eu"]);
const infra = (config: object = {}) =>
  pinnedSet("infra", { config: { outputs: { host: "db1" }, secret: 1, ...config } }, { per: "customer" });
const shop = (config: object = {}, taken: object = { dbHost: "host", dbPassword: "password" }) =>
  pinnedSet("shop", { config }, { dependsOn: [{ set: "infra", config: taken }] });
const solo = customer("acme", ["eu"]);
const on = (set: string, config?: object) => ({ dependsOn: [{ set, config }] });
const BOTH = ["shop/acme/eu", "shop/acme/us"];

async function deployed(test: TestContext) {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
  await fleet.deploy(acme, shop(), infra());
  return fleet;
}

describe("dependsOn", () => {
  it("feeds a home region's outputs to every region, and a secret one stays secret on the way", async (test) => {
    const fleet = await deployed(test);
    const { spec } = fleet.world.runs[1]!;
    assert.deepEqual([spec.config, spec.secrets], [{ dbHost: "db1" }, { dbPassword: "canary-password1" }]);
    assert.deepEqual(fleet.world.takeRuns(), ["infra/acme/us", ...BOTH]);
    assert.ok(!(await fleet.everythingInRedis()).includes("canary"));
  });

  it("runs the dependents once when an output changes, and not when none that they take does", async (test) => {
    const fleet = await deployed(test);
    const cases: [object[], string[]][] = [
      [[infra({ outputs: { host: "db2" } })], BOTH],
      [[infra({ outputs: { host: "db2" }, secret: 2 })], BOTH],
      [[infra({ outputs: { host: "db2", unused: 1 }, secret: 2 })], []],
      [[shop({ image: "2" }), infra({ outputs: { host: "db3" }, secret: 2 })], BOTH],
    ];
    for (const [manifests, dependents] of cases) {
      fleet.world.takeRuns();
      await fleet.apply(...manifests);
      await fleet.done();
      assert.deepEqual(fleet.world.takeRuns(), ["infra/acme/us", ...dependents]);
    }
    assert.deepEqual(fleet.world.deployed.get("shop/acme/eu"), { dbHost: "db3", image: "2" });
  });

  it("gives no later wave an output that has failed in the first, when a rollout carries it there", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    await fleet.deploy(acme, shop({}, { fail: "fail" }), infra({ outputs: { fail: false } }));
    fleet.world.takeRuns();
    await fleet.apply(shop({ image: "2" }, { fail: "fail" }), infra({ outputs: { fail: true } }));
    await fleet.shows(["shop/acme/eu eu1 Stalled UpdateFailed", "shop/acme/us us1 Ready"], { sets: ["shop"] });
    await fleet.apply(infra({ outputs: { fail: "no" } }));
    await fleet.shows(["shop/acme/eu eu1 Ready"], { regions: ["eu"] });
    await fleet.done();
    assert.deepEqual(fleet.world.takeRuns(), ["infra/acme/us", "shop/acme/eu", "infra/acme/us", ...BOTH]);
  });

  it("stalls the dependent on an output that is missing, until it is there", async (test) => {
    const fleet = await deployed(test);
    const { state, attention } = await fleet.outcome(await fleet.apply(shop({}, { dbHost: "hots" })));
    assert.deepEqual([state, attention[0]?.reason], ["failed", "OutputMissing"]);
    assert.match(attention[0]!.message!, /infra\/acme has no output "hots". Did you mean "host"/);
    await fleet.apply(infra({ outputs: { hots: "db9" } }));
    await fleet.shows(["shop/acme/eu eu1 Ready", "shop/acme/us us1 Ready"], { sets: ["shop"] });
    assert.equal(fleet.world.deployed.get("shop/acme/eu")?.dbHost, "db9");
  });

  it("waits for a set that is absent, fails with one that has stalled, and goes on with its fix", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    const { warnings, scope } = await fleet.tryApply([acme, shop()]);
    assert.match(warnings[0]!.message, /infra has not been applied/);
    await fleet.shows(["shop/acme/eu eu1 Waiting AwaitingDependency", "shop/acme/us us1 Waiting AwaitingRelease"]);
    await fleet.apply(infra({ fail: true }));
    await fleet.shows(["shop/acme/eu eu1 Stalled DependencyStalled"], { regions: ["eu"] });
    assert.equal((await fleet.outcome(scope)).state, "failed");
    await fleet.apply(infra());
    await fleet.shows(["infra/acme us1 Ready", "shop/acme/eu eu1 Ready", "shop/acme/us us1 Ready"]);
  });

  it("takes the stack of the same cluster from a set with per: cluster", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    await fleet.deploy(
      acme,
      pinnedSet("infra", { config: { outputs: { host: "${cluster}" } } }, { per: "cluster" }),
      shop({}, { dbHost: "host" }),
    );
    assert.deepEqual(
      BOTH.map((id) => fleet.world.deployed.get(id)?.dbHost),
      ["eu1", "us1"],
    );
  });

  it("refuses a cycle, and a set with no customers that depends on one with", async (test) => {
    const fleet = await deployed(test);
    const problemOf = async (set: object) =>
      (await fleet.tryApply([set])).problems.map(({ message }) => message).join();
    assert.match(
      await problemOf(pinnedSet("infra", {}, { per: "customer", dependsOn: [{ set: "shop" }] })),
      /infra -> shop -> infra/,
    );
    assert.match(
      await problemOf(pinnedSet("base", {}, { per: "cluster", dependsOn: [{ set: "shop" }] })),
      /has no customers/,
    );
  });

  it("stalls a dependent whose stack the other set does not select, or has paused a change to", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    const base = (config: object, spec: object) => pinnedSet("base", { config }, spec);
    const app = (v: number) => pinnedSet("app", { config: { v } }, { customers: ["globex"], ...on("base") });
    const messageOf = async (scope: Scope) => (await fleet.outcome(scope)).attention[0]?.message ?? "";
    const customers = [solo, customer("globex", ["us"])];
    assert.match(
      await messageOf(await fleet.apply(...customers, base({}, { customers: ["acme"] }), app(1))),
      /base\/globex\/us, which set base does not select/,
    );
    await fleet.deploy(base({}, {}));
    await fleet.shows(["app/globex/us us1 Ready"], { sets: ["app"] });

    const overrides = [{ match: { customers: ["acme"] }, template: { config: { fail: true } } }];
    await fleet.outcome(await fleet.apply(base({ v: 2 }, { overrides })));
    assert.match(await messageOf(await fleet.apply(app(2))), /a failure in set base has paused/);
  });

  it("runs each stack of a chain once, after all that it depends on", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const a = (value: number) => pinnedSet("a", { config: { outputs: { o: { o: { o: value } } } } });
    const dependsOn = [
      { set: "a", config: { x: "o" } },
      { set: "c", config: { y: "o" } },
    ];
    const d = (v: number) => pinnedSet("d", { config: { v } }, { dependsOn });
    const passingOn = (name: string, from: string) => pinnedSet(name, {}, on(from, { outputs: "o" }));
    await fleet.deploy(solo, a(1), passingOn("b", "a"), passingOn("c", "b"), d(1));
    for (const manifests of [[a(2)], [a(3), d(2)]]) {
      fleet.world.takeRuns();
      await fleet.apply(...manifests);
      await fleet.done();
      assert.deepEqual(fleet.world.takeRuns(), ["a/acme/eu", "b/acme/eu", "c/acme/eu", "d/acme/eu"]);
    }
    assert.equal(fleet.world.deployed.get("d/acme/eu")?.y, 3);
  });

  it("makes the wait for a customer's change last until the outputs that it changed have arrived", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const withHost = (host: number) => customer("acme", ["eu"], { config: { host } });
    await fleet.deploy(withHost(0), infra({ outputs: { host: "${customer.config.host}" } }), shop());
    for (const host of [1, 2, 3, 4]) {
      await fleet.deploy(withHost(host));
      assert.equal(fleet.world.deployed.get("shop/acme/eu")?.dbHost, host);
    }
  });

  it("passes on the first outputs of a stack that takes another's place", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const base = (host: string, customers = ["acme"]) =>
      pinnedSet("base", { config: { outputs: { host } } }, { customers });
    await fleet.deploy(solo, base("db1"), pinnedSet("app", {}, on("base", { host: "host" })));
    await fleet.deploy(base("db1", ["other"]));
    await fleet.api.prune({ mode: "orphan" });
    await fleet.apply(base("db2"));
    await eventually(() => assert.equal(fleet.world.deployed.get("app/acme/eu")?.host, "db2"));
  });

  it("holds a reconcile back until the other stack is Ready", async (test) => {
    const fleet = await deployed(test);
    const finish = fleet.world.hold("infra/acme/us");
    fleet.world.takeRuns();
    const { scope } = await fleet.api.reconcile({ filter: { customers: ["acme"] } });
    await fleet.shows([
      "infra/acme us1 Running",
      ...BOTH.map((id) => `${id} ${id.slice(-2)}1 Waiting AwaitingDependency`),
    ]);
    finish();
    await fleet.done(scope);
    assert.deepEqual(fleet.world.takeRuns().toSorted(), ["infra/acme/us", ...BOTH]);
  });
});

describe("the order of destroys", () => {
  const selecting = (customer: string, name: string, spec: object = {}) =>
    pinnedSet(name, {}, { customers: [customer], ...spec });

  it("destroys dependents first, and refuses to delete a set that another needs", async (test) => {
    const fleet = await deployed(test);
    fleet.world.takeRuns();
    await assert.rejects(fleet.api.delete({ sets: ["infra"], mode: "destroy" }), /shop needs infra/);
    const finish = fleet.world.hold("shop/acme/eu");
    const { scope } = await fleet.api.delete({ customers: ["acme"], mode: "destroy" });
    await fleet.shows(["infra/acme us1 Deleting AwaitingDependents", "shop/acme/eu eu1 Deleting"]);
    await assert.rejects(fleet.api.reconcile({ filter: { sets: ["infra"] } }), /waiting to be destroyed/);
    finish();
    await fleet.done(scope);
    assert.equal(fleet.world.takeRuns().at(-1), "destroy infra/acme/us");
  });

  it("spares a stack that another still uses, whatever the manifests now say", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const destroyBase = () => fleet.api.delete({ sets: ["base"], mode: "destroy" });
    await fleet.deploy(solo, selecting("other", "base"), selecting("other", "app"));
    await fleet.deploy(selecting("acme", "base"), selecting("acme", "app", on("base")));

    await fleet.deploy(selecting("other", "base"));
    await assert.rejects(fleet.api.prune({ mode: "destroy" }), /app\/acme\/eu still needs base\/acme\/eu/);
    await fleet.deploy(selecting("other", "app"));
    await assert.rejects(destroyBase(), /still needs base\/acme\/eu. It is Retired/);

    const finish = fleet.world.hold("app/acme/eu");
    const scope = await fleet.apply(pinnedSet("app", { config: { v: 2 } }));
    await fleet.shows(["app/acme/eu eu1 Running"], { sets: ["app"] });
    await assert.rejects(destroyBase(), /wait until it is Ready/);
    finish();
    await fleet.done(scope);
    await fleet.done((await destroyBase()).scope);
    assert.deepEqual([...fleet.world.deployed.keys()], ["app/acme/eu"]);
  });

  it("holds across a stack that is orphaned", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const link = (name: string, destroyOnFinalize: boolean, spec = {}) => pinnedSet(name, { destroyOnFinalize }, spec);
    await fleet.deploy(solo, link("a", true), link("b", false, on("a")), link("c", true, on("b")));
    const finish = fleet.world.hold("c/acme/eu");
    const { scope } = await fleet.api.delete({ sets: ["a", "b", "c"] });
    await eventually(async () => assert.match((await fleet.stacks())[0]?.message ?? "", /destroyed after c\/acme\/eu/));
    finish();
    await fleet.done(scope);
    assert.deepEqual(fleet.world.takeRuns().slice(-2), ["destroy c/acme/eu", "destroy a/acme/eu"]);
  });

  it("gets through two stacks that need each other, on different revisions", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    await fleet.deploy(solo, pinnedSet("a"), pinnedSet("b", {}, on("a")));
    await fleet.deploy(selecting("other", "b"), pinnedSet("a", {}, on("b")));
    await fleet.done((await fleet.api.delete({ customers: ["acme"], mode: "destroy" })).scope);
    assert.equal(fleet.world.deployed.size, 0);
  });
});

describe("a fleet secret", () => {
  const ref = (name: string) => ({ type: "FleetSecret", fleetSecret: { name } });
  const users = [
    customer("acme", ["eu"]),
    customer("globex", ["us"]),
    pinnedSet("shop", { secretsRef: { key: ref("${customer}-key") } }),
  ];

  it("reaches only the stacks that use it, and a new value runs them again", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    await fleet.api.setSecret({ name: "globex-key", value: "canary-globex" });
    assert.equal((await fleet.outcome(await fleet.apply(...users))).attention[0]?.reason, "SecretMissing");
    await fleet.done((await fleet.api.setSecret({ name: "acme-key", value: "canary-one" })).scope);
    await fleet.done();
    await fleet.done((await fleet.api.setSecret({ name: "acme-key", value: "canary-${two}" })).scope);
    assert.equal((await fleet.api.setSecret({ name: "acme-key", value: "canary-${two}" })).action, "unchanged");
    await fleet.done();

    const sent = fleet.world.runs.map(({ cluster, spec }) => `${cluster!} ${spec.secretsRef!.key!.literal!.value}`);
    assert.deepEqual(sent, ["eu1 canary-one", "us1 canary-globex", "eu1 canary-${two}"]);
    assert.ok(!(await fleet.everythingInRedis()).includes("canary"));

    await assert.rejects(fleet.api.deleteSecret({ name: "acme-key" }), /used by shop\/acme\/eu/);
    await fleet.deploy(pinnedSet("shop"));
    await fleet.api.deleteSecret({ name: "acme-key" });
    await assert.rejects(fleet.api.deleteSecret({ name: "acme-key" }), /no fleet secret acme-key/);
  });

  it("is current in a destroy, of a retired stack and of one whose destroy has stalled", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const set = (customers: string[]) =>
      pinnedSet("shop", { envRefs: { KEY: ref("key") }, config: { failDestroy: true } }, { customers });
    const lastRun = () =>
      fleet.world.runs.map((run) => `${run.operation} ${run.spec.envRefs!.KEY!.literal!.value}`).at(-1);
    await fleet.api.setSecret({ name: "key", value: "first" });
    await fleet.deploy(solo, set(["acme"]));
    await fleet.deploy(set(["other"]));
    await fleet.done((await fleet.api.setSecret({ name: "key", value: "second" })).scope);
    await fleet.outcome((await fleet.api.prune({ mode: "destroy" })).scope);
    assert.equal(lastRun(), "destroy second");
    await fleet.outcome((await fleet.api.delete({ sets: ["shop"], mode: "destroy" })).scope);
    await fleet.api.setSecret({ name: "key", value: "third" });
    await eventually(() => assert.equal(lastRun(), "destroy third"));
  });

  it("goes for a look-up only to a cluster that is to have one of the set's stacks", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { ap1: "ap", eu1: "eu" });
    await fleet.api.setSecret({ name: "key", value: "canary" });
    const sshAuth = {
      sshPrivateKey: ref("key"),
      knownHosts: { type: "Secret", secret: { name: "git", key: "hosts" } },
    };
    await fleet.deploy(solo, pinnedSet("shop", { commit: undefined, branch: "main", gitAuth: { sshAuth } }));
    assert.deepEqual(
      fleet.world.lookUps.map(({ cluster }) => cluster),
      ["eu1"],
    );
  });

  it("is sealed like the secrets in a template, whose placeholders still work", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const literal = { type: "Literal", literal: { value: "canary-literal" } };
    const template = {
      secrets: { inline: "canary-${region}-$${kept}", fallback: "${customer.config.key:-canary-default}" },
      secretsRef: { a: literal },
      secretPaths: { "db.password": literal },
      envRefs: { A: literal },
      workspaceTemplate: { spec: { env: [{ name: "B", value: "canary-env" }], podTemplate: { note: "canary-pod" } } },
    };
    const set = pinnedSet("shop", template, {
      overrides: [{ match: {}, template: { secrets: { more: "canary-override" } } }],
    });
    await fleet.deploy(customer("acme", ["eu"]), set);
    const { spec } = fleet.world.runs[0]!;
    assert.deepEqual(spec.secrets, {
      inline: "canary-eu-${kept}",
      fallback: "canary-default",
      more: "canary-override",
    });
    assert.deepEqual(
      [spec.secretsRef?.a, spec.secretPaths?.["db.password"], spec.envRefs?.A],
      [literal, literal, literal],
    );
    assert.deepEqual(spec.workspaceTemplate, { spec: { env: [{ name: "B", value: "canary-env" }] } });

    const { specJson } = (await fleet.api.listSets({})).sets[0]!;
    assert.match(specJson, /"more":"\[secret\]"/);
    assert.ok(!(specJson + (await fleet.everythingInRedis())).includes("canary"));
    await eventually(async () => assert.equal((await fleet.tryApply([set])).applied[0]?.action, "unchanged"));
  });
});
