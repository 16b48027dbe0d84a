import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { conditionOf } from "../../hub/plan/condition.ts";
import type { Cluster, Placement } from "../../hub/plan/inputs.ts";
import { Placer } from "../../hub/plan/place.ts";
import { planSubject } from "../../hub/plan/plan-subject.ts";
import { release } from "../../hub/plan/release.ts";
import { renderIntent, renderPlanned } from "../../hub/plan/render.ts";
import type { Stack } from "../../hub/plan/stack.ts";
import { withSucceeded } from "../../hub/rollout/completions.ts";
import { customerOf, parseManifest, type CustomerManifest, type SetManifest } from "../../lib/model/manifests.ts";
import { sourceKey, sourcesOf } from "../../lib/model/source.ts";
import { customer, pinnedSet } from "../support/manifests.ts";

const inputs = { secret: () => undefined, upstream: () => ({ id: "" }) };

function parsed(document: object) {
  const { value, problems } = parseManifest(JSON.parse(JSON.stringify(document)));
  assert.equal(problems, undefined);
  return value;
}

function revisionOf(template: object = {}, more: object = {}) {
  const { spec } = parsed(pinnedSet("shop", template, more)) as SetManifest;
  const pins = Object.fromEntries(
    sourcesOf(spec).map((source) => [sourceKey(source), source.kind === "git" ? source.ref : ""]),
  );
  return { set: "shop", setBorn: 1, number: 1, spec, pins };
}

const customerRecord = (...args: Parameters<typeof customer>) => ({
  ...customerOf(parsed(customer(...args)) as CustomerManifest),
  born: 1,
});
const cluster = (name: string, more: Partial<Cluster> = {}): Cluster => ({
  name,
  region: name.slice(0, 2),
  labels: {},
  cordoned: false,
  ...more,
});
const dedicatedTo = (name: string) => ({ labels: { "stackfleet.dev/customer": name } });

interface Given {
  spec?: object;
  acme?: ReturnType<typeof customerRecord>;
  subject?: string;
  clusters?: Cluster[];
  load?: Record<string, number>;
  placement?: Placement;
  stacks?: Stack[];
}

function plan({
  spec,
  acme = customerRecord("acme", ["eu"]),
  subject,
  clusters = [cluster("eu1"), cluster("eu2"), cluster("us1")],
  load = {},
  placement = {},
  stacks = [],
}: Given) {
  const revision = revisionOf({}, spec);
  const set = {
    name: "shop",
    labels: {},
    spec: revision.spec,
    archives: {},
    born: 1,
    revision: { number: 1, generation: 1 },
  };
  const placer = new Placer(new Map(clusters.map((each) => [each.name, each])), new Map(Object.entries(load)));
  let uids = 0;
  const context = {
    generation: 2,
    set,
    revisions: new Map([[1, revision]]),
    nowMs: 0,
    rollouts: [],
    completions: withSucceeded({}, undefined, { rollout: 1, revision: 1 }),
    placer,
    inputs,
    newUid: () => `uid${++uids}`,
  };
  const result = planSubject(context, {
    name: subject ?? "acme",
    customer: subject ? undefined : acme,
    changedIn: 2,
    placement,
    stacks,
  });
  const lines = result.stacks.map((stack) =>
    `${stack.id} ${stack.cluster ?? "-"} ${conditionOf(stack).reason ?? ""}`
      .replace(" AwaitingRelease", "")
      .replace(" AwaitingAgent", ""),
  );
  const releaseAll = () =>
    result.stacks.map((stack) => {
      const site = { ...stack, customer: acme, cluster: placer.cluster(stack.cluster)! };
      return release(stack, "inputs", stack.slots.inputs!, renderIntent(revision, site, inputs), {
        nowMs: 0,
        opensAtMs: () => 0,
      });
    });
  return { ...result, lines, releaseAll };
}

describe("which stacks a set has", () => {
  const acme = customerRecord("acme", ["us", "eu"], {}, { ring: "canary" });
  const cases: [string, Given, string[]][] = [
    ["per customer and region", { acme }, ["shop/acme/eu eu1", "shop/acme/us us1"]],
    ["per customer: the home region only", { acme, spec: { per: "customer" } }, ["shop/acme us1"]],
    ["per customer, with its home left out", { acme, spec: { per: "customer", regions: ["e*"] } }, []],
    ["per cluster", { subject: "eu2", spec: { per: "cluster" } }, ["shop/eu2 eu2"]],
    [
      "per cluster, also a dedicated or cordoned one",
      { subject: "eu1", spec: { per: "cluster" }, clusters: [cluster("eu1", { ...dedicatedTo("x"), cordoned: true })] },
      ["shop/eu1 eu1"],
    ],
    ["per cluster, not selected", { subject: "eu2", spec: { per: "cluster", clusters: ["eu1"] } }, []],
    ["per cluster, in another region", { subject: "eu2", spec: { per: "cluster", regions: ["us"] } }, []],
    ["by region glob", { acme, spec: { regions: ["u?"] } }, ["shop/acme/us us1"]],
    ["by customer label", { acme, spec: { customers: { matchLabels: { ring: "stable" } } } }, []],
  ];
  for (const [name, given, expected] of cases) it(name, () => assert.deepEqual(plan(given).lines, expected));
});

describe("where a new stack goes", () => {
  const naming = (name: string) => customerRecord("acme", ["eu"], { clusters: { eu: name } });
  const cases: [string, Given, string | RegExp][] = [
    ["the least loaded cluster", { load: { eu1: 2, eu2: 1 } }, "eu2"],
    ["where the customer's other sets are", { load: { eu2: 9 }, placement: { eu: "eu2" } }, "eu2"],
    [
      "there too once it is cordoned",
      { clusters: [cluster("eu1"), cluster("eu2", { cordoned: true })], placement: { eu: "eu2" } },
      "eu2",
    ],
    ["elsewhere if the set does not select that", { spec: { clusters: ["eu1"] }, placement: { eu: "eu2" } }, "eu1"],
    ["the cluster that the customer names", { acme: naming("eu2"), load: { eu2: 9 }, placement: { eu: "eu1" } }, "eu2"],
    [
      "not to a cordoned cluster",
      { clusters: [cluster("eu1", { cordoned: true }), cluster("eu2")], load: { eu2: 9 } },
      "eu2",
    ],
    [
      "to its own cluster before a shared one",
      { clusters: [cluster("eu1"), cluster("eu2", dedicatedTo("acme"))], load: { eu2: 9 } },
      "eu2",
    ],
    [
      "never to another customer's",
      { clusters: [cluster("eu1", dedicatedTo("globex"))] },
      /eu1 is dedicated to globex/,
    ],
    [
      "not even when it names that",
      { acme: naming("eu1"), clusters: [cluster("eu1", dedicatedTo("globex")), cluster("eu2")] },
      /names cluster eu1 for eu, which is dedicated to globex/,
    ],
    ["nowhere if it names one in another region", { acme: naming("us1") }, /which is in us/],
    ["nowhere if it names one that is absent", { acme: naming("eu9") }, /which has not joined/],
    ["nowhere in an empty region", { clusters: [cluster("us1")] }, /No cluster in eu has joined/],
  ];
  for (const [name, given, expected] of cases) {
    it(name, () => {
      const [stack] = plan(given).stacks;
      if (typeof expected === "string") {
        assert.equal(stack?.cluster, expected);
        return;
      }
      assert.deepEqual([stack?.cluster, conditionOf(stack!).phase], [undefined, "Waiting"]);
      assert.match(conditionOf(stack!).message!, expected);
    });
  }
});

describe("a stack that has been released", () => {
  const stacks = plan({}).releaseAll();

  it("stays where it is, whatever the load", () => {
    const again = plan({ stacks, load: { eu1: 99 } });
    assert.deepEqual(
      JSON.stringify(again.stacks.map(({ cluster, released, slots }) => [cluster, released, slots])),
      JSON.stringify(stacks.map(({ cluster, released, slots }) => [cluster, released, slots])),
    );
  });

  it("stalls and does not move when the customer names another cluster or home", () => {
    assert.deepEqual(plan({ stacks, acme: customerRecord("acme", ["eu"], { clusters: { eu: "eu2" } }) }).lines, [
      "shop/acme/eu eu1 PlacementChanged",
    ]);
    const spec = { per: "customer" };
    const moved = plan({ spec, stacks: plan({ spec }).releaseAll(), acme: customerRecord("acme", ["us", "eu"]) });
    assert.deepEqual([moved.lines, moved.stacks[0]?.region], [["shop/acme eu1 PlacementChanged"], "eu"]);
  });

  it("retires, with no twin elsewhere, when the set stops selecting its cluster", () => {
    assert.deepEqual(plan({ stacks, spec: { clusters: ["eu2"] } }).lines, ["shop/acme/eu eu1 NotSelected"]);
  });

  it("is kept when it is no longer selected, unlike one that no agent has heard of", () => {
    assert.deepEqual(plan({ stacks, spec: { customers: [] } }).lines, ["shop/acme/eu eu1 NotSelected"]);
    assert.deepEqual(plan({ stacks: plan({}).stacks, spec: { customers: [] } }).lines, []);
  });
});

describe("an intent", () => {
  const acme = customerRecord("acme", ["eu"], { config: { size: 3, note: "${region}" } });
  const site = {
    id: "shop/acme/eu",
    set: "shop",
    customer: acme,
    region: "eu",
    cluster: cluster("eu1", { labels: { gpu: "yes" } }),
  };
  function intentOf(template: object, overrides: object[] = []) {
    const rendering = renderIntent(revisionOf(template, { overrides }), site, inputs);
    assert.equal(rendering.refusal, undefined);
    return rendering;
  }

  it("takes the overrides that match, in order: maps merge, lists and scalars replace, null removes", () => {
    const { intent } = intentOf(
      { config: { db: { size: 1, zone: "a" }, hosts: ["a", "b"], debug: true, tier: "base" } },
      [
        {
          match: { customers: ["acme"], regions: ["e*"] },
          template: { config: { db: { size: "${customer.config.size}" }, tier: "first" } },
        },
        {
          match: { clusters: { matchLabels: { gpu: "yes" } } },
          template: { config: { hosts: ["c"], debug: null, tier: "second" } },
        },
        { match: { customers: ["acme"], regions: ["us"] }, template: { config: { tier: "unmatched" } } },
      ],
    );
    assert.deepEqual(intent.spec.config, { db: { size: 3, zone: "a" }, hosts: ["c"], tier: "second" });
  });

  it("keeps a customer's text as text", () => {
    assert.deepEqual(intentOf({ config: { note: "${customer.config.note}" } }).intent.spec.config, {
      note: "${region}",
    });
  });

  it("takes its source from an override", () => {
    const { intent } = intentOf({}, [{ match: { customers: ["acme"] }, template: { commit: "b".repeat(40) } }]);
    assert.deepEqual(intent.source, { kind: "git", url: "https://git.example.com/shop.git", commit: "b".repeat(40) });
  });

  it("has a digest that follows what a run sees, and nothing else", () => {
    const { digest, intent } = intentOf({ config: { a: 1, b: 2 } });
    assert.equal(intent.pulumiStack, "shop.acme.eu");
    assert.equal(intentOf({ destroyOnFinalize: true, config: { b: 2, a: 1 } }).digest, digest);
    assert.notEqual(intentOf({ config: { a: "1", b: 2 } }).digest, digest);
  });

  it("is refused when it would be too large to send", () => {
    const big = { ...site, customer: customerRecord("acme", ["eu"], { config: { text: "x".repeat(500_000) } }) };
    const config = Object.fromEntries(
      Array.from({ length: 70 }, (_, index) => [`key${index}`, "${customer.config.text}"]),
    );
    assert.match(renderIntent(revisionOf({ config }), big, inputs).refusal!.message, /more than 4 MiB/);
  });

  it("is refused, with the field, when it cannot be rendered", () => {
    const { refusal } = renderIntent(revisionOf({ stack: "a ${customer}" }), site, inputs);
    assert.equal(refusal?.reason, "TemplateInvalid");
    assert.match(refusal.message, /spec\.template\.stack: "a acme" is not a Pulumi stack's name/);
  });
});

it("the part of a template that locates the state gives the same state as all of it", () => {
  const env = { PULUMI_BACKEND_URL: { type: "Literal", literal: { value: "s3://own" } } };
  const owner = customerOf(parsed(customer("acme", ["eu"], { config: { env } })) as CustomerManifest);
  const site = { id: "shop/acme/eu", set: "shop", customer: owner, region: "eu", cluster: { name: "eu1", labels: {} } };
  const templates = [
    {},
    { envRefs: "${customer.config.env}" },
    { backend: "s3://${region}" },
    { repoDir: "${region}" },
    { stack: "${customer}" },
  ];
  const keys = templates.map((template) => {
    const set = { spec: revisionOf(template).spec, archives: {} };
    assert.deepEqual(renderPlanned(set, site, "state"), renderPlanned(set, site));
    return renderPlanned(set, site).value!.stateKey;
  });
  assert.equal(new Set(keys).size, templates.length);
});
