import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { StackFailure } from "../../agent/schedule/runner.ts";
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

    (await agent.operation(4)).succeed();
    assert.equal((await agent.operation(6)).task.intent.customer, "c");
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
      succeed({ masked: { text: task.intent.region.padEnd(MAX_INLINE_OUTPUTS_BYTES) } });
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

describe("failures", () => {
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

  it("include a run that meets its timeout", async (t) => {
    const agent = await ScriptedAgent.start(t);
    const stack = new AssignedStack(agent, "acme", { spec: { timeout: "20ms", maxRetries: 0 } });
    agent.holdOperations();
    await stack.bind();
    assert.equal((await stack.reaches("Stalled", "TimedOut")).lastRun!.result, "failed");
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
