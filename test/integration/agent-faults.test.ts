import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { lockDataDir } from "../../agent/data-lock.ts";
import type { Intent } from "../../lib/model/intent.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository, writeFiles } from "../support/git.ts";
import { eventually } from "../support/poll.ts";

const YAML_PROGRAM = { "Pulumi.yaml": "name: app\nruntime: yaml\noutputs:\n  word: { fn::secret: hush }\n" };

/** While the file in `gate` exists, this starts a child, says so in `gate`.entered, and hangs, deaf to interruption. */
const GATED_PROGRAM = {
  "Pulumi.yaml": "name: app\nruntime: nodejs\n",
  "index.js": `const fs = require("fs");
    const gate = new (require("@pulumi/pulumi").Config)().require("gate");
    if (fs.existsSync(gate)) {
      process.on("SIGINT", () => {});
      require("child_process").spawn("sh", ["-c", "trap '' INT; sleep 600"], { stdio: "ignore" });
      fs.writeFileSync(gate + ".entered", "");
      for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    }`,
};

const onLinux = { skip: process.platform !== "linux" && "it finds processes through /proc" };

async function setUp(t: TestContext, files: Record<string, string>, spec: Intent["spec"] = {}) {
  const folder = await makeTemporaryFolder("agent");
  const agent = await new TestAgent(path.join(folder, "agent's data")).start();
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
    const { agent, stack, gate, entered } = await setUp(t, GATED_PROGRAM);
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

  it("stops a hung program at its timeout", onLinux, async (t) => {
    const { agent, stack, gate } = await setUp(t, GATED_PROGRAM, { timeout: "4s", maxRetries: 0 });
    writeFileSync(gate, "");
    await stack.bind();
    assert.match((await stack.reaches("Stalled", "TimedOut")).message!, /after 4s/);
    await eventually(() => assert.deepEqual(agent.processes(), []));
  });

  it("shows someone else's lock, leaves it alone, and goes on once it is gone", async (t) => {
    const { agent, stack } = await setUp(t, YAML_PROGRAM, { maxRetries: 0 });
    await stack.deploy();
    const locks = path.join(agent.dataDir, "state/.pulumi/locks/organization/app/acme");
    const lock = { pid: 7, username: "ada", hostname: "laptop", timestamp: "2026-01-01T10:00:00Z" };
    writeFiles(locks, { "theirs.json": JSON.stringify(lock) });
    await stack.change({ region: "us-east-1" });

    const { message } = await stack.reaches("Retrying", "StackLocked");
    assert.match(message!, /ada@laptop \(pid 7\) since 2026-01-01T10:00:00/);
    rmSync(path.join(locks, "theirs.json"));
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
    const { folder, agent, repository, stack, intent } = await setUp(t, YAML_PROGRAM, { maxRetries: 0 });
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
    await heir.aim("destroy");
    const successor = new AssignedStack(agent, "acme", { ...intent, spec });
    assert.equal((await successor.deploy()).lastRun!.changes!.create, 1);
    assert.equal(heir.report!.phase, "Deleted");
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
