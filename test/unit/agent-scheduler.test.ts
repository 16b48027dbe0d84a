import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { queueWaitSeconds } from "../../agent/measures.ts";
import { countFailure } from "../../agent/schedule/failure.ts";
import { StackFailure } from "../../agent/schedule/runner.ts";
import { AGENT_VOLUME } from "../../lib/model/intent.ts";
import { MAX_INLINE_OUTPUTS_BYTES, MAX_MESSAGE_LENGTH, type OutputsBlob } from "../../lib/model/report.ts";
import { blobDigest } from "../../proto/blob-transfer.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { ScriptedAgent } from "../support/agent-runner.ts";
import { eventually } from "../support/poll.ts";

const programError = new StackFailure("own", "UpdateFailed", "it threw");
const outage = new StackFailure("passing", "BackendUnavailable", "it is down");

describe("the binding", () => {
  it("is proposed with the passphrase, and awaited without a slot or an operation", async (t) => {
    const agent = await ScriptedAgent.start(t, { concurrency: 1 });
    const waiting = new AssignedStack(agent, "acme");
    await waiting.send();
    const { binding, passphrase } = await waiting.reaches("Waiting", "AwaitingHub");
    assert.deepEqual([binding!.stack, passphrase], ["acme", "passphrase of acme"]);

    await new AssignedStack(agent, "globex").deploy();
    assert.equal(agent.operations.length, 1);
    await waiting.send({ binding });
    const ready = await waiting.reaches("Ready");
    assert.deepEqual([ready.binding, ready.passphrase], [binding, undefined]);
  });

  it("is proposed again, with no run, to a hub that has lost it", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.deploy();
    await stack.send({ binding: undefined });
    await stack.deploy();
    assert.equal(agent.operations.length, 1);
  });

  for (const [shared, name, pulumiStack] of [
    ["id", "acme", "other"],
    ["state", "globex", "acme"],
  ] as const) {
    it(`keeps a new uid from another's ${shared}, until that one is deleted`, async (t) => {
      const agent = await ScriptedAgent.start(t);
      const [holder, newcomer] = [new AssignedStack(agent, "acme"), new AssignedStack(agent, name, { pulumiStack })];
      await holder.deploy();
      await newcomer.send();
      assert.equal((await newcomer.reaches("Stalled", "StateConflict")).binding, undefined);
      await agent.restart();
      await holder.reaches("Ready");

      agent.holdOperations();
      await holder.aim("destroy");
      await newcomer.reaches("Waiting", "AwaitingPredecessor");
      (await agent.operation(2)).succeed();
      await newcomer.reaches("Waiting", "AwaitingHub");
    });
  }
});

describe("runs", () => {
  it("invariant 3: are one at a time, and any number of changes during one cause one more", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    agent.holdOperations();
    await stack.bind();
    const first = await agent.operation(1);
    for (const region of ["a", "b", "c"]) await stack.change({ region });
    const { message, lastRun } = await stack.reaches("Waiting", "Queued");
    assert.match(message!, /its own earlier run.*"stackfleet cancel shop\/acme"/);
    assert.deepEqual([lastRun!.result, agent.operations.length], ["running", 1]);

    const readySerials: number[] = [];
    agent.stacks.onReport(() => stack.report!.phase === "Ready" && readySerials.push(stack.report!.serial));
    first.succeed();
    const second = await agent.operation(2);
    second.succeed();
    await stack.reaches("Ready");
    assert.deepEqual([second.task.intent.region, agent.operations.length, readySerials], ["c", 2, [4]]);
  });

  it("stay within the concurrency, and the others queue", async (t) => {
    const agent = await ScriptedAgent.start(t, { concurrency: 2 });
    const stacks = ["a", "b", "c"].map((name) => new AssignedStack(agent, name));
    for (const stack of stacks) await stack.deploy();
    agent.holdOperations();
    for (const stack of stacks) await stack.change({ region: "other" });
    await stacks[2]!.reaches("Waiting", "Queued");
    await agent.operation(5);
    assert.equal(agent.operations.length, 5);

    const queuedAtMs = performance.now();
    t.mock.method(performance, "now", () => queuedAtMs + 100_000);
    const waits = t.mock.method(queueWaitSeconds, "observe");
    (await agent.operation(4)).succeed();
    assert.equal((await agent.operation(6)).task.intent.customer, "c");
    const [labels, seconds] = waits.mock.calls[0]!.arguments as unknown as [object, number];
    assert.deepEqual([labels, seconds >= 100, seconds < 200], [{ work: "up" }, true, true]);
  });

  it("are not repeated for the same digest, or by a restart", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.deploy();
    await stack.change({});
    await stack.reaches("Ready");
    const inventory = [...agent.stacks.inventory()];
    await agent.restart();
    await stack.send();

    assert.deepEqual([...agent.stacks.inventory()], inventory);
    assert.deepEqual(inventory, [
      { uid: stack.uid, assignmentTag: stack.assignment.tag, reportTag: stack.report!.tag },
    ]);
    assert.equal(agent.operations.length, 1);
  });

  it("are repeated on a return to an intent after another has touched the state", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { spec: { maxRetries: 0 } });
    await stack.deploy();
    agent.script = ({ task, fail, succeed }) => (task.intent.region === "bad" ? fail(programError) : succeed());
    await stack.change({ region: "bad" });
    await stack.reaches("Stalled", "UpdateFailed");
    await stack.change({ region: "eu-west-1" });
    await stack.reaches("Ready");
    assert.equal(agent.operations.length, 3);
  });

  it("may finish during a stop, and none starts", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    agent.holdOperations();
    await stack.bind();
    const running = await agent.operation(1);
    const stopped = agent.stacks.stop(600_000);
    await stack.change({ region: "other" });
    running.succeed();
    await stopped;
    assert.deepEqual([stack.report!.lastRun!.result, agent.operations.length], ["succeeded", 1]);
  });

  it("have a log that can be followed to their end", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.send();
    await assert.rejects(stack.log(), /shop\/acme has not run yet/);
    agent.holdOperations();
    await stack.bind();
    const { run, succeed } = await agent.operation(1);
    const followed = stack.log(true);
    run.log("early\n");
    assert.match(await stack.log(), /early\n$/);
    run.log("late\n");
    succeed();
    assert.match(await followed, /early\nlate\nRun succeeded.\n$/);
  });

  it("keep large outputs out of the report, in one blob", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    agent.script = ({ task, succeed }) =>
      succeed({ masked: { text: task.intent.region!.padEnd(MAX_INLINE_OUTPUTS_BYTES) } });
    await stack.deploy();
    await stack.change({ region: "second" });
    const { outputs, outputsBlob } = await stack.reaches("Ready");

    const blob = Buffer.from((await agent.stacks.outputsBlob(stack.uid))!);
    assert.deepEqual([outputs, outputsBlob], [undefined, blobDigest(blob)]);
    assert.match((JSON.parse(blob.toString()) as OutputsBlob).masked.text as string, /^second/);
    const blobs = () => readdirSync(path.join(agent.folder, stack.uid)).filter((name) => name.startsWith("outputs"));
    await eventually(() => assert.equal(blobs().length, 1));
  });
});

describe("a request", () => {
  it("runs an applied intent once more, also over a restart, and gives a stalled one all its retries", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { spec: { maxRetries: 1 } });
    await stack.deploy();
    await stack.request("one");
    await stack.reaches("Ready");
    await agent.restart();
    await stack.send();
    assert.deepEqual([stack.report!.phase, agent.operations.length], ["Ready", 2]);

    agent.script = ({ fail }) => fail(programError);
    for (const request of ["two", "three"]) {
      await stack.request(request);
      assert.equal((await stack.reaches("Stalled", "UpdateFailed")).failures, 2);
    }
    assert.equal(agent.operations.length, 2 + 2 + 2);
  });

  it("counts although the serial has not grown, as a Stack's annotation leaves its generation", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { spec: { maxRetries: 0 } });
    agent.script = ({ fail }) => fail(programError);
    await stack.bind();
    await stack.reaches("Stalled", "UpdateFailed");
    agent.script = ({ succeed }) => succeed();
    await stack.send({ request: "now" });
    assert.equal((await stack.reaches("Ready")).failures, undefined);
  });
});

describe("what has been applied", () => {
  const at = (commit: string) => ({ source: { kind: "git", url: "https://git.example.com/app", commit } }) as const;

  it("spares a commit with the same fingerprint its run, but not a request", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", at("a"));
    agent.fingerprint = "same";
    agent.script = ({ succeed }) => succeed({ masked: { url: "here" } });
    await stack.deploy();
    await agent.restart();
    await stack.change(at("b"));
    const { commit, lastRun, outputs } = await stack.reaches("Ready");
    assert.deepEqual([commit, lastRun!.commit, outputs, agent.operations.length], ["b", "a", { url: "here" }, 1]);

    agent.fingerprint = "other";
    await stack.change({ ...at("c"), spec: { config: { size: 2 } } });
    await stack.reaches("Ready");
    await stack.request("now");
    await stack.reaches("Ready");
    assert.equal(agent.operations.length, 3);
  });

  it("is a preview's too, which has no outputs and leaves the last commit standing", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { ...at("a"), spec: { preview: true } });
    const { outputs, commit, deployed, lastRun } = await stack.deploy();
    assert.deepEqual([outputs, commit, deployed, lastRun!.operation], [undefined, undefined, false, "preview"]);
    await stack.change({ spec: {} });
    await stack.reaches("Ready");
    await stack.change({ ...at("b"), spec: { preview: true } });
    assert.equal((await stack.reaches("Ready")).commit, "a");
    assert.deepEqual(
      agent.operations.map(({ kind }) => kind),
      ["preview", "up", "preview"],
    );
  });

  it("is told with the project, and the last 20 runs with their commits, links and reasons", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { ...at("0"), spec: { maxRetries: 0 } });
    assert.deepEqual((await stack.deploy()).project, { name: "app", runtime: "yaml" });
    const changes = { create: 1, update: 0, replace: 0, delete: 0, same: 0 };
    agent.script = ({ run, fail }) => {
      run.setPermalink("https://app.example.com/updates/1");
      run.setChanges(changes);
      fail(programError);
    };
    for (let number = 1; number <= 21; number++) {
      await stack.change(at(String(number)));
      await stack.reaches("Stalled", "UpdateFailed");
    }
    await agent.restart();
    const runs = await agent.stacks.history(stack.uid);
    assert.deepEqual(
      runs.map(({ commit }) => Number(commit)),
      Array.from({ length: 20 }, (_, index) => 21 - index),
    );
    const { id, startedAt, finishedAt, ...oldest } = runs.at(-1)!;
    const permalink = "https://app.example.com/updates/1";
    assert.deepEqual(oldest, {
      operation: "up",
      result: "failed",
      reason: "UpdateFailed",
      commit: "2",
      permalink,
      changes,
    });
  });
});

describe("a resync", () => {
  const spec = { continueResyncOnCommitMatch: true, resyncFrequencySeconds: 100 };

  it("comes each period, up to a tenth late, and neither a restart nor a skipped commit moves it", async (t) => {
    t.mock.timers.enable({ apis: ["Date", "setTimeout"] });
    const agent = await ScriptedAgent.start(t);
    agent.fingerprint = "same";
    const [stack, other] = [new AssignedStack(agent, "acme", { spec }), new AssignedStack(agent, "globex")];
    await stack.deploy();
    await other.deploy();
    t.mock.timers.tick(99_999);
    await agent.restart();
    await stack.change({ source: { kind: "archive", digest: "1" } });
    await stack.reaches("Ready");
    assert.equal(agent.operations.length, 2);

    for (const [runs, waitMs] of [
      [2, 10_001],
      [3, 110_000],
    ] as const) {
      t.mock.timers.tick(waitMs);
      const results = async () => (await agent.stacks.history(stack.uid)).map(({ result }) => result);
      await eventually(async () => assert.deepEqual(await results(), Array(runs).fill("succeeded")));
      await stack.reaches("Ready");
    }
    assert.equal(agent.operations.length, 4);
    await agent.stacks.stop(0);
  });

  it("that fell due while the agent was away stays Ready, and yields to changes", async (t) => {
    t.mock.timers.enable({ apis: ["Date"] });
    const agent = await ScriptedAgent.start(t, { concurrency: 1 });
    const resyncing = ["a", "b"].map((name) => new AssignedStack(agent, name, { spec }));
    const changing = new AssignedStack(agent, "c");
    for (const stack of [...resyncing, changing]) await stack.deploy();
    agent.holdOperations();
    t.mock.timers.tick(3_600_000);
    await agent.restart();
    const first = await agent.operation(4);
    await changing.change({ region: "other" });
    assert.deepEqual(resyncing.map(({ report }) => report!.phase).sort(), ["Ready", "Running"]);
    agent.script = ({ succeed }) => succeed();
    first.succeed();
    await agent.operation(6);
    assert.equal(agent.operations[4]!.task.intent.customer, "c");
  });

  it("is not put off by a clock that was put back", async (t) => {
    t.mock.timers.enable({ apis: ["Date"], now: 86_400_000 });
    const agent = await ScriptedAgent.start(t);
    await new AssignedStack(agent, "acme", { spec }).deploy();
    t.mock.timers.setTime(0);
    await agent.restart();
    assert.equal((await agent.operation(2)).kind, "up");
  });
});

describe("a person", () => {
  const signal = new AbortController().signal;

  it("can cancel a run or a destroy, which then waits for a request, even over a restart", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.deploy();
    await assert.rejects(agent.stacks.cancel(stack.uid), /shop\/acme has no run under way/);
    agent.holdOperations();
    await stack.aim("destroy");
    await agent.operation(2);
    await agent.stacks.cancel(stack.uid);
    assert.match(stack.report!.message!, /cancelled.*"stackfleet reconcile shop\/acme"/);
    await agent.restart();
    await new AssignedStack(agent, "globex").bind();
    assert.equal((await agent.operation(3)).task.intent.customer, "globex");
    assert.deepEqual([stack.report!.phase, stack.report!.reason], ["Stalled", "Cancelled"]);
    await stack.request("again");
    assert.equal((await agent.operation(4)).kind, "destroy");
  });

  it("can cancel a run that a change waits behind, which then starts", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    agent.holdOperations();
    await stack.bind();
    await agent.operation(1);
    await stack.change({ region: "fixed" });
    await agent.stacks.cancel(stack.uid);
    (await agent.operation(2)).succeed();
    await stack.reaches("Ready");
  });

  it("can unlock a stack, which then runs at once", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.send();
    await assert.rejects(agent.stacks.exportState(stack.uid, signal), /has not run yet/);
    agent.lock = "ada's lock";
    agent.script = ({ fail }) => fail(new StackFailure("permanent", "StackLocked", agent.lock));
    await stack.bind();
    await stack.reaches("Stalled", "StackLocked");
    assert.equal(await agent.stacks.unlock(stack.uid, "another lock", signal), "ada's lock");
    assert.equal(agent.operations.length, 1);

    agent.holdOperations();
    assert.equal(await agent.stacks.unlock(stack.uid, "ada's lock", signal), "");
    await agent.operation(2);
    assert.equal(String(await agent.stacks.exportState(stack.uid, signal)), "state of acme");
  });

  it("gives up a Stack object's interrupted creates by the request that its message names, and no other", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    agent.script = ({ run, fail, succeed }) => {
      const stall = () => fail(new StackFailure("repairable", "PendingOperations", "urn\n".repeat(5000)));
      if (run.history.pendingCreates?.isChecked) succeed();
      else void run.remember({ pendingCreates: { urns: ["urn"], isChecked: false } }).then(stall);
    };
    const annotate = (reconcileRequest: string, serial = stack.assignment.serial + 1) =>
      stack.send({
        isFromCluster: true,
        origin: { generation: serial, reconcileRequest },
        request: `${serial}`,
        serial,
      });
    await annotate("drop-pending-0");
    await stack.bind();
    await stack.reaches("Stalled", "PendingOperations");
    await annotate("drop-pending-0");
    await stack.reaches("Stalled", "PendingOperations");
    await annotate("now");
    const { message } = await stack.reaches("Stalled", "PendingOperations");
    await annotate(/reconciliation-request to "(.*)"\.$/.exec(message!)![1]!);
    await stack.reaches("Ready");
  });
});

describe("the lead", () => {
  it("is needed to start an attempt, and losing it interrupts those under way", async (t) => {
    const agent = await ScriptedAgent.start(t);
    await agent.stacks.stop(0);
    await agent.open(false);
    const stack = new AssignedStack(agent, "acme");
    await stack.send();
    assert.match((await stack.reaches("Waiting", "Queued")).message!, /Lease/);
    assert.deepEqual([[...agent.stacks.uids()], agent.stacks.assignment(stack.uid)], [[stack.uid], stack.assignment]);

    agent.holdOperations();
    agent.stacks.setLeading(true);
    await stack.bind();
    await agent.operation(1);
    agent.stacks.setLeading(false);
    await stack.reaches("Retrying", "Interrupted");
    await stack.change({ region: "other" });
    await stack.reaches("Waiting", "Queued");
    assert.equal(agent.operations.length, 1);
    agent.stacks.setLeading(true);
    const { succeed, task } = await agent.operation(2);
    succeed();
    await stack.reaches("Ready");
    assert.ok(task.signal.aborted, "The end of an attempt lets go of the caches.");
  });

  it("of another agent outdates the hub's stacks, which run no more until they are sent again", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const [changed, deleted, object] = ["a", "b", "c"].map((name) => new AssignedStack(agent, name));
    await object!.send({ isFromCluster: true });
    await object!.deploy();
    agent.holdOperations();
    await Promise.all([changed!.bind(), deleted!.bind()]);
    await agent.operation(3);
    agent.stacks.setLeading(false);
    await agent.stacks.dropHubStacks();

    agent.script = ({ succeed }) => succeed();
    agent.stacks.setLeading(true);
    await new AssignedStack(agent, "b", { region: "successor" }).deploy();
    await agent.restart();
    assert.deepEqual([changed!.report, deleted!.report, object!.report?.phase], [undefined, undefined, "Ready"]);
    await changed!.change({ region: "new" });
    await changed!.reaches("Ready");
    assert.deepEqual(
      agent.operations.slice(3).map(({ task }) => task.intent.region),
      ["successor", "new"],
    );
  });
});

describe("invariant 8: a stack that was bound before the agent lost its records", () => {
  async function setUp(t: TestContext, backend: string, deployed: boolean) {
    const agent = await ScriptedAgent.start(t);
    agent.check = ({ history }) => {
      if (history.deployed) throw new StackFailure("repairable", "StateMissing", "It is gone.");
    };
    const stack = new AssignedStack(agent, "acme");
    await stack.send({ binding: { clusterUid: "cluster-uid", backend, project: "app", stack: "acme" }, deployed });
    return { agent, stack };
  }

  it("stalls if its state went with them, until a person says that it never ran", async (t) => {
    const { stack } = await setUp(t, AGENT_VOLUME, false);
    const { message, deployed } = await stack.reaches("Stalled", "StateMissing");
    assert.match(message!, /If none has, run "stackfleet reconcile shop\/acme"/);
    assert.equal(deployed, false);
    await stack.change({ region: "other" });
    await stack.reaches("Stalled", "StateMissing");
    await stack.request("now");
    await stack.reaches("Ready");
  });

  it("stalls whatever a person says if it is known to have run, until the state is back", async (t) => {
    const { agent, stack } = await setUp(t, AGENT_VOLUME, true);
    await stack.reaches("Stalled", "StateMissing");
    await stack.request("now");
    assert.equal((await stack.reaches("Stalled", "StateMissing")).message, "It is gone.");
    agent.check = () => undefined;
    await stack.reaches("Ready");
  });

  it("goes by its state if that is elsewhere, also to be destroyed", async (t) => {
    const { agent, stack } = await setUp(t, "s3://states", false);
    await stack.reaches("Ready");
    agent.check = () => undefined;
    const deleted = new AssignedStack(agent, "globex");
    await deleted.send({ goal: "destroy", binding: { ...stack.assignment.binding!, stack: "globex" } });
    assert.equal((await deleted.reaches("Deleted")).lastRun!.operation, "destroy");
  });
});

describe("failures", () => {
  for (const [cause, spec, wasRun, stalled, longestMs] of [
    [outage, {}, false, false, 300_000],
    [outage, { retryMaxBackoffDurationSeconds: 86_400 }, false, false, 86_400_000],
    [new StackFailure("passing", "StackLocked", ""), {}, true, false, 300_000],
    [new StackFailure("passing", "StackLocked", ""), { retryOnUpdateConflict: true }, true, false, 5000],
    [new StackFailure("repairable", "StateMissing", ""), {}, false, true, 30_000],
    [new StackFailure("repairable", "PendingOperations", ""), {}, true, true, 300_000],
  ] as const) {
    it(`as ${cause.reason} with ${JSON.stringify(spec)} come to be tried every ${longestMs} ms at most`, () => {
      const { assignment } = new AssignedStack({} as never, "acme", { spec });
      const before = { reason: cause.reason, message: "", count: 5000, ownCount: 0, stalled };
      const after = countFailure(before, cause, { assignment, advice: undefined, wasRun, firstRetryMs: 1000 });
      assert.equal(after.stalled, stalled);
      assert.ok(after.retryAfterMs! >= longestMs / 2 && after.retryAfterMs! <= longestMs, String(after.retryAfterMs));
    });
  }

  it("of the program stall after maxRetries, stay so over a restart, and harm no other stack", async (t) => {
    const agent = await ScriptedAgent.start(t, { concurrency: 1 });
    const stack = new AssignedStack(agent, "acme", { spec: { maxRetries: 2 } });
    agent.script = ({ task, fail, succeed }) => (task.intent.customer === "acme" ? fail(programError) : succeed());
    await stack.bind();
    assert.equal((await stack.reaches("Stalled", "UpdateFailed")).message, "it threw");
    await agent.restart();
    await new AssignedStack(agent, "globex").deploy();
    assert.equal(agent.operations.length, 3 + 1);

    await stack.change({ region: "other" });
    await stack.reaches("Stalled", "UpdateFailed");
    assert.equal(agent.operations.length, 3 + 1 + 3);
  });

  it("that pass are retried without counting", async (t) => {
    const agent = await ScriptedAgent.start(t);
    agent.script = ({ fail, succeed }) => (agent.operations.length < 6 ? fail(outage) : succeed());
    await new AssignedStack(agent, "acme", { spec: { maxRetries: 0 } }).deploy();
    assert.equal(agent.operations.length, 6);
  });

  it("back off, but new input runs at once", async (t) => {
    const agent = await ScriptedAgent.start(t, { firstRetryMs: 3_600_000 });
    const stack = new AssignedStack(agent, "acme", { spec: { retryMaxBackoffDurationSeconds: 3600 } });
    agent.script = ({ fail, succeed }) => (agent.operations.length === 1 ? fail(programError) : succeed());
    await stack.bind();
    await stack.reaches("Retrying", "UpdateFailed");
    await stack.send({ deployed: true });
    assert.equal(stack.report!.lastRun!.result, "failed");
    await stack.change({ region: "fixed" });
    await stack.reaches("Ready");
    assert.equal(agent.operations.length, 2);
  });

  it("that nobody foresaw show as the agent's, cut to length", async (t) => {
    const agent = await ScriptedAgent.start(t, { firstRetryMs: 3_600_000 });
    const stack = new AssignedStack(agent, "acme");
    agent.script = ({ fail }) => fail(new Error("x".repeat(2 * MAX_MESSAGE_LENGTH)));
    await stack.bind();
    assert.equal((await stack.reaches("Retrying", "AgentError")).message!.length, MAX_MESSAGE_LENGTH);
  });

  it("include a run that meets its timeout, with what it was waiting on", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { spec: { timeout: "2h", maxRetries: 0 } });
    t.mock.timers.enable({ apis: ["setTimeout"] });
    agent.holdOperations();
    await stack.bind();
    const { run, task } = await agent.operation(1);
    run.log(`${"noise\n".repeat(500_000)}Waiting for Pods to be ready\n\n`);
    task.signal.addEventListener("abort", () => run.log("^C received\n"));
    t.mock.timers.tick(2 * 3_600_000);
    const { lastRun, message } = await stack.reaches("Stalled", "TimedOut");
    assert.equal(lastRun!.reason, "TimedOut");
    assert.match(message!, /^The run was stopped after 2h.*\n(noise\n){9}Waiting for Pods to be ready$/);
  });
});

describe("deleting", () => {
  it("a stack that never ran takes no operation", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.send();
    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.equal(agent.operations.length, 0);
  });

  it("by orphaning lets the run under way finish, and destroys nothing", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    agent.holdOperations();
    await stack.bind();
    const running = await agent.operation(1);
    await stack.aim("orphan");
    assert.deepEqual([stack.report!.phase, running.task.signal.aborted], ["Waiting", false]);
    running.succeed();
    await stack.reaches("Deleted");
    assert.equal(agent.operations.length, 1);
  });

  it("invariant 2: stays in view until the destroy succeeds, and only then can be forgotten", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { spec: { maxRetries: 0 } });
    const { binding } = await stack.deploy();
    agent.script = ({ fail }) => fail(new StackFailure("own", "DestroyFailed", "protected"));
    await stack.send({ goal: "destroy", serial: 2, binding: { ...binding!, stack: "another" } });
    await stack.reaches("Stalled", "DestroyFailed");
    await agent.stacks.forget([stack.uid]);

    agent.script = ({ succeed }) => succeed();
    await agent.restart();
    await stack.reaches("Deleted");
    assert.deepEqual(agent.operations.at(-1)!.task.binding, binding);
    await agent.restart();
    await agent.stacks.forget([stack.uid]);
    assert.deepEqual([agent.operations.length, [...agent.stacks.inventory()], readdirSync(agent.folder)], [3, [], []]);
  });
});

describe("records", () => {
  it("of a newer format are refused, not misread", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme");
    await stack.deploy();
    await agent.stacks.stop(0);
    const file = path.join(agent.folder, stack.uid, "record.json");
    writeFileSync(file, readFileSync(file, "utf8").replace('"format":1', '"format":2'));
    await assert.rejects(agent.open(), /has format 2, and this agent reads 1/);
  });

  it("are not kept under a uid that is a path", async (t) => {
    const agent = await ScriptedAgent.start(t);
    await assert.rejects(new AssignedStack(agent, "acme").send({ uid: "../up" }), /not the uid of a stack/);
  });
});
