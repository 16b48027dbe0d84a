import assert from "node:assert/strict";
import { after, describe, it } from "node:test";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet, pulumiStack } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const CLUSTERS = { us1: "us", eu1: "eu" };
const ENTRY = { set: "shop", stack: "acme-prod" };

function acme(...adopt: object[]) {
  return customer("acme", ["us", "eu"], { clusters: { us: "us1", eu: "eu1" }, adopt });
}

/** The problems, or else the warnings, of an apply. */
async function says(fleet: TestFleet, manifests: object[], expected: RegExp) {
  const { problems, warnings } = await fleet.tryApply(manifests);
  const [kind, found] = problems.length > 0 ? ["refused", problems] : ["warned", warnings];
  assert.match(
    found.map(({ document, path, message }) => `${kind} ${document} ${path.join(".")}: ${message}`).join("\n"),
    expected,
  );
}

describe("an entry of adopt", () => {
  it("is checked against its Customer", async (test) => {
    const fleet = await TestFleet.start(test, redis.url);
    await says(
      fleet,
      [acme({ ...ENTRY, region: "ap" })],
      /^refused 0 spec.adopt.0.region: "ap" is not among spec.regions/,
    );
    await says(
      fleet,
      [acme(ENTRY, { ...ENTRY, region: "us" })],
      /^refused 0 spec.adopt.1: spec.adopt\[0\] is for set shop in us too/,
    );
    await says(
      fleet,
      [customer("acme", ["us"], { adopt: [ENTRY] })],
      /^refused 0 spec.adopt.0: .* spec.clusters, as "us: NAME"/,
    );
    await says(
      fleet,
      [acme({ ...ENTRY, backend: "postgres://u:p@h/db" })],
      /^refused 0 spec.adopt.0.backend: .*password/,
    );
  });

  it("that no stack follows is refused if one would start beside it, and else warned of", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
    const fresh = "and store/acme/us would start from empty state beside acme-prod";
    await says(
      fleet,
      [acme({ ...ENTRY, set: "stor" }), pinnedSet("store")],
      new RegExp(`^refused 0 spec.adopt.0: there is no set stor \\(did you mean "store"\\?\\), ${fresh}`),
    );
    await says(
      fleet,
      [acme(ENTRY), pinnedSet("shop", {}, { per: "cluster" })],
      /^refused 0 spec.adopt.0: .*"per: cluster"/,
    );
    await says(
      fleet,
      [acme({ ...ENTRY, region: "eu" }), pinnedSet("shop", {}, { per: "customer" })],
      /^refused .*its one stack is in us/,
    );

    await says(fleet, [acme(ENTRY)], /^warned 0 spec.adopt.0: there is no set shop, so the entry has no effect yet/);
    await says(
      fleet,
      [pinnedSet("store")],
      new RegExp(`^refused 0 spec: customer acme adopts acme-prod, but .*${fresh}`),
    );
    await says(fleet, [pinnedSet("shop", {}, { per: "cluster" })], /^refused 0 spec: customer acme .*"per: cluster"/);
    await says(
      fleet,
      [pinnedSet("shop", {}, { customers: [] })],
      /^warned 0 spec: .*set shop does not select acme in us/,
    );
    assert.deepEqual(fleet.world.takeRuns(), []);
  });

  it("gives one region its state, and may be dropped but not changed once that is adopted", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, CLUSTERS);
    const states = async () => (await fleet.stacks()).map(({ id, pulumiStack }) => `${id} ${pulumiStack}`);
    await fleet.deploy(
      acme({ ...ENTRY, backend: "s3://old", namespace: "old" }),
      pinnedSet("shop", { backend: "s3://new" }),
    );
    const expected = ["shop/acme/eu shop.acme.eu", "shop/acme/us acme-prod"];
    assert.deepEqual(await states(), expected);
    assert.deepEqual(
      fleet.world.runs.splice(0).map(({ spec }) => spec.backend),
      ["s3://new", "s3://old"],
    );

    const deployed = /^refused 0 spec.adopt.0: shop\/acme\/\w+ is deployed already, as Pulumi stack \S+ in s3:/;
    await says(fleet, [acme({ ...ENTRY, stack: "other" })], deployed);
    await says(fleet, [acme({ ...ENTRY, backend: "s3://other" })], deployed);
    await says(fleet, [acme({ ...ENTRY, region: "eu" })], deployed);

    await fleet.deploy(acme());
    assert.deepEqual(fleet.world.takeRuns(), []);
    await fleet.deploy(pinnedSet("shop", { backend: "s3://new", config: { version: 2 } }));
    assert.deepEqual(
      fleet.world.runs.map(({ spec }) => spec.backend),
      ["s3://new", "s3://old"],
    );
    assert.deepEqual(await states(), expected);
  });

  it("is missed if it is dropped before it is carried out", async (test) => {
    const fleet = await TestFleet.start(test, redis.url);
    await fleet.apply(acme(ENTRY), pinnedSet("shop", {}, { regions: ["us"] }));
    await fleet.shows(["shop/acme/us Waiting NoCluster"]);
    await says(fleet, [acme({ ...ENTRY, set: "shpo" })], /^refused .*shop\/acme\/us would start from empty state/);
    await says(fleet, [acme()], /^warned 0 spec: shop\/acme\/us has not adopted acme-prod yet/);
  });

  it("waits for the Stack that the hub runs on its state, and says how to hand that over", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { us1: "us" });
    const source = { projectRepo: "https://git.example.com/old.git", commit: "b".repeat(40) };
    await fleet.deploy(pulumiStack("web", { ...source, stack: "acme-prod" }));
    await fleet.apply(acme(ENTRY), pinnedSet("shop", {}, { regions: ["us"] }));
    await eventually(async () => {
      const [stack] = await fleet.stacks({ sets: ["shop"] });
      assert.match(stack?.message ?? "", /"stackfleet delete stack\/default.web\/us1 --orphan"/);
    });
    await fleet.api.delete({ stacks: ["default.web/us1"], mode: "orphan" });
    await fleet.shows(["shop/acme/us us1 Ready"]);
  });
});
