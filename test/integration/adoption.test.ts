// Real Pulumi, two real API servers, a real hub and the real CLI. No operator runs: its Stack is an object that nobody
// serves, and its state is made by the plain Pulumi CLI.
import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { after, it, type TestContext } from "node:test";
import { execa } from "execa";
import { parseAllDocuments } from "yaml";
import { HubLink } from "../../agent/link/hub-link.ts";
import { inheritedVariables, pulumiVariables } from "../../lab/variables.ts";
import { kubeconfigText, loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { packageRoot } from "../../lib/platform/installation.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";
import { log, TestFleet } from "../support/hub-fleet.ts";
import { runCli } from "../support/lab.ts";
import { customer, pulumiStack } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { SECRET_WORD } from "../support/run-bench.ts";
import { startClusters, startRedis, type TestCluster } from "../support/services.ts";
import { simulateVault } from "../support/simulated-services.ts";
import { literal } from "../support/sources.ts";

const PASSPHRASE = "canary-passphrase";

const tools = await ensureTools(["kubectl", "pulumi", "pulumi-kubernetes", "pulumi-yaml"]);
const [dir, redis, clusters] = await Promise.all([makeTemporaryFolder("adoption"), startRedis(), startClusters(2)]);
const [us, eu] = clusters as [TestCluster, TestCluster];
after(stopper(dir, () => Promise.all([redis, us, eu].map((service) => service.stop()))));

async function kubectl({ kubeconfig }: TestCluster, args: string, ...items: object[]) {
  const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${path.join(dir, "kubectl")}`];
  const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
  return (await execa(tools.executables.kubectl, [...flags, ...args.split(" ")], { input, cwd: packageRoot })).stdout;
}

/** The UIDs of the ConfigMaps that the programs below have made, in any namespace. */
async function objectsIn(cluster: TestCluster, app: string) {
  type Item = { metadata: { namespace: string; name: string; uid: string } };
  const { items } = JSON.parse(await kubectl(cluster, `get configmaps -A -l app=${app} -o json`)) as { items: Item[] };
  return Object.fromEntries(items.map(({ metadata: { namespace, name, uid } }) => [`${namespace}/${name}`, uid]));
}

/** Each resource is a ConfigMap. That called `auto` is named by Pulumi, and that called `abroad` is always in `us`. */
function program(app: string, names: string[]) {
  const configMap = (name: string) => ({
    type: "kubernetes:core/v1:ConfigMap",
    properties: {
      metadata: { ...(name !== "auto" && { name }), labels: { app }, annotations: { note: "${note}" } },
      data: { greeting: "hello" },
    },
    ...(name === "abroad" && { options: { provider: "${us}" } }),
  });
  const provider = { type: "pulumi:providers:kubernetes", properties: { kubeconfig: us.kubeconfig } };
  const resources = {
    ...(names.includes("abroad") && { us: provider }),
    ...Object.fromEntries(names.map((name) => [name, configMap(name)])),
  };
  const config = { note: { type: "string", default: "none" }, word: { type: "string", secret: true, default: "none" } };
  return {
    "Pulumi.yaml": JSON.stringify({ name: app, runtime: "yaml", config, resources, outputs: { word: "${word}" } }),
  };
}

function filesIn(folder: string) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => path.join(parentPath, name));
  return Object.fromEntries(paths.map((file) => [file, readFileSync(file, "utf8")]));
}

async function joinRealAgent(fleet: TestFleet, name: string, region: string, { kubeconfig }: TestCluster) {
  const { token } = await fleet.api.createJoinToken({ cluster: name, region });
  const agent = await new TestAgent(path.join(dir, name), { kubeconfig, firstRetryMs: 1000 }).start();
  const stopping = new AbortController();
  const link = (await HubLink.open({ dataDir: agent.dataDir, joinToken: token, log }, stopping.signal))!;
  const unused = () => assert.fail("The story has no look-up and deletes no customer.");
  const linked = link.run(
    agent.stacks,
    { uid: name, pinSource: unused, removeNamespace: unused, diagnose: unused },
    stopping.signal,
  );
  return () => (stopping.abort(), Promise.all([linked, agent.stop()]));
}

it("an operator's Stack is imported, refused until that is safe, and adopted", async (t: TestContext) => {
  const stops: (() => Promise<unknown>)[] = [];
  t.after(() => Promise.all(stops.map((stop) => stop())));
  const fleet = await TestFleet.start(t, redis.url);
  stops.push(await joinRealAgent(fleet, "us1", "us", us), await joinRealAgent(fleet, "eu1", "eu", eu));
  const stackfleet = (args: string[], input?: string) =>
    runCli(args, { input, env: { STACKFLEET_CONFIG: path.join(fleet.dir, "config.yaml") } });

  const repository = new TestRepository(path.join(dir, "shop"));
  const { url, commit } = repository.commit(program("shop", ["auto", "settings"]));
  const [folder, copy] = [path.join(dir, "backend"), path.join(dir, "copy")];
  const backend = `file://${folder}`;
  const passphrase = { type: "Secret", secret: { name: "pulumi", key: "passphrase" } };
  const spec = {
    stack: "acme-prod",
    projectRepo: url,
    commit,
    backend,
    envRefs: { PULUMI_CONFIG_PASSPHRASE: passphrase },
    config: { note: "first" },
    secrets: { word: "canary-word" },
    destroyOnFinalize: true,
    retryMaxBackoffDurationSeconds: 3,
  };
  const inAcme = { namespace: "acme", labels: { app: "shop" } };
  const secret = (name: string, stringData: object) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name, ...inAcme },
    stringData,
  });
  await kubectl(us, "create namespace acme");
  await Promise.all([
    (async () => {
      await kubectl(us, "apply --server-side -f deploy/crds");
      await kubectl(us, "wait --for=condition=Established -f deploy/crds");
      await kubectl(
        us,
        "apply -f -",
        secret("pulumi", { passphrase: PASSPHRASE }),
        secret("elsewhere", { PULUMI_BACKEND_URL: "file:///elsewhere" }),
        pulumiStack("shop-acme", spec, inAcme),
        // These have the same Pulumi stack's name, in another project and in another backend.
        pulumiStack("blog", { stack: "acme-prod", backend, programRef: { name: "blog" } }, { namespace: "acme" }),
        pulumiStack("staging", { ...spec, backend: undefined, envSecrets: ["elsewhere"] }, { namespace: "acme" }),
      );
    })(),
    (async () => {
      const kubeconfig = path.join(dir, "pod.kubeconfig");
      writeFileSync(kubeconfig, kubeconfigText({ ...(await loadKubeconfig(us.kubeconfig)), namespace: "acme" }));
      cpSync(repository.folder, folder, { recursive: true });
      const env = {
        ...inheritedVariables(),
        ...pulumiVariables(),
        PATH: pathWith(tools.folders),
        KUBECONFIG: kubeconfig,
        PULUMI_HOME: path.join(dir, "pulumi-home"),
        PULUMI_BACKEND_URL: backend,
        PULUMI_CONFIG_PASSPHRASE: PASSPHRASE,
      };
      for (const line of ["stack init acme-prod", "config set --secret word canary-word", "up --yes --skip-preview"])
        await execa(tools.executables.pulumi, line.split(" "), { cwd: folder, env, extendEnv: false });
      cpSync(folder, copy, { recursive: true });
    })(),
  ]);
  const before = { objects: await objectsIn(us, "shop"), state: filesIn(folder), copy: filesIn(copy) };
  assert.equal(Object.keys(before.objects).length, 2);

  const stackOf = async (id: string) => (await fleet.stacks({ ids: [id] }))[0]!;
  const refused = (id: string, message: RegExp) =>
    eventually(async () => {
      const stack = await stackOf(id);
      assert.deepEqual([stack.phase, stack.reason], ["Stalled", "AdoptionRefused"], stack.message);
      assert.match(stack.message!, message);
      return stack.message!;
    });
  const ready = (id: string) =>
    eventually(async () => {
      const stack = await stackOf(id);
      assert.equal(stack.phase, "Ready", stack.message);
      return stack;
    });
  const acme = (entry?: object, regions = ["us"]) =>
    customer("acme", regions, {
      clusters: { us: "us1" },
      config: { note: "adopted" },
      adopt: entry && [{ set: "shop", stack: "acme-prod", backend, namespace: "acme", ...entry }],
    });
  type Manifest = { spec: Record<string, object> };
  let set: Manifest;

  await t.test("import prints what apply takes, and no secret", async () => {
    const flags = ["--kubeconfig", us.kubeconfig, "--cluster=us1", "-l", "app=shop", "--with-sets"];
    const { exitCode, stdout, stderr } = await stackfleet(["import", ...flags]);
    assert.equal(exitCode, 0, stderr);
    assert.doesNotMatch(stdout + stderr, /canary/);
    assert.match(stderr, /shop-acme-word: word in Stack acme\/shop-acme/);
    const [printed, printedSet] = parseAllDocuments(stdout).map((document) => document.toJS() as Manifest);
    assert.deepEqual(printed!.spec.adopt, [
      { set: "shop", region: "us", stack: "acme-prod", backend, namespace: "acme" },
    ]);
    set = printedSet!;
    await fleet.api.setSecret({ name: "shop-acme-word", value: "canary-word" });
    const applied = await stackfleet(["apply", "-f", "-"], stdout);
    assert.equal(applied.exitCode, 0, applied.stderr);
  });

  await t.test("import needs no hub with --region, and says what a cluster lacks", async () => {
    const env = { STACKFLEET_CONFIG: path.join(dir, "absent.yaml") };
    const offline = ({ kubeconfig }: TestCluster) =>
      runCli(["import", "--kubeconfig", kubeconfig, "--cluster=c", "--region=r", "-n", "acme"], { env });
    const [found, bare] = await Promise.all([offline(us), offline(eu)]);
    assert.match(found.stderr, /^Read through the context \S+ of /);
    assert.deepEqual(found.stdout.match(/(?<=^ {2}name: ).*/gm), ["acme", "staging"]);
    assert.deepEqual([bare.exitCode, bare.stdout], [2, ""]);
    assert.match(bare.stderr, /has no kind Stack/);
  });

  await t.test("it is refused while the Stack exists", async () => {
    await refused("shop/acme/us", /Stack acme\/shop-acme still names that state.*"destroyOnFinalize":false.*delete/s);
  });

  await t.test("a mistyped stack is refused, and can be corrected", async () => {
    await fleet.apply(acme({ stack: "acme-prd" }));
    await refused("shop/acme/us", /^Cannot adopt shop\/acme-prd in file:.*there is no such Pulumi stack/);
    await fleet.apply(acme({ backend: `file://${copy}`, namespace: "default" }));
  });

  await t.test("an update that would replace objects is refused, and lists them", async () => {
    const message = await refused("shop/acme/us", /give the entry of adopt "namespace: acme"/);
    for (const name of Object.keys(before.objects)) assert.ok(message.includes(`replace ConfigMap ${name}`), message);
  });

  await t.test("after its binding, it can still be pointed at another state", async () => {
    await fleet.apply(acme({}));
    await refused("shop/acme/us", /^Cannot adopt shop\/acme-prod in file:\S*backend: the Stack acme\/shop-acme/);
  });

  await t.test("a state whose objects are in another cluster is refused", async () => {
    const { template } = set.spec as { template: object };
    const adopt = [{ set: "stray", stack: "acme-prod", backend: `file://${copy}` }];
    await fleet.apply(customer("globex", ["eu"], { clusters: { eu: "eu1" }, adopt }), {
      ...set,
      metadata: { name: "stray" },
      spec: {
        customers: ["globex"],
        template: { ...template, envRefs: undefined, secretsRef: undefined, config: undefined },
      },
    });
    await refused("stray/globex/eu", /not in this cluster:.*\n {2}ConfigMap acme\/settings does not exist/s);
    await fleet.done((await fleet.api.delete({ sets: ["stray"], mode: "destroy" })).scope);
  });

  await t.test("none of that has written anything", async () => {
    assert.deepEqual({ objects: await objectsIn(us, "shop"), state: filesIn(folder), copy: filesIn(copy) }, before);
    assert.deepEqual(await objectsIn(eu, "shop"), {});
  });

  await t.test("once the Stack is deleted it is adopted by itself, and every object keeps its UID", async () => {
    await kubectl(us, "-n acme delete stacks.pulumi.com shop-acme");
    const { pulumiStack: name, lastRun } = await ready("shop/acme/us");
    assert.equal(name, "acme-prod");
    assert.deepEqual(lastRun?.changes, { create: 0, update: 2, replace: 0, delete: 0, same: 1 });
    assert.deepEqual(await objectsIn(us, "shop"), before.objects);
    assert.equal(
      await kubectl(us, "-n acme get configmap settings -o jsonpath={.metadata.annotations.note}"),
      "adopted",
    );
  });

  await t.test("another region starts fresh, and dropping the entry changes nothing", async () => {
    const { lastRun } = await stackOf("shop/acme/us");
    const overrides = [{ match: { regions: ["eu"] }, template: { backend: null, envRefs: null } }];
    await fleet.deploy(acme(undefined, ["us", "eu"]), { ...set, spec: { ...set.spec, overrides } });
    const [fresh, adopted] = [await ready("shop/acme/eu"), await ready("shop/acme/us")];
    assert.deepEqual([fresh.pulumiStack, adopted.pulumiStack], ["shop.acme.eu", "acme-prod"]);
    assert.equal(adopted.lastRun?.id, lastRun?.id);
    assert.equal(Object.keys(await objectsIn(eu, "shop")).length, 2);
    assert.deepEqual(await objectsIn(us, "shop"), before.objects);
  });
});

it("a state that spans two clusters, and that a Stack object has left on the agent's volume", async (t: TestContext) => {
  const agent = await new TestAgent(path.join(dir, "volume"), { kubeconfig: eu.kubeconfig }).start();
  t.after(() => agent.stop());
  const repository = new TestRepository(path.join(dir, "wiki"));
  const source = repository.commit(program("wiki", ["pages", "users", "abroad"]));
  const intent = { source, pulumiStack: "prod", spec: { secrets: { word: "canary-word" } } };
  const object = new AssignedStack(agent, "object", { ...intent, set: undefined, customer: undefined });
  object.assignment = { ...object.assignment, id: "default.wiki", isFromCluster: true };
  await object.deploy();
  const objects = () => Promise.all([objectsIn(eu, "wiki"), objectsIn(us, "wiki")]);
  const before = { objects: await objects(), state: filesIn(path.join(agent.dataDir, "state")) };
  const changed = repository.commit(program("wiki", ["pages", "images", "abroad"]));
  const refused = new AssignedStack(agent, "refused", { ...intent, source: changed, adopts: "whole" });

  await t.test("is not adopted while the agent serves that Stack", async () => {
    await refused.send();
    const { message } = await refused.reaches("Stalled", "StateConflict");
    assert.match(message!, /kubectl -n default patch stacks.pulumi.com wiki .*"destroyOnFinalize":false/);
    await object.aim("orphan");
  });

  await t.test("is not destroyed with a refused adoption, even if the agent has lost its record", async () => {
    await refused.bind();
    const { message } = await refused.reaches("Stalled", "AdoptionRefused");
    assert.match(message!, /:\n {2}create ConfigMap default\/images\n {2}delete ConfigMap default\/users\n/);
    await agent.stop();
    rmSync(path.join(agent.dataDir, "records"), { recursive: true });
    await agent.start();
    await refused.aim("destroy");
    await refused.reaches("Deleted");
    const state = filesIn(path.join(agent.dataDir, "state"));
    assert.deepEqual({ objects: await objects(), state }, before);
  });

  await t.test("is adopted only whole, with the passphrase that the agent made for it", async () => {
    const adopter = new AssignedStack(agent, "adopter", { ...intent, adopts: true });
    await adopter.send();
    const { message } = await adopter.reaches("Stalled", "AdoptionRefused");
    assert.match(message!, /:\n {2}ConfigMap default\/abroad is in the cluster at https:\S+\n.*"per: customer"/);
    await adopter.change({ adopts: "whole" });
    assert.equal((await adopter.deploy()).lastRun?.changes?.update, 0);
    assert.deepEqual(await objects(), before.objects);
  });
});

it("a state with no Kubernetes objects keeps its key in a KMS (simulated Vault)", async (t) => {
  const vault = await simulateVault("vault-token");
  const agent = await new TestAgent(path.join(dir, "vault"), { kubeconfig: eu.kubeconfig }).start();
  t.after(() => agent.stop().finally(vault.stop));
  const source = new TestRepository(path.join(dir, "word")).commit(SECRET_WORD);
  const envRefs = { VAULT_SERVER_URL: literal(vault.url), VAULT_SERVER_TOKEN: literal("vault-token") };
  const spec = { envRefs, secrets: { word: "canary-word" } };
  const owner = new AssignedStack(agent, "prod", { source, spec: { ...spec, secretsProvider: "hashivault://k" } });
  await owner.deploy();
  await owner.aim("orphan");
  await owner.reaches("Deleted");
  const adopter = new AssignedStack(agent, "prod", {
    source,
    spec: { ...spec, secretsProvider: "passphrase" },
    adopts: true,
  });
  await adopter.deploy();
  const state = await agent.stacks.exportState(adopter.uid, t.signal);
  assert.match(Buffer.from(state).toString(), /"url": "hashivault:\/\/k"/);
});
