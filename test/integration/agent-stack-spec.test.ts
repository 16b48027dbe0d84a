// The fields of a spec that need no cluster, on the real Pulumi CLI.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { Workspace } from "../../agent/run/workspace.ts";
import { writeFiles } from "../support/git.ts";
import { eventually } from "../support/poll.ts";
import { startRunBench, type RunBench } from "../support/run-bench.ts";
import { literal } from "../support/sources.ts";

const EMPTY = { "Pulumi.yaml": "name: app\nruntime: yaml\noutputs:\n  done: yes\n" };
const node = (program: string) => ({
  "Pulumi.yaml": "name: app\nruntime: { name: nodejs, options: { typescript: false } }\n",
  "index.js": `const pulumi = require("@pulumi/pulumi"), fs = require("fs");\n${program}`,
});
const commandsOf = (calls: string[]) => calls.map((call) => call.replace(/ -.*/, ""));

describe("a stack's spec", { concurrency: 3 }, () => {
  let bench: RunBench;
  before(async () => {
    bench = await startRunBench((folder) => ({
      env: { FROM_AGENT: "canary-from-agent" },
      allowEnv: ["FROM_AGENT"],
      allowPath: [path.join(folder, "mounted")],
    }));
  });
  after(() => bench.stop());

  it("gives the program its secrets exactly, shows none, and encrypts only what has changed", async () => {
    const file = path.join(bench.folder, "mounted/key");
    const key = '-----BEGIN KEY-----\r\ncanary-line-one "<é>"\r\ncanary-line-two\r\n';
    writeFiles(path.dirname(file), { key });
    const files = {
      ...node(`const config = pulumi.runtime.allConfig(), { TOKEN, INLINE, PEM } = process.env;
        const seen = { ...config, TOKEN, INLINE, PEM, secretKeys: JSON.parse(process.env.PULUMI_CONFIG_SECRET_KEYS).sort() };
        console.log(JSON.stringify(seen), PEM, Buffer.from(TOKEN).toString("base64"));
        exports.seen = pulumi.secret(seen);
        exports.unmarked = "db://" + config["app:-s"] + "@host";
        exports.made = pulumi.secret("canary-" + "made-by-program");
        if (config["app:fail"]) throw new Error("Saw " + [TOKEN, INLINE, PEM, "canary-" + "made-by-program"]);`),
      "Pulumi.secrets.yaml":
        "config:\n  app:db: { host: checked-in, users: [{ name: ada }] }\n  app:twice: { secure: v1:gone }\n",
    };
    const stack = bench.stack("secrets", files, {
      config: { twice: "plain", "--flag": "a\u0085b\x7f", list: [1, { on: "no" }] },
      secrets: { twice: "overruled", "-s": "canary-inline" },
      secretsRef: { twice: { type: "FS", filesystem: { path: file } } },
      secretPaths: { 'db.users[0]["007"]': literal("canary-inline") },
      envRefs: {
        TOKEN: { type: "Env", env: { name: "FROM_AGENT" } },
        PEM: { type: "FS", filesystem: { path: file } },
        HOME: literal("/share"),
      },
      workspaceTemplate: { spec: { env: [{ name: "INLINE", value: "canary-pod" }], pulumiLogLevel: 9 } },
    });
    assert.equal((await stack.deploy()).outputs!.unmarked, "[secret]");
    const { seen, unmarked } = (await stack.revealed()) as { seen: Record<string, string>; unmarked: string };
    assert.equal(unmarked, "db://canary-inline@host");
    assert.deepEqual(JSON.parse(seen["app:db"]!), {
      host: "checked-in",
      users: [{ name: "ada", "007": "canary-inline" }],
    });
    assert.deepEqual(
      ["app:twice", "app:-s", "app:--flag", "app:list", "TOKEN", "INLINE", "PEM", "secretKeys"].map(
        (name) => seen[name],
      ),
      [key, "canary-inline", "a\u0085b\x7f", '[1,{"on":"no"}]', "canary-from-agent", "canary-pod", key].concat([
        ["app:-s", "app:db", "app:twice"] as never,
      ]),
    );
    const firstLog = await stack.log();
    assert.match(firstLog, /"TOKEN":"\[secret\]"/);
    assert.match(firstLog, /the variable HOME has no effect/);
    assert.ok(stack.calls().some((call) => call.includes("--verbose=9")));

    const before = stack.calls().length;
    writeFiles(path.dirname(file), { key: "canary-rotated\ncanary-too" });
    await stack.edit({ config: { fail: true } });
    const report = await stack.reaches("Stalled", "UpdateFailed");
    assert.match(report.message!, /^Error: Saw \[secret\],\[secret\],\[secret\],\[secret\]\n/);
    assert.deepEqual(commandsOf(stack.calls().slice(before)), ["config set", "up"]);

    const { root } = new Workspace(bench.agent.dataDir, report.binding!);
    const onDisk = readdirSync(root, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && entry.name !== "index.js" && !entry.parentPath.includes("node_modules"))
      .map((entry) => readFileSync(path.join(entry.parentPath, entry.name), "utf8"));
    // Before it is an output, nothing tells the agent that what the program has made is secret.
    const shown = [firstLog.replaceAll("canary-made-by-program", ""), await stack.log(), JSON.stringify(report)];
    // The program itself has put this one into the state unmarked.
    const state = (await stack.exported()).replace(unmarked, "");
    for (const text of [...shown, ...stack.calls(), state, ...onDisk]) {
      assert.equal(text.match(/.{0,200}(canary|Y2FuYXJ5).{0,200}/g), null);
    }
  });

  it("previews without deploying, runs a warm stack in one process, and skips what changed nothing", async () => {
    const files = { "deploy/Pulumi.yaml": EMPTY["Pulumi.yaml"] };
    const stack = bench.stack("warm", files, { repoDir: "deploy", skipUnchanged: true, useLocalStackOnly: true });
    await stack.send();
    assert.match((await stack.reaches("Stalled", "StackNotFound")).message!, /no stack app\/warm in agent-volume/);
    await stack.edit({ useLocalStackOnly: false, preview: true });
    const previewed = await stack.deploy();
    assert.deepEqual([previewed.lastRun!.operation, previewed.lastRun!.changes!.create], ["preview", 1]);
    assert.deepEqual([previewed.deployed, previewed.outputs], [false, undefined]);
    assert.deepEqual(previewed.project, { name: "app", runtime: "yaml" });

    await stack.edit({ preview: false });
    const { lastRun } = await stack.reaches("Ready");
    await stack.change({ source: stack.repository.commit({ "README.md": "Elsewhere." }) });
    assert.equal((await stack.reaches("Ready")).lastRun!.id, lastRun!.id);
    assert.deepEqual(commandsOf(stack.calls()), ["stack init", "preview", "preview", "up"]);

    const history = path.join(bench.agent.dataDir, "state/.pulumi/history/app/warm");
    const backups = history.replace("history", "backups");
    for (let day = 10; day < 30; day++) {
      const stamp = `16${day}${"0".repeat(15)}`;
      writeFiles(history, { [`warm-${stamp}.history.json`]: "{}", [`warm-${stamp}.checkpoint.json`]: "{}" });
      writeFiles(backups, { [`warm.${stamp}.json`]: "{}" });
    }
    await stack.change({ source: stack.repository.commit({ "deploy/notes.txt": "Here." }) });
    assert.notEqual((await stack.reaches("Ready")).lastRun!.id, lastRun!.id);
    for (const folder of [history, backups]) {
      const stamps = [...new Set(readdirSync(folder).map((name) => /\d{19}/.exec(name)![0]))].sort();
      assert.deepEqual([stamps.length, stamps[0]!.slice(0, 4)], [10, "1622"]);
    }

    await stack.edit({ preview: true });
    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.match(readFileSync(path.join(bench.agent.dataDir, "state/.pulumi/stacks/app/warm.json"), "utf8"), /urn:/);
  });

  it("exports but does not unlock during a run, and runs the program for a destroy if asked", async () => {
    const gate = path.join(bench.folder, "gate");
    const program = `const gate = new pulumi.Config().require("gate");
      const isReal = !pulumi.runtime.isDryRun();
      if (isReal) fs.appendFileSync(gate + ".runs", "ran\\n");
      while (isReal && !fs.existsSync(gate)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      exports.folder = fs.existsSync(process.env.TMPDIR + "/bare-project");`;
    const stack = bench.stack("live", node(program), { config: { gate }, runProgram: true });
    await stack.bind();
    await eventually(() => assert.ok(existsSync(`${gate}.runs`)), { timeoutMs: 120_000 });
    assert.equal((JSON.parse(await stack.exported()) as { version: number }).version, 3);
    await assert.rejects(stack.unlock(), /the agent's own run/);
    writeFiles(bench.folder, { gate: "" });
    assert.deepEqual((await stack.reaches("Ready")).outputs, { folder: true });

    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.equal(readFileSync(`${gate}.runs`, "utf8"), "ran\nran\n");
    assert.deepEqual(readdirSync(path.join(bench.agent.dataDir, "state/.pulumi/backups/app/live")), []);
  });

  it("passes on outputs of 20 MB, plain and secret", async () => {
    const program = `exports.plain = "é".repeat(5_000_000); exports.hidden = pulumi.secret("x".repeat(10_000_000));`;
    const stack = bench.stack("large", node(program));
    assert.equal((await stack.deploy()).outputs, undefined);
    const { plain, hidden } = await stack.revealed();
    assert.ok(plain === "é".repeat(5_000_000) && hidden === "x".repeat(10_000_000));
  });
});
