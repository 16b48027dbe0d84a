// Plans and confirmations on real Redis and gRPC. SIMULATED: Pulumi.
import assert from "node:assert/strict";
import { after, describe, it, type TestContext } from "node:test";
import { apply } from "../../hub/api/apply.ts";
import { stacks } from "../../hub/store/stacks.ts";
import { uploadBlob } from "../../proto/blob-transfer.ts";
import type { DeepPartial, PreviewGroup, StackFilter, StackGroup } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet, stackSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const start = (test: TestContext, options = {}) => TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" }, options);

interface Options {
  preview?: DeepPartial<StackFilter>;
  archives?: Record<string, string>;
  signal?: AbortSignal;
}

async function plan(fleet: TestFleet, manifests: object[], { preview, archives, signal }: Options = {}) {
  const documents = manifests.map((manifest) => ({ manifestJson: JSON.stringify(manifest), archives }));
  const events = await Array.fromAsync(
    fleet.api.plan(ReadableStream.from([{ apply: { documents }, preview }]), { signal }),
  );
  const [groups, previews] = [[] as (StackGroup & { ids: string[] })[], [] as (PreviewGroup & { ids: string[] })[]];
  let ids: string[] = [];
  for (const { body } of events) {
    if (body?.$case === "stacks") groups.push({ ...body.value, ids: (ids = []) });
    if (body?.$case === "previews") previews.push({ ...body.value, ids: (ids = []) });
    if (body?.$case === "ids") ids.push(...body.value.ids);
  }
  const [first] = events;
  assert.equal(first?.body?.$case, "objects");
  const lines = groups.map(({ wave = "-", action, ids, differences, note }) => {
    const changes = differences.map(({ path, before = "-", after = "-" }) => `${path} ${before} > ${after}`);
    return [`${wave} ${action} ${ids.join()}`, ...(action === "add" ? [] : changes), ...(note ? [note] : [])].join(
      "; ",
    );
  });
  const outcomes = previews.map(({ ids, outcome, changes, message }) =>
    [ids.join(), outcome, ...changes, message].filter(Boolean).join("; "),
  );
  return { ...first.body.value, events, groups, lines, outcomes };
}

/** Plans, then applies, and checks that each said what the other did. Gives the plan's lines. */
async function planAndApply(fleet: TestFleet, ...manifests: object[]) {
  const { store } = fleet.main.hub;
  const before = await store.values(stacks);
  const { applied, groups, lines } = await plan(fleet, manifests);
  const response = await fleet.tryApply(manifests);
  assert.deepEqual([response.problems, response.applied], [[], applied]);

  const foreseen = groups.filter(({ action }) => action !== "hold");
  await eventually(async () => {
    const happened = [...(await store.values(stacks)).values()].flatMap(
      ({ uid, id, lifecycle, released, report, wave }) => {
        const earlier = before.get(uid);
        assert.equal(report?.phase === "Ready" && report.digest, released?.digest ?? false);
        if (lifecycle === "retired") return earlier?.lifecycle === "retired" ? [] : `retire ${id} - -`;
        if (earlier?.lifecycle === "active" && earlier.released?.digest === released?.digest) return [];
        return `${earlier ? "change" : "add"} ${id} ${released?.revision ?? "-"} ${wave ?? "-"}`;
      },
    );
    const expected = foreseen.flatMap(({ action, ids, revision = "-", wave = "-" }) =>
      ids.map((id) => `${action} ${id} ${revision} ${wave}`),
    );
    assert.deepEqual(happened.sort(), expected.sort());
  });
  await eventually(async () => assert.ok((await fleet.api.listRollouts({})).rollouts.every((each) => each.finishedAt)));
  assert.deepEqual((await plan(fleet, manifests)).lines, []);
  return lines;
}

const paid = (name: string, regions: string[], spec = {}) => customer(name, regions, spec, { tier: "paid" });
const shop = (config: object, spec = {}, template = {}) =>
  pinnedSet(
    "shop",
    { config: { size: "${customer.config.size:-small}", ...config }, ...template },
    { customers: { matchLabels: { tier: "paid" } }, ...spec },
  );

describe("a plan", () => {
  it("says what the apply then does, through a fleet's life", async (test) => {
    const fleet = await start(test);
    const rollout = { waves: [{ name: "first", customers: ["bolt"] }, { name: "rest" }] };
    const [acme, bolt] = [paid("acme", ["eu", "us"]), paid("bolt", ["eu"])];
    const step = async (manifests: object[], ...lines: string[]) =>
      assert.deepEqual(await planAndApply(fleet, ...manifests), lines);

    await step(
      [acme, bolt, shop({ host: "${customer}.${region}.old" }, { rollout })],
      "first add shop/bolt/eu",
      "rest add shop/acme/eu,shop/acme/us",
    );
    const second = { host: "${customer}.${region}.new" };
    await step(
      [shop(second, { rollout })],
      'first change shop/bolt/eu; config.host "bolt.eu.old" > "bolt.eu.new"',
      'rest change shop/acme/eu,shop/acme/us; config.host "${customer}.${region}.old" > "${customer}.${region}.new"',
    );
    await step([paid("acme", ["eu"])], "- retire shop/acme/us; Stays deployed until it is pruned.");

    await fleet.api.pin({ set: "shop", customers: ["bolt"] });
    const commit = "b".repeat(40);
    const newCommit = `source.commit "${"a".repeat(40)}" > "${commit}"`;
    await step(
      [shop(second, { rollout }, { commit })],
      `first hold shop/bolt/eu; ${newCommit}; Pinned to revision 2.`,
      `rest change shop/acme/eu; ${newCommit}`,
    );
    await step(
      [acme, paid("bolt", ["eu"], { config: { size: "large" } })],
      'first change shop/bolt/eu; config.size "small" > "large"',
      `rest change shop/acme/us; ${newCommit}; Retired now, and selected again.`,
    );
    await step(
      [paid("bolt-inc", ["eu"], { config: { size: "large" }, aliases: ["bolt"] })],
      'first change shop/bolt-inc/eu; config.host "bolt.eu.new" > "bolt-inc.eu.new"; customer "bolt" > "bolt-inc"',
    );
    const [homeless] = await planAndApply(fleet, paid("cord", ["ap"]));
    assert.match(homeless!, /^- add shop\/cord\/ap; No cluster in ap has joined/);
  });

  it("keeps apart what a manual trigger holds back, and what a customer's change does at once", async (test) => {
    const fleet = await start(test);
    await fleet.deploy(paid("acme", ["eu"]), shop({ image: 1 }));
    const manual = shop({ image: 2 }, { rollout: { trigger: "manual" } });
    assert.deepEqual(await planAndApply(fleet, manual, paid("acme", ["eu"], { config: { size: "large" } })), [
      'eu change shop/acme/eu; config.size "small" > "large"',
      'eu hold shop/acme/eu; config.image 1 > 2; Waits for "rollout start".',
    ]);
  });

  it("holds a new set back, and the apply's wait is then only for its customers' other stacks", async (test) => {
    const fleet = await start(test);
    const manifests = [paid("acme", ["eu"]), shop({}, { rollout: { trigger: "manual" } })];
    const { groups } = await plan(fleet, manifests);
    assert.ok(groups.some(({ action }) => action === "hold"));
    const waitedFor = async (...applied: object[]) => {
      const { state, total } = await fleet.outcome(await fleet.apply(...applied));
      return [state, total];
    };
    assert.deepEqual(await waitedFor(...manifests), ["done", 0]);
    await fleet.deploy(pinnedSet("mail"));
    assert.deepEqual(await waitedFor(...manifests), ["done", 1]);

    await fleet.api.startRollout({ set: "shop", actor: "ann" });
    await fleet.done();
    const later = [paid("bolt", ["eu"]), shop({ image: 2 }, { rollout: { trigger: "manual" } })];
    assert.deepEqual(await waitedFor(...later), ["done", 2]);
  });

  it("stores nothing, shows no secret, and has apply's problems and the hub's refusals", async (test) => {
    const fleet = await start(test);
    await fleet.api.setSecret({ name: "key", value: "canary-fleet" });
    await fleet.deploy(paid("acme", ["eu"]), shop({}, {}, { secrets: { token: "canary-one", kept: "canary-kept" } }));
    const fleetSecret = { type: "FleetSecret", fleetSecret: { name: "key" } };
    const changed = shop(
      {},
      {},
      { secrets: { token: "canary-two", kept: "canary-kept" }, envRefs: { KEY: fleetSecret } },
    );
    const stored = async () => [await fleet.stacks(), await fleet.api.listSets({}), await fleet.api.listRollouts({})];
    const before = await stored();
    const { lines, events } = await plan(fleet, [changed], { preview: {} });
    assert.deepEqual(lines[0]?.split("; ").slice(1), [
      'envRefs.KEY.literal.value - > "[secret]"',
      'envRefs.KEY.type - > "Literal"',
      'secrets.token "[secret]" > "[secret]"',
    ]);
    assert.doesNotMatch(JSON.stringify(events), /canary/);
    assert.equal(fleet.world.previews[0]?.intent.spec.secrets?.token, "canary-two");
    assert.deepEqual(await stored(), before);

    const broken = shop({ plan: "${customer.config.absent}" });
    const { problems, groups } = await plan(fleet, [broken]);
    assert.deepEqual([problems.length, problems, groups], [1, (await fleet.tryApply([broken])).problems, []]);
    assert.match(
      (await plan(fleet, [shop({}, {}, { stack: "other" })])).lines[0]!,
      /BindingChanged: This would change/,
    );
  });

  it("takes the outputs that dependencies have today, and says which it cannot know", async (test) => {
    const fleet = await start(test);
    const infra = (outputs: object) => pinnedSet("infra", { config: { outputs } });
    const taking = (config: object) => shop({}, { dependsOn: [{ set: "infra", config }] });
    await fleet.deploy(paid("acme", ["eu"]), infra({ host: "db1" }), shop({}));
    assert.deepEqual(await planAndApply(fleet, taking({ db: "host" })), [
      'eu change shop/acme/eu; config.db - > "db1"',
    ]);

    const renamed = await plan(fleet, [paid("acme-inc", ["eu"], { aliases: ["acme"] })]);
    assert.equal(renamed.lines[1], 'eu change shop/acme-inc/eu; customer "acme" > "acme-inc"');
    const both = [infra({ host: "db1", port: 1 }), taking({ db: "host", port: "port" })];
    const { lines, events, outcomes } = await plan(fleet, both, { preview: { sets: ["shop"] } });
    assert.equal(lines[1], 'eu change shop/acme/eu; config.port - > "[an output that is not known yet]"');
    assert.match(JSON.stringify(events), /changes the outputs of infra, stacks of shop run/);
    assert.deepEqual(outcomes, ["shop/acme/eu; skipped; It takes an output that is not known yet."]);
  });

  it("puts thousands of stacks into one group, and sends their ids in pages", async (test) => {
    const fleet = await start(test);
    const many = Array.from({ length: 2100 }, (_, index) => paid(`c${index}`, ["eu"]));
    const { groups, events } = await plan(fleet, [...many, shop({ host: "${customer}.example.com" })]);
    assert.deepEqual(
      groups.map(({ ids }) => ids.length),
      [2100],
    );
    assert.equal(events.filter(({ body }) => body?.$case === "ids").length, 2);
  });
});

describe("a preview", () => {
  const names = ["acme", "bolt", "cord"];
  async function deployed(test: TestContext) {
    const fleet = await start(test);
    await fleet.deploy(...names.map((name) => paid(name, ["eu", "us"])), shop({ web: 1 }));
    fleet.world.takeRuns();
    return fleet;
  }

  it("groups what differs only by names, and tells which stacks it has no answer for", async (test) => {
    const fleet = await deployed(test);
    const overrides = [{ match: { customers: ["cord"] }, template: { config: { fail: true } } }];
    const manifests = [shop({ web: 2 }, { overrides }), paid("dart", ["eu"])];
    assert.deepEqual((await plan(fleet, manifests, { preview: { customers: ["acme"] } })).outcomes, [
      "shop/acme/eu,shop/acme/us; changes; update ConfigMap web-acme-*",
    ]);

    await fleet.stopAgent("us1");
    assert.deepEqual((await plan(fleet, manifests, { preview: {} })).outcomes, [
      "shop/acme/us,shop/bolt/us,shop/cord/us; skipped; The agent of cluster us1 is not connected.",
      "shop/acme/eu,shop/bolt/eu; changes; update ConfigMap web-${customer}-*",
      "shop/cord/eu; failed; shop/cord/eu was told to fail",
      "shop/dart/eu; skipped; Not deployed yet, so there is no state to compare with.",
    ]);
    assert.deepEqual(fleet.world.takeRuns(), []);
  });

  it("runs two at a time on a cluster, and ends with its command", async (test) => {
    const fleet = await deployed(test);
    for (const name of names) fleet.world.hold(`shop/${name}/eu`);
    const command = new AbortController();
    const planning = plan(fleet, [shop({ web: 2 })], { preview: {}, signal: command.signal });
    await eventually(() => assert.deepEqual([fleet.world.previews.length, fleet.world.previewing.size], [5, 2]));
    command.abort();
    await assert.rejects(planning, { name: "AbortError" });
    await eventually(() => assert.equal(fleet.world.previewing.size, 0));
    assert.equal(fleet.world.previews.length, 5);
  });

  it("ends when its agent goes away", async (test) => {
    const fleet = await deployed(test);
    fleet.world.hold("shop/acme/eu");
    const preview = { customers: ["acme"], regions: ["eu"] };
    const planning = plan(fleet, [shop({ web: 2 })], { preview, signal: AbortSignal.timeout(120_000) });
    await eventually(() => assert.equal(fleet.world.previewing.size, 1));
    await fleet.stopAgent("eu1");
    assert.deepEqual((await planning).outcomes, ["shop/acme/eu; failed; The agent of cluster eu1 has disconnected."]);
  });

  it("lets only the clusters that preview a new folder download it (invariant 6)", async (test) => {
    const fleet = await deployed(test);
    const digest = await uploadBlob(fleet.main.blobs, Buffer.from("an archive"), test.signal);
    const options = { archives: { program: digest }, preview: { regions: ["eu"] } };
    const { lines } = await plan(fleet, [stackSet("shop", { sourceDir: "program" })], options);
    assert.match(lines[0]!, new RegExp(`source.digest - > "${digest}"`));
    const download = (cluster: string) => fleet.agents.get(cluster)!.link.download(digest, test.signal);
    assert.equal((await download("eu1")).toString(), "an archive");
    await assert.rejects(download("us1"), /No stack of this cluster has the archive/);
  });
});

describe("removing more stacks than the hub's limit", () => {
  const everyone = ["acme", "bolt"].map((name) => paid(name, ["eu", "us"]));
  const confirming = (fleet: TestFleet, confirmed: number, ...manifests: object[]) =>
    fleet.tryApply(manifests, {}, undefined, confirmed);
  const phases = async (fleet: TestFleet) => (await fleet.stacks()).map(({ phase }) => phase).join();

  it("takes a confirmation of at least that many to retire or to prune them", async (test) => {
    const fleet = await start(test, { confirmAbove: 2 });
    await fleet.deploy(...everyone, shop({}));
    const unpaid = ["acme", "bolt"].map((name) => customer(name, ["eu", "us"]));
    const nobody = shop({}, { regions: ["ap"] });
    await assert.rejects(
      fleet.apply(...unpaid),
      /retire 4 stacks \(shop\/acme\/eu, .*\), more than the hub's limit of 2/,
    );
    await assert.rejects(confirming(fleet, 3, nobody), /retire 4 stacks .* more than the 3 confirmed/);
    await assert.rejects(fleet.apply(shop({}, { clusters: ["other"] })), /retire 4 stacks/);
    assert.equal((await fleet.api.listSets({})).sets[0]?.revision, 1);

    // The second is within the limit only because the first's stacks are not counted again.
    await fleet.apply(unpaid[0]!);
    await fleet.apply(nobody);
    await assert.rejects(fleet.api.prune({ mode: "destroy", confirmed: 3 }), /destroy 4 stacks/);
    assert.equal(await phases(fleet), "Retired,Retired,Retired,Retired");
    assert.equal((await fleet.api.prune({ mode: "destroy", confirmed: 4 })).destroyed, 4);
  });

  it("counts the stacks of a change that gets in first", async (test) => {
    const fleet = await start(test, { confirmAbove: 2 });
    await fleet.deploy(everyone[0]!, shop({}));
    const slow = await fleet.hubOvertaken("findEach", () => fleet.apply(everyone[1]!));
    const documents = [{ manifestJson: JSON.stringify(shop({}, { regions: ["ap"] })), archives: {} }];
    await assert.rejects(apply(slow, { documents, dryRun: false, noRollout: false }, test.signal), /retire 4 stacks/);
  });

  it("takes one to delete them, but none to orphan them or to repeat the order", async (test) => {
    const fleet = await start(test, { confirmAbove: 2 });
    await fleet.deploy(...everyone, shop({}, {}, { destroyOnFinalize: true }), pinnedSet("mail"));
    await assert.rejects(fleet.api.delete({ sets: ["shop"] }), /destroy 4 stacks/);
    assert.equal((await fleet.api.listSets({})).sets.length, 2);
    assert.equal((await fleet.api.delete({ sets: ["mail"], mode: "orphan" })).orphaned, 4);
    await Promise.all(["eu1", "us1"].map((name) => fleet.stopAgent(name)));
    assert.equal((await fleet.api.delete({ sets: ["shop"], confirmed: 4 })).destroyed, 4);
    assert.equal((await fleet.api.delete({ sets: ["shop"] })).destroyed, 4);
  });
});
