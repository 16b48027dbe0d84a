import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import { KubeClient } from "../../lib/kube/client.ts";
import { awaitClusterUid } from "../../lib/kube/cluster-uid.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import type { Intent } from "../../lib/model/intent.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";
import { eventually } from "../support/poll.ts";
import { startRunBench, type RunBench } from "../support/run-bench.ts";
import { startCluster, type TestCluster } from "../support/services.ts";

let cluster: TestCluster, kubectlFile: string;
before(async () => {
  kubectlFile = (await ensureTools(["kubectl"])).executables.kubectl;
  cluster = await startCluster();
});
after(() => cluster.stop());

const kubectl = (...args: string[]) =>
  execFileSync(kubectlFile, [`--kubeconfig=${cluster.kubeconfig}`, ...args], { encoding: "utf8" });

// One story, in order: each step starts from where the last one ended.
describe("a TypeScript program on a real cluster", () => {
  let agent: TestAgent, repository: TestRepository, stop: () => Promise<void>;
  let acme: AssignedStack, globex: AssignedStack, intent: Partial<Intent>;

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
    agent = await new TestAgent(path.join(folder, "data"), { kubeconfig: cluster.kubeconfig }).start();
    stop = stopper(folder, () => agent.stop());
    repository = new TestRepository(path.join(folder, "repository"));
    cpSync(path.join(import.meta.dirname, "../fixtures/programs/objects"), repository.folder, { recursive: true });
    intent = { source: repository.commit({}), spec: { repoDir: "deploy", maxRetries: 0 } };
    [acme, globex] = [new AssignedStack(agent, "acme", intent), new AssignedStack(agent, "globex", intent)];
  });
  after(() => stop());

  it("knows the cluster by the UID of kube-system", async () => {
    const kube = new KubeClient(await loadKubeconfig(cluster.kubeconfig));
    const uid = await awaitClusterUid(kube, createLogger("agent", "error"), AbortSignal.timeout(120_000));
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
    const entries = readdirSync(path.join(agent.dataDir, "cache"), { withFileTypes: true });
    // The source, npm's downloads, the install, the build and the install's bytecode.
    assert.equal(entries.filter((entry) => entry.isDirectory()).length, 5);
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

describe("a spec that refers to its cluster", { concurrency: 2 }, () => {
  let bench: RunBench;
  before(async () => {
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1" };
    bench = await startRunBench(() => ({ kubeconfig: cluster.kubeconfig, env, passEnv: Object.keys(env) }));
  });
  after(() => bench.stop());

  it("reads Secrets and ConfigMaps for each run, runs as its account, and is destroyed after its namespace", async () => {
    const inTeam = (...args: string[]) => kubectl("--namespace=team", ...args);
    const backend = path.join(bench.folder, "team-state");
    mkdirSync(backend);
    kubectl("create", "namespace", "team");
    inTeam("create", "serviceaccount", "deployer");
    inTeam(
      "create",
      "configmap",
      "settings",
      "--from-literal=SIZE=large",
      '--from-literal=json={"id": 9007199254740993}',
    );
    const files = {
      "Pulumi.yaml": "name: app\nruntime: { name: nodejs, options: { typescript: false } }\n",
      "index.js": `const pulumi = require("@pulumi/pulumi"), { env } = process;
        const kubectl = (...args) => String(require("child_process").execFileSync(${JSON.stringify(kubectlFile)}, args));
        exports.who = kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}");
        exports.access = JSON.parse(kubectl("config", "view", "--raw", "-o", "json"));
        exports.inCluster = env.KUBERNETES_SERVICE_HOST ?? "unknown";
        const token = require("fs").readFileSync(exports.access.users[0].user.tokenFile, "utf8");
        const { exp, iat } = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
        exports.tokenSeconds = exp - iat;
        console.log("Using", token, env.PULUMI_CONFIG_PASSPHRASE);
        const config = new pulumi.Config();
        exports.seen = pulumi.secret([config.get("size"), config.get("json"), config.get("word"), env.SIZE, env.MY_word]);`,
    };
    const stack = bench.stack(
      "team",
      files,
      {
        serviceAccountName: "deployer",
        timeout: "20m",
        config: { size: "overruled" },
        configRef: { size: { name: "settings", key: "SIZE" }, json: { name: "settings", key: "json", json: true } },
        secretsRef: { word: { type: "Secret", secret: { name: "words", key: "word" } } },
        envs: ["settings"],
        envSecrets: ["access"],
        workspaceTemplate: { spec: { envFrom: [{ prefix: "MY_", secretRef: { name: "words" } }] } },
        updateTemplate: { spec: { remove: true } },
        retryMaxBackoffDurationSeconds: 1,
      },
      { namespace: "team" },
    );
    await stack.send();
    assert.match((await stack.reaches("Retrying", "ReferenceUnavailable")).message!, /Secret team\/access does not/);
    const access = [`PULUMI_BACKEND_URL=file://${backend}`, "PULUMI_CONFIG_PASSPHRASE=canary-passphrase"];
    inTeam("create", "secret", "generic", "access", ...access.map((pair) => `--from-literal=${pair}`));
    inTeam("create", "secret", "generic", "words", "--from-literal=word=first");

    const { outputs, binding } = await stack.deploy();
    type Access = { users: { user: { tokenFile: string } }[]; contexts: { context: { namespace: string } }[] };
    const { users, contexts } = outputs!.access as unknown as Access;
    assert.deepEqual(
      [outputs!.who, outputs!.inCluster, outputs!.tokenSeconds, contexts[0]!.context.namespace, binding!.backend],
      ["system:serviceaccount:team:deployer", "unknown", 1800, "team", `file://${backend}`],
    );
    assert.deepEqual(
      users.map(({ user }) => Object.keys(user)),
      [["tokenFile"]],
    );
    assert.equal(existsSync(users[0]!.user.tokenFile), false);
    assert.match(await stack.log(), /Using \[secret\] \[secret\]\n/);

    inTeam("patch", "secret", "words", "--patch", '{"stringData": {"word": "second"}}');
    await stack.request("rotated");
    await stack.reaches("Ready");
    assert.deepEqual((await stack.revealed()).seen, ["large", '{"id":9007199254740993}', "second", "large", "second"]);

    inTeam("delete", "secrets,configmaps", "--all");
    kubectl("delete", "namespace", "team", "--wait=false");
    await stack.aim("destroy");
    await stack.reaches("Deleted");
    assert.match(await stack.log(), /Secret access is gone/);
    assert.equal(existsSync(path.join(backend, ".pulumi/stacks/app/team.json")), false);
  });

  it("updates only its targets, stops at drift if told to, and never destroys as the agent instead", async () => {
    const inOps = (...args: string[]) => kubectl("--namespace=ops", ...args);
    const createAccount = () => inOps("create", "serviceaccount", "deployer");
    kubectl("create", "namespace", "ops");
    createAccount();
    inOps("create", "role", "maps", "--verb=*", "--resource=configmaps");
    inOps("create", "rolebinding", "maps", "--role=maps", "--serviceaccount=ops:deployer");
    const map = (name: string, ...dependsOn: string[]) => ({
      type: "kubernetes:core/v1:ConfigMap",
      properties: { metadata: { name }, data: { word: "${word}" } },
      options: { dependsOn },
    });
    const project = {
      name: "app",
      runtime: "yaml",
      config: { word: { type: "string" } },
      resources: { a: map("a"), b: map("b", "${a}"), c: map("c") },
      outputs: { a: "${a.data.word}" },
    };
    const words = () => inOps("get", "configmaps", "a", "b", "c", "--ignore-not-found", "-o", "jsonpath={..data.word}");
    const spec = {
      serviceAccountName: "deployer",
      config: { word: "one", "kubernetes:enableConfigMapMutable": true },
      retryMaxBackoffDurationSeconds: 1,
    };
    const stack = bench.stack("ops", { "Pulumi.yaml": JSON.stringify(project) }, spec, { namespace: "ops" });
    await stack.deploy();

    await stack.edit({
      config: { ...spec.config, word: "two" },
      targets: ["urn:pulumi:ops::app::kubernetes:core/v1:ConfigMap::a"],
      targetDependents: true,
      refresh: true,
      expectNoRefreshChanges: true,
      updateTemplate: { spec: { parallel: 2, continueOnError: true } },
    });
    assert.deepEqual((await stack.reaches("Ready")).outputs, { a: "two" });
    assert.equal(words(), "two two one");

    inOps("delete", "configmap", "c");
    await stack.edit({ targets: [] });
    assert.match((await stack.reaches("Stalled", "UpdateFailed")).message!, /changed outside Pulumi/);
    assert.match(await stack.exported(), /ConfigMap::c"/);
    await stack.edit({ expectNoRefreshChanges: false });
    await stack.reaches("Ready");
    assert.equal(words(), "two two two");

    inOps("delete", "serviceaccount", "deployer");
    rmSync(stack.repository.folder, { recursive: true });
    await stack.aim("destroy");
    assert.match((await stack.reaches("Retrying", "ReferenceUnavailable")).message!, /ops\/deployer does not exist/);
    assert.equal(words(), "two two two");
    createAccount();
    await stack.reaches("Deleted");
    assert.equal(words(), "");
  });
});

// One story, in order. Unless the cluster is k3s, its node is simulated.
describe("the health of a stack's workloads", () => {
  let bench: RunBench, stack: ReturnType<RunBench["stack"]>;
  const spec = (app: string, image: string, os = "linux") => ({
    selector: { matchLabels: { app } },
    template: {
      metadata: { labels: { app } },
      spec: { containers: [{ name: "main", image }], nodeSelector: { "kubernetes.io/os": os } },
    },
  });
  const workload = (kind: string, name: string, image: string, os?: string) => ({
    type: `kubernetes:apps/v1:${kind}`,
    properties: {
      metadata: { name, annotations: { "pulumi.com/skipAwait": "true" } },
      spec: { ...spec(name, image, os), ...(kind === "StatefulSet" && { serviceName: name }) },
    },
  });
  const setImage = (object: string, tag: string) => kubectl("set", "image", object, `main=nginx:${tag}`);

  before(async () => {
    bench = await startRunBench(() => ({ kubeconfig: cluster.kubeconfig, healthGraceMs: 500, hasSimulatedKeys: true }));
    const resources = {
      web: workload("Deployment", "web", "nginx:${tag}", "${os}"),
      db: workload("StatefulSet", "db", "nginx:1.27"),
      release: {
        type: "kubernetes:helm.sh/v3:Release",
        properties: { name: "logs", chart: "./chart", namespace: "default", skipAwait: true },
      },
    };
    const charted = { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { name: "logs" } };
    const files = {
      "Pulumi.yaml": JSON.stringify({
        name: "app",
        runtime: "yaml",
        config: { tag: { type: "string" }, os: { type: "string" } },
        resources,
      }),
      "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
      "chart/templates/logs.yaml": JSON.stringify({ ...charted, spec: spec("logs", "nginx:1.27") }),
    };
    stack = bench.stack("watched", files, { config: { tag: "1-broken", os: "linux" } });
  });
  after(() => bench.stop());

  it("turns unhealthy after an up that succeeded with a broken image", async () => {
    assert.ok((await stack.deploy()).health);
    await stack.turns(
      "unhealthy",
      /^Deployment default\/web is failing: container main of pod web-.* is in \w*ImagePull/,
    );
  });

  it("does not blame a fix for the pods that it replaces", async () => {
    // The new pods cannot be placed, so the broken one stays for as long as the test wants.
    await stack.edit({ config: { tag: "1.27", os: "none" } });
    await stack.turns("checking", /^Waiting for Deployment default\/web: pod web-.* is Unschedulable/);
    assert.match(kubectl("get", "pods", "--selector=app=web", "-o", "jsonpath={..image}"), /1-broken/);
    const patch = { spec: { template: { spec: { nodeSelector: null } } } };
    kubectl("patch", "deployment/web", "--patch", JSON.stringify(patch));
    assert.equal((await stack.turns("healthy")).lapses, 1);
  });

  it("learns its workloads again after a restart that has lost the ledger", async () => {
    await bench.agent.stop();
    rmSync(path.join(bench.agent.dataDir, "ownership"), { recursive: true });
    await bench.agent.start();
    await new Promise((resolve) => bench.agent.stacks.onReport(resolve));
    assert.match(stack.report!.health!.message!, /^Reading the stack's state/);
    assert.equal((await stack.turns("healthy")).lapses, 1);
  });

  it("bears with scaling and a replaced pod, and sees each kind break while it is watched", async () => {
    for (const replicas of [3, 0, 2]) kubectl("scale", "deployment/web", `--replicas=${replicas}`);
    const podUid = () => kubectl("get", "pod", "db-0", "--output=jsonpath={.metadata.uid}");
    const replaced = podUid();
    // kubectl's own wait never ends if the successor, which has the same name, is there before it looks.
    kubectl("delete", "pod", "db-0", "--wait=false");
    await eventually(() => assert.notEqual(podUid(), replaced));
    kubectl("rollout", "status", "deployment/web", "--timeout=2m");
    for (const [index, object] of ["Deployment/web", "DaemonSet/logs"].entries()) {
      setImage(object, "2-broken");
      const { lapses } = await stack.turns("unhealthy", new RegExp(`^${object.replace("/", " default/")} .*2-broken`));
      assert.equal(lapses, 2 + index);
      setImage(object, "1.27");
      await stack.turns("healthy");
    }
    setImage("StatefulSet/db", "2-broken");
    await stack.turns("unhealthy", /^StatefulSet default\/db is failing: container main of pod db-0 /);
    kubectl("delete", "statefulset/db");
    assert.equal((await stack.turns("unhealthy", /^StatefulSet default\/db has been deleted\.$/)).lapses, 4);
  });
});
