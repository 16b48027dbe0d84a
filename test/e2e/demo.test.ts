import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import path from "node:path";
import { test, type TestContext } from "node:test";
import { execa } from "execa";
import { packageRoot } from "../../lib/platform/installation.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { processesIn } from "../support/lab-processes.ts";
import { kubeGet, runCli } from "../support/lab.ts";
import { eventually } from "../support/poll.ts";

interface Deployments {
  items: {
    metadata: { namespace: string };
    spec: { template: { spec: { containers: { image: string }[] } } };
    status: { readyReplicas: number };
  }[];
}

const example = path.join(packageRoot, "examples", "saas");

/** Runs the built command, as `npm run demo` does, with a temporary folder of its own. */
async function demo(t: TestContext, ...args: string[]) {
  const tmp = await makeTemporaryFolder("demo");
  const down = (folder: string) => runCli(["lab", "down", "--dir", path.join(tmp, folder)]);
  t.after(stopper(tmp, async () => Promise.all((await readdir(tmp)).map(down))));
  const bin = path.join(packageRoot, "bin", "stackfleet.js");
  return {
    tmp,
    running: execa(process.execPath, [bin, "demo", ...args], { cwd: tmp, env: { TMPDIR: tmp }, reject: false }),
  };
}

test("the demo deploys the example, changes its image, and leaves the checkout alone", async (t) => {
  const checkout = async () => [
    await readdir(example, { recursive: true }),
    await readFile(`${example}/fleet/shop.yaml`),
  ];
  const before = await checkout();
  const { tmp, running } = await demo(t, "--dir", "my lab", "--keep");
  const { exitCode, stdout, stderr } = await running;
  assert.equal(exitCode, 0, stderr);
  assert.match(stdout, /\$ stackfleet apply -f fleet --wait.*\[secret\].*\$ stackfleet status/s);
  assert.deepEqual(await checkout(), before);

  const dir = path.join(tmp, "my lab");
  const shops = async (cluster: string) => {
    const kubeconfig = path.join(dir, "clusters", cluster, "kubeconfig");
    const { items } = await kubeGet<Deployments>(kubeconfig, "/apis/apps/v1/deployments");
    return items.map(
      ({ metadata, spec, status }) =>
        `${metadata.namespace} ${status.readyReplicas} ${spec.template.spec.containers[0]!.image}`,
    );
  };
  await eventually(async () => {
    assert.deepEqual(await shops("us1"), ["acme 1 nginx:1.28", "initech 1 nginx:1.28"]);
    assert.deepEqual(await shops("eu1"), ["acme 3 nginx:1.28", "globex 1 nginx:1.28"]);
    assert.deepEqual(await shops("ap1"), ["globex 1 nginx:1.28"]);
  });

  assert.equal((await runCli(["lab", "down", "--dir", dir])).exitCode, 0);
  assert.deepEqual(processesIn(tmp), []);
});

test("Ctrl-C in the middle of a run leaves no process and no lab, even with --keep", async (t) => {
  const { tmp, running } = await demo(t, "--keep");
  await eventually(() => assert.match(processesIn(tmp).join("\n"), /pulumi|npm/), { timeoutMs: 300_000 });
  process.kill(running.pid!, "SIGINT");
  assert.equal((await running).signal, "SIGINT");
  assert.deepEqual(processesIn(tmp), []);
  assert.doesNotMatch((await readdir(tmp)).join(), /stackfleet-demo/);
});
