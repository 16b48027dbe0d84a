// Downloads come from a local server, and scripts stand in for Go and conda, so that each source can be made to fail.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { test, type TestContext } from "node:test";
import { execa } from "execa";
import { create } from "tar";
import { entryPoint } from "../../lib/platform/installation.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { eventually } from "../support/poll.ts";

const FAKE_GO = `while [ "$1" != -o ]; do shift; done; printf '#!/bin/sh\\necho built\\n' > "$2"; /bin/chmod +x "$2"`;

async function writeScript(file: string, body: string) {
  await mkdir(path.dirname(file), { recursive: true });
  await writeFile(file, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
}

/** An empty cache, an empty PATH, and a mirror that has the Pulumi CLI until `answer` is replaced. */
async function machine(t: TestContext) {
  const dir = await makeTemporaryFolder("tools cache");
  await writeScript(path.join(dir, "pulumi", "pulumi"), "echo downloaded");
  await create({ file: path.join(dir, "release.tgz"), gzip: true, cwd: dir }, ["pulumi"]);
  const archive = await readFile(path.join(dir, "release.tgz"));
  const mirror = { requests: 0, answer: (response: ServerResponse): unknown => response.end(archive) };
  const server = createServer((_request, response) => {
    mirror.requests++;
    mirror.answer(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(async () => {
    server.close().closeAllConnections();
    await rm(dir, { recursive: true, force: true });
  });
  const env = {
    PATH: path.join(dir, "path"),
    STACKFLEET_TOOLS_DIR: path.join(dir, "cache"),
    STACKFLEET_TOOLS_MIRROR: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
  };
  const lines: string[] = [];
  const options = { env, report: (line: string) => lines.push(line) };
  return {
    archive,
    mirror,
    lines,
    options,
    putOnPath: (name: string, body: string) => writeScript(path.join(env.PATH, name), body),
    runPulumi: async () => (await execa((await ensureTools(["pulumi"], options)).executables.pulumi)).stdout,
    attempts: async () => {
      const [shelf = ""] = await readdir(env.STACKFLEET_TOOLS_DIR);
      return (await readdir(path.join(env.STACKFLEET_TOOLS_DIR, shelf))).filter((name) => name.startsWith("attempt-"));
    },
    installElsewhere: (prelude = "") => {
      const script = `${prelude}; await (await import(process.argv[1])).ensureTools(["pulumi"]); console.log("done")`;
      const child = spawn(process.execPath, ["--input-type=module", "-e", script, entryPoint("lib/tools/tools")], {
        env,
      });
      t.after(() => child.kill("SIGKILL"));
      return child;
    },
  };
}

test("a copy on PATH is used if it is new enough, and only then", async (t) => {
  const { putOnPath, runPulumi, mirror, options } = await machine(t);
  await putOnPath("pulumi", "echo v3.217.0");
  assert.equal(await runPulumi(), "v3.217.0");
  assert.deepEqual((await ensureTools(["pulumi"], options)).folders, []);
  assert.equal(mirror.requests, 0);

  await putOnPath("pulumi", "echo v3.125.0");
  assert.equal(await runPulumi(), "downloaded");
});

test("a tool is downloaded once, with an estimate, and nothing else with it", async (t) => {
  const { runPulumi, mirror, lines, options } = await machine(t);
  assert.equal(await runPulumi(), "downloaded");
  assert.match(lines.splice(0).join("\n"), /Installing the Pulumi CLI .* takes under a minute/);

  const { folders, executables } = await ensureTools(["pulumi"], options);
  assert.deepEqual(folders, [path.dirname(executables.pulumi)]);
  assert.deepEqual({ requests: mirror.requests, lines }, { requests: 1, lines: [] });
  assert.equal((await readdir(options.env.STACKFLEET_TOOLS_DIR)).length, 1);
});

for (const [what, answer] of Object.entries<(response: ServerResponse, archive: Buffer) => unknown>({
  "is not found": (response) => response.writeHead(404).end(),
  "is refused": (response) => response.destroy(),
  "is no archive": (response) => response.end("<html>Sign in to this network</html>"),
  "is cut short": (response, archive) => response.end(archive.subarray(0, -20)),
})) {
  test(`a download that ${what} falls through to the Go build`, async (t) => {
    const { runPulumi, mirror, archive, putOnPath, attempts } = await machine(t);
    mirror.answer = (response) => answer(response, archive);
    await putOnPath("go", FAKE_GO);
    assert.equal(await runPulumi(), "built");
    assert.equal((await attempts()).length, 1);
  });
}

test("a tool that cannot be had says what was tried and what to install", async (t) => {
  const { runPulumi, mirror, options, putOnPath, attempts } = await machine(t);
  mirror.answer = (response) => response.writeHead(403).end();
  await assert.rejects(runPulumi(), { code: "failed", message: /HTTP 403.*go is not on PATH.*3\.217\.0.*install Go/s });
  assert.deepEqual(await attempts(), []);
  await assert.rejects(ensureTools(["etcd"], options), /put etcd \(3\.4\.0 or later\) on PATH; or install micromamba/);

  await putOnPath("conda", "echo 'nothing provides etcd' >&2; exit 1");
  await assert.rejects(ensureTools(["etcd"], options), /conda create failed:\s+nothing provides etcd/);
});

test("of two installs at once, one waits for the other", async (t) => {
  const { runPulumi, mirror, archive, lines, installElsewhere } = await machine(t);
  const held = Promise.withResolvers<ServerResponse>();
  mirror.answer = held.resolve;
  const exited = once(installElsewhere(), "exit");
  const response = await held.promise;

  const second = runPulumi();
  await eventually(() => assert.match(lines.join("\n"), /Waiting for another process/));
  response.end(archive);
  assert.equal(await second, "downloaded");
  assert.deepEqual(await exited, [0, null]);
  assert.equal(mirror.requests, 1);
});

for (const signal of ["SIGINT", "SIGKILL"] as const) {
  test(`an install that got ${signal} is not used, and does not block the next`, async (t) => {
    const { runPulumi, mirror, archive, attempts, installElsewhere } = await machine(t);
    mirror.answer = (response) => response.write(archive.subarray(0, -20));
    const child = installElsewhere();
    await once(child.stderr, "data");
    child.kill(signal);
    assert.deepEqual(await once(child, "exit"), [null, signal]);

    mirror.answer = (response) => response.end(archive);
    assert.equal(await runPulumi(), "downloaded");
    assert.equal(mirror.requests, 2);
    assert.equal((await attempts()).length, 1);
  });
}

test("a daemon that has installed a tool still shuts down in its own way", async (t) => {
  const { installElsewhere } = await machine(t);
  const child = installElsewhere(`
    const alive = setInterval(() => {}, 1000);
    process.once("SIGTERM", () => { clearInterval(alive); process.exitCode = 7; })`);
  await once(child.stdout, "data");
  child.kill("SIGTERM");
  assert.deepEqual(await once(child, "exit"), [7, null]);
});
