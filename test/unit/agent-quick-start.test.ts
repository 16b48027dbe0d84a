// The hook that starts programs quickly, in real Node processes and on the real SDK.
import assert from "node:assert/strict";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import path from "node:path";
import { after, describe, it } from "node:test";
import { execa } from "execa";
import { WaitingProcess } from "../../agent/host/node-process.ts";
import { agentSdk } from "../../agent/host/packages.ts";
import { FolderCache } from "../../agent/source/folder-cache.ts";
import { runProcess, signalProcess, startTimeOf } from "../../lib/platform/process.ts";
import { entryPoint } from "../../lib/platform/installation.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { writeFiles, type Files } from "../support/git.ts";
import { eventually } from "../support/poll.ts";

const root = await makeTemporaryFolder("quick-start");
after(() => rmSync(root, { recursive: true }));

/** Counts the files whose cached bytecode V8 has taken. */
const COUNT_HITS = `const vm = require("node:vm");
  let hits = 0;
  vm.Script = class extends vm.Script {
    constructor(...args) { super(...args); if (this.cachedDataRejected === false) hits++; }
  };`;

/** An install that has the SDK, and a package `shared` of these files. */
function install(name: string, files: Files = {}) {
  const [folder, packages] = [path.join(root, name, "bytecode"), path.join(root, name, "node_modules")];
  mkdirSync(folder, { recursive: true });
  writeFiles(path.join(packages, "shared"), files);
  const run = async (stack: string, program: string, env: NodeJS.ProcessEnv = {}, extra: Files = {}) => {
    const cwd = path.join(root, name, "stacks", stack);
    rmSync(cwd, { recursive: true, force: true });
    writeFiles(cwd, { "index.js": program, "node_modules/@pulumi/.keep": "", ...extra });
    symlinkSync(path.join(packages, "shared"), path.join(cwd, "node_modules/shared"));
    symlinkSync(realpathSync(agentSdk()), path.join(cwd, "node_modules/@pulumi/pulumi"));
    const args = ["--preserve-symlinks", `--require=${entryPoint("agent/host/quick-start-hook")}`, "index.js"];
    const variables = {
      NODE_PATH: path.resolve(agentSdk(), "../.."),
      STACKFLEET_HOOK_SETTINGS: JSON.stringify({ folder, packages, sdk: path.join(root, "no-sdk") }),
      ...env,
    };
    const { stdout, stderr } = await execa(process.execPath, args, {
      cwd,
      input: '{"args":[],"env":{}}',
      env: variables,
      timeout: 120_000,
    });
    assert.equal(stderr, "");
    return stdout;
  };
  return { folder, packages, run, cacheFile: () => path.join(folder, readdirSync(folder)[0]!) };
}

describe("the bytecode of installed packages", { concurrency: 2 }, () => {
  const SHOW = `${COUNT_HITS} console.log(require("shared")(), hits);`;

  it("serves another stack, under that one's own paths, and is then left as it is", async () => {
    const files = { "index.js": "module.exports = () => new Error().stack.split('\\n')[1] + __dirname;" };
    const { run, cacheFile } = install("shared", files);
    const plain = await run("second", SHOW, { STACKFLEET_HOOK_SETTINGS: undefined });
    assert.match(await run("first", SHOW), /first.*index\.js:1:24.*first.* 0$/);
    const written = statSync(cacheFile()).ino;
    assert.equal(await run("second", SHOW), plain.replace(/0$/, "1"));
    assert.equal(statSync(cacheFile()).ino, written);
  });

  it("is not used for other source of the same length, nor when it is damaged, and need not be writable", async () => {
    const { run, folder, packages, cacheFile } = install("stale", { "index.js": "module.exports = () => 'old';" });
    await run("one", SHOW);
    writeFiles(packages, { "shared/index.js": "module.exports = () => 'new';" });
    assert.equal(await run("one", SHOW), "new 0");
    writeFileSync(cacheFile(), readFileSync(cacheFile(), "latin1").replaceAll("new", "bad"), "latin1");
    assert.equal(await run("one", SHOW), "new 0");
    assert.equal(await run("one", SHOW), "new 1");
    rmSync(folder, { recursive: true });
    assert.equal(await run("one", SHOW), "new 0");
  });

  it("holds nothing of a run: neither its values nor the code that it has written or brought", async () => {
    const { run, cacheFile } = install("secrets", {
      "index.js": "module.exports = (text) => (exports.kept = [eval(`'${text}'`), 'of-the-package']);",
    });
    const program = `require("shared")(process.env.WORD); require("./node_modules/.cache/made.js"); // canary-own`;
    await run("one", program, { WORD: "canary-value" }, { "node_modules/.cache/made.js": "exports.a = 'canary-made'" });
    const stored = readFileSync(cacheFile(), "latin1");
    assert.match(stored, /of-the-package/);
    assert.doesNotMatch(stored, /canary/);
  });

  it("leaves ES modules, dynamic imports, scripts and syntax errors to Node", async () => {
    const { run } = install("kinds", {
      "module.js": "export const word = 'module';",
      "dynamic.js": "module.exports = import('./module.js');",
      "script.js": "#!/usr/bin/env node\nmodule.exports = require.resolve('./module.js').slice(-9);",
      "broken.js": "const = 1;",
    });
    const program = `try { require("shared/broken.js"); } catch (error) { console.log(error.name); }
      console.log(require("shared/module.js").word, require("shared/script.js"));
      require("shared/dynamic.js").then(({ word }) => console.log(word));`;
    assert.equal(await run("one", program), "SyntaxError\nmodule module.js\nmodule");
  });
});

describe("the SDK on demand", { concurrency: 2 }, () => {
  const { run } = install("sdk");

  it("loads no compiler, tracer or part of the Automation API's until that is used", async () => {
    const program = `const pulumi = require("@pulumi/pulumi");
      const tracing = require("@pulumi/pulumi/cmd/run/tracing");
      const loaded = () => ["/typescript/", "/exporter-zipkin/", "/upath/"].map((name) =>
        Object.keys(require.cache).some((file) => file.includes(name))).join();
      console.log(loaded());
      // No span ends, so none is sent.
      tracing.start("http://tracing.invalid");
      console.log(tracing.newSpan("a").isRecording());
      const workspace = Object.assign(Object.create(pulumi.automation.LocalWorkspace.prototype), { workDir: "." });
      workspace.projectSettings().then(({ name }) => console.log(name, loaded()));`;
    const printed = await run("lazy", program, {}, { "Pulumi.yaml": "name: app\nruntime: nodejs\n" });
    assert.equal(printed, "false,false,false\ntrue\napp false,true,true");
  });

  it("serializes a function, and names the place of one that it cannot, as it does without the hook", async () => {
    const program = `const { runtime } = require("@pulumi/pulumi");
      const [captured, native] = [{ answer: 42 }, Math.max.bind(null)];
      runtime.serializeFunction(() => captured.answer).then(({ text }) => console.log(text))
        .then(() => runtime.serializeFunction(function outer() { return native; }))
        .catch((error) => console.log(error.message));`;
    const printed = await run("closure", program);
    assert.match(printed, /answer: 42.*function 'outer': index\.js\(4,/s);
    const withoutPlaces = (text: string) => text.replaceAll(/:? ?\S*\(\d+,\d+\)/g, "");
    const plain = await run("closure", program, { STACKFLEET_HOOK_SETTINGS: undefined });
    assert.equal(withoutPlaces(printed), withoutPlaces(plain));
  });

  it("traces promises when leaks are hunted, and leaves other errors their traces", async () => {
    const program = `const { runtime, output } = require("@pulumi/pulumi");
      runtime.rpcKeepAlive()();
      const [promise] = require("@pulumi/pulumi/runtime/state").getStore().leakCandidates;
      console.log(/index\\.js/.test(promise._debugStackTrace), /index\\.js/.test(new Error().stack));`;
    assert.equal(await run("quiet", program), "false true");
    assert.equal(await run("hunt", program, { PULUMI_DEBUG_PROMISE_LEAKS: "1" }), "true true");
  });
});

describe("a process that waits for its order", { concurrency: 2 }, () => {
  /** SIMULATED: an SDK that shows what it is given. */
  async function start(name: string, changes: Partial<Parameters<typeof runProcess>[2]> = {}) {
    const programDir = path.join(root, name);
    const sdk = path.join(programDir, "node_modules/@pulumi/pulumi");
    writeFiles(sdk, { "cmd/run/index.js": "console.log(process.argv.slice(2).join(), process.env.WORD);" });
    const pid = Promise.withResolvers<number>();
    const waiting = new WaitingProcess(
      { programDir, sdk, nodeArgs: [] },
      {
        env: {},
        isBuilt: true,
        cache: await FolderCache.open(path.join(programDir, "cache")),
        start: (command, args, options) => runProcess(command, args, { ...options, ...changes, onStart: pid.resolve }),
      },
    );
    let printed = "";
    const run = async (signal = AbortSignal.timeout(120_000)) => {
      const onOutput = (text: string) => (printed += text);
      const { exitCode } = await waiting.run({ args: ["a", "b"], env: { WORD: "given" } }, { signal, onOutput });
      return [exitCode, printed];
    };
    return { waiting, run, pid: await pid.promise };
  }

  it("runs with the order's arguments and variables, once", async () => {
    const { waiting, run } = await start("ordered");
    assert.equal(waiting.isWaiting, true);
    const running = run();
    assert.equal(waiting.isWaiting, false);
    assert.deepEqual(await running, [0, "a,b given\n"]);
  });

  it("goes when it is not needed, or its run was stopped", async () => {
    const [unneeded, stopped] = [await start("unneeded"), await start("stopped")];
    await unneeded.waiting.end();
    await assert.rejects(stopped.run(AbortSignal.abort(new Error("Stopped."))), /Stopped/);
    assert.deepEqual([startTimeOf(unneeded.pid), startTimeOf(stopped.pid)], [undefined, undefined]);
  });

  it("fails, and runs nothing, if its agent has gone", async () => {
    assert.deepEqual(await (await start("orphan", { input: "" })).run(), [1, ""]);
  });

  it("is not offered once it has died", async () => {
    const { waiting, pid } = await start("killed");
    signalProcess(pid, "SIGKILL");
    await eventually(() => assert.equal(waiting.isWaiting, false));
  });
});
