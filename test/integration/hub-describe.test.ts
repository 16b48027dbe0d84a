// `describe`, `doctor` and the hub's help with names.
import assert from "node:assert/strict";
import { after, describe, it } from "node:test";
import { checkExpiry } from "../../hub/api/diagnose.ts";
import { descriptionViewSchema } from "../../lib/model/views/description.ts";
import { descriptionView } from "../../proto/views/description.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

async function described(fleet: TestFleet, id: string) {
  return descriptionViewSchema.parse(descriptionView(await fleet.api.describe({ id })));
}

const statuses = ({ conditions }: Awaited<ReturnType<typeof described>>) =>
  conditions.map(({ type, status }) => `${type}=${status}`).join(" ");

describe("describe", () => {
  it("says where each value came from, and masks every secret (invariant 7)", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    await fleet.api.setSecret({ name: "api", value: "canary-fleet" });
    const config = {
      host: "${customer}.example.com",
      size: "${customer.config.size:-small}",
      db: { pool: 5, tls: true },
      limits: "${customer.config.limits}",
      "${region}-zone": "a",
      shadowed: "plain",
    };
    const template = {
      config,
      configRef: { theme: { name: "looks", key: "colour" } },
      secrets: { shadowed: "canary-inline" },
      secretsRef: { apiKey: { type: "FleetSecret", fleetSecret: { name: "api" } } },
    };
    await fleet.deploy(
      customer("acme", ["eu"], { config: { limits: { cpu: 2 } } }),
      pinnedSet("infra", { config: { outputs: { host: "db.internal" }, secret: true } }),
      pinnedSet("shop", template, {
        dependsOn: [{ set: "infra", config: { dbHost: "host", dbPassword: "password" } }],
        overrides: [
          { match: { regions: ["us"] }, template: { config: { db: { tls: false } } } },
          { match: { customers: ["acme"] }, template: { config: { db: { pool: 50 } } } },
        ],
      }),
    );
    const view = await described(fleet, "shop/acme/eu");
    assert.deepEqual(Object.fromEntries(view.config.map(({ key, value, origin }) => [key, [value, origin]])), {
      host: ["acme.example.com", "spec.template, from ${customer}"],
      size: ["small", "spec.template, from the default of ${customer.config.size}"],
      "db.pool": [50, "spec.overrides[1]"],
      "db.tls": [true, "spec.template"],
      "limits.cpu": [2, "spec.template, from ${customer.config.limits}"],
      "eu-zone": ["a", "spec.template"],
      dbHost: ["db.internal", "output host of infra/acme/eu"],
      theme: [null, "spec.template, from key colour of ConfigMap looks"],
      shadowed: ["[secret]", "spec.template"],
      dbPassword: ["[secret]", "output password of infra/acme/eu"],
      apiKey: ["[secret]", "spec.template, from fleet secret api"],
      "stackfleet:set": ["shop", "given to every program"],
      "stackfleet:customer": ["acme", "given to every program"],
      "stackfleet:region": ["eu", "given to every program"],
      "stackfleet:cluster": ["eu1", "given to every program"],
    });
    assert.doesNotMatch(JSON.stringify(view), /canary|\uE000/);
  });

  it("lists resources and runs from the agent, and says so when that is silent", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const resource = (type: string, name: string, id: string) => ({
      urn: `urn:pulumi:s::p::${type}::${name}`,
      type,
      id,
    });
    const resources = [
      resource("pulumi:providers:kubernetes", "default", "1"),
      resource("kubernetes:core/v1:ConfigMap", "a::b", "acme/web"),
      resource("random:index/randomString:RandomString", "salt", "canary-id"),
    ];
    fleet.world.state = { deployment: { resources } };
    await fleet.deploy(customer("acme", ["eu"], { clusters: { eu: "eu1" } }), pinnedSet("shop"));
    const view = await described(fleet, "shop/acme/eu");
    assert.deepEqual(
      view.resources.map(({ name, object }) => [name, object]),
      [
        ["a::b", "acme/web"],
        ["salt", null],
      ],
    );
    assert.deepEqual(
      [view.runs.map(({ result }) => result), view.gap, view.next, view.placement],
      [["succeeded"], null, { text: "Nothing.", commands: [] }, "Customer acme names it for eu, in spec.clusters."],
    );
    assert.equal(statuses(view), "Placed=True Connected=True Released=True Applied=True InSync=True");

    await fleet.stopAgent("eu1");
    const silent = await described(fleet, "shop/acme/eu");
    assert.equal(view.source, `https://git.example.com/shop.git at ${"a".repeat(40)}`);
    assert.deepEqual([silent.phase, silent.resources, silent.runs.length], ["Unknown", [], 1]);
    assert.match(silent.gap ?? "", /not connected/);
    assert.equal(statuses(silent), "Placed=True Connected=False Released=True Applied=Unknown InSync=Unknown");
  });

  it("gives the next thing to do", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const next = async (id: string) =>
      (await described(fleet, id)).next.commands.map((text) => text.slice("stackfleet ".length));
    const gated = (image: number) =>
      pinnedSet(
        "shop",
        { config: { image } },
        { regions: ["eu"], rollout: { waves: [{ name: "all", approval: image > 1 }] } },
      );
    await fleet.deploy(customer("acme", ["eu"]), customer("old", ["eu"]), gated(1));
    await fleet.deploy(customer("old", ["us"]));
    await fleet.outcome(await fleet.apply(gated(2)));
    await fleet.apply(
      pinnedSet("bad", { config: { fail: true } }),
      pinnedSet("top", {}, { dependsOn: [{ set: "bad" }] }),
    );
    await fleet.shows(["bad/acme/eu eu1 Stalled UpdateFailed", "top/acme/eu eu1 Stalled DependencyStalled"], {
      phases: ["Stalled"],
    });

    assert.deepEqual(await next("shop/acme/eu"), ["rollout approve shop --revision 2"]);
    assert.match((await described(fleet, "shop/acme/eu")).conditions[2]?.message ?? "", /revision 2 waits.*approv/i);
    assert.deepEqual(await next("bad/acme/eu"), ["logs bad/acme/eu", "reconcile bad/acme/eu --wait"]);
    assert.deepEqual(await next("top/acme/eu"), ["describe bad/acme/eu"]);
    assert.equal((await next("bad/old/us"))[1], "cluster token NAME --region us");
    assert.equal((await next("shop/old/eu"))[0], "prune --set shop --customer old --region eu --destroy");
  });
});

describe("doctor", () => {
  it("finds a silent cluster, a missing tool and a Redis that has been changed since the start", async (test) => {
    const own = await startRedis();
    const fleet = await TestFleet.start(test, own.url, { eu1: "eu", eu2: "eu" });
    test.after(() => own.stop());
    await fleet.stopAgent("eu2");
    fleet.agentEnv = { PATH: fleet.dir };
    await fleet.main.hub.store.ask((client) => client.config("SET", "maxmemory-policy", "allkeys-lru"));
    const { checks } = await fleet.api.diagnose({});
    const having = (wanted: string) =>
      checks.filter(({ verdict }) => verdict === wanted).map(({ subject, name }) => `${subject} ${name}`);
    assert.deepEqual(having("fail"), ["redis maxmemory-policy", "cluster/eu1 pulumi", "cluster/eu2 connection"]);
    for (const check of ["redis appendonly", "hub CA", "cluster/eu1 certificate", "cluster/eu1 version"])
      assert.ok(having("ok").includes(check), check);
  });

  it("warns before a certificate expires, and fails after", () => {
    const on = (day: string) => checkExpiry("certificate", new Date("2030-03-01"), new Date(day), 30, "").verdict;
    assert.deepEqual(["2030-01-30", "2030-01-31", "2030-03-01", "2030-03-02"].map(on), ["ok", "warn", "warn", "fail"]);
  });
});

it("completes names, and corrects each part of a mistyped one", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu-west" });
  await fleet.deploy(customer("acme", ["eu-west"]), customer("globex", ["eu-west"]), pinnedSet("shop"));
  const complete = async (kind: string, prefix: string) => (await fleet.api.findNames({ kind, prefix })).names;
  assert.deepEqual(await complete("stack", "s"), ["shop/"]);
  assert.deepEqual(await complete("stack", "shop/g"), ["shop/globex/eu-west"]);
  assert.deepEqual(await complete("customer", ""), ["acme", "globex"]);

  for (const id of ["shpo/acme/eu-west", "shop/amce/eu-west", "shop/acme/eu-wets", "shop/acme"])
    await assert.rejects(fleet.api.describe({ id }), /Did you mean "shop\/acme\/eu-west"\?/);
  assert.deepEqual(
    (await fleet.api.findNames({ kind: "customer", expected: ["acme", "globx", "unheard-of"] })).absences,
    [
      'There is no customer globx. Did you mean "globex"?',
      'There is no customer unheard-of. "stackfleet get customers" lists them.',
    ],
  );
});
