import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { lockDataDir } from "../../agent/data-lock.ts";
import { formatDuration } from "../../lib/model/duration.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { OutputsBlob } from "../../lib/model/report.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent, type TestAgentOptions } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository, writeFiles } from "../support/git.ts";
import { eventually } from "../support/poll.ts";

const YAML_PROGRAM = { "Pulumi.yaml": "name: app\nruntime: yaml\noutputs:\n  word: { fn::secret: hush }\n" };

/** While the file in `gate` exists, its update starts a child, says so in `gate`.entered, and hangs, deaf to interruption. */
const GATED_PROGRAM = {
  "Pulumi.yaml": "name: app\nruntime: nodejs\n",
  "index.js": `const fs = require("fs");
    const pulumi = require("@pulumi/pulumi"), gate = new pulumi.Config().require("gate");
    if (fs.existsSync(gate) && !pulumi.runtime.isDryRun()) {
      process.on("SIGINT", () => {});
      require("child_process").spawn("sh", ["-c", "trap '' INT; sleep 600"], { stdio: "ignore" });
      fs.writeSync(1, "waiting at the gate\\n");
      fs.writeFileSync(gate + ".entered", "");
      for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    }`,
};

/** For the tests in which another process or another stack must find the passphrase again. */
const WITH_PASSPHRASES = { hasSimulatedKeys: false };

const onLinux = { skip: process.platform !== "linux" && "it finds processes through /proc" };

async function setUp(
  t: TestContext,
  files: Record<string, string>,
  spec: Intent["spec"] = {},
  options: TestAgentOptions = {},
) {
  const folder = await makeTemporaryFolder("agent");
  const agent = await new TestAgent(path.join(folder, "agent's data"), { hasSimulatedKeys: true, ...options }).start();
  t.after(stopper(folder, () => agent.stop()));
  const repository = new TestRepository(path.join(folder, "repository"));
  const gate = path.join(folder, "gate");
  const intent = {
    source: repository.commit(files),
    spec: { config: { gate }, retryMaxBackoffDurationSeconds: 1, ...spec },
  };
  const entered = () => eventually(() => assert.ok(existsSync(`${gate}.entered`)), { timeoutMs: 120_000 });
  return { folder, agent, repository, intent, gate, entered, stack: new AssignedStack(agent, "acme", intent) };
}

describe("faults", { concurrency: 2 }, () => {
  it("finishes the job after a SIGKILL: ends the survivors and clears their lock", onLinux, async (t) => {
    const { agent, stack, gate, entered } = await setUp(t, GATED_PROGRAM, {}, WITH_PASSPHRASES);
    await stack.send();
    const { binding } = await stack.reaches("Waiting", "AwaitingHub");
    await agent.stop();
    await stack.send({ binding });
    writeFileSync(gate, "");
    const program = path.join(import.meta.dirname, "../support/agent-process.ts");
    const doomed = spawn(process.execPath, [program, agent.dataDir], { stdio: "inherit" });
    t.after(() => doomed.kill("SIGKILL"));
    await entered();
    // Stopped first, the CLI cannot notice that its host is gone and unlock.
    const survivors = agent.processes();
    for (const pid of survivors) process.kill(pid, "SIGSTOP");
    doomed.kill("SIGKILL");
    await once(doomed, "exit");
    rmSync(gate);

    await agent.start();
    assert.ok(survivors.length >= 3);
    assert.deepEqual(
      agent.processes().filter((pid) => survivors.includes(pid)),
      [],
    );
    await stack.reaches("Ready");
    assert.match(await stack.log(), /Clearing it/);
    assert.deepEqual(readdirSync(path.join(agent.dataDir, "journal")), []);
  });

  it("leaves no process when it stops during a run, and goes on after a restart", onLinux, async (t) => {
    const { agent, stack, gate, entered } = await setUp(t, GATED_PROGRAM);
    writeFileSync(gate, "");
    await stack.bind();
    await entered();
    await agent.stop();
    assert.equal(stack.report!.reason, "Interrupted");
    await eventually(() => assert.deepEqual(agent.processes(), []));

    rmSync(gate);
    await agent.start();
    await stack.reaches("Ready");
  });

  it("stops a hung program at its timeout, and says what it last did", onLinux, async (t) => {
    const { agent, stack, gate } = await setUp(t, GATED_PROGRAM);
    writeFileSync(gate, "");
    // On a busy machine the time may run out before the program hangs, so it gets more until it does.
    for (let seconds = 3; !stack.report?.message?.includes("waiting at the gate"); seconds *= 2) {
      assert.ok(seconds < 200, stack.report?.message);
      await stack.change({ spec: { ...stack.assignment.intent.spec, timeout: `${seconds}s`, maxRetries: 0 } });
      if (!stack.assignment.binding) await stack.bind();
      assert.match(
        (await stack.reaches("Stalled", "TimedOut")).message!,
        new RegExp(`after ${formatDuration(seconds * 1000)}`),
      );
    }
    await eventually(() => assert.deepEqual(agent.processes(), []));
  });

  it("cancels a hung program, leaves no process, and runs again on request", onLinux, async (t) => {
    const { agent, stack, gate, entered } = await setUp(t, GATED_PROGRAM);
    writeFileSync(gate, "");
    await stack.bind();
    await entered();
    await agent.stacks.cancel(stack.uid);
    assert.deepEqual([stack.report!.phase, stack.report!.reason], ["Stalled", "Cancelled"]);
    await eventually(() => assert.deepEqual(agent.processes(), []));

    rmSync(gate);
    await stack.request("again");
    await stack.reaches("Ready");
    assert.deepEqual(
      (await agent.stacks.history(stack.uid)).map(({ reason }) => reason),
      [undefined, "Cancelled"],
    );
  });

  it("runs a fixing commit at once during a back-off, and bears its 20 MB output and 20 MB log", async (t) => {
    const broken = { ...GATED_PROGRAM, "index.js": 'throw new Error("not yet");' };
    const { agent, repository, stack } = await setUp(
      t,
      broken,
      { retryMaxBackoffDurationSeconds: 86_400 },
      { firstRetryMs: 86_400_000 },
    );
    await stack.bind();
    assert.match((await stack.reaches("Retrying", "UpdateFailed")).message!, /not yet/);

    const source = repository.commit({
      "index.js": `for (let line = 0; line < 1000; line++) console.log(line + " " + "log ".repeat(5000));
        exports.large = "output ".repeat(3_000_000);`,
    });
    await stack.change({ source });
    const report = await stack.reaches("Ready");
    assert.deepEqual([report.commit, report.failures], [source.commit, undefined]);
    assert.ok(JSON.stringify(report).length < 2000);
    const { masked } = JSON.parse(Buffer.from((await agent.stacks.outputsBlob(stack.uid))!).toString()) as OutputsBlob;
    assert.ok(masked.large === "output ".repeat(3_000_000));
    const log = await stack.log();
    assert.ok(log.length < 1_500_000 && log.includes("left out") && log.endsWith("Run succeeded.\n"));
  });

  it("shows someone else's lock, leaves it alone, and goes on once a person has removed it", async (t) => {
    const { agent, stack } = await setUp(t, YAML_PROGRAM, { maxRetries: 0 });
    await stack.deploy();
    const locks = path.join(agent.dataDir, "state/.pulumi/locks/organization/app/acme");
    const lock = { pid: 7, username: "ada", hostname: "laptop", timestamp: new Date(Date.now() - 30 * 3_600_000) };
    writeFiles(locks, { "theirs.json": JSON.stringify(lock) });
    await stack.change({ region: "us-east-1" });

    const { message } = await stack.reaches("Retrying", "StackLocked");
    assert.match(message!, /ada@laptop \(pid 7\) since \S+Z \(30h(\dm)? ago\)/);
    const unlock = (confirmed?: string) => agent.stacks.unlock(stack.uid, confirmed, AbortSignal.timeout(120_000));
    const description = await unlock();
    assert.match(description, /ada@laptop/);
    assert.ok(readdirSync(locks).includes("theirs.json"));
    assert.equal(await unlock(description), "");
    await stack.reaches("Ready");
  });

  it("neither runs nor destroys a deployed stack whose state is gone, until it is back", async (t) => {
    const { folder, agent, stack } = await setUp(t, YAML_PROGRAM);
    const { lastRun } = await stack.deploy();
    const [state, hidden] = [
      path.join(agent.dataDir, "state/.pulumi/stacks/app/acme.json"),
      path.join(folder, "hidden"),
    ];
    renameSync(state, hidden);

    await stack.change({ region: "us-east-1" });
    await stack.reaches("Stalled", "StateMissing");
    await stack.aim("destroy");
    assert.deepEqual((await stack.reaches("Stalled", "StateMissing")).lastRun, lastRun);
    assert.equal(existsSync(state), false);
    renameSync(hidden, state);
    await stack.reaches("Deleted");
  });

  it("stalls on an edit of the backend, the stack's name or the project, and is Ready again with no run", async (t) => {
    const { repository, stack, intent } = await setUp(t, YAML_PROGRAM);
    const { lastRun } = await stack.deploy();
    const renamed = repository.commit({ "Pulumi.yaml": "name: other\nruntime: yaml\n" });
    const edits: [Partial<Intent>, RegExp][] = [
      [{ spec: { backend: "file:///elsewhere" } }, /backend from agent-volume to file:\/\/\/elsewhere.*Undo the edit/],
      [{ pulumiStack: "prod" }, /Pulumi stack name from acme to prod/],
      [{ source: renamed }, /project from app to other/],
    ];
    for (const [edit, message] of edits) {
      await stack.change(edit);
      assert.match((await stack.reaches("Stalled", "BindingChanged")).message!, message);
      await stack.change({ ...intent, pulumiStack: "acme" });
      assert.deepEqual((await stack.reaches("Ready")).lastRun, lastRun);
    }
  });

  it("waits for its source and its backend, and can be taken over, destroyed and made again there", async (t) => {
    const { folder, agent, repository, stack, intent } = await setUp(
      t,
      YAML_PROGRAM,
      { maxRetries: 0 },
      WITH_PASSPHRASES,
    );
    const bucket = path.join(folder, "bucket");
    const spec = { ...intent.spec, backend: pathToFileURL(bucket).href };
    renameSync(repository.folder, `${repository.folder}.away`);
    await stack.change({ spec });
    assert.match((await stack.reaches("Retrying", "SourceUnavailable")).message!, /^Cannot fetch commit/);
    renameSync(`${repository.folder}.away`, repository.folder);
    assert.equal((await stack.reaches("Retrying", "BackendUnavailable")).binding, undefined);
    mkdirSync(bucket);
    await stack.deploy();
    await stack.aim("orphan");

    const heir = new AssignedStack(agent, "acme", { ...intent, spec });
    assert.equal((await heir.deploy()).lastRun!.changes!.create, 0);
    await heir.change({ spec: { ...spec, preview: true } });
    await heir.reaches("Ready");
    await heir.aim("destroy");
    await heir.reaches("Deleted");

    const second = new AssignedStack(agent, "acme", { ...intent, spec });
    assert.equal((await second.deploy()).lastRun!.changes!.create, 0, "Deleting a preview destroys nothing.");
    await second.aim("destroy");
    const successor = new AssignedStack(agent, "acme", { ...intent, spec });
    assert.equal((await successor.deploy()).lastRun!.changes!.create, 1);
    assert.equal(second.report!.phase, "Deleted");
  });

  it("stalls in plain view on a destroy that cannot finish", async (t) => {
    const program =
      'new (require("@pulumi/pulumi").ComponentResource)("test:index:Vault", "vault", {}, { protect: true });';
    const { stack } = await setUp(t, { ...GATED_PROGRAM, "index.js": program }, { maxRetries: 0 });
    await stack.deploy();
    await stack.aim("destroy");
    assert.match((await stack.reaches("Stalled", "DestroyFailed")).message!, /vault.*protected/s);
    await stack.aim("orphan");
    await stack.reaches("Deleted");
  });

  it("refuses a second agent on one data folder, but not after the first was killed", async (t) => {
    const folder = await makeTemporaryFolder("agent");
    const module = new URL("../../agent/data-lock.ts", import.meta.url).href;
    const script = `globalThis.lock = await (await import(process.argv[1])).lockDataDir(process.argv[2]);
      console.log("locked"); process.stdin.resume();`;
    const first = spawn(process.execPath, ["--input-type=module", "--eval", script, module, folder]);
    t.after(stopper(folder, () => Promise.resolve(first.kill("SIGKILL"))));
    await once(first.stdout, "data");

    await assert.rejects(lockDataDir(folder), /Another agent is using/);
    first.kill("SIGKILL");
    await once(first, "exit");
    (await lockDataDir(folder)).release();
  });
});
