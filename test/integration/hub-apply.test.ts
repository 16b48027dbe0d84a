import assert from "node:assert/strict";
import path from "node:path";
import { after, describe, it } from "node:test";
import { Queue } from "bullmq";
import { advanceSet } from "../../hub/jobs/advance-set.ts";
import { collectGarbage } from "../../hub/jobs/garbage.ts";
import { pollSources, repositoryOf } from "../../hub/jobs/sources.ts";
import { revisions } from "../../hub/store/collections.ts";
import { TestRepository } from "../support/git.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet, stackSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

async function problemsOf(fleet: TestFleet, ...manifests: object[]) {
  const { problems } = await fleet.tryApply(manifests);
  return problems.map(({ document, path, message }) => `${document} ${path.join(".")}: ${message}`);
}

describe("an apply with problems", () => {
  it("gives all of them, and stores nothing", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const overrides = [{ match: { customers: ["globex"] }, template: { maxRetries: "${customer}" } }];
    const problems = await problemsOf(
      fleet,
      customer("acme", ["eu", "us"]),
      customer("globex", ["eu"], { config: { size: 1 } }),
      customer("acme", ["eu"]),
      pinnedSet("misspelt", { confg: {} }),
      pinnedSet("unset", { config: { size: "${customer.config.size}" } }, { overrides }),
      pinnedSet("shared", { stack: "${customer}" }),
      stackSet("unsent", { sourceDir: "./program" }, { customers: [] }),
    );
    const expected = [
      /^2 metadata.name: Customer acme is given twice/,
      /^3 spec.template.confg: unknown field. Did you mean "config"/,
      /^6 spec.template.sourceDir: .* has not been uploaded/,
      /^4 spec.template.config.size: for stack unset\/acme\/eu and 1 more, \$\{customer.config.size\} has no value/,
      /^4 spec.overrides.0.template.maxRetries: for stack unset\/globex\/eu, expected a/,
      /^5 spec.template.stack: for stack shared\/acme\/us, it would write the same Pulumi state as shared\/acme\/eu/,
    ];
    assert.equal(problems.length, expected.length, problems.join("\n"));
    expected.forEach((pattern, index) => assert.match(problems[index]!, pattern));
    assert.deepEqual(
      [(await fleet.api.listSets({})).sets, await Array.fromAsync(fleet.api.listCustomers({}))],
      [[], []],
    );
  });

  it("is one that clashes with what is stored: a state's owner, also a retired one, or a set's per", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const shop = (spec: object = {}) => pinnedSet("shop", { stack: "${customer.config.stack}" }, spec);
    await fleet.deploy(customer("acme", ["eu"], { config: { stack: "prod" } }), shop());
    const rival = customer("globex", ["eu"], { config: { stack: "prod" } });
    assert.match((await problemsOf(fleet, rival)).join(), /^0 spec: .* same Pulumi state as shop\/acme\/eu/);
    assert.match(
      (await problemsOf(fleet, rival, shop({ customers: ["globex"] }))).join(),
      /same Pulumi state as shop\/acme\/eu/,
    );
    assert.match((await problemsOf(fleet, shop({ per: "customer" }))).join(), /^0 spec.per: .* cannot change/);
  });
});

describe("a branch", () => {
  it("is pinned at apply, followed by polls, and harmless while it is missing", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const repository = new TestRepository(path.join(fleet.dir, "repository"));
    const first = repository.commit({ a: "1" });
    const shop = (branch: string) => stackSet("shop", { projectRepo: repository.url, branch });
    const poll = async () => {
      assert.ok(await pollSources(fleet.main.hub, repositoryOf(repository.url)));
      await fleet.main.hub.wakeAllSets();
    };
    const state = async () => (await fleet.stacks()).map(({ appliedRevision, commit }) => [appliedRevision, commit]);
    await fleet.deploy(customer("acme", ["eu"]), shop("main"));
    assert.equal(await pollSources(fleet.main.hub, repositoryOf(repository.url)), false);

    const second = repository.commit({ a: "2" });
    assert.deepEqual(await state(), [[1, first.commit]]);
    await poll();
    await fleet.done();
    assert.deepEqual(await state(), [[2, second.commit]]);

    const { applied, scope } = await fleet.tryApply([shop("release")]);
    assert.equal(applied[0]?.revision, undefined);
    assert.match((await fleet.outcome(scope)).errors.join(), /Set shop: .* no branch or tag "release"/);
    assert.deepEqual(await state(), [[2, second.commit]]);

    const third = repository.commit({ a: "3" });
    repository.git("branch", "release");
    await poll();
    await fleet.done(scope);
    assert.deepEqual(await state(), [[3, third.commit]]);
  });

  it("gets one poll from the sweep for all its sets, and a tag in `commit` gets none", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const repository = new TestRepository(path.join(fleet.dir, "repository"));
    const tagged = repository.commit({ a: "1" });
    repository.git("tag", "--annotate", "--message=v1", "v1");
    repository.commit({ a: "2" });
    const source = (ref: object) => ({ projectRepo: repository.url, ...ref });
    await fleet.deploy(
      customer("acme", ["eu"]),
      stackSet("fixed", source({ commit: "v1" })),
      stackSet("moving", source({ branch: "main" })),
    );
    assert.equal((await fleet.stacks({ sets: ["fixed"] }))[0]?.commit, tagged.commit);

    const { store } = fleet.main.hub;
    await fleet.deploy(stackSet("also-moving", source({ branch: "main", resyncFrequencySeconds: 600 })));
    const polls = new Queue("sources", { connection: { url: redis.url }, prefix: store.fullKey("jobs") });
    test.after(() => polls.close());
    await eventually(async () => {
      const waiting = (await polls.getDelayed()).map(({ name, delay }) => [name, delay]);
      assert.deepEqual(waiting, [[repositoryOf(repository.url), 60_000]]);
    });
  });
});

it("a poll that fails does not fail the wait for a revision that is pinned", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
  const repository = new TestRepository(path.join(fleet.dir, "repository"));
  repository.commit({ a: "1" });
  const scope = await fleet.apply(
    customer("acme", ["eu"]),
    stackSet("shop", { projectRepo: repository.url, branch: "main" }),
  );
  repository.git("branch", "--move", "main", "renamed");
  assert.ok(await pollSources(fleet.main.hub, repositoryOf(repository.url)));
  await fleet.main.hub.wakeAllSets();
  await fleet.done(scope);
});

describe("a large fleet", () => {
  it("is stored in chunks, spread over its clusters, and planned once however many jobs run", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", eu2: "eu" });
    await Promise.all(["eu1", "eu2"].map((name) => fleet.stopAgent(name)));
    const customers = Array.from({ length: 3000 }, (_, index) => customer(`c${index}`, ["eu"]));
    await fleet.apply(...customers, pinnedSet("shop"), pinnedSet("mail"));
    assert.equal((await Array.fromAsync(fleet.api.listCustomers({}))).flatMap((page) => page.customers).length, 3000);

    await Promise.all(["shop", "mail", "shop", "mail"].map((set) => advanceSet(fleet.main.hub, set)));
    const released = async () =>
      (await fleet.api.listRollouts({})).rollouts.map(({ waves }) => [waves[0]?.state, waves[0]?.total]);
    const all = await eventually(
      async () => {
        for (const name of ["eu1", "eu2"]) await fleet.pretendConnected(name);
        assert.deepEqual(await released(), Array(2).fill(["Progressing", 3000]));
        const found = await fleet.stacks();
        assert.ok(found.every(({ queuedRevision }) => queuedRevision === undefined));
        return found;
      },
      { timeoutMs: 180_000, intervalMs: 500 },
    );
    assert.equal(new Set(all.map(({ id }) => id)).size, 6000);
    assert.equal(new Set(all.map(({ customer, cluster }) => `${customer!} ${cluster!}`)).size, 3000);
    for (const { stacks } of (await fleet.api.listClusters({})).clusters)
      assert.ok(Math.abs(stacks - 3000) < 300, String(stacks));
  });
});

it("keeps the last ten revisions, and those that stacks are on", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
  await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));
  for (let image = 2; image <= 13; image++)
    await fleet.deploy(pinnedSet("shop", { config: { image } }, { customers: [] }));
  await collectGarbage(fleet.main.hub, new Date());
  const kept = [...(await fleet.main.hub.store.values(revisions)).values()].map(({ number }) => number);
  assert.deepEqual(
    kept.sort((a, b) => a - b),
    [1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13],
  );
});

it("filters stacks by set, customer, region, cluster, phase and labels", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
  await fleet.join("us1", "us", { labels: { tier: "gold" } });
  await fleet.deploy(
    customer("acme", ["us", "eu"], {}, { ring: "canary" }),
    customer("us1", ["eu"]),
    pinnedSet("shop"),
    pinnedSet("base", {}, { per: "cluster" }),
  );
  const cases: [object, string][] = [
    [{ sets: ["base"] }, "base/eu1 base/us1"],
    [{ customers: ["us1"] }, "shop/us1/eu"],
    [{ regions: ["us"] }, "base/us1 shop/acme/us"],
    [{ clusters: ["eu1"], sets: ["shop"] }, "shop/acme/eu shop/us1/eu"],
    [{ ids: ["shop/acme/eu", "base/us1", "shop/acme/eu"] }, "base/us1 shop/acme/eu"],
    [{ selector: "ring=canary,tier=gold" }, "shop/acme/us"],
    [{ phases: ["Ready"], customers: ["acme"], regions: ["eu"] }, "shop/acme/eu"],
    [{ phases: ["Stalled"] }, ""],
  ];
  for (const [filter, ids] of cases) {
    assert.equal((await fleet.stacks(filter)).map(({ id }) => id).join(" "), ids);
    const { regions } = await fleet.api.getStatus(filter);
    assert.equal(
      regions.reduce((sum, { upToDate }) => sum + upToDate, 0),
      ids.split(" ").filter(Boolean).length,
    );
  }
  await assert.rejects(fleet.stacks({ phases: ["Redy"] }), /Did you mean "Ready"/);
});
