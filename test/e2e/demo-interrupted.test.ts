import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import path from "node:path";
import { test } from "node:test";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { processesIn } from "../support/lab-processes.ts";
import { runCli, runDemo } from "../support/lab.ts";
import { eventually } from "../support/poll.ts";

test("Ctrl-C in the middle of a run leaves no process and no lab, even with --keep", async (t) => {
  const tmp = await makeTemporaryFolder("demo");
  const down = (folder: string) => runCli(["lab", "down", "--dir", path.join(tmp, folder)]);
  t.after(stopper(tmp, async () => Promise.all((await readdir(tmp)).map(down))));
  const running = runDemo(tmp, "--keep");
  await eventually(() => assert.match(processesIn(tmp).join("\n"), /pulumi|npm/), { timeoutMs: 300_000 });
  process.kill(running.pid!, "SIGINT");
  assert.equal((await running).signal, "SIGINT");
  assert.deepEqual(processesIn(tmp), []);
  assert.doesNotMatch((await readdir(tmp)).join(), /stackfleet-demo/);
});
