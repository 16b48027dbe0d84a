import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, it } from "node:test";
import { stacks, writeStack } from "../../hub/store/stacks.ts";
import type { Assignment } from "../../lib/model/intent.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet, pulumiProgram, pulumiStack } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const git = { projectRepo: "https://git.example.com/app.git", commit: "a".repeat(40) };

describe("a Stack that is applied to the hub", () => {
  it("goes to the cluster that is named, once for each, and is never interpolated", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
    const config = { "${key}": "${customer} $${x}" };
    const app = (annotations?: object) =>
      pulumiStack(
        "app",
        { ...git, config, secrets: { s: "${x}" }, workspaceReclaimPolicy: "Delete" },
        { namespace: "team", annotations },
      );
    assert.match((await fleet.tryApply([app()])).problems[0]!.message, /needs a cluster.*eu1, us1/);
    assert.match((await fleet.tryApply([app()], {}, "eu9")).problems[0]!.message, /no cluster eu9/);

    const { applied, warnings, scope } = await fleet.tryApply([app()], {}, "eu1");
    assert.deepEqual(
      [applied[0]?.name, warnings.map(({ path }) => path.join("."))],
      ["team.app/eu1", ["spec.workspaceReclaimPolicy"]],
    );
    await fleet.done(scope);
    await fleet.deploy(app({ "stackfleet.dev/cluster": "us1" }));
    await fleet.shows(["team.app/eu1 eu1 Ready", "team.app/us1 us1 Ready"]);
    await fleet.shows(["team.app/us1 us1 Ready"], { ids: ["team.app/us1"] });
    assert.deepEqual([fleet.world.runs[0]?.config, fleet.world.runs[0]?.spec.secrets], [config, { s: "${x}" }]);

    await assert.rejects(fleet.api.delete({ stacks: ["team.app"] }), /on several clusters/);
    const { destroyed, orphaned } = await fleet.api.delete({ stacks: ["team.app/us1"] });
    assert.deepEqual([destroyed, orphaned], [0, 1]);
    await fleet.shows(["team.app/eu1 eu1 Ready"]);
  });

  it("follows its Program, which it alone can download and which cannot be deleted under it", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const app = pulumiStack("app", { programRef: { name: "hello" } });
    assert.match((await fleet.outcome(await fleet.apply(app))).errors.join(), /no Program default.hello/);
    for (const greeting of ["${hi}", "hello"]) {
      await fleet.deploy(pulumiProgram("hello", { outputs: { greeting } }));
      const { source } = [...(await fleet.main.hub.store.values(stacks)).values()][0]!.released!.intent;
      assert.equal(source.kind, "program");
      const text = await fleet.agents.get("eu1")!.link.download(source.digest, AbortSignal.timeout(60_000));
      assert.deepEqual(JSON.parse(text.toString()), { name: "hello", runtime: "yaml", outputs: { greeting } });
    }
    assert.deepEqual(fleet.world.takeRuns(), ["default.app/eu1", "default.app/eu1"]);
    await assert.rejects(fleet.api.delete({ programs: ["default.hello"] }), /default.app\/eu1 needs default.hello/);
    await fleet.api.delete({ programs: ["default.hello"], stacks: ["default.app"] });
  });

  it("has its cluster's own copy of a Program, so that a change to staging leaves production alone", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { prod: "eu", staging: "us" });
    const program = (greeting: string) => pulumiProgram("hello", { outputs: { greeting } });
    const app = (annotations?: object) => pulumiStack("app", { programRef: { name: "hello" } }, { annotations });
    const runsOf = async (manifests: object[], cluster?: string) => {
      await fleet.tryApply(manifests, {}, cluster);
      await fleet.done();
      return fleet.world.takeRuns();
    };
    assert.deepEqual(await runsOf([program("1"), app()], "prod"), ["default.app/prod"]);
    assert.deepEqual(await runsOf([program("2"), app({ "stackfleet.dev/cluster": "staging" })]), [
      "default.app/staging",
    ]);
    assert.deepEqual(await runsOf([program("3")], "staging"), ["default.app/staging"]);
    assert.deepEqual(await runsOf([app()], "prod"), []);
    assert.match((await fleet.tryApply([program("4")])).warnings[0]!.message, /prod, staging keep their cluster's own/);
    assert.deepEqual(await runsOf([program("4")]), []);

    await fleet.api.delete({ programs: ["default.hello"], stacks: ["default.app/staging"] });
    await assert.rejects(
      fleet.api.delete({ programs: ["default.hello/prod"] }),
      /default.app\/prod needs default.hello/,
    );
  });

  it("waits for its prerequisite, and has one that is too old run again, once for all", async (test) => {
    const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
    const prerequisites = [{ name: "base", requirement: { succeededWithinDuration: "1h" } }];
    const apps = (image: string) =>
      ["a", "b"].map((name) => pulumiStack(name, { ...git, prerequisites, config: { image } }));
    await fleet.deploy(...apps("1"), pulumiStack("base", git));
    assert.deepEqual(
      fleet.world.takeRuns().map((id) => id === "default.base/eu1"),
      [true, false, false],
    );

    const { store } = fleet.main.hub;
    const { uid } = (await fleet.stacks({ ids: ["default.base/eu1"] }))[0]!;
    await store.transact(async (transaction) => {
      const before = (await store.get(stacks, uid))!;
      writeStack(transaction, before, {
        ...before.value,
        succeededAt: new Date(Date.now() - 2 * 3_600_000).toISOString(),
      });
    });
    await fleet.deploy(...apps("2"));
    assert.deepEqual(
      fleet.world.takeRuns().map((id) => id === "default.base/eu1"),
      [true, false, false],
    );
  });
});

it("a source that needs a cluster's Secret or Flux object is pinned by one agent, for all", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
  const [userName, password] = [
    { type: "Secret", secret: { name: "git", key: "user" } },
    { type: "Literal", literal: { value: "canary" } },
  ];
  const guarded = pinnedSet("shop", {
    commit: undefined,
    branch: "main",
    gitAuth: { basicAuth: { userName, password } },
  });
  await fleet.deploy(customer("acme", ["us", "eu"]), { ...guarded, metadata: { name: "shop", namespace: "team" } });
  assert.deepEqual(
    (await fleet.stacks()).map(({ commit }) => commit),
    Array(2).fill(fleet.world.nextPin),
  );
  const [{ source, namespace } = assert.fail(), ...others] = fleet.world.lookUps.splice(0);
  assert.deepEqual(
    [source.kind === "git" && source.access?.gitAuth, namespace, others],
    [{ basicAuth: { userName, password } }, "team", []],
  );

  fleet.world.nextPin = "main@sha1:abc";
  const sourceRef = { apiVersion: "source.toolkit.fluxcd.io/v1", kind: "GitRepository", name: "app" };
  await fleet.done(
    (await fleet.tryApply([pulumiStack("app", { fluxSource: { sourceRef, dir: "deploy" } })], {}, "us1")).scope,
  );
  assert.deepEqual([fleet.world.lookUps[0]?.cluster, fleet.world.runs.at(-1)?.spec.repoDir], ["us1", "deploy"]);
  assert.equal((await fleet.api.listSets({})).sets[0]?.commit, "main@sha1:abc");
});

it("a Stack object in a cluster shows read-only, keeps its secrets there, and goes when its agent lets go", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu", us1: "us" });
  const { scheduler } = fleet.agents.get("eu1")!;
  const intent = {
    pulumiStack: "dev",
    source: { kind: "program", digest: "0" },
    spec: { backend: "s3://state", config: { secret: true } },
  } as const;
  const object: Assignment = {
    uid: randomUUID(),
    id: "team.app",
    isFromCluster: true,
    tag: "1",
    goal: "up",
    serial: 1,
    digest: "d",
    intent,
    deployed: false,
  };
  await scheduler.assign([object]);
  const binding = await eventually(() => scheduler.report(object.uid)?.binding ?? assert.fail("not proposed"));
  await scheduler.assign([{ ...object, tag: "2", binding }]);
  await fleet.shows(["team.app/eu1 eu1 Ready"]);

  const [shown] = await fleet.stacks();
  assert.deepEqual(
    [shown?.readOnly, shown?.pulumiStack, shown?.outputsJson],
    [true, "dev", '{"padding":"","password":"[secret]"}'],
  );
  assert.equal((await fleet.api.getHistory({ id: "team.app/eu1" })).runs.length, 1);
  const { store } = fleet.main.hub;
  assert.deepEqual(await store.ask((client) => client.keys(store.fullKey("chunks:*"))), []);
  await assert.rejects(fleet.api.delete({ stacks: ["team.app/eu1"], mode: "destroy" }), /hub only shows/);
  await assert.rejects(fleet.api.reconcile({ filter: { ids: ["team.app/eu1"] } }), /hub only shows/);
  await assert.rejects(fleet.api.cancel({ id: "team.app/eu1" }), /hub only shows/);

  const rival = pulumiStack("rival", { ...git, stack: "dev", backend: "s3://state" });
  const { attention } = await fleet.outcome((await fleet.tryApply([rival], {}, "us1")).scope);
  assert.match(`${attention[0]?.reason} ${attention[0]?.message}`, /^StateConflict .* belongs to team.app\/eu1/);
  await fleet.api.delete({ stacks: ["default.rival"] });

  const large = { ...intent, spec: { ...intent.spec, config: { padding: 100_000 } } };
  await scheduler.assign([{ ...object, tag: "large", digest: "large", intent: large, binding }]);
  await eventually(() => assert.rejects(Array.fromAsync(fleet.api.getOutputs({ id: "team.app/eu1" })), /too large/));

  // While the hub is away, so that only the comparison on reconnecting can tell it.
  await fleet.main.stop();
  await scheduler.assign([{ ...object, tag: "3", serial: 2, goal: "orphan", binding }]);
  await scheduler.forget([object.uid]);
  fleet.main = await fleet.startHub();
  await fleet.shows([]);
});

it("accepts going without a preview only for a stack that is named", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
  await fleet.outcome(await fleet.apply(customer("acme", ["eu"]), pinnedSet("shop", { config: { fail: true } })));
  await assert.rejects(fleet.api.reconcile({ filter: { sets: ["shop"] }, acceptChanges: true }), /No stack matches/);
  assert.equal((await fleet.api.reconcile({ filter: { ids: ["shop/acme/eu"] }, acceptChanges: true })).stacks, 1);
});

it("reconcile, cancel, history, export and unlock reach the stack's agent", async (test) => {
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" });
  await fleet.deploy(customer("acme", ["eu"]), pinnedSet("shop"));
  const id = "shop/acme/eu";
  await assert.rejects(fleet.api.cancel({ id }), /FAILED_PRECONDITION/);
  await assert.rejects(fleet.api.reconcile({ filter: { regions: ["us"] } }), /No stack matches/);

  const finish = fleet.world.hold(id);
  const { scope } = await fleet.api.reconcile({ filter: { sets: ["shop"] } });
  await eventually(() => assert.equal(fleet.world.runs.length, 2));
  await fleet.api.cancel({ id });
  assert.equal((await fleet.outcome(scope)).attention[0]?.reason, "Cancelled");
  finish();
  await fleet.done((await fleet.api.reconcile({ filter: { phases: ["Stalled"] } })).scope);
  assert.deepEqual(
    (await fleet.api.getHistory({ id })).runs.map(({ result }) => result),
    ["succeeded", "failed", "succeeded"],
  );

  const state = Buffer.concat((await Array.fromAsync(fleet.api.exportState({ id }))).map(({ data }) => data));
  assert.deepEqual(JSON.parse(state.toString()), { simulated: "shop.acme.eu" });
  const { description } = await fleet.api.unlock({ id });
  assert.deepEqual(
    [description, (await fleet.api.unlock({ id, confirmed: description })).description],
    ["a simulated lock", ""],
  );
});
