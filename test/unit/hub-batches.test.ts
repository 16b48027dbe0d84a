// What must hold when many stacks share one transaction. SIMULATED: Redis and the agents.
import assert from "node:assert/strict";
import { it } from "node:test";
import { recordReports } from "../../hub/sync/record-report.ts";
import type { Report } from "../../lib/model/report.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { assertDerivedDataIsExact } from "../support/recount.ts";
import { RolloutWorld } from "../support/rollout-world.ts";

async function released(clusters: number, customers: number, rollout = {}) {
  const world = new RolloutWorld();
  for (let number = 1; number <= clusters; number++) await world.addCluster(`eu${number}`);
  const all = Array.from({ length: customers }, (_, index) => customer(`c${index}`, ["eu"]));
  await world.apply([...all, pinnedSet("shop", { config: { plan: "${customer.config.plan:-free}" } }, { rollout })]);
  await world.runJobs();
  world.deliverAssignments();
  const send = (reports: Report[]) =>
    recordReports(
      world.hub,
      world.connections.get("eu1")!,
      reports.map((report) => ({ report })),
      new Date(world.redis.nowMs).toISOString(),
    );
  return { world, send, reports: [...world.held.values()].map(({ report }) => report) };
}

it("of two stacks that ask for one state in one batch, one gets it", async () => {
  const { world, send, reports } = await released(1, 2);
  const binding = { clusterUid: "eu1", backend: "s3://states", project: "shop", stack: "same" };
  await send(reports.map((report) => ({ ...report, phase: "Waiting", reason: "AwaitingHub", binding })));
  assert.deepEqual(
    world.stacks.map((stack) => stack.binding?.stack ?? stack.bindingDenied?.reason),
    ["same", "StateConflict"],
  );
  await assertDerivedDataIsExact(world.hub.store);
});

it("of two reports on one stack in a batch, the last counts", async () => {
  const { world, send, reports } = await released(1, 1);
  await send([reports[0]!, { ...reports[0]!, tag: "later", phase: "Ready" }]);
  assert.equal(world.stacks[0]!.report?.tag, "later");
  await assertDerivedDataIsExact(world.hub.store);
});

it("a hundred reports cost as many commands as one", async () => {
  const { world, send, reports } = await released(1, 101);
  const commandsFor = async (some: Report[]) => {
    let commands = 0;
    world.redis.beforeCommand = () => {
      commands++;
      return undefined;
    };
    await send(some);
    return commands;
  };
  assert.equal(await commandsFor(reports.slice(1)), await commandsFor(reports.slice(0, 1)));
  assert.equal(world.stacks.filter(({ report }) => report).length, 101);
});

it("a concurrency of several batches is still shared evenly among the clusters", async () => {
  const { world } = await released(8, 2400, { maxConcurrent: 1203 });
  const running = [...Map.groupBy(world.running, ({ cluster }) => cluster).values()].map(({ length }) => length);
  assert.deepEqual(running.sort(), [150, 150, 150, 150, 150, 151, 151, 151]);
});

it("stacks that go on waiting for their dependencies cost no command of their own, and go once those are Ready", async () => {
  const commandsWith = async (customers: number) => {
    const { world } = await released(1, customers, { maxConcurrent: 2 });
    await world.apply([pinnedSet("web", {}, { dependsOn: [{ set: "shop" }] })]);
    await world.settle();
    const waiting = () => world.stacks.filter(({ slots }) => slots.rollout?.refusal?.reason === "AwaitingDependency");
    assert.equal(waiting().length, customers);
    let commands = 0;
    world.redis.beforeCommand = () => {
      commands++;
      return undefined;
    };
    await world.runJobs(true);
    const ofSweep = commands;
    for (const held of world.running) world.succeed(held);
    await world.settle();
    assert.equal(waiting().length, customers - 2);
    return ofSweep;
  };
  assert.equal(await commandsWith(60), await commandsWith(5));
});

it("a customer's change, and the wait for it, read as much from Redis among many clusters as among few", async () => {
  const valuesReadAmong = async (clusters: number) => {
    const { world } = await released(clusters, clusters);
    await world.finishAll();
    const before = world.redis.valuesRead;
    const { scope } = await world.apply([customer("c0", ["eu"], { config: { plan: "gold" } })]);
    await world.finishAll();
    assert.equal((await world.api.getProgress(scope!)).state, "done");
    assert.equal(world.stacks[0]!.released?.serial, 2);
    return world.redis.valuesRead - before;
  };
  assert.equal(await valuesReadAmong(30), await valuesReadAmong(3));
});
