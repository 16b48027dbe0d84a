// The example on a real control plane and real Helm, under an agent and under plain `pulumi up`. The node is simulated.
import assert from "node:assert/strict";
import { cp, mkdir, symlink } from "node:fs/promises";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { execa } from "execa";
import { inheritedVariables, pulumiVariables } from "../../lab/variables.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import { packageRoot } from "../../lib/platform/installation.ts";
import { signalProcess } from "../../lib/platform/process.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { deploy, outputsOf } from "../support/builds.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";
import { load } from "../support/manifest-files.ts";
import { eventually } from "../support/poll.ts";
import { readinessCases } from "../support/readiness-cases.ts";
import { startControlPlane } from "../support/services.ts";
import { simulatedKeys } from "../support/simulated-services.ts";

const EXAMPLE = path.join(packageRoot, "examples/cluster-baseline");
const CONTAINER = ["spec", "template", "spec", "containers", 0];
const COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
const GRAFANA = "/apis/apps/v1/namespaces/monitoring/deployments/grafana";
const IMAGES = {
  corednsImage: "registry.k8s.io/coredns/coredns:v1.12.1",
  kubeProxyImage: "registry.k8s.io/kube-proxy:v1.34.3",
};
const PROXY_CONFIG =
  "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\nmetricsBindAddress: 0.0.0.0:10249\n";
const variablesIn = (cluster: string) => [
  { name: "GF_INSTANCE_NAME", value: cluster },
  { name: "GF_LOG_LEVEL", value: "info" },
];
/** Each object, a field of it, and what the baseline makes of that. */
const changesIn = (cluster: string): [string, (string | number)[], Json][] => [
  [COREDNS, [...CONTAINER, "image"], IMAGES.corednsImage],
  ["/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy", [...CONTAINER, "image"], IMAGES.kubeProxyImage],
  ["/api/v1/namespaces/kube-system/configmaps/kube-proxy-config", ["data", "config"], PROXY_CONFIG],
  ["/api/v1/namespaces/monitoring/serviceaccounts/default", ["imagePullSecrets"], [{ name: "registry" }]],
  [GRAFANA, [...CONTAINER, "env"], variablesIn(cluster)],
  ["/api/v1/namespaces/monitoring/resourcequotas/limits", ["spec", "hard"], { pods: "50", services: "5" }],
  [
    "/apis/networking.k8s.io/v1/namespaces/monitoring/networkpolicies/same-namespace",
    ["spec", "ingress"],
    [{ from: [{ podSelector: {} }] }],
  ],
];

const keys = await simulatedKeys();
const folder = await makeTemporaryFolder("baseline");
const { folders, executables } = await ensureTools(["pulumi", "pulumi-yaml", "kubectl", "helm"]);
const cluster = await startControlPlane();
const kube = new KubeClient(await loadKubeconfig(cluster.kubeconfig));
const agent = await new TestAgent(path.join(folder, "agent"), {
  kubeconfig: cluster.kubeconfig,
  healthGraceMs: 0,
  hasSimulatedKeys: true,
}).start();
after(stopper(folder, () => agent.stop().finally(cluster.stop)));

const env = {
  ...inheritedVariables(),
  ...pulumiVariables({}),
  PATH: pathWith([path.join(folder, "bin"), path.dirname(process.execPath), ...folders]),
  HOME: folder,
  PULUMI_HOME: path.join(folder, "pulumi"),
  PULUMI_BACKEND_URL: `file://${folder}`,
  ...keys.env,
  KUBECONFIG: cluster.kubeconfig,
};
const run = (file: string, args: string[], cwd = EXAMPLE) =>
  execa(file, args, { cwd, env, extendEnv: false, timeout: 240_000 });

/** Without what the cluster itself keeps about an object's history. */
async function objectAt(url: string) {
  const object = await kube.getIfPresent<JsonObject & { metadata: JsonObject & { annotations?: JsonObject } }>(url);
  if (!object) return undefined;
  const history = { resourceVersion: null, generation: null, managedFields: null };
  const revisions = { "deployment.kubernetes.io/revision": null, "deprecated.daemonset.template.generation": null };
  const metadata = { ...object.metadata, ...history, annotations: { ...object.metadata.annotations, ...revisions } };
  return { ...object, status: null, metadata };
}
const objects = () => Promise.all(changesIn("").map(([url]) => objectAt(url)));

async function assertChanged(clusterName: string) {
  for (const [url, field, expected] of changesIn(clusterName)) {
    const found = valueAt(await objectAt(url), field);
    const sorted = Array.isArray(found)
      ? found.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)))
      : found;
    assert.deepEqual(sorted, expected, url);
  }
}

const helm = (verb: string, ...flags: string[]) =>
  run(executables.helm, [verb, "grafana", "stand-ins/grafana", "--namespace", "monitoring", ...flags]);

async function upgradeGrafana(image: string) {
  await helm("upgrade", "--set", `image=${image}`);
  assert.equal(valueAt(await objectAt(GRAFANA), [...CONTAINER, "image"]), image);
}

function yamlProgram(name: string, resources: object) {
  const program = { "Pulumi.yaml": JSON.stringify({ name: "app", runtime: "yaml", resources }) };
  return { source: new TestRepository(path.join(folder, name)).commit(program), spec: { maxRetries: 0 } };
}

describe("one cluster", { concurrency: 3 }, () => {
  describe("the baseline", { concurrency: 1 }, () => {
    let original: Awaited<ReturnType<typeof objects>>;
    before(async () => {
      await run(executables.kubectl, ["apply", "-f", "stand-ins/cloud.yaml"]);
      await helm("install");
      original = await eventually(async () => {
        const found = await objects();
        assert.equal(found.indexOf(undefined), found.length - 1, "All but the policy exist.");
        return found;
      });
    });

    it("is deployed by an agent with no set-up, has health, and is undone by its destroy", async () => {
      const { names, mistakes, warnings } = await load(EXAMPLE, ["fleet"]);
      assert.deepEqual([names.length, mistakes, warnings], [1, [], []]);
      const repository = new TestRepository(path.join(folder, "example"));
      await cp(path.join(EXAMPLE, "baseline"), repository.folder, { recursive: true });
      const intent = { source: repository.commit({}), spec: { maxRetries: 0, config: IMAGES } };
      const stack = new AssignedStack(agent, "baseline", intent);
      await deploy(stack);
      await assertChanged("eu1");
      assert.doesNotMatch(await stack.log(), /warning|download/i);
      await stack.turns("healthy");

      // This gives the resources another provider. The run must neither touch nor lose sight of the objects.
      const config = { ...IMAGES, "kubernetes:namespace": "monitoring" };
      await stack.change({ spec: { ...intent.spec, config } });
      await outputsOf(stack);
      assert.doesNotMatch(await stack.log(), /ObjectPatch.*(replac|updat|delet)/);
      await assertChanged("eu1");
      await stack.turns("healthy");
      const withInit = (initContainers: Json) =>
        kube.request("PATCH", COREDNS, { body: { spec: { template: { spec: { initContainers } } } } });
      await withInit([{ name: "init", image: "init:broken" }]);
      await stack.turns("unhealthy", /^Deployment kube-system\/coredns is failing/);
      await withInit(null);

      await stack.aim("destroy");
      await stack.reaches("Deleted");
      assert.deepEqual(await objects(), original);
    });

    it("leaves Grafana for Helm to upgrade", async () => {
      await upgradeGrafana("grafana/grafana:12.2.0");
      original = await objects();
    });

    it("does the same from YAML under plain `pulumi up`, through the package's bin", async () => {
      const cwd = path.join(folder, "plain");
      await cp(path.join(EXAMPLE, "baseline-yaml"), cwd, { recursive: true });
      await mkdir(path.join(folder, "bin"));
      const plugin = "pulumi-resource-stackfleet";
      await symlink(path.join(packageRoot, "bin", `${plugin}.js`), path.join(folder, "bin", plugin));
      await run(executables.pulumi, ["stack", "init", "dev", `--secrets-provider=${keys.secretsProvider}`], cwd);
      await run(executables.pulumi, ["up", "--yes", "--skip-preview"], cwd);
      await assertChanged("local");
      // Helm may also upgrade it meanwhile, and the destroy keeps that.
      await upgradeGrafana("grafana/grafana:12.3.0");
      await assertChanged("local");
      await run(executables.pulumi, ["destroy", "--yes", "--skip-preview"], cwd);
      const upgraded = original.map(
        (it) => it && (JSON.parse(JSON.stringify(it).replace(":12.2.0", ":12.3.0")) as object),
      );
      assert.deepEqual(await objects(), upgraded);
    });
  });

  describe("awaitReady", { concurrency: true }, () => readinessCases(kube));

  it("reports why a patched object is not ready, starts nothing that depends on it, and undoes it", async () => {
    const [pod, dependent] = ["pods/sick", "configmaps/dependent"].map((it) => `/api/v1/namespaces/default/${it}`);
    const body = { metadata: { name: "sick" }, spec: { containers: [{ name: "main", image: "web:broken" }] } };
    await kube.request("POST", "/api/v1/namespaces/default/pods", { body });
    await eventually(async () => assert.match(JSON.stringify(await kube.request("GET", pod!)), /ImagePullBackOff/));
    const original = await objectAt(pod!);
    const labels = { team: "web" };
    const resources = {
      label: {
        type: "stackfleet:index:ObjectPatch",
        properties: {
          target: { apiVersion: "v1", kind: "Pod", name: "sick" },
          patch: { metadata: { labels } },
          timeout: "1s",
        },
      },
      dependent: {
        type: "stackfleet:index:ObjectApply",
        properties: { manifest: { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "dependent" } } },
        options: { dependsOn: ["${label}"] },
      },
    };
    const stack = new AssignedStack(agent, "sick", yamlProgram("sick", resources));
    await stack.bind();
    await assert.rejects(
      outputsOf(stack),
      /Pod default\/sick is not ready after 1s: container main .* ImagePullBackOff/,
    );
    assert.deepEqual(
      [valueAt(await objectAt(pod!), ["metadata", "labels"]), await objectAt(dependent!)],
      [labels, undefined],
    );
    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.deepEqual(await objectAt(pod!), original);
  });

  const onLinux = { skip: process.platform !== "linux" && "it finds processes through /proc" };
  it("undoes what a killed run's creates wrote, with no stall", onLinux, async (t) => {
    const configMaps = "/api/v1/namespaces/default/configmaps";
    await kube.request("POST", configMaps, { body: { metadata: { name: "theirs" }, data: { word: "old" } } });
    const both = () => Promise.all(["theirs", "ours"].map((name) => objectAt(`${configMaps}/${name}`)));
    const original = await both();
    const [type, data] = [{ apiVersion: "v1", kind: "ConfigMap" }, { word: "new" }];
    const held = (kind: string, properties: object) => ({
      type: `stackfleet:index:${kind}`,
      properties: { ...properties, waitFor: "jsonpath={.data.never}" },
    });
    const resources = {
      patch: held("ObjectPatch", { target: { ...type, name: "theirs" }, patch: { data } }),
      apply: held("ObjectApply", { manifest: { ...type, metadata: { name: "ours" }, data } }),
    };
    const own = await new TestAgent(path.join(folder, "killed"), {
      kubeconfig: cluster.kubeconfig,
      hasSimulatedKeys: true,
    }).start();
    t.after(() => own.stop());
    const stack = new AssignedStack(own, "killed", yamlProgram("held", resources));
    await stack.bind();
    const areWritten = async () =>
      assert.deepEqual(
        (await both()).map((it) => valueAt(it, ["data"])),
        [data, data],
      );
    await eventually(areWritten, { timeoutMs: 240_000 });

    // All stop before any dies, so that the CLI records nothing more.
    const children = own.processes();
    for (const pid of children) signalProcess(pid, "SIGSTOP");
    await stack.aim("destroy");
    for (const pid of children) signalProcess(pid, "SIGKILL");
    await stack.reaches("Deleted");
    assert.match(await stack.log(), /An earlier run was interrupted/);
    assert.deepEqual(await both(), original);
  });
});
