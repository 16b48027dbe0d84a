import assert from "node:assert/strict";
import { after, describe, it, type TestContext } from "node:test";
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

  it("destroys dependents first, and refuses to delete a set that another needs", async (test) => {
    const fleet = await deployed(test);
    fleet.world.takeRuns();
    await assert.rejects(fleet.api.delete({ sets: ["infra"], mode: "destroy" }), /shop needs infra/);
    const finish = fleet.world.hold("shop/acme/eu");
    const { scope } = await fleet.api.delete({ customers: ["acme"], mode: "destroy" });
    await fleet.shows(["infra/acme us1 Deleting AwaitingDependents", "shop/acme/eu eu1 Deleting"]);
    finish();
    await fleet.done(scope);
    assert.equal(fleet.world.takeRuns().at(-1), "destroy infra/acme/us");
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

  it("is sealed like the secrets in a template, whose placeholders still work", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const literal = { type: "Literal", literal: { value: "canary-literal" } };
    const template = {
      secrets: { inline: "canary-${region}-$${kept}" },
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
    assert.deepEqual(spec.secrets, { inline: "canary-eu-${kept}", more: "canary-override" });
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
