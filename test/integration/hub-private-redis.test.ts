import assert from "node:assert/strict";
import { once } from "node:events";
import { spawn, type ChildProcess } from "node:child_process";
import path from "node:path";
import { createInterface } from "node:readline";
import { it } from "node:test";
import { inheritedVariables } from "../../lab/variables.ts";
import { entryPoint } from "../../lib/platform/installation.ts";
import { readPidFile, signalIfAlive } from "../../lib/platform/process-id.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { runCli } from "../support/lab.ts";
import { processesIn } from "../support/lab-processes.ts";
import { customer } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";

it("a hub with no Redis address keeps what was applied through a SIGKILL of itself and its Redis", async (test) => {
  const dir = await makeTemporaryFolder("hub");
  let running: ChildProcess | undefined;
  const killAll = async () => {
    running?.kill("SIGKILL");
    const server = await readPidFile(path.join(dir, "redis", "server.pid"));
    if (server) signalIfAlive(server, "SIGKILL");
    await eventually(() => assert.deepEqual(processesIn(dir), []));
  };
  test.after(stopper(dir, killAll));
  const env = { STACKFLEET_CONFIG: path.join(dir, "config.yaml") };
  async function startHub() {
    const flags = ["--data-dir", dir, "--api-port=0", "--agent-port=0", "--http-port=0"];
    const hub = spawn(process.execPath, [entryPoint("cli/main"), "hub", ...flags], { env: inheritedVariables() });
    running = hub;
    const said: string[] = [];
    for await (const line of createInterface(hub.stderr)) {
      if (line.includes("hub ready")) return { hub, ...(JSON.parse(line) as { httpPort: number }) };
      said.push(line);
    }
    throw new Error(`The hub ended: ${said.join("\n")}`);
  }

  await startHub();
  const applied = await runCli(["apply", "-f", "-"], { env, input: JSON.stringify(customer("acme", ["eu"])) });
  assert.equal(applied.exitCode, 0, applied.stderr);
  assert.equal(processesIn(dir).length, 2);
  await killAll();

  const { hub, httpPort } = await startHub();
  assert.match((await runCli(["get", "customers"], { env })).stdout, /^acme /m);
  assert.equal((await fetch(`http://127.0.0.1:${httpPort}/readyz`)).status, 200);
  hub.kill("SIGTERM");
  assert.deepEqual(await once(hub, "exit"), [0, null]);
  assert.deepEqual(processesIn(dir), []);
});
