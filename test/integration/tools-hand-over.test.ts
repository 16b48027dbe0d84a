import assert from "node:assert/strict";
import { once } from "node:events";
import path from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { packageRoot, version } from "../../lib/platform/installation.ts";

const withNode = (script: string) =>
  execa(process.execPath, [path.join(packageRoot, "scripts", "with-node.js"), "node", "-e", script], { reject: false });

test("the command's output and exit code are passed on", async () => {
  const { stdout, exitCode } = await withNode("console.log('out'); process.exitCode = 3");
  assert.deepEqual({ stdout, exitCode }, { stdout: "out", exitCode: 3 });
});

test("so is its death by a signal", async () => {
  assert.equal((await withNode("process.kill(process.pid, 'SIGTERM')")).signal, "SIGTERM");
});

for (const signal of ["SIGINT", "SIGTERM"] as const) {
  test(`${signal} reaches the command`, async () => {
    const running = withNode(
      `process.on("${signal}", () => process.exit(9)); console.log(); setInterval(() => {}, 1000)`,
    );
    await once(running.stdout, "data");
    process.kill(running.pid!, signal);
    assert.equal((await running).exitCode, 9);
  });
}

test("on a Node that is too old, stackfleet continues on a newer one", async () => {
  // Only the first process gets this preload, which also lists the programs that it starts.
  const pretendOld = `data:text/javascript,
    import { subscribe } from "node:diagnostics_channel";
    Object.defineProperty(process, "version", { value: "v20.0.0" });
    subscribe("child_process", ({ process: child }) => child.on("spawn", () => console.error(child.spawnargs.join(" "))));`;
  const bin = path.join(packageRoot, "bin", "stackfleet.js");
  const { stdout, stderr } = await execa(process.execPath, ["--import", pretendOld, bin, "--version"]);
  assert.equal(stdout, version);
  assert.ok(stderr.endsWith(`/node ${bin} --version`), stderr);
});
