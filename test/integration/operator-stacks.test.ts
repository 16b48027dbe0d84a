// Stack objects on a real API server, served by real agent processes. The groups run in order and share the cluster.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { once } from "node:events";
import { cp, mkdir, readFile, rename } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { after, describe, it } from "node:test";
import { pathToFileURL } from "node:url";
import { create as createTar } from "tar";
import { parseAllDocuments } from "yaml";
import { packageRoot } from "../../lib/platform/installation.ts";
import { TestRepository, writeFiles } from "../support/git.ts";
import { conditionsOf, program, soon, stack, startOperatorBench } from "../support/operator.ts";
import { simulatedKeys } from "../support/simulated-services.ts";

const CANARY = "canary-7f3a9c51e2";

const bench = await startOperatorBench();
after(bench.stop);
const { dir, kubectl, namespace } = bench;
const { secretsProvider, env: keys } = await simulatedKeys();
const startFirstAgent = () => bench.startAgent("first", { ...keys, STACKFLEET_PASS_ENV: Object.keys(keys).join() });
let agent = await startFirstAgent();

const secretRef = (name: string, key: string) => ({ type: "Secret", secret: { name, key } });
const secret = (name: string, stringData: object) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name },
  stringData,
});
const decode = (data: Record<string, string> = {}) =>
  Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]));
const names = (items: { metadata: { name: string } }[]) => items.map(({ metadata }) => metadata.name);
const project = (name: string, body: object) => JSON.stringify({ name, runtime: "yaml", ...body });

/** Its name is Pulumi's own random one, so a second create would show as a second object. */
const configMapIn = (namespace: string) => ({
  settings: { type: "kubernetes:core/v1:ConfigMap", properties: { metadata: { namespace }, data: { a: "b" } } },
});

async function fileBackend(name: string) {
  await mkdir(path.join(dir, name));
  return pathToFileURL(path.join(dir, name)).href;
}

const runsOf = (id: string) =>
  bench
    .logs()
    .split("\n")
    .filter((line) => line.includes(`"stack":"${id}"`) && line.includes("run started"))
    .map((line) => (JSON.parse(line) as { operation: string }).operation);

it("an agent waits for the CRDs, and they keep every field of the operator's manifests", async () => {
  await soon(() => assert.match(agent.log(), /no CRD for stacks/));
  await kubectl("apply -f deploy/crds");
  await kubectl("wait --for=condition=Established -f deploy/crds");

  const text = await readFile(path.join(packageRoot, "test/fixtures/operator/every-field.yaml"), "utf8");
  const bodyOf = ({ spec, program }: { spec?: object; program?: object }) => spec ?? program;
  const bodiesIn = (yaml: string) => parseAllDocuments(yaml).map((document) => bodyOf(document.toJS() as object));
  const kept = await soon(() => kubectl("create --dry-run=server -o yaml -f -", text));
  assert.deepEqual(bodiesIn(kept), bodiesIn(text));
  await assert.rejects(
    kubectl("apply -f -", JSON.stringify(stack("typo", { stack: "dev", secretRefs: {} }))),
    /secretRefs/,
  );
});

describe("one agent", { concurrency: true }, () => {
  it("deploys a Program, shows it as the operator does, runs it again when asked, and destroys it", async () => {
    const shop = await namespace("shop");
    const body = (greeting: string) => ({
      configuration: { password: { type: "String" }, inline: { type: "String" } },
      resources: configMapIn("shop"),
      outputs: { greeting, "db url": { user: "shop", password: "${password}" }, inline: "${inline}", none: [] },
    });
    await shop.apply(
      secret("db", { password: CANARY }),
      program("web", body("hello")),
      stack("web", {
        stack: "dev",
        programRef: { name: "web" },
        serviceAccountName: "deployer",
        secretsRef: { password: secretRef("db", "password") },
        secrets: { inline: `${CANARY}-inline` },
        envRefs: { TOKEN: { type: "Literal", literal: { value: `${CANARY}-literal` } } },
        workspaceTemplate: { spec: { image: "pulumi/pulumi:3" } },
        destroyOnFinalize: true,
      }),
    );
    await shop.kubectl("wait --for=condition=Ready stack/web --timeout=3m");
    const first = await shop.ready("web");
    const { name: update, lastResyncTime, message, ...lastUpdate } = first.status.lastUpdate;
    assert.deepEqual(first.metadata.finalizers, ["finalizer.stack.pulumi.com"]);
    assert.deepEqual(conditionsOf(first), ["Ready=True ProcessingCompleted"]);
    assert.deepEqual(lastUpdate, {
      generation: 1,
      type: "up",
      state: "succeeded",
      lastAttemptedCommit: "1",
      lastSuccessfulCommit: "1",
      failures: 0,
    });
    assert.deepEqual(first.status.projectInfo, { name: "web", runtime: "yaml" });
    assert.deepEqual(first.status.outputs, { greeting: "hello", db_url: "[secret]", inline: "[secret]", none: [] });
    assert.match(
      await shop.kubectl("get stacks"),
      /^NAME +LAST UPDATE +AGE +READY +RECONCILING +STALLED +PERMALINK\nweb +succeeded +\w+ +True\s*$/,
    );
    assert.equal(await shop.kubectl("get program web -o jsonpath={.status.artifact.revision}"), "1");

    const outputs = (await shop.list("secrets")).find(({ metadata }) => metadata.name === `${update}-stack-outputs`)!;
    assert.deepEqual(
      [outputs.immutable, outputs.metadata.annotations],
      [true, { "pulumi.com/secrets": '["db_url","inline"]' }],
    );
    assert.deepEqual(JSON.parse(decode(outputs.data).db_url!), { user: "shop", password: CANARY });

    await shop.apply(program("web", body("hi")));
    await soon(async () => assert.equal((await shop.ready("web")).status.outputs.greeting, "hi"));
    await shop.request("web", "again");
    const { status } = await shop.ready("web");
    assert.deepEqual([status.lastUpdate.reconcileRequest, status.lastUpdate.lastSuccessfulCommit], ["again", "2"]);
    await soon(async () =>
      assert.deepEqual(names(await shop.list("secrets")), [
        "db",
        `${status.lastUpdate.name}-stack-outputs`,
        "web-stack-binding",
      ]),
    );

    await shop.patch("web", { spec: { stack: "prod" } });
    await assert.rejects(shop.kubectl("wait --for=condition=Ready stack/web --timeout=0"), /condition not met/);
    await shop.shows("web", "Stalled=True SpecInvalid", /BindingChanged: .* from dev to prod/);
    assert.equal((await shop.list("configmaps")).length, 1);

    await shop.kubectl("delete program/web");
    await shop.shows("web", "Stalled=True SourceUnavailable");
    await shop.kubectl("delete stack/web --timeout=3m");
    assert.deepEqual(await shop.list("configmaps"), []);
    assert.deepEqual(runsOf("shop.web"), ["up", "up", "up", "destroy"]);
    assert.ok(!names(await shop.list("secrets")).includes("web-stack-binding"));
    const events = await shop.list("events");
    const counts = Object.entries(Object.groupBy(events, ({ type, reason }) => `${type} ${reason}`));
    assert.deepEqual(counts.map(([kind, found]) => `${kind} ${found!.length}`).sort(), [
      "Normal StackCreated 4",
      "Normal StackUpdateDetected 4",
      "Warning FieldsIneffective 2",
      "Warning StackConfigInvalid 1",
      "Warning StackInitializationFailure 1",
    ]);
    assert.match(
      events.find(({ reason }) => reason === "FieldsIneffective")!.message,
      /^spec.workspaceTemplate.spec.image: /,
    );
  });

  it("follows a branch, keeps its commit while the repository is away, and survives an output of 20 MB", async () => {
    const git = await namespace("git");
    const repository = new TestRepository(path.join(dir, "repository"));
    const outputs = { small: "kept", large: { "fn::readFile": "./large.txt" } };
    const first = repository.commit({ "Pulumi.yaml": project("app", { outputs }), "large.txt": "" });
    const spec = { stack: "git", projectRepo: repository.url, branch: "main", secretsProvider };
    await git.apply(stack("app", spec, "pulumi.com/v1alpha1"));
    assert.equal((await git.ready("app")).status.lastUpdate.lastSuccessfulCommit, first.commit);

    const second = repository.commit({ "large.txt": "x".repeat(20_000_000) });
    await rename(repository.folder, `${repository.folder}-away`);
    await git.request("app", "1");
    await soon(async () => {
      const { status } = await git.shows("app", "Stalled=True SourceUnavailable");
      assert.deepEqual(
        [status.lastUpdate.reconcileRequest, status.lastUpdate.lastSuccessfulCommit],
        ["1", first.commit],
      );
    });

    await rename(`${repository.folder}-away`, repository.folder);
    const { status } = await git.ready("app");
    assert.deepEqual([status.lastUpdate.lastSuccessfulCommit, status.outputs], [second.commit, { small: "kept" }]);
    const warning = (await git.list("events")).find(({ reason }) => reason === "OutputsLeftOut");
    assert.equal(warning?.message, "Too large for the status: large. Too large for the Secret: large.");
    await git.remove("app");
    await git.gone("app");
    assert.deepEqual(runsOf("git.app"), ["up", "up", "up"]);
  });

  it("runs a Stack with a typed client's zero values, and cancels its hung run when asked", async () => {
    const hung = await namespace("hung");
    const repository = new TestRepository(path.join(dir, "hung"));
    repository.commit({
      "Pulumi.yaml": JSON.stringify({ name: "hung", runtime: "nodejs" }),
      "index.js": "setInterval(() => {}, 1000);",
    });
    const zeros = { commit: "", backend: "", retryMaxBackoffDurationSeconds: 0 };
    await hung.apply(stack("app", { ...zeros, stack: "dev", projectRepo: repository.url, branch: "main" }));
    const update = await soon(async () => (await hung.read("app")).status?.currentUpdate?.name ?? assert.fail());
    await hung.kubectl(`annotate stack/app stackfleet.dev/cancel=${update}`);
    const { lastUpdate } = (await hung.shows("app", "Stalled=True UpdateFailed", /^Cancelled: /)).status;
    assert.deepEqual([lastUpdate.name, lastUpdate.state], [update, "failed"]);
  });

  it("follows a Flux source (simulated: a CRD of the same name, and a file server)", async (t) => {
    const flux = await namespace("flux");
    const folder = path.join(dir, "flux");
    const artifacts = new Map<string, Buffer>();
    const server = createServer(({ url }, response) => response.end(artifacts.get(url!))).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const publish = async (revision: string) => {
      writeFiles(folder, { "app/Pulumi.yaml": project("flux", { outputs: { revision } }) });
      const content = await buffer(createTar({ cwd: folder, gzip: true }, ["app"]));
      artifacts.set(`/${revision}`, content);
      const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/${revision}`;
      const status = { artifact: { url, revision, digest: `sha256:${hash("sha256", content)}` } };
      await soon(() => flux.apply({ ...sourceRef, name: undefined, metadata: { name: "app" }, status }));
    };
    const sourceRef = { apiVersion: "source.toolkit.fluxcd.io/v1", kind: "GitRepository", name: "app" };
    await kubectl("apply -f test/fixtures/operator/flux-crd.yaml");
    await publish("one");
    await flux.apply(stack("app", { stack: "dev", fluxSource: { sourceRef, dir: "app" }, secretsProvider }));
    assert.deepEqual((await flux.ready("app")).status.outputs, { revision: "one" });
    await publish("two");
    await soon(async () => assert.equal((await flux.ready("app")).status.lastUpdate.lastSuccessfulCommit, "two"));
  });

  it("says what is wrong with each faulty Stack, and lets each be deleted", async () => {
    const faulty = await namespace("faulty");
    const common = { programRef: { name: "broken" }, destroyOnFinalize: true, secretsProvider };
    await faulty.apply(
      // Its error quotes the secret.
      program("broken", { outputs: { a: { "fn::readFile": `./${CANARY}` } } }),
      stack("both", {
        stack: "a",
        projectRepo: "https://git.invalid/a",
        branch: "main",
        commit: "v1",
        destroyOnFinalize: true,
      }),
      stack("no-program", { ...common, stack: "b", programRef: { name: "absent" } }),
      stack("hen", { ...common, stack: "c", prerequisites: [{ name: "egg" }] }),
      stack("egg", { ...common, stack: "d", prerequisites: [{ name: "hen" }] }),
      stack("lonely", { ...common, stack: "e", prerequisites: [{ name: "absent" }] }),
      stack("fails", { ...common, stack: "f", maxRetries: 1, secrets: { word: CANARY } }),
    );
    await faulty.shows("both", "Stalled=True SpecInvalid", /branch and commit cannot go together/);
    await faulty.shows("no-program", "Stalled=True SourceUnavailable", /Program faulty\/absent does not exist/);
    await faulty.shows("hen", "Stalled=True SpecInvalid", /cycle: hen -> egg -> hen/);
    await faulty.shows("lonely", "Reconciling=True PrerequisiteNotSatisfied", /absent does not exist/);
    const failed = await faulty.shows("fails", "Stalled=True UpdateFailed", /\[secret\]/);
    assert.deepEqual(conditionsOf(failed), ["Ready=False NotReadyStalled", "Stalled=True UpdateFailed"]);
    assert.deepEqual([failed.status.lastUpdate.state, failed.status.lastUpdate.failures], ["failed", 2]);
    assert.ok(!JSON.stringify(failed.status).includes(CANARY));
    const gauges = async () =>
      (await agent.metrics())
        .split("\n")
        .filter((line) => /name="(fails|lonely)"/.test(line))
        .sort();
    await soon(async () =>
      assert.deepEqual(await gauges(), [
        'stacks_failing{namespace="faulty",name="fails"} 1',
        'stacks_failing{namespace="faulty",name="lonely"} 0',
        'stacks_reconciling{namespace="faulty",name="fails"} 0',
        'stacks_reconciling{namespace="faulty",name="lonely"} 1',
      ]),
    );
    await faulty.kubectl("delete stacks --all --timeout=3m");
    await soon(async () =>
      assert.deepEqual(
        (await gauges()).map((line) => line.at(-1)),
        ["0", "0", "0", "0"],
      ),
    );
  });

  it("runs prerequisites first, again if they are too old, and destroys them last", async () => {
    const order = await namespace("order");
    const common = { programRef: { name: "order" }, destroyOnFinalize: true, secretsProvider };
    await order.apply(
      program("order", {}),
      stack("app", { ...common, stack: "app", prerequisites: [{ name: "base" }] }),
    );
    await order.shows("app", "Reconciling=True PrerequisiteNotSatisfied");
    await order.apply(stack("base", { ...common, stack: "base" }));
    await order.ready("app");
    const before = (await order.ready("base")).status.lastUpdate.name;

    await order.patch("app", {
      spec: { prerequisites: [{ name: "base", requirement: { succeededWithinDuration: "1ms" } }] },
    });
    await order.ready("app");
    assert.equal((await order.ready("base")).status.lastUpdate.reconcileRequest, `after-${before}`);

    await order.remove("base");
    await order.shows("base", "Reconciling=True PrerequisiteNotSatisfied", /Still a prerequisite of app/);
    await order.remove("app");
    await order.gone("base");
    const started = [...bench.logs().matchAll(/"stack":"order\.(\w+)".*"operation":"(\w+)".*"run started"/g)];
    assert.deepEqual(
      started.map(([, name, operation]) => `${operation} ${name}`),
      ["up base", "up app", "up base", "up app", "destroy app", "destroy base"],
    );
  });

  it("lets a namespace be deleted, and says so if that takes what a destroy needs", async () => {
    const doomed = await namespace("doomed");
    const common = { programRef: { name: "doomed" }, destroyOnFinalize: true, secretsProvider };
    await doomed.apply(
      secret("cloud", { key: CANARY }),
      program("doomed", {}),
      stack("plain", { ...common, stack: "plain", envSecrets: ["cloud"] }),
      stack("look", { ...common, stack: "look", preview: true }),
      stack("needy", { ...common, stack: "needy" }),
    );
    assert.equal((await doomed.ready("look")).status.lastUpdate.type, "preview");
    await Promise.all(["plain", "needy"].map(doomed.ready));
    await doomed.patch("needy", { spec: { envSecrets: ["never-read"] } });
    await doomed.shows("needy", "Reconciling=True RetryingAfterFailure", /never-read does not exist/);

    await kubectl("delete namespace doomed --wait=false");
    await doomed.shows("needy", "Stalled=True NamespaceTerminating");
    await doomed.patch("needy", { spec: { destroyOnFinalize: false } });
    await Promise.all(["plain", "look", "needy"].map(doomed.gone));
    assert.deepEqual(
      ["plain", "look", "needy"].map((name) => runsOf(`doomed.${name}`)),
      [["up", "destroy"], ["preview"], ["up"]],
    );
  });

  it("the example creates a Stack at the commit in its config", async () => {
    const example = await namespace("example");
    const repository = new TestRepository(path.join(dir, "released"));
    const { commit } = repository.commit({ "Pulumi.yaml": project("released", { outputs: { version: 1 } }) });
    repository.commit({ "Pulumi.yaml": project("released", { outputs: { version: 2 } }) });
    const folder = path.join(dir, "example");
    await cp(path.join(packageRoot, "examples", "stack-object"), folder, { recursive: true });
    const env = { PULUMI_BACKEND_URL: await fileBackend("example-state"), PULUMI_CONFIG_PASSPHRASE: "example" };
    await bench.pulumi(folder, "stack init dev", env);
    await bench.pulumi(
      folder,
      `up --yes --skip-preview -c repo=${repository.url} -c commit=${commit} -c namespace=example`,
      env,
    );
    const { status } = await example.read("app-dev");
    assert.deepEqual([status?.lastUpdate?.lastSuccessfulCommit, status?.outputs], [commit, { version: 1 }]);
  });
});

describe("while the agent is away", () => {
  let away: Awaited<ReturnType<typeof namespace>>;
  let objects: string[];

  it("Stacks are removed by force, and the operator leaves some behind (simulated: plain Pulumi, and its status)", async () => {
    away = await namespace("away");
    const common = { programRef: { name: "away" }, destroyOnFinalize: true };
    await away.apply(
      program("away", { configuration: { word: { type: "String", default: "" } }, outputs: { word: "${word}" } }),
      stack("forced", { ...common, stack: "forced" }),
      stack("volume", { ...common, stack: "volume" }),
      stack("shared", { ...common, stack: "shared", backend: await fileBackend("shared"), secrets: { word: CANARY } }),
    );
    const repository = new TestRepository(path.join(dir, "legacy"));
    const { commit } = repository.commit({ "Pulumi.yaml": project("legacy", { resources: configMapIn("away") }) });
    const backend = await fileBackend("legacy-state");
    const env = { PULUMI_BACKEND_URL: backend, PULUMI_CONFIG_PASSPHRASE: `${CANARY}-passphrase` };
    const deploy = async (name: string) => {
      await bench.pulumi(repository.folder, `stack init ${name} --no-select`, env);
      await bench.pulumi(repository.folder, `up --yes --skip-preview --stack ${name}`, env);
    };
    await Promise.all([deploy("kept"), deploy("ending"), ...["forced", "volume", "shared"].map(away.ready)]);
    objects = names(await away.list("configmaps"));
    await agent.end(0);

    await away.remove("forced");
    await away.patch("forced", { metadata: { finalizers: null } });
    const spec = {
      projectRepo: repository.url,
      commit,
      serviceAccountName: "deployer",
      envRefs: { PULUMI_CONFIG_PASSPHRASE: secretRef("legacy", "passphrase") },
      destroyOnFinalize: true,
    };
    await away.apply(
      secret("legacy", { passphrase: env.PULUMI_CONFIG_PASSPHRASE }),
      // Its backend came from the pod's template.
      stack("kept", { ...spec, stack: "kept" }),
      stack("ending", { ...spec, stack: "ending", backend, projectRepo: `${repository.url}-deleted` }),
    );
    for (const name of ["kept", "ending"]) {
      const lastUpdate = {
        generation: 1,
        name: `${name}-19a`,
        type: "up",
        state: "succeeded",
        lastSuccessfulCommit: commit,
      };
      await away.patch(name, { metadata: { finalizers: ["finalizer.stack.pulumi.com"] } });
      await away.patch(name, { status: { lastUpdate, projectInfo: { name: "legacy", runtime: "yaml" } } }, "/status");
    }
    await away.remove("ending");

    // It would wait an hour for the Lease, were that not its own.
    await kubectl([
      "patch",
      "lease/stackfleet-agent",
      "-n",
      "stackfleet",
      "-p",
      '{"spec":{"leaseDurationSeconds":3600}}',
    ]);
    agent = await startFirstAgent();
    await away.shows("kept", "Stalled=True WorkspaceFailed", /StateMissing/);
    await away.patch("kept", { spec: { backend } });
  });

  it("the operator's Stacks are taken over, with nothing created again, or destroyed with their source gone", async () => {
    assert.match((await away.ready("kept")).status.lastUpdate.message!, /succeeded \(2 same\)/);
    await away.gone("ending");
    const left = names(await away.list("configmaps"));
    assert.deepEqual([objects.length, left.length, objects.includes(left[0]!)], [2, 1, true]);
  });

  it("a Stack that was removed by force is not destroyed, and the others do not run again", async () => {
    assert.deepEqual(
      ["forced", "volume", "shared"].map((name) => runsOf(`away.${name}`)),
      [["up"], ["up"], ["up"]],
    );
    await away.apply(stack("forced", { stack: "forced", programRef: { name: "away" } }));
    assert.match((await away.ready("forced")).status.lastUpdate.message!, /succeeded \(1 same\)/);
  });

  it("the API server is killed, and the agent goes on when it is back", async () => {
    await bench.cluster.killApiServer();
    await bench.cluster.startApiServer();
    await soon(() => away.request("shared", "after-restart"));
    assert.equal((await away.ready("shared")).status.lastUpdate.reconcileRequest, "after-restart");
  });

  it("a second agent stands by, and takes over its own namespaces when the first stops", async () => {
    const second = await bench.startAgent("second", { WATCH_NAMESPACE: "away, shop", STACKFLEET_LEASE_SECONDS: "20" });
    await soon(() => assert.match(second.log(), /"standing":"following"/));
    await away.request("shared", "beside-a-standby");
    await away.ready("shared");
    assert.match(await agent.metrics(), /^stackfleet_agent_leading 1$/m);
    assert.match(await second.metrics(), /^stackfleet_agent_leading 0$/m);
    assert.doesNotMatch(second.log(), /run started/);
    assert.ok(!(await agent.metrics()).includes(CANARY));

    assert.equal(await agent.end(35_000), 0);
    agent = second;
    await away.request("shared", "on-a-new-disk");
    // Only the passphrase from the Secret opens this state.
    const { status } = await away.ready("shared");
    assert.deepEqual(
      [status.lastUpdate.message, status.outputs],
      ["The update succeeded (1 same).", { word: "[secret]" }],
    );
    await away.shows("volume", "Stalled=True WorkspaceFailed", /StateMissing/);
    assert.match(await second.metrics(), /^stacks_active 4\n(.*\n)*programs_active 1$/m);
  });

  it("an agent that loses the Lease serves nothing until it has it back", async () => {
    const hold = (holderIdentity: string) => {
      const spec = JSON.stringify({ spec: { holderIdentity, leaseDurationSeconds: 3600 } });
      return kubectl(["patch", "lease/stackfleet-agent", "-n", "stackfleet", "-p", spec]);
    };
    await hold("another");
    await soon(async () =>
      assert.match(await agent.metrics(), /^stackfleet_agent_leading 0\n(.*\n)*stacks_active 0$/m),
    );
    const runs = runsOf("away.shared").length;
    await away.request("shared", "while-following");
    await hold("");
    await away.ready("shared");
    const sinceFollowing = agent.log().slice(agent.log().lastIndexOf('"standing":"following"'));
    assert.doesNotMatch(sinceFollowing.split('"standing":"leading"')[0]!, /run started/);
    assert.equal(runsOf("away.shared").length, runs + 1);
  });
});

it("the canary is in no status, event, metric or log", async () => {
  const { items } = JSON.parse(await kubectl("get stacks,programs -A -o json")) as { items: { status: object }[] };
  const places = {
    statuses: JSON.stringify(items.map(({ status }) => status)),
    events: await kubectl("get events -A -o json"),
    metrics: await agent.metrics(),
    logs: bench.logs(),
  };
  assert.match(places.events, /StackUpdateFailure/);
  for (const [place, text] of Object.entries(places)) assert.ok(!text.includes(CANARY), place);
});
