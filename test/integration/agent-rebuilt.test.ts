// Real agent processes, real Pulumi and two real API servers, of which the second plays the first one's successor.
import assert from "node:assert/strict";
import { cp, readdir } from "node:fs/promises";
import path from "node:path";
import { it } from "node:test";
import { execa } from "execa";
import { readMemo } from "../../agent/link/memo-file.ts";
import { inheritedVariables } from "../../lab/variables.ts";
import { KubeClient, resourcePath } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { entryPoint } from "../../lib/platform/installation.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { TestRepository } from "../support/git.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { customer, stackSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startClusters, startRedis, type TestCluster } from "../support/services.ts";

const PATIENTLY = { timeoutMs: 240_000 };

it("runs nothing in a rebuilt cluster until a person says which it is, and keeps the stacks' states (invariants 1 and 8)", async (test) => {
  const [redis, clusters, { folders }] = await Promise.all([
    startRedis(),
    startClusters(2),
    ensureTools(["pulumi", "pulumi-kubernetes", "pulumi-yaml"]),
  ]);
  const [first, second] = clusters as [TestCluster, TestCluster];
  const running = new Set<() => Promise<string>>();
  test.after(() => Promise.all([...running].map((stop) => stop())));
  const fleet = await TestFleet.start(test, redis.url);
  test.after(() => Promise.all([redis, ...clusters].map((service) => service.stop())));

  const { token } = await fleet.api.createJoinToken({ cluster: "eu1", region: "eu" });
  const startAgent = (folder: string, { kubeconfig }: TestCluster, ...flags: string[]) => {
    const args = [
      "agent",
      `--data-dir=${path.join(fleet.dir, folder)}`,
      `--kubeconfig=${kubeconfig}`,
      "--http-port=0",
      "--allow-file-urls",
      ...flags,
    ];
    const env = {
      ...inheritedVariables(),
      PATH: pathWith(folders),
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
      STACKFLEET_JOIN_TOKEN: token,
    };
    const child = execa(process.execPath, [entryPoint("cli/main"), ...args], {
      env,
      extendEnv: false,
      reject: false,
      forceKillAfterDelay: 60_000,
    });
    const stop = async (): Promise<string> => {
      running.delete(stop);
      child.kill("SIGTERM");
      return (await child).stderr;
    };
    running.add(stop);
    return stop;
  };
  const cli = async (command: string) => {
    const env = { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") };
    const { exitCode, stdout, stderr } = await runCli(command.split(" "), { env });
    assert.equal(exitCode, 0, stderr);
    return stdout;
  };
  const namesIn = async ({ kubeconfig }: TestCluster) => {
    const kube = new KubeClient(await loadKubeconfig(kubeconfig));
    const url = `${resourcePath("v1", "configmaps", "default")}?labelSelector=app=shop`;
    return (await kube.request<{ items: { metadata: { name: string } }[] }>("GET", url)).items.map(
      ({ metadata }) => metadata.name,
    );
  };
  const cluster = async () => (await fleet.api.listClusters({})).clusters[0];
  const runs = async () => (await fleet.api.getHistory({ id: "shop/acme/eu" })).runs.length;
  const isReady = () => eventually(() => fleet.shows(["shop/acme/eu eu1 Ready"]), PATIENTLY);
  const awaitsPerson = () => eventually(async () => assert.ok((await cluster())?.rebuiltUid), PATIENTLY);

  const properties = { metadata: { name: "shop", namespace: "default", labels: { app: "shop" } } };
  const program = {
    name: "shop",
    runtime: "yaml",
    resources: { settings: { type: "kubernetes:core/v1:ConfigMap", properties } },
  };
  const { url, commit } = new TestRepository(path.join(fleet.dir, "repository")).commit({
    "Pulumi.yaml": JSON.stringify(program),
  });
  let stop = startAgent("disk", first);
  await fleet.apply(
    customer("acme", ["eu"]),
    stackSet("shop", { projectRepo: url, commit }, { drift: { mode: "repair" } }),
  );
  await isReady();
  await stop();

  // With its disk, on which it would see the object gone, and repair that.
  stop = startAgent("disk", second);
  await awaitsPerson();
  assert.match(await cli("get clusters"), /Disconnected,Rebuilt/);
  assert.deepEqual(await namesIn(second), []);
  assert.equal(await cli("cluster confirm eu1 --empty"), "cluster/eu1 confirmed, which runs 1 stack");
  await eventually(async () => assert.deepEqual(await namesIn(second), ["shop"]), PATIENTLY);
  await isReady();
  assert.equal(await runs(), 2);
  assert.doesNotMatch(await stop(), /attempt failed/);

  // The first has the objects, as one that was restored has.
  stop = startAgent("disk", first);
  await awaitsPerson();
  await cli("cluster confirm eu1 --restored");
  await isReady();
  assert.deepEqual([await namesIn(first), await runs()], [["shop"], 2]);

  await cp(path.join(fleet.dir, "disk"), path.join(fleet.dir, "clone"), {
    recursive: true,
    filter: (file) => !/\.sock$|cache|scratch/.test(file),
  });
  const stopClone = startAgent("clone", first, "--lease-name=another");
  await eventually(async () => assert.ok((await cluster())?.twin), PATIENTLY);
  await eventually(async () => assert.deepEqual(await readdir(path.join(fleet.dir, "clone", "records")), []));
  assert.equal((await readMemo(path.join(fleet.dir, "clone"))).length, 0);
  assert.doesNotMatch(await stopClone(), /run started|connected to the hub/, "invariant 3");
  await stop();
});
