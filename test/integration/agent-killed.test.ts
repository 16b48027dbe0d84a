import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { after, describe, it, type TestContext } from "node:test";
import { KubeClient, resourcePath } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { signalProcess } from "../../lib/platform/process.ts";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { TestRepository } from "../support/git.ts";
import { eventually } from "../support/poll.ts";
import { startCluster } from "../support/services.ts";

const cluster = await startCluster();
after(() => cluster.stop());
const kube = new KubeClient(await loadKubeconfig(cluster.kubeconfig));

const PATIENTLY = { timeoutMs: 240_000, intervalMs: 100 };
/** Keeps a create from ending until the test has labelled the object. */
const HELD_CREATE = { annotations: { "pulumi.com/waitFor": "jsonpath={.metadata.labels.released}=yes" } };
const HELD_DELETE = { finalizers: ["example.com/held"] };

interface ConfigMap {
  metadata: { name: string; uid: string; labels: Record<string, string>; deletionTimestamp?: string };
  data: { word: string };
}

const configMaps = (name?: string) => resourcePath("v1", "configmaps", "default", name);
const patch = ({ metadata }: ConfigMap, changes: object) =>
  kube.request("PATCH", configMaps(metadata.name), { body: { metadata: changes } });
const release = (object: ConfigMap) => patch(object, { labels: { released: "yes" } });

async function objectsOf({ assignment }: AssignedStack): Promise<ConfigMap[]> {
  const query = `?labelSelector=owner=${assignment.intent.pulumiStack}`;
  return (await kube.request<{ items: ConfigMap[] }>("GET", configMaps() + query)).items;
}

const objectOf = (stack: AssignedStack, isIt: (object: ConfigMap) => unknown = () => true) =>
  eventually(async () => (await objectsOf(stack)).find(isIt) ?? assert.fail(JSON.stringify(stack.report)), PATIENTLY);

async function setUp(t: TestContext) {
  const folder = await makeTemporaryFolder("killed");
  const agent = await new TestAgent(path.join(folder, "data"), {
    kubeconfig: cluster.kubeconfig,
    concurrency: 4,
  }).start();
  const end = async () => {
    await agent.stop();
    // A test that fails early leaves the other agent's runs waiting.
    for (const pid of agent.processes()) signalProcess(pid, "SIGKILL");
  };
  t.after(stopper(folder, end));
  const repository = new TestRepository(path.join(folder, "repository"));

  /** One auto-named ConfigMap, which another `word` replaces. */
  const program = (metadata: object, word = "first", colour = "red") => {
    const properties = {
      metadata: { ...metadata, labels: { owner: "${pulumi.stack}", colour } },
      data: { word },
      immutable: true,
    };
    const resources = { thing: { type: "kubernetes:core/v1:ConfigMap", properties } };
    return {
      source: repository.commit({ "Pulumi.yaml": JSON.stringify({ name: "app", runtime: "yaml", resources }) }),
    };
  };
  const stackOf = (name: string, metadata: object) =>
    new AssignedStack(agent, name, { ...program(metadata), spec: { maxRetries: 0 } });

  /** Hands the data folder to an agent in a process of its own, and gives a way to kill that. */
  async function startDoomed() {
    await agent.stop();
    const main = path.join(import.meta.dirname, "../support/agent-process.ts");
    const doomed = spawn(process.execPath, [main, agent.dataDir, cluster.kubeconfig], { stdio: "inherit" });
    t.after(() => doomed.kill("SIGKILL"));
    return async () => {
      doomed.kill("SIGKILL");
      await once(doomed, "exit");
    };
  }

  /** Binds stacks, and from then on leaves all work to the next agent. */
  async function prepare(...stacks: AssignedStack[]) {
    await Promise.all(stacks.map((stack) => stack.send()));
    const proposals = await Promise.all(stacks.map((stack) => stack.reaches("Waiting", "AwaitingHub")));
    agent.stacks.setLeading(false);
    await Promise.all(stacks.map((stack, index) => stack.send({ binding: proposals[index]!.binding })));
  }
  return { agent, program, stackOf, prepare, startDoomed };
}

async function finishesDestroy(stack: AssignedStack, terminating: ConfigMap) {
  await patch(terminating, { finalizers: null });
  await stack.reaches("Deleted");
  assert.deepEqual(await objectsOf(stack), []);
}

const onLinux = { skip: process.platform !== "linux" && "it finds processes through /proc" };

describe("an agent that gets SIGKILL while it changes Kubernetes objects", { concurrency: 2, ...onLinux }, () => {
  it("with its children finishes a create, a replacement and a destroy, and duplicates nothing", async (t) => {
    const { agent, program, stackOf, prepare, startDoomed } = await setUp(t);
    const [creating, replacing, deleting] = [
      stackOf("creating", HELD_CREATE),
      stackOf("replacing", {}),
      stackOf("deleting", HELD_DELETE),
    ];
    await Promise.all([replacing.deploy(), deleting.deploy()]);
    const original = await objectOf(replacing);
    await prepare(creating);
    await replacing.change(program(HELD_CREATE, "second"));
    await deleting.aim("destroy");

    const kill = await startDoomed();
    const created = await objectOf(creating);
    await objectOf(replacing, ({ data }) => data.word === "second");
    const terminating = await objectOf(deleting, ({ metadata }) => metadata.deletionTimestamp);
    // All stop before any dies, as when a node loses power.
    const children = agent.processes();
    for (const pid of children) signalProcess(pid, "SIGSTOP");
    await kill();
    for (const pid of children) signalProcess(pid, "SIGKILL");

    await agent.start({ isLeading: false });
    // The adopted object is changed too, which only the field manager that created it can do.
    await creating.change(program(HELD_CREATE, "first", "blue"));
    await replacing.change(program({}));
    agent.stacks.setLeading(true);
    await release(await objectOf(creating, ({ metadata }) => metadata.labels.colour === "blue"));
    await Promise.all([creating.reaches("Ready"), replacing.reaches("Ready"), finishesDestroy(deleting, terminating)]);

    const uidsOf = async (stack: AssignedStack) => (await objectsOf(stack)).map(({ metadata }) => metadata.uid);
    assert.deepEqual(await uidsOf(creating), [created.metadata.uid]);
    assert.deepEqual(await uidsOf(replacing), [original.metadata.uid]);
    assert.deepEqual(
      (await agent.stacks.history(creating.uid)).map(({ reason }) => reason),
      [undefined, "Interrupted"],
    );
  });

  it("alone ends its children first, leaks nothing in a destroy, undoes an update, and asks about what has no name", async (t) => {
    const { agent, program, stackOf, prepare, startDoomed } = await setUp(t);
    const abandoned = stackOf("abandoned", HELD_CREATE);
    const nameless = stackOf("nameless", { ...HELD_CREATE, generateName: "nameless-" });
    const deleting = stackOf("deleting-alone", HELD_DELETE);
    const updating = stackOf("updating", {});
    await Promise.all([deleting.deploy(), updating.deploy()]);
    // The server makes up the name, which the provider allows only in this mode.
    await nameless.change({ spec: { config: { "kubernetes:enableServerSideApply": "false" } } });
    await prepare(abandoned, nameless);
    await updating.change(program(HELD_CREATE, "first", "blue"));
    await deleting.aim("destroy");

    const kill = await startDoomed();
    await objectOf(abandoned);
    await objectOf(updating, ({ metadata }) => metadata.labels.colour === "blue");
    const leftBehind = await objectOf(nameless);
    const terminating = await objectOf(deleting, ({ metadata }) => metadata.deletionTimestamp);
    await kill();
    const survivors = agent.processes();
    assert.ok(survivors.length > 0);

    await agent.start({ isLeading: false });
    assert.deepEqual(agent.processes(), [], "There are never two writers.");
    await abandoned.aim("destroy");
    // The state still says red, so only a look at the object shows that there is something to undo.
    await updating.change(program({}));
    await nameless.change(program({ generateName: "nameless-" }));
    agent.stacks.setLeading(true);
    await Promise.all([abandoned.reaches("Deleted"), finishesDestroy(deleting, terminating)]);
    assert.deepEqual(await objectsOf(abandoned), []);
    await updating.reaches("Ready");
    assert.equal((await objectOf(updating)).metadata.labels.colour, "red");

    const { message } = await nameless.reaches("Stalled", "PendingOperations");
    assert.match(
      message!,
      /urn:pulumi:nameless::app::kubernetes:core\/v1:ConfigMap::thing\n.*"stackfleet unlock shop\/nameless"/,
    );
    assert.equal((await objectsOf(nameless)).length, 1);
    await kube.request("DELETE", configMaps(leftBehind.metadata.name));
    const unlock = (confirmed?: string) => agent.stacks.unlock(nameless.uid, confirmed, AbortSignal.timeout(120_000));
    assert.equal(await unlock(await unlock()), "");
    await nameless.reaches("Ready");
    assert.equal((await objectsOf(nameless)).length, 1);
  });
});
