import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chmodSync, existsSync, globSync, readFileSync, symlinkSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { promisify } from "node:util";
import { Header } from "tar";
import { keyOf, withPlaintexts } from "../../agent/run/state-secrets.ts";
import type { Deployment } from "../../agent/run/pending-plan.ts";
import { Workspace } from "../../agent/run/workspace.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { OutputsBlob } from "../../lib/model/report.ts";
import { entryPoint, packageRoot } from "../../lib/platform/installation.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { blobDigest } from "../../proto/blob-transfer.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { deploy, openBuilds } from "../support/builds.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository, writeFiles, type Files } from "../support/git.ts";

const NODE_PROJECT = { "Pulumi.yaml": "name: app\nruntime: nodejs\n" };

// These programs declare no dependencies, so they run on the agent's SDK and need no install.
describe("programs", { concurrency: 2 }, () => {
  let folder: string, agent: TestAgent, stop: () => Promise<void>;

  function stackOf(name: string, files: Files, spec: Intent["spec"] = {}) {
    const source = new TestRepository(path.join(folder, name)).commit({ ...NODE_PROJECT, ...files });
    return new AssignedStack(agent, name, { source, spec: { maxRetries: 0, ...spec } });
  }

  async function stall(stack: AssignedStack, reason: Parameters<AssignedStack["reaches"]>[1]) {
    await stack.bind();
    return (await stack.reaches("Stalled", reason)).message!;
  }

  function archiveOf(files: Record<string, string>): Intent["source"] {
    const blocks = Object.entries(files).flatMap(([name, content]) => {
      const [header, body] = [Buffer.alloc(512), Buffer.alloc(512)];
      new Header({ path: name, type: "File", mode: 0o644, size: body.write(content) }).encode(header);
      return [header, body];
    });
    const archive = Buffer.concat([...blocks, Buffer.alloc(1024)]);
    agent.archives.set(blobDigest(archive), archive);
    return { kind: "archive", digest: blobDigest(archive) };
  }

  before(async () => {
    folder = await makeTemporaryFolder("agent");
    const env = { STACKFLEET_JOIN_TOKEN: "token", PASSED: "yes", WITHHELD: "no" };
    const passEnv = ["PASSED", "STACKFLEET_JOIN_TOKEN"];
    agent = await new TestAgent(path.join(folder, "agent's data"), { env, passEnv, hasSimulatedKeys: true }).start();
    stop = stopper(folder, () => agent.stop());
  });
  after(() => stop());

  it("gives a JavaScript program its config, over the checked-in one, and only its own variables", async () => {
    const files = {
      "Pulumi.config.yaml": "encryptionsalt: v1:someone-elses\nconfig:\n  kept: as it was\n  app:replaced: old\n",
      "index.js": `exports.config = require("@pulumi/pulumi").runtime.allConfig();
        exports.env = { ...process.env, PULUMI_CONFIG: "" };`,
    };
    const config = { replaced: "$(new) `text`", zip: "01234", answer: "no", "other:shape": { list: [1, "2", true] } };
    const { outputs } = await stackOf("config", files, { config, secretsProvider: "default" }).deploy();

    assert.deepEqual(outputs!.config, {
      "app:kept": "as it was",
      "app:replaced": "$(new) `text`",
      "app:zip": "01234",
      "app:answer": "no",
      "other:shape": '{"list":[1,"2",true]}',
      "stackfleet:set": "shop",
      "stackfleet:customer": "config",
      "stackfleet:region": "eu-west-1",
      "stackfleet:cluster": "eu1",
    });
    const env = outputs!.env as Record<string, string>;
    assert.deepEqual([env.STACKFLEET_CUSTOMER, env.STACKFLEET_REGION, env.PASSED], ["config", "eu-west-1", "yes"]);
    for (const name of ["STACKFLEET_JOIN_TOKEN", "WITHHELD", "PULUMI_CONFIG_PASSPHRASE"])
      assert.ok(!(name in env), name);
    assert.ok(env.HOME!.startsWith(agent.dataDir) && env.KUBECONFIG!.startsWith(agent.dataDir));
  });

  it("masks secret outputs at any depth, and keeps the salt across commits", async () => {
    const program = `const { secret } = require("@pulumi/pulumi");
      exports.top = secret("canary" + 1);
      exports.nested = { plain: "shown", list: [secret("canary" + 2)] };
      exports.within = secret({ inner: secret("canary" + 3) });`;
    const stack = stackOf("secrets", { "index.js": program }, { secretsProvider: "default" });
    const report = await stack.deploy();
    const stateFile = path.join(agent.dataDir, "state/.pulumi/stacks/app/secrets.json");
    const salt = () => /"salt": ?"(.+?)"/.exec(readFileSync(stateFile, "utf8"))![1];
    const firstSalt = salt();

    assert.equal(report.outputs!.top, "[secret]");
    assert.doesNotMatch(JSON.stringify(report) + (await stack.log()) + readFileSync(stateFile, "utf8"), /canary\d/);
    const blob = (await agent.stacks.outputsBlob(stack.uid))!;
    assert.equal(blobDigest(blob), report.outputsBlob);
    const { masked, revealed } = JSON.parse(Buffer.from(blob).toString()) as OutputsBlob;
    assert.deepEqual(masked, report.outputs);
    assert.deepEqual(revealed, {
      top: "canary1",
      nested: { plain: "shown", list: ["canary2"] },
      within: { inner: "canary3" },
    });

    // The agent opens the state's secrets by itself, to the same effect as the CLI.
    const { binding } = stack.report!;
    const passphrase = readFileSync(new Workspace(agent.dataDir, binding!).passphraseFile, "utf8");
    const { resources } = (JSON.parse(readFileSync(stateFile, "utf8")) as { checkpoint: { latest: Deployment } })
      .checkpoint.latest;
    const { stdout } = await promisify(execFile)(
      (await ensureTools(["pulumi"])).executables.pulumi,
      ["stack", "export", "--show-secrets", "--stack=organization/app/secrets"],
      {
        env: {
          HOME: folder,
          USER: "test",
          PULUMI_SKIP_UPDATE_CHECK: "true",
          PULUMI_BACKEND_URL: `file://${agent.dataDir}/state`,
          PULUMI_CONFIG_PASSPHRASE: passphrase,
        },
      },
    );
    const key = (await keyOf(passphrase, firstSalt!))!;
    assert.deepEqual(
      withPlaintexts(resources, key),
      (JSON.parse(stdout) as { deployment: Deployment }).deployment.resources,
    );
    assert.equal(await keyOf("another", firstSalt!), undefined);
    assert.equal(withPlaintexts(resources, Buffer.alloc(32)), undefined);

    await stack.change({ source: new TestRepository(path.join(folder, "secrets")).commit({ "README.md": "" }) });
    assert.equal((await stack.reaches("Ready")).outputsBlob, report.outputsBlob);
    assert.equal(salt(), firstSalt);
  });

  it("starts programs quickly unless the spec says not to", async () => {
    const files = {
      "index.js": `require("@pulumi/pulumi");
        exports.hasCompiler = Object.keys(require.cache).some((file) => file.endsWith("/typescript.js"));`,
    };
    const stack = stackOf("quick", files);
    assert.deepEqual((await stack.deploy()).outputs, { hasCompiler: false });
    assert.notDeepEqual(globSync("cache/*/*.bytecode", { cwd: agent.dataDir }), []);
    const envRefs = { STACKFLEET_QUICK_START: { type: "Literal", literal: { value: "false" } } } as const;
    await stack.change({ spec: { ...stack.assignment.intent.spec, envRefs } });
    assert.deepEqual((await stack.reaches("Ready")).outputs, { hasCompiler: true });
  });

  it("has the config ready for code that NODE_OPTIONS preloads", async () => {
    const files = {
      "early.js": `globalThis.flag = new (require("@pulumi/pulumi").Config)("early").get("flag");`,
      "index.js": `exports.flags = [globalThis.flag, new (require("@pulumi/pulumi").Config)("early").get("flag")];`,
    };
    const envRefs = { NODE_OPTIONS: { type: "Literal", literal: { value: "--require ./early.js" } } } as const;
    const stack = stackOf("preload", files, { envRefs, config: { "early:flag": "on" } });
    assert.deepEqual((await stack.deploy()).outputs, { flags: ["on", "on"] });
  });

  it("runs a TypeScript `main` that reads and loads the files beside it", async () => {
    const stack = stackOf("beside", {
      "Pulumi.yaml": "name: app\nruntime: nodejs\nmain: src/start.ts\n",
      "src/start.ts": `/// <reference types="node" />
        import { readFileSync } from "fs";
        console.log("said by the program");
        export const text: string = readFileSync(__dirname + "/note.txt", "utf8");
        export const loaded = require("./parts/" + "one").value;`,
      "src/note.txt": "a note",
      "src/parts/one.ts": "enum Count { One = 1 }\nexport const value = Count.One;",
      "src/never-loaded.ts": "export const wrong: number = 'text';",
    });
    assert.deepEqual((await stack.deploy()).outputs, { text: "a note", loaded: 1 });
    assert.match(await stack.log(), /said by the program/);
  });

  it("runs TypeScript as an ES module", async () => {
    const stack = stackOf("module", {
      "package.json": '{ "type": "module" }',
      "index.ts": 'import { half } from "./half.js";\nexport const whole: number = await Promise.resolve(half * 2);',
      "half.ts": "export const half = 21;",
    });
    assert.deepEqual((await stack.deploy()).outputs, { whole: 42 });
  });

  it("takes the runtime's tsconfig and nodeargs options", async () => {
    const options = { tsconfig: "config/lax.json", nodeargs: `--title="two words" --require './first file.js'` };
    const stack = stackOf("options", {
      "Pulumi.yaml": JSON.stringify({ name: "app", runtime: { name: "nodejs", options } }),
      "tsconfig.json": '{ "compilerOptions": { "strict": true } }',
      "config/lax.json": '{ "compilerOptions": { "strict": false, }, /* as people write it */ }',
      "first file.js": "globalThis.first = process.title;",
      "index.ts": "const same = (value) => value;\nexport const first = same((globalThis as any).first);",
    });
    assert.deepEqual(await deploy(stack), { first: "two words" });
  });

  it("compiles nothing with `typescript: false`, and checks no types if told not to", async () => {
    const build = await openBuilds(path.join(folder, "unchecked"));
    const wrong = { "index.ts": 'export const count: number = "three";' };
    const off = await build({
      ...wrong,
      "Pulumi.yaml": "name: app\nruntime: { name: nodejs, options: { typescript: false } }",
    });
    const unchecked = await build(
      { ...wrong, ...NODE_PROJECT },
      { variables: { PULUMI_NODEJS_TRANSPILE_ONLY: "true" } },
    );
    assert.equal(existsSync(path.join(off, "index.js")), false);
    assert.match(readFileSync(path.join(unchecked, "index.js"), "utf8"), /count = "three"/);
  });

  it("installs a package that the source holds", async () => {
    const dependencies = { helper: "file:./helper", "@pulumi/pulumi": "file:./sdk" };
    const sdkMain = path.join(packageRoot, "node_modules/@pulumi/pulumi/cmd/run/index.js");
    const stack = stackOf("local", {
      "package.json": JSON.stringify({ dependencies }),
      "helper/package.json": '{ "name": "helper", "version": "1.0.0" }',
      "helper/index.js": "exports.value = 7;",
      "sdk/package.json": '{ "name": "@pulumi/pulumi", "version": "3.0.0" }',
      "sdk/cmd/run/index.js": `require(${JSON.stringify(sdkMain)});`,
      "index.js": 'exports.value = require("helper").value;',
    });
    assert.deepEqual((await stack.deploy()).outputs, { value: 7 });
  });

  it("runs Pulumi YAML from an archive", async () => {
    const project = "name: app\nruntime: yaml\nconfig:\n  size: { type: integer }\noutputs:\n  size: ${size}\n";
    const source = archiveOf({ "Pulumi.yaml": project });
    const report = await new AssignedStack(agent, "yaml", { source, spec: { config: { size: 3 } } }).deploy();
    assert.deepEqual([report.outputs, report.commit, report.outputsBlob], [{ size: 3 }, undefined, undefined]);
  });

  it("refuses an archive that would write outside its folder", async () => {
    const stack = new AssignedStack(agent, "escape", { source: archiveOf({ "../escaped": "x", ...NODE_PROJECT }) });
    await stack.send();
    assert.match((await stack.reaches("Stalled", "ProjectInvalid")).message!, /outside its folder/);
    assert.equal(existsSync(path.join(agent.dataDir, "cache/escaped")), false);
  });

  it("fails on a type error, naming its place", async () => {
    const files = { "index.ts": 'import "./part";', "part.ts": 'export const count: number = "three";' };
    assert.match(await stall(stackOf("types", files), "CompileFailed"), /^part\.ts\(1,14\): error TS2322/);
  });

  it("puts a program's own error first, with its line in the TypeScript source", async () => {
    // Node 24 spends a minute on colouring a trace through the SDK. This error tells whether it is asked to.
    const program = `const error = new Error("no plan for acme");
      const inspect = (_depth: number, { colors }: { colors: boolean }): unknown => (colors ? "in colour" : error.stack);
      if (!runtime.isDryRun()) throw Object.assign(error, { [Symbol.for("nodejs.util.inspect.custom")]: inspect });`;
    const stack = stackOf("throws", {
      "index.ts": `type Unused = 1;\nimport { runtime } from "@pulumi/pulumi";\n${program}`,
    });
    const message = await stall(stack, "UpdateFailed");
    assert.match(message, /^Error: no plan for acme\n +at .*\(index\.ts:3:15\)$/);
    assert.equal(stack.report!.deployed, true);
    assert.match(await stack.log(), /Run failed \(UpdateFailed\)/);
  });

  it("quotes the last words of a program that exits by itself", async () => {
    const stack = stackOf("exits", { "index.js": 'console.error("cannot go on"); process.exit(3);' });
    assert.equal(await stall(stack, "UpdateFailed"), "The program exited with code 3.\ncannot go on");
  });

  it("takes 20 MB of printing and of outputs", async () => {
    const big = 'const big = "x".repeat(99).concat("\\n").repeat(200_000);';
    const stack = stackOf("flood", { "index.js": `${big} console.log(big); exports.big = big;` });
    const report = await stack.deploy();
    assert.equal(report.outputs, undefined);
    assert.ok((await agent.stacks.outputsBlob(stack.uid))!.length > 20_000_000);
    assert.match((await stack.log()).slice(-20), /Run succeeded/);
  });

  it("shows why an install failed", async () => {
    const stack = stackOf("install", { "package.json": '{ "dependencies": { "absent": "file:./absent.tgz" } }' });
    assert.match(await stall(stack, "InstallFailed"), /^npm install failed: .*absent\.tgz/s);
  });

  it("serves a plain `pulumi up` as pulumi-language-nodejs", async () => {
    const cwd = path.join(folder, "plain");
    writeFiles(cwd, {
      ...NODE_PROJECT,
      "package.json": "{}",
      "index.js": 'console.log("said by the program"); exports.stack = require("@pulumi/pulumi").getStack();',
      "bin/pulumi-language-nodejs": '#!/bin/sh\nexec "$HOST_NODE" "$HOST_MAIN" "$@"\n',
    });
    chmodSync(path.join(cwd, "bin/pulumi-language-nodejs"), 0o755);
    symlinkSync(path.join(packageRoot, "node_modules"), path.join(cwd, "node_modules"));
    const env = {
      PATH: pathWith([path.join(cwd, "bin"), ...(await ensureTools(["pulumi"])).folders]),
      HOME: cwd,
      HOST_NODE: process.execPath,
      HOST_MAIN: entryPoint("agent/host/main"),
      PULUMI_BACKEND_URL: `file://${cwd}`,
      PULUMI_CONFIG_PASSPHRASE: "test",
      PULUMI_SKIP_UPDATE_CHECK: "true",
    };
    const pulumi = (...args: string[]) => promisify(execFile)("pulumi", args, { cwd, env, timeout: 120_000 });
    await pulumi("stack", "init", "dev");
    assert.match((await pulumi("up", "--yes", "--skip-preview")).stdout, /said by the program.*stack: "dev"/s);
  });
});
