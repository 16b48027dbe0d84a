import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { KubeClient, KubeError, resourcePath } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { eventually } from "../support/poll.ts";
import { startRunBench, type RunBench } from "../support/run-bench.ts";
import { startCluster, type TestCluster } from "../support/services.ts";

type Stack = ReturnType<RunBench["stack"]>;

let cluster: TestCluster, bench: RunBench, kube: KubeClient;
before(async () => {
  cluster = await startCluster();
  kube = new KubeClient(await loadKubeconfig(cluster.kubeconfig));
  bench = await startRunBench(() => ({ kubeconfig: cluster.kubeconfig, hasSimulatedKeys: true }));
});
after(async () => {
  await bench.stop();
  await cluster.stop();
});

const configMap = (name: string, namespace = "default") => ({
  type: "kubernetes:core/v1:ConfigMap",
  properties: { metadata: { name, namespace } },
});
const program = (resources: JsonObject) => ({
  "Pulumi.yaml": JSON.stringify({
    name: "app",
    runtime: "yaml",
    config: { name: { type: "string", default: "settings" } },
    resources,
  }),
});
const previewsOf = (stack: Stack) => stack.calls().filter((call) => call.startsWith("preview")).length;

/** Undefined if there is no such ConfigMap. */
async function uidOf(name: string, namespace = "default"): Promise<string | undefined> {
  try {
    const url = resourcePath("v1", "configmaps", namespace, name);
    return (await kube.request<{ metadata: { uid: string } }>("GET", url)).metadata.uid;
  } catch (error) {
    if (error instanceof KubeError && error.status === 404) return undefined;
    throw error;
  }
}

async function destroy(...stacks: Stack[]): Promise<void> {
  await Promise.all(stacks.map((stack) => stack.aim("destroy")));
  await Promise.all(stacks.map((stack) => stack.reaches("Deleted")));
}

// One story, in order: each step starts from where the last one ended.
describe("stacks that want one object", () => {
  let owner: Stack, second: Stack, third: Stack, uid: string | undefined;

  it("lets one of two that start at once write, and the other nothing", async () => {
    const spec: RunSpec = { retryMaxBackoffDurationSeconds: 1 };
    const start = (name: string) =>
      bench.stack(name, program({ shared: configMap("${name}"), own: configMap(`${name}-own`) }), spec);
    const [acme, globex] = [start("acme"), start("globex")];
    // As the agent makes it from a Stack object.
    globex.assignment = { ...globex.assignment, id: "team.globex", isFromCluster: true };
    await Promise.all([acme.bind(), globex.bind()]);
    const isOver = ({ report }: Stack) => report?.phase === "Ready" || report?.phase === "Stalled";
    await eventually(() => assert.ok(isOver(acme) && isOver(globex)), { timeoutMs: 120_000 });
    [owner, second] = acme.report?.phase === "Ready" ? [acme, globex] : [globex, acme];

    await owner.reaches("Ready");
    const { message = "", deployed } = await second.reaches("Stalled", "NameConflict");
    assert.ok(message.startsWith(`${second.assignment.id} would write`), message);
    assert.ok(message.includes(`ConfigMap default/settings is owned by ${owner.assignment.id}\n`), message);
    assert.equal(deployed, false);
    assert.equal(await uidOf(`${second.assignment.intent.pulumiStack}-own`), undefined);
    assert.ok((uid = await uidOf("settings")));
  });

  it("looks again with no preview, and follows the owner to its new id", async () => {
    await owner.send({ id: "shop/renamed" });
    await eventually(() => assert.match(second.report?.message ?? "", /is owned by shop\/renamed\n/));
    assert.equal(previewsOf(second), 1);
  });

  it("goes on by itself once the owner is orphaned", async () => {
    await owner.aim("orphan");
    await second.reaches("Ready");
    assert.equal(await uidOf("settings"), uid);
    owner = second;
  });

  it("reports a conflict that a change of config brings, though the ledger was lost", async () => {
    third = bench.stack("initech", program({ shared: configMap("${name}") }), { config: { name: "other" } });
    await third.deploy();
    await bench.agent.stop();
    await rm(path.join(bench.agent.dataDir, "ownership"), { recursive: true });
    await bench.agent.start();

    await third.edit({ config: { name: "settings" } });
    const { message = "" } = await third.reaches("Stalled", "NameConflict");
    assert.match(message, /^shop\/initech has taken up what another stack owns/);
    assert.ok(message.includes(`ConfigMap default/settings is owned by ${owner.assignment.id}\n`), message);
  });

  it("keeps the object through the owner's update that replaces it, and hands it on", async () => {
    await owner.edit({ config: { name: "moved" } });
    await owner.reaches("Ready");
    assert.match(await owner.log(), /will not delete ConfigMap default\/settings:\n.* also claimed by shop\/initech/);
    assert.ok(await uidOf("moved"));
    // Its own retry is minutes away.
    await third.reaches("Ready");
    assert.equal(await uidOf("settings"), uid);
  });

  it("removes a shared object with the last of two stacks that are destroyed at once", async () => {
    await third.edit({ config: { name: "moved" } });
    await third.reaches("Stalled", "NameConflict");
    await destroy(owner, third);
    assert.equal(((await owner.log()) + (await third.log())).match(/will not delete/g)?.length, 1);
    assert.deepEqual([await uidOf("moved"), await uidOf("settings")], [undefined, undefined]);
  });
});

describe("a stack whose objects hold another's", () => {
  it("leaves its Namespace behind, and stalls where a Helm release cannot be spared in part", async () => {
    const chart = {
      "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
      "chart/templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: charted }\n",
    };
    const namespace = { type: "kubernetes:core/v1:Namespace", properties: { metadata: { name: "team" } } };
    const release = {
      type: "kubernetes:helm.sh/v3:Release",
      properties: { name: "base", chart: "./chart", namespace: "default", skipAwait: true },
    };
    const base = bench.stack("base", { ...program({ namespace, release }), ...chart });
    await base.deploy();
    // No preview lists a release's objects, but Helm refuses them.
    const rival = { ...release, properties: { ...release.properties, name: "rival" } };
    const app = bench.stack("app", { ...program({ rival }), ...chart });
    await app.bind();
    const refusal = await app.reaches("Stalled", "NameConflict");
    assert.match(
      refusal.message ?? "",
      /^shop\/app tried to write.*\n {2}ConfigMap default\/charted is owned by shop\/base/,
    );

    const files = program({ inside: configMap("inside", "team"), map: configMap("${name}") });
    await app.change({ source: app.repository.commit(files) });
    await app.reaches("Ready");
    await app.edit({ config: { name: "charted" } });
    await app.reaches("Stalled", "NameConflict");

    await base.aim("destroy");
    const { message = "" } = await base.reaches("Stalled", "NameConflict");
    assert.match(message, /ConfigMap default\/charted, of Helm Release default\/base, is also claimed by shop\/app/);

    await app.edit({ config: { name: "apart" } });
    await base.reaches("Deleted");
    assert.match(await base.log(), /will not delete Namespace team:\n {2}Namespace team has objects of shop\/app/);
    assert.equal(await uidOf("charted"), undefined);
    assert.ok(await uidOf("inside", "team"));
  });
});
