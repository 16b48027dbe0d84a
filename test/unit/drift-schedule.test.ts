// When drift is looked for and repaired. The scheduler and its disk are real. SIMULATED: Pulumi and the cluster.
import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, it, type TestContext } from "node:test";
import {
  afterRepair,
  checkWaitMs,
  driftOf,
  repairWaitMs,
  urnsToRepair,
  withFindings,
  type DriftMemory,
} from "../../agent/drift/memory.ts";
import { refusalsAmong } from "../../agent/drift/repair.ts";
import { takeAssignment, type StackRecord } from "../../agent/schedule/record.ts";
import { StackFailure } from "../../agent/schedule/runner.ts";
import { driftPolicyIn } from "../../lib/model/drift.ts";
import type { Assignment } from "../../lib/model/intent.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { ScriptedAgent } from "../support/agent-runner.ts";
import { eventually } from "../support/poll.ts";
import { SimulatedObjects } from "../support/simulated-objects.ts";

const soon = (check: () => void) => eventually(check, { intervalMs: 2 });
const BUCKET = { urn: "bucket", type: "aws:s3/bucket:Bucket", custom: true };

async function start(t: TestContext, concurrency = 2) {
  const [agent, objects] = [await ScriptedAgent.start(t, { concurrency }), new SimulatedObjects()];
  agent.drift = () => objects.monitor();
  await agent.restart();
  const stack = new AssignedStack(agent, "acme");
  const counts = (count: number) => soon(() => assert.equal(stack.report!.drift?.count ?? 0, count));
  return { agent, objects, stack, counts };
}

describe("the watch", { concurrency: true }, () => {
  it("pauses for the stack's own run, and reads the state once for each run, whatever restarts", async (t) => {
    const { agent, objects, stack, counts } = await start(t);
    await stack.deploy();
    await soon(() => assert.deepEqual(objects.followed, ["acme"]));
    agent.holdOperations();
    await stack.change({ spec: { refresh: true } });
    const operation = await agent.operation(2);
    assert.deepEqual([objects.followed, operation.task.repair], [[], undefined]);
    objects.paint("acme", "red");
    operation.succeed();
    await counts(1);

    await agent.stacks.stop(0);
    objects.paint("acme", "blue");
    await agent.open(false);
    assert.equal(stack.report!.drift!.count, 1);
    agent.stacks.setLeading(true);
    await counts(0);
    assert.equal(objects.statesRead, 2);
  });

  it("has a person's request repair, and no other run, until an update has succeeded", async (t) => {
    const { agent, objects, stack, counts } = await start(t);
    await stack.deploy();
    objects.paint("acme", "red");
    await counts(1);
    await stack.request("after-1");
    await stack.reaches("Ready");
    agent.holdOperations();
    await stack.request("now");
    (await agent.operation(3)).fail(new StackFailure("passing", "UpdateFailed", "not now"));
    objects.paint("acme", "blue");
    (await agent.operation(4)).succeed();
    await stack.reaches("Ready");
    await stack.change({ spec: { refresh: true } });
    await agent.operation(5);
    const repairs = agent.operations.map(({ task }) => task.repair?.join());
    assert.deepEqual(repairs, [undefined, undefined, "urn:acme", "urn:acme", undefined]);
  });
});

describe("mode: repair", { concurrency: true }, () => {
  async function repairing(t: TestContext) {
    const started = await start(t);
    await started.stack.deploy();
    started.objects.paint("acme", "red");
    await started.counts(1);
    started.agent.holdOperations();
    return started;
  }

  it("has an update to another intent only take fields back, and then repairs what is left with no back-off", async (t) => {
    const { agent, stack } = await repairing(t);
    stack.assignment.drift = { mode: "repair" };
    await stack.change({ spec: { refresh: true } });
    const update = await agent.operation(2);
    assert.deepEqual(update.task.repair, []);
    update.succeed();
    await soon(() => assert.equal(stack.report!.drift?.repair, "pending"));
    assert.deepEqual((await agent.operation(3)).task.repair, ["urn:acme"]);
  });
});

describe("the scheduled check", { concurrency: true }, () => {
  it("finds, fails and clears with no run, and leaves watched objects to the watch", async (t) => {
    const { agent, objects, stack, counts } = await start(t);
    objects.others = [BUCKET];
    const findings = ["bucket", "urn:acme"].map((urn) => ({ urn, object: urn, change: "deleted" }));
    objects.previewDrift = () => Promise.resolve(findings);
    await stack.deploy();
    await stack.send({ drift: { interval: "20ms" } });
    await counts(1);
    objects.previewDrift = () => Promise.reject(new Error("no credentials"));
    await soon(() => assert.match(stack.report!.drift!.error!, /no credentials/));
    assert.deepEqual([stack.report!.phase, stack.report!.drift!.findings[0]!.object], ["Ready", "bucket"]);
    objects.previewDrift = () => Promise.resolve([]);
    await counts(0);
    assert.deepEqual([stack.report!.drift!.error, agent.operations.length], [undefined, 1]);
  });

  it("keeps its findings through a restart, while it is not known yet that a kind cannot be watched", async (t) => {
    const { agent, objects, stack, counts } = await start(t);
    objects.refusal = "forbidden";
    objects.previewDrift = () => Promise.resolve([{ urn: "urn:acme", object: "acme", change: "changed" }]);
    await stack.deploy();
    await stack.send({ drift: { interval: "1ms" } });
    await counts(1);
    await stack.send({ drift: { interval: "1h" } });
    objects.refusal = "still forbidden";
    await agent.restart();
    await soon(() => assert.match(stack.report!.drift?.unwatched ?? "", /still forbidden/));
    assert.equal(stack.report!.drift!.count, 1);
  });

  it("takes a Job that Kubernetes has removed for no drift", async (t) => {
    const { objects, stack, counts } = await start(t);
    const job = { apiVersion: "batch/v1", kind: "Job", metadata: { name: "j" }, spec: { ttlSecondsAfterFinished: 0 } };
    objects.others = [{ urn: "job", type: "kubernetes:batch/v1:Job", custom: true, outputs: job }, BUCKET];
    objects.refusal = "forbidden";
    const findings = ["bucket", "job"].map((urn) => ({ urn, object: urn, change: "deleted" }));
    objects.previewDrift = () => Promise.resolve(findings);
    await stack.deploy();
    await stack.send({ drift: { interval: "1ms" } });
    await counts(1);
    assert.equal(stack.report!.drift!.findings[0]!.object, "bucket");
  });

  it("is ended by the stack's run, and does not begin while runs are queued", async (t) => {
    const { agent, objects, stack } = await start(t, 1);
    const [globex, initech] = [new AssignedStack(agent, "globex"), new AssignedStack(agent, "initech")];
    objects.others = [BUCKET];
    const checks: { signal: AbortSignal; runsBefore: number }[] = [];
    objects.previewDrift = async ({ signal }) => {
      checks.push({ signal, runsBefore: agent.operations.length });
      await once(signal, "abort");
      throw new Error("gave way");
    };
    for (const one of [stack, globex, initech]) await one.deploy();
    await stack.send({ drift: { interval: "1ms" } });
    await soon(() => assert.equal(checks.length, 1));
    agent.holdOperations();
    await stack.request("now");
    const own = await agent.operation(4);
    assert.ok(checks[0]!.signal.aborted);

    for (const one of [globex, initech]) await one.request("now");
    own.succeed();
    await stack.reaches("Ready");
    objects.paint("acme", "red");
    await soon(() => assert.equal(stack.report!.drift!.count, 1));
    (await agent.operation(5)).succeed();
    await soon(() => assert.equal(checks.length, 2));
    assert.deepEqual([checks[1]!.runsBefore, stack.report!.drift!.error], [6, undefined]);
  });

  it("is spread over the last quarter of its interval", () => {
    const waits = Array.from({ length: 200 }, (_, index) => checkWaitMs(`uid${index}`, 5000, 1000, 5000));
    assert.ok(Math.min(...waits) >= 750 && Math.min(...waits) < 775);
    assert.ok(Math.max(...waits) <= 1000 && Math.max(...waits) > 975);
  });
});

describe("a repair", () => {
  const assignment = { drift: { mode: "repair" } } as Assignment;
  /** Each field drifts so long after the repair before. Gives how many seconds its own repair waits. */
  function waitsFor(...changes: [field: string, afterMs: number][]) {
    let [drift, nowMs]: [DriftMemory, number] = [{ findings: [] }, Date.UTC(2030, 0)];
    return changes.map(([field, afterMs]) => {
      nowMs += afterMs;
      const difference = { urn: "u", by: "watch", object: "o", field, change: "changed" } as const;
      drift = { ...drift, findings: withFindings([], () => true, [difference], nowMs) };
      const waitMs = repairWaitMs({ assignment, drift }, nowMs)!;
      assert.equal(driftOf({ assignment, drift }, "Ready")!.repair, waitMs > 1000 ? "backing-off" : "pending");
      drift = afterRepair(drift, ["u"], (nowMs += waitMs));
      return waitMs / 1000;
    });
  }

  it("waits twice as long each time that it is undone, up to an hour", () => {
    const waits = waitsFor(...Array.from({ length: 12 }, (): [string, number] => ["a", 0]));
    assert.deepEqual(waits, [1, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]);
  });

  it("is refused for what would be replaced or have a dependent replaced, until a person asks again", () => {
    const type = "aws:x:Y";
    const urnOf = (name: string) => `urn:pulumi:dev::app::${type}::${name}`;
    const state = Object.entries({ net: [], subnet: ["net"], db: ["subnet"], dns: ["db"] }).map(([name, needs]) => {
      return { urn: urnOf(name), type, custom: true, dependencies: needs.map(urnOf) };
    });
    const urns = ["net", "dns"].map(urnOf);
    const loss = { op: "replace", urn: urnOf("db"), type, old: state[2] };
    const refusals = refusalsAmong(urns, [loss], state, (text) => text);
    assert.deepEqual(refusals, { [urnOf("net")]: "replace aws:x:Y db" });

    const found = urns.map((urn) => ({ urn, by: "check", object: urn, change: "deleted" }) as const);
    const after = afterRepair({ findings: withFindings([], () => true, found, 0) }, urns, 0, refusals);
    const drift = { ...after, findings: withFindings(after.findings, () => true, found.slice(0, 1), 9) };
    const record = { assignment, drift, applied: { digest: assignment.digest } };
    assert.deepEqual([repairWaitMs(record, 9), urnsToRepair(record)], [undefined, undefined]);
    assert.match(driftOf(record, "Ready")!.repairMessage!, /^A repair would replace aws:x:Y db, so none is made/);
    assert.deepEqual(urnsToRepair(record, true), [urnOf("net")]);
  });

  it("that keeps failing is called off by mode: report, unless it has written to the state", () => {
    const left = (applied: object | undefined) => {
      const record = { assignment, history: {}, failure: {}, applied, repairing: ["u"] } as StackRecord;
      takeAssignment(record, { ...assignment, drift: { mode: "report" } });
      return record.repairing;
    };
    assert.deepEqual([left({}), left(undefined)], [undefined, ["u"]]);
  });

  it("starts afresh after a quiet time, and does not wait for a field's first drift", () => {
    assert.deepEqual(waitsFor(["a", 0], ["a", 0], ["a", 600_000], ["a", 0]), [1, 10, 1, 10]);
    assert.deepEqual(waitsFor(["a", 0], ["b", 0], ["a", 0], ["b", 0]), [1, 1, 10, 20]);
  });
});

it("a Stack's malformed annotation is named, and the other still counts", () => {
  const { drift, problems } = driftPolicyIn({
    "stackfleet.dev/drift": "repair",
    "stackfleet.dev/drift-interval": "5s",
  });
  assert.deepEqual([drift, problems[0]!.path.at(-1)], [{ mode: "repair" }, "stackfleet.dev/drift-interval"]);
  assert.match(problems[0]!.message, /at least 1m/);
});
