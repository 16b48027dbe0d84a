import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { awaitClusterUid } from "../../lib/kube/cluster-uid.ts";
import type { Intent } from "../../lib/model/intent.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";
import { startCluster, type TestCluster } from "../support/services.ts";

// One story, in order: each step starts from where the last one ended.
describe("a TypeScript program on a real cluster", () => {
  let cluster: TestCluster, agent: TestAgent, repository: TestRepository, stop: () => Promise<void>;
  let acme: AssignedStack, globex: AssignedStack, intent: Partial<Intent>, kubectlFile: string;

  const kubectl = (...args: string[]) =>
    execFileSync(kubectlFile, [`--kubeconfig=${cluster.kubeconfig}`, ...args], { encoding: "utf8" });

  /** The UID of each of a customer's ConfigMaps, by name. */
  function objectsOf(customer: string) {
    const { items } = JSON.parse(kubectl("get", "configmaps", "-o", "json")) as {
      items: { metadata: { name: string; uid: string } }[];
    };
    const own = items.filter(({ metadata }) => metadata.name.startsWith(`${customer}-`));
    return Object.fromEntries(own.map(({ metadata }) => [metadata.name, metadata.uid]));
  }

  before(async () => {
    const folder = await makeTemporaryFolder("agent");
    kubectlFile = (await ensureTools(["kubectl"])).executables.kubectl;
    cluster = await startCluster();
    agent = await new TestAgent(path.join(folder, "data"), { kubeconfig: cluster.kubeconfig }).start();
    stop = stopper(folder, () => agent.stop());
    repository = new TestRepository(path.join(folder, "repository"));
    cpSync(path.join(import.meta.dirname, "../fixtures/programs/objects"), repository.folder, { recursive: true });
    intent = { source: repository.commit({}), spec: { repoDir: "deploy", maxRetries: 0 } };
    [acme, globex] = [new AssignedStack(agent, "acme", intent), new AssignedStack(agent, "globex", intent)];
  });
  after(() => Promise.all([stop(), cluster.stop()]));

  it("knows the cluster by the UID of kube-system", async () => {
    const uid = await awaitClusterUid(cluster.kubeconfig, createLogger("agent", "error"), AbortSignal.timeout(120_000));
    assert.equal(uid, kubectl("get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"));
  });

  it("deploys two stacks from one fetch, one install and one compile", async () => {
    const [report] = await Promise.all([acme.deploy(), globex.deploy()]);
    assert.deepEqual(Object.keys(objectsOf("acme")), ["acme-explicit", "acme-first"]);
    assert.deepEqual(Object.keys(objectsOf("globex")), ["globex-explicit", "globex-first"]);
    assert.equal(report.commit, repository.git("rev-parse", "HEAD"));
    assert.equal(report.deployed, true);
    const logs = (await acme.log()) + (await globex.log());
    assert.equal(logs.match(/^Installing/gm)?.length, 1);
    assert.doesNotMatch(logs, /from \$PATH/);
    assert.equal(logs.match(/^Compiling/gm)?.length, 1);
    assert.equal(readdirSync(path.join(agent.dataDir, "cache")).length, 3);
  });

  it("keeps every path and every object on a new commit, and installs nothing", async () => {
    const [objects, places] = [objectsOf("acme"), acme.report!.outputs!.places as Record<string, string>];
    assert.equal(places.dirname, places.cwd);
    assert.equal(places.library, path.join(places.cwd!, "node_modules/@pulumi/kubernetes"));
    const first = readFileSync(path.join(repository.folder, "deploy/manifests/first.yaml"), "utf8");
    const source = repository.commit({
      "shared/greeting.ts": 'export const greeting = "bonjour";',
      "deploy/manifests/second.yaml": first.replace("first", "second"),
    });
    await acme.change({ source });
    const report = await acme.reaches("Ready");

    assert.deepEqual(report.outputs!.places, { ...places, greeting: "bonjour" });
    const { "acme-second": added, ...kept } = objectsOf("acme");
    assert.ok(added);
    assert.deepEqual(kept, objects);
    assert.doesNotMatch(await acme.log(), /Installing/);
  });

  it("drops a file that a commit deletes", async () => {
    await acme.change({ source: repository.commit({ "deploy/manifests/second.yaml": null }) });
    await acme.reaches("Ready");
    assert.deepEqual(Object.keys(objectsOf("acme")), ["acme-explicit", "acme-first"]);
  });

  it("lets a later stack take an orphaned one over, recreating nothing", async () => {
    const objects = objectsOf("globex");
    await globex.aim("orphan");
    await globex.reaches("Deleted");
    await agent.stacks.forget([globex.uid]);

    const { lastRun } = await new AssignedStack(agent, "globex", intent).deploy();
    assert.deepEqual({ ...lastRun!.changes, same: 0 }, { create: 0, update: 0, replace: 0, delete: 0, same: 0 });
    assert.deepEqual(objectsOf("globex"), objects);
  });

  it("destroys with the repository, the caches and the stack's own folder gone", async () => {
    const { cwd } = acme.report!.outputs!.places as { cwd: string };
    const stackFolder = path.resolve(cwd, "../..");
    for (const folder of [repository.folder, path.join(agent.dataDir, "cache"), stackFolder]) {
      rmSync(folder, { recursive: true });
    }
    await acme.aim("destroy");
    const { lastRun } = await acme.reaches("Deleted");

    assert.deepEqual([lastRun!.operation, lastRun!.result], ["destroy", "succeeded"]);
    assert.deepEqual(objectsOf("acme"), {});
    assert.equal(Object.keys(objectsOf("globex")).length, 2);
    assert.equal(existsSync(path.join(agent.dataDir, "state/.pulumi/stacks/objects/acme.json")), false);
    assert.equal(existsSync(stackFolder), false);
  });
});
