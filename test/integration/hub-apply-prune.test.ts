import assert from "node:assert/strict";
import { after, it, type TestContext } from "node:test";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet, pulumiStack } from "../support/manifests.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const labels = { repo: "fleet" };
const ours = (name: string, spec = {}) => customer(name, ["eu"], spec, labels);
const set = (name: string, spec = {}) => ({
  ...pinnedSet(name, { destroyOnFinalize: true }, spec),
  metadata: { name, labels },
});

function requestOf(manifests: object[], more: object = {}) {
  const documents = manifests.map((manifest) => ({ manifestJson: JSON.stringify(manifest), archives: {} }));
  return { documents, prune: "repo=fleet", ...more };
}

async function prune(fleet: TestFleet, manifests: object[], more?: object) {
  const { applied, problems, scope } = await fleet.api.apply(ReadableStream.from([requestOf(manifests, more)]));
  assert.deepEqual(problems, []);
  await fleet.done(scope);
  return applied.filter(({ action }) => action !== "unchanged").map(({ name, action }) => `${name} ${action}`);
}

async function deployed(test: TestContext, manifests: object[], options = {}) {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" }, options);
  await fleet.deploy(...manifests);
  fleet.world.takeRuns();
  return fleet;
}

it("retires what matches and is absent, destroys nothing (invariant 1), and takes it up again with no run", async (test) => {
  const all = [ours("a"), ours("b"), set("shop"), set("blog")];
  const fleet = await deployed(test, [...all, customer("other", ["eu"])]);
  const uids = (await fleet.stacks()).map(({ uid }) => uid);

  assert.deepEqual(await prune(fleet, [ours("a"), set("shop")]), ["b retired", "blog retired"]);
  assert.deepEqual(await prune(fleet, [ours("a"), set("shop")]), []);
  await fleet.shows(["shop/a/eu eu1 Ready", "shop/other/eu eu1 Ready"], { phases: ["Ready"] });
  assert.equal((await fleet.stacks({ phases: ["Retired"] })).length, 4);
  assert.deepEqual(
    (await fleet.api.listSets({})).sets.map(({ retired }) => retired),
    [true, false],
  );

  assert.deepEqual(await prune(fleet, all), ["b changed", "blog changed"]);
  assert.deepEqual(
    (await fleet.stacks({ phases: ["Ready"] })).map(({ uid }) => uid),
    uids,
  );
  assert.deepEqual(fleet.world.takeRuns(), []);
});

it("leaves what it has retired to delete", async (test) => {
  const fleet = await deployed(test, [ours("a"), ours("b"), set("shop")]);
  await prune(fleet, [ours("a"), set("shop")]);
  await fleet.done((await fleet.api.delete({ customers: ["b"] })).scope);
  assert.deepEqual(fleet.world.takeRuns(), ["destroy shop/b/eu"]);
});

it("needs a confirmation for many stacks, and a plan shows them first", async (test) => {
  const fleet = await deployed(test, [ours("a"), ours("b"), set("shop"), set("blog")], { confirmAbove: 2 });
  const staying = [ours("a"), set("shop")];
  const events = await Array.fromAsync(fleet.api.plan(ReadableStream.from([{ apply: requestOf(staying) }])));
  assert.deepEqual(
    events.flatMap(({ body }) =>
      body?.$case === "stacks" ? body.value.action : body?.$case === "ids" ? body.value.ids : [],
    ),
    ["retire", "blog/a/eu", "blog/b/eu", "retire", "shop/b/eu"],
  );
  await assert.rejects(prune(fleet, staying), /would retire 3 stacks/);
  assert.equal((await fleet.stacks({ phases: ["Ready"] })).length, 4);
  assert.equal((await prune(fleet, staying, { confirmed: 3 })).length, 2);
});

it("spares a renamed object, and refuses a set that is needed and an empty selector", async (test) => {
  const shop = set("shop", { dependsOn: [{ set: "infra" }] });
  const fleet = await deployed(test, [ours("a"), set("infra"), shop]);
  await assert.rejects(prune(fleet, [ours("a"), shop]), /would retire infra, which shop needs/);
  await assert.rejects(prune(fleet, [ours("a")], { prune: " " }), /not empty/);
  assert.deepEqual(await prune(fleet, [ours("b", { aliases: ["a"] }), set("infra"), shop]), ["b renamed from a"]);
  await fleet.shows(["infra/b/eu eu1 Ready", "shop/b/eu eu1 Ready"]);
});

it("with --cluster spares the Stacks of other clusters", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", eu2: "eu" });
  const stack = (name: string) =>
    pulumiStack(name, { projectRepo: "https://git.example.com/app.git", commit: "a".repeat(40) }, { labels });
  for (const cluster of ["eu1", "eu2"]) await prune(fleet, [stack("one"), stack("two")], { cluster });
  assert.deepEqual(await prune(fleet, [stack("one")], { cluster: "eu2" }), ["default.two/eu2 retired"]);
  await fleet.shows(["default.two/eu2 eu2 Retired NotSelected"], { phases: ["Retired"] });
});
