// ObjectPatch and ObjectApply on a real API server: mostly through the plugin's gRPC interface, and also under real Pulumi.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, it } from "node:test";
import { execa } from "execa";
import empty from "google-protobuf/google/protobuf/empty_pb.js";
import { inheritedVariables, pulumiVariables } from "../../lab/variables.ts";
import { KubeClient, KubeError } from "../../lib/kube/client.ts";
import { findKind, objectPath } from "../../lib/kube/discovery.ts";
import { kubeconfigText, loadKubeconfig, type Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import { fieldAt, pathText, type Field } from "../../lib/model/fields.ts";
import { valueAt, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { launcherOf } from "../../lib/platform/installation.ts";
import { ensureTools, pathWith } from "../../lib/tools/tools.ts";
import { placeOf } from "../../provider/cluster/ledger.ts";
import { isSecret, secret, UNKNOWN } from "../../provider/plugin/values.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { eventually } from "../support/poll.ts";
import { TestPlugin } from "../support/provider.ts";
import { startCluster, type TestCluster } from "../support/services.ts";

const folder = await makeTemporaryFolder("provider");
const namespace = "default";
let cluster: TestCluster | undefined, admin: Kubeconfig, kube: KubeClient;
/** The second is for tests that configure it, or cancel it. */
let plugin: TestPlugin, spare: TestPlugin;
const stops: (() => Promise<void>)[] = [];

before(async () => {
  cluster = await startCluster();
  admin = await loadKubeconfig(cluster.kubeconfig);
  kube = new KubeClient(admin);
  const start = async () => {
    const started = await TestPlugin.start(cluster!.kubeconfig);
    stops.push(started.stop);
    return started;
  };
  [plugin, spare] = await Promise.all([start(), start()]);
});
after(stopper(folder, () => Promise.all([...stops.map((stop) => stop()), cluster?.stop()])));

/** Without what changes with every write, or is a controller's. */
function essenceOf({ status, metadata, ...rest }: JsonObject) {
  const { resourceVersion, generation, managedFields, annotations, ...kept } = metadata as JsonObject;
  const { "deployment.kubernetes.io/revision": revision, ...others } = (annotations ?? {}) as JsonObject;
  return { ...rest, metadata: { ...kept, annotations: others } };
}

async function handle(target: ObjectRef) {
  const url = objectPath(target, await eventually(async () => (await findKind(kube, target)) ?? assert.fail()));
  const read = () => kube.request<JsonObject>("GET", url);
  const hasRecords = async () => (await kube.getIfPresent(placeOf({ ref: target }).path)) !== undefined;
  const { apiVersion, kind, name } = target;
  let original: JsonObject;
  return {
    target,
    url,
    read,
    hasRecords,
    at: async (...steps: (string | number)[]) => valueAt(await read(), steps),
    exists: async () => (await kube.getIfPresent(url)) !== undefined,
    remove: () => kube.request("DELETE", url),
    async create(body: object) {
      const metadata = { name, ...(body as { metadata?: object }).metadata };
      const collection = `${url.replace(/\/[^/]+$/, "")}?fieldManager=owner`;
      original = await kube.request("POST", collection, { body: { apiVersion, kind, ...body, metadata } });
      return this;
    },
    /** As someone else. */
    change: (body: object, type = "merge", query = "") =>
      kube.request<JsonObject>("PATCH", `${url}?fieldManager=other${query}`, {
        body,
        contentType: `application/${type}-patch+json`,
      }),
    async assertRestored() {
      assert.deepEqual(essenceOf(await read()), essenceOf(original));
      assert.doesNotMatch(JSON.stringify(await this.at("metadata")), /stackfleet/);
      assert.equal(await hasRecords(), false);
    },
  };
}

const ref = (kind: string, name: string, apiVersion = "v1") => ({ apiVersion, kind, namespace, name });
const make = async (target: ObjectRef, body: object) => (await handle(target)).create(body);
const configMap = (name: string, data: object = { a: "1", b: "2" }) => make(ref("ConfigMap", name), { data });
const inPod = (spec: object) => ({ spec: { template: { spec } } });
const web = (fields: object) => inPod({ containers: [{ name: "web", ...fields }] });
const CONTAINERS = ["spec", "template", "spec", "containers"];
const deploymentSpec = (name: string, replicas = 0) => ({
  replicas,
  selector: { matchLabels: { app: name } },
  template: {
    metadata: { labels: { app: name } },
    spec: {
      containers: [
        {
          name: "web",
          image: "web:1",
          args: ["--one"],
          env: ["A", "B", "C"].map((variable) => ({ name: variable, value: variable.toLowerCase() })),
          ports: ["UDP", "TCP"].map((protocol) => ({ containerPort: 53, protocol, name: protocol.toLowerCase() })),
        },
        { name: "log", image: "log:1" },
      ],
    },
  },
});
const deployment = (name: string, replicas?: number) =>
  make(ref("Deployment", name, "apps/v1"), { spec: deploymentSpec(name, replicas) });
const manifestOf = ({ apiVersion, kind, ...metadata }: ObjectRef, body: object) => ({
  apiVersion,
  kind,
  metadata,
  ...body,
});

describe("the provider", { concurrency: true }, () => {
  describe("a patch", { concurrency: 2 }, () => {
    const strategic: Record<string, object> = {
      "an image": web({ image: "web:2" }),
      "a value that is there already": web({ image: "web:1" }),
      "items that are added, changed and deleted": web({
        env: [
          { name: "N", value: "n" },
          { name: "A", value: "x" },
          { name: "B", $patch: "delete" },
        ],
      }),
      "a list's order": web({ "$setElementOrder/env": [{ name: "C" }, { name: "A" }, { name: "B" }] }),
      "a list that is replaced": web({ env: [{ $patch: "replace" }, { name: "Z", value: "z" }] }),
      "an atomic list": web({ args: ["--two", "--three"] }),
      "a removal": web({ args: null, ports: null }),
      "a container that gets defaults": inPod({
        containers: [{ name: "side", image: "side:1", ports: [{ containerPort: 80 }] }],
      }),
      "parents that were absent": inPod({ nodeSelector: { disk: "ssd" }, volumes: [{ name: "tmp", emptyDir: {} }] }),
      "a field that the server copies": inPod({ serviceAccountName: "robot" }),
      "a union": { spec: { strategy: { $retainKeys: ["type"], type: "Recreate" } } },
      "a quantity that the server rewrites": web({ resources: { limits: { cpu: 0.5, memory: "1024Mi" } } }),
      "a set": { metadata: { finalizers: ["example.com/hold"], labels: { "a.b/c": "d" } } },
    };
    for (const [index, [what, patch]] of Object.entries(strategic).entries()) {
      it(`merges as the API server does, and is undone: ${what}`, async () => {
        const object = await deployment(`strategic-${index}`);
        const expected = await object.change(patch, "strategic-merge", "&dryRun=All");
        const inputs = { target: object.target, patch, skipAwait: true };
        const resource = await plugin.patch(what).up(inputs);
        assert.deepEqual(essenceOf(await object.read()), essenceOf(expected));
        await resource.refresh();
        assert.equal(await resource.diff(inputs), "same");
        await resource.up(inputs);
        assert.deepEqual(essenceOf(await object.read()), essenceOf(expected));
        await resource.destroy();
        await object.assertRestored();
      });
    }

    it("tells ports of one number apart", async () => {
      const object = await deployment("ports");
      const patch = web({ ports: [{ containerPort: 53, protocol: "TCP", name: "dns" }] });
      const resource = await plugin.patch("ports").up({ target: object.target, patch });
      assert.deepEqual(await object.at(...CONTAINERS, 0, "ports"), [
        { containerPort: 53, protocol: "UDP", name: "udp" },
        { containerPort: 53, protocol: "TCP", name: "dns" },
      ]);
      await resource.destroy();
      await object.assertRestored();
    });

    it("applies a JSON patch once, however often it is updated", async () => {
      const object = await deployment("json");
      const at = `/${CONTAINERS.join("/")}/0`;
      const inputs = (arg: string) => ({
        target: object.target,
        skipAwait: true,
        patch: `
          - { op: test, path: ${at}/image, value: "web:1" }
          - { op: replace, path: ${at}/image, value: "web:2" }
          - { op: add, path: ${at}/args/-, value: ${arg} }
          - { op: remove, path: ${at}/env/0 }`,
      });
      const resource = plugin.patch("json");
      for (const arg of ["--two", "--two", "--three"]) await resource.up(inputs(arg));
      assert.deepEqual(await object.at(...CONTAINERS, 0, "args"), ["--one", "--three"]);
      assert.equal(await object.at(...CONTAINERS, 0, "env", 0, "name"), "B");
      const missing = { target: object.target, patch: [{ op: "remove", path: "/spec/paused" }] };
      await assert.rejects(resource.up(missing), /"remove" at \/spec\/paused fails: there is no/);
      await resource.destroy();
      await object.assertRestored();
    });

    it("restores a dropped field on update, and keeps the first value of the rest", async () => {
      const object = await deployment("dropped");
      const { target } = object;
      const patch = inPod({ serviceAccountName: "robot", containers: [{ name: "web", image: "web:2" }] });
      const resource = await plugin.patch("dropped").up({ target, patch });
      await resource.up({ target, patch: web({ image: "web:3" }) });
      assert.equal(await object.at("spec", "template", "spec", "serviceAccountName"), undefined);
      const fields = (resource.outputs.fields as unknown as Field[]).map((field) => [
        pathText(field.path),
        field.value,
      ]);
      assert.deepEqual(fields, [["spec.template.spec.containers[name=web].image", "web:3"]]);
      await resource.destroy();
      await object.assertRestored();
    });

    it("keeps what others have done since, and reports what it leaves alone", async () => {
      const object = await deployment("others");
      const patch = web({
        image: "web:2",
        env: [
          { name: "B", value: "ours" },
          { name: "N", value: "n" },
        ],
      });
      const resource = await plugin.patch("others").up({ target: object.target, patch });
      await object.change(web({ image: "web:9", env: [{ name: "X", value: "x" }] }), "strategic-merge");
      await resource.destroy();
      assert.equal(await object.at(...CONTAINERS, 0, "image"), "web:9");
      const env = ["X", "A", "B", "C"].map((name) => ({ name, value: name.toLowerCase() }));
      assert.deepEqual(await object.at(...CONTAINERS, 0, "env"), env);
      assert.match(resource.said, /are not restored: spec\.template\.spec\.containers\[name=web\]\.image\.$/m);
    });

    it("undoes what the server allocated", async () => {
      const object = await make(ref("Service", "node-port"), { spec: { ports: [{ port: 80 }] } });
      const inputs = { target: object.target, patch: { spec: { type: "NodePort" } } };
      const resource = await plugin.patch("node-port").up(inputs);
      const port = await object.at("spec", "ports", 0, "nodePort");
      await resource.up(inputs);
      assert.equal(await object.at("spec", "ports", 0, "nodePort"), port);
      await resource.destroy();
      await object.assertRestored();
    });

    it("changes an object that has no namespace", async () => {
      const object = await make({ apiVersion: "v1", kind: "Namespace", name: "labelled" }, {});
      const inputs = { target: { ...object.target, namespace }, patch: { metadata: { labels: { tier: "gold" } } } };
      const resource = await plugin.patch("labelled").up(inputs);
      assert.deepEqual(resource.outputs.target, object.target);
      assert.equal(await object.hasRecords(), true);
      assert.equal(await resource.diff(inputs), "same");
      await resource.destroy();
      await object.assertRestored();
    });

    it("shows the real diff in a preview, and writes nothing", async () => {
      const object = await configMap("previewed", { a: "1", file: "one\ntwo\nthree\n" });
      const { target } = object;
      const resource = plugin.patch("previewed");
      await resource.preview({ target, patch: { data: { a: "2", b: "3", file: "one\n2\nthree\n" } } });
      const lines = ['data.a: "1" => "2"', "data.file:", "  - two", "  + 2", 'data.b: (absent) => "3"'];
      assert.equal(resource.said, ["ConfigMap default/previewed will change:", ...lines].join("\n  "));
      await assert.rejects(plugin.patch("rival").preview({ target, patch: { data: { b: "4" } } }), /Two resources/);
      for (const unknown of [
        { patch: { data: { a: UNKNOWN } } },
        { patch: UNKNOWN },
        { target: { ...target, name: UNKNOWN } },
      ]) {
        assert.equal((await resource.preview({ target, patch: {}, ...unknown })).fields, UNKNOWN);
      }
      assert.equal((await resource.preview({ target: ref("ConfigMap", "later"), patch: {} })).uid, UNKNOWN);
      await object.assertRestored();
    });

    it("refuses what the API server would drop or cannot take, and leaves nothing", async () => {
      const object = await deployment("refused");
      const mistakes: [object, RegExp][] = [
        [
          { spec: { replica: 2 } },
          /Cannot patch Deployment default\/refused: strict decoding error: unknown field "spec.replica"\.$/,
        ],
        [{ spec: { replicas: -1 } }, /spec.replicas: Invalid value: -1/],
        [{ status: { replicas: 7 } }, /Only its controller writes the status/],
        [{ metadata: { name: "other" } }, /another metadata.name than its target/],
        [inPod({ containers: [{ image: "web:2" }] }), /lacks "name"/],
      ];
      for (const [patch, message] of mistakes) {
        const resource = plugin.patch("refused");
        await assert.rejects(resource.up({ target: object.target, patch }), message);
        assert.equal(resource.id, "");
      }
      await object.assertRestored();
    });

    it("waits for its target, for a bounded time, and never creates it", async () => {
      const object = await handle(ref("ServiceAccount", "late"));
      const inputs = { target: object.target, patch: { imagePullSecrets: [{ name: "registry" }] } };
      const resource = plugin.patch("late");
      await assert.rejects(resource.up({ ...inputs, targetTimeout: "0s" }), /late does not exist. A patch never/);
      assert.equal(await object.exists(), false);
      const waiting = resource.up(inputs);
      await eventually(() => assert.match(resource.said, /Waiting: ServiceAccount default\/late does not exist/));
      await object.create({});
      await waiting;
      await object.change({ imagePullSecrets: [{ name: "theirs" }, { name: "registry" }] });
      await resource.destroy();
      assert.deepEqual(await object.at("imagePullSecrets"), [{ name: "theirs" }]);
    });

    it("does not touch a target that is gone or was recreated", async () => {
      const object = await configMap("recreated");
      const { target } = object;
      const [first, second, third, fourth] = await Promise.all(
        ["a", "b", "c", "d"].map((key) =>
          plugin.patch(`recreated-${key}`).up({ target, patch: { data: { [key]: "ours" } } }),
        ),
      );
      await object.remove();
      await first!.destroy();
      assert.equal(await object.exists(), false);
      await object.create({ data: { b: "ours", d: "new" } });
      await second!.destroy();
      await third!.refresh();
      assert.equal(third!.id, "");
      await fourth!.up(fourth!.inputs);
      assert.deepEqual(await object.at("data"), { b: "ours", d: "ours" });
      await fourth!.destroy();
      await object.assertRestored();
    });

    it("reads drift in a refresh and repairs it, unless it is ignored", async () => {
      const object = await configMap("drifted");
      const inputs = { target: object.target, patch: { data: { a: "ours", b: "ours" } } };
      const resource = await plugin.patch("drifted").up(inputs);
      resource.ignoreChanges = ["patch.data.b"];
      await object.change({ data: { b: "theirs" } });
      await resource.refresh();
      assert.equal(await resource.diff(inputs), "same");
      await object.change({ data: { a: null } });
      await resource.refresh();
      assert.deepEqual(resource.outputs.drift, { "data.a": null, "data.b": "theirs" });
      assert.equal(await resource.diff(inputs), "update");
      await resource.up(inputs);
      assert.deepEqual(await object.at("data"), { a: "ours", b: "theirs" });
      resource.ignoreChanges = [];
      await resource.up(inputs);
      await resource.destroy();
      await object.assertRestored();
    });

    it("keeps a Secret's values secret", async () => {
      const object = await make(ref("Secret", "credentials"), {
        stringData: { password: "old-value", other: "unrelated" },
      });
      const { target } = object;
      const inputs = { target, patch: { stringData: { password: "new-value" } } };
      const resource = plugin.patch("credentials");
      await resource.preview(inputs);
      assert.match(resource.said, /data.password: \[secret\] => \[secret\]/);
      await resource.up(inputs);
      assert.equal(await object.at("data", "password"), btoa("new-value"));
      await object.change({ stringData: { password: "their-value" } });
      await resource.refresh();
      const errors = await Promise.all(
        [
          { data: { password: "new-value" } },
          { stringData: { "a b": "new-value" } },
          { type: "new-value" },
          { date: 1 },
        ].map((patch) => resource.up({ target, patch }).then(() => assert.fail(), String)),
      );
      const shown = JSON.stringify([resource, resource.said, errors], (_, value: JsonObject) =>
        isSecret(value) ? "" : value,
      );
      assert.match(shown, /"data.password":""/);
      for (const value of ["old-value", "new-value", "their-value", "unrelated"]) {
        assert.ok(!shown.includes(value) && !shown.includes(btoa(value)), shown);
      }
      await resource.up(inputs);
      await resource.destroy();
      await object.assertRestored();
    });

    it("keeps a secret input secret, also once it has been dropped", async () => {
      const object = await configMap("token");
      const { target } = object;
      const resource = await plugin.patch("token").up({ target, patch: { data: { a: secret("hunter2") } } });
      assert.deepEqual(resource.outputs.fields, [{ path: ["data", "a"], value: secret("hunter2") }]);
      const label = { metadata: { labels: { a: secret("hunter2!") } } };
      await assert.rejects(resource.up({ target, patch: label }), /Invalid value: \[secret\]: a valid label/);
      await resource.preview({ target, patch: { data: { b: "3" } } });
      assert.match(resource.said, /data.a: \[secret\] =>/);
    });

    it("stays in the state when its wait fails, until an update gets through", async () => {
      const object = await configMap("unready");
      const inputs = { target: object.target, patch: { data: { a: "ours" } }, waitFor: "jsonpath={.data.done}" };
      const resource = plugin.patch("unready");
      resource.customTimeoutSeconds = 0.2;
      await assert.rejects(resource.up(inputs), /is not ready after 0s: it has no .data.done yet/);
      await resource.refresh();
      assert.equal(await resource.diff(inputs), "update");
      await object.change({ data: { done: "yes" } });
      await resource.up(inputs);
      assert.equal(await resource.diff(inputs), "same");
      await object.change({ data: { done: null } });
      await resource.destroy();
      await object.assertRestored();
    });

    it("ends only when the workload has rolled out", async () => {
      const object = await deployment("rolled", 1);
      await plugin.patch("rolled").up({ target: object.target, patch: { spec: { replicas: 2 } }, timeout: "1m" });
      assert.equal(await object.at("status", "availableReplicas"), 2);
    });
  });

  describe("the record", { concurrency: 2 }, () => {
    it("refuses a second patch on a field, naming both, also in a race", async () => {
      const object = await configMap("contested");
      const rivals = [plugin.patch("first"), spare.patch("second")];
      const results = await Promise.allSettled(
        rivals.map((one) => one.up({ target: object.target, patch: { data: { a: one.urn } } })),
      );
      const [winner, loser] = results[0]!.status === "fulfilled" ? rivals : rivals.toReversed();
      const reasons = results.flatMap((result) => (result.status === "rejected" ? String(result.reason) : []));
      assert.equal(reasons.length, 1);
      assert.ok(
        reasons[0]!.includes(`data.a of ConfigMap default/contested:\n  ${winner!.urn}\n  ${loser!.urn}\n`),
        reasons[0],
      );
      await assert.rejects(loser!.up({ target: object.target, patch: { data: null } }), /Two resources change data /);
      await winner!.destroy();
      await object.assertRestored();
    });

    it("lets patches on other fields come and go at once", async () => {
      const object = await configMap("shared");
      const all = await Promise.all(
        [0, 1, 2, 3, 4, 5].map((n) =>
          (n % 2 ? plugin : spare)
            .patch(`shared-${n}`)
            .up({ target: object.target, patch: { metadata: { labels: { [n]: "x" } } } }),
        ),
      );
      assert.equal(Object.keys((await object.at("metadata", "labels"))!).length, 6);
      await Promise.all(all.map((one) => one.destroy()));
      await object.assertRestored();
    });

    it("leaves no manager behind when two patches add to one list", async () => {
      const object = await make(ref("ServiceAccount", "pulling"), { imagePullSecrets: [{ name: "theirs" }] });
      const add = (name: string) =>
        plugin
          .patch(name)
          .up({ target: object.target, patch: [{ op: "add", path: "/imagePullSecrets/-", value: { name } }] });
      const [first, second] = [await add("one"), await add("two")];
      await first.destroy();
      assert.deepEqual(await object.at("imagePullSecrets"), [{ name: "theirs" }, { name: "two" }]);
      await second.destroy();
      await object.assertRestored();
    });

    it("lets each customer add its own subject to one binding", async () => {
      const subject = (home: string) => ({ kind: "ServiceAccount", name: "app", namespace: home });
      const object = await make(ref("RoleBinding", "customers", "rbac.authorization.k8s.io/v1"), {
        roleRef: { kind: "Role", name: "none" },
        subjects: [subject("own")],
      });
      const add = (home: string) =>
        plugin
          .patch(home)
          .up({ target: object.target, patch: [{ op: "add", path: "/subjects/-", value: subject(home) }] });
      const [first, second] = [await add("acme"), await add("globex")];
      await first.destroy();
      assert.deepEqual(await object.at("subjects"), ["own", "globex"].map(subject));
      await second.destroy();
      await object.assertRestored();
    });

    it("is found again after a crash before the checkpoint", async () => {
      const object = await configMap("crashed");
      await plugin.patch("crashed").up({ target: object.target, patch: { data: { a: "ours", b: "ours" } } });
      const again = await spare.patch("crashed").up({ target: object.target, patch: { data: { a: "again" } } });
      assert.deepEqual(await object.at("data"), { a: "again", b: "2" });
      await again.destroy();
      await object.assertRestored();
    });

    it("tells a refresh of an update that crashed before the checkpoint, so that going back undoes it", async () => {
      const object = await configMap("ahead");
      const inputs = { target: object.target, patch: { data: { a: "ours" } } };
      const resource = await plugin.patch("ahead").up(inputs);
      const checkpoint = { inputs: resource.inputs, outputs: resource.outputs };
      await resource.up({ ...inputs, patch: { data: { a: "ours", b: "ours" } } });
      await Object.assign(resource, checkpoint).refresh();
      assert.equal(await resource.diff(inputs), "update");
      await resource.up(inputs);
      assert.deepEqual(await object.at("data"), { a: "ours", b: "2" });
    });

    it("follows a rename and a replacement", async () => {
      const object = await configMap("renamed");
      const { target } = object;
      const inputs = { target, patch: { data: { a: "ours" } } };
      const old = await plugin.patch("old-name").up(inputs);
      await assert.rejects(plugin.patch("new-name").up(inputs), /give that an alias/);
      old.urn = plugin.patch("new-name").urn;
      assert.equal(await old.diff(inputs), "update");
      await old.up(inputs);
      const replacement = await plugin.patch("new-name").up(inputs);
      await old.destroy();
      assert.equal(await object.at("data", "a"), "ours");
      const diffFor = (change: object) => replacement.diff({ ...inputs, target: { ...target, ...change } });
      for (const change of [{ name: "other" }, { name: UNKNOWN }, { namespace: "other" }, { kind: "Secret" }]) {
        assert.equal(await diffFor(change), "replace");
      }
      assert.equal(await diffFor({ apiVersion: "v2" }), "delete, then create");
      assert.equal(await diffFor({ namespace: undefined }), "update");
      await replacement.destroy();
      await object.assertRestored();
    });

    it("has a copy in the state, for when its Secret is lost", async () => {
      const object = await configMap("lost");
      const resource = await plugin.patch("lost").up({ target: object.target, patch: { data: { a: "ours" } } });
      const lose = () => kube.request("DELETE", placeOf({ ref: object.target }).path);
      await lose();
      await resource.up({ target: object.target, patch: { data: { a: "again", b: null } } });
      await lose();
      await resource.destroy();
      await object.assertRestored();
    });
  });

  describe("an apply", { concurrency: 2 }, () => {
    it("creates an object from raw JSON, and deletes it", async () => {
      const object = await handle(ref("NetworkPolicy", "policy", "networking.k8s.io/v1"));
      const ingress = [{ from: [{ podSelector: { matchLabels: { app: "web" } } }] }];
      const manifest = manifestOf({ ...object.target, namespace: undefined }, { spec: { podSelector: {}, ingress } });
      assert.equal((await plugin.apply("policy").preview({ manifest })).created, true);
      assert.equal(await object.exists(), false);
      await plugin.apply("policy").up({ manifest });
      // The first one's checkpoint was lost.
      const resource = await plugin.apply("policy").up({ manifest });
      assert.deepEqual(await object.at("spec", "ingress"), ingress);
      assert.deepEqual([resource.outputs.created, resource.outputs.target], [true, object.target]);
      await resource.destroy();
      assert.deepEqual([await object.exists(), await object.hasRecords()], [false, false]);
    });

    it("drops fields on update, and keeps those of others", async () => {
      const object = await handle(ref("Deployment", "applied", "apps/v1"));
      const spec = deploymentSpec("applied");
      const resource = await plugin
        .apply("applied")
        .up({ manifest: manifestOf(object.target, { spec: { ...spec, minReadySeconds: 1 } }) });
      const patch = await plugin
        .patch("on-applied")
        .up({ target: object.target, patch: web({ env: [{ name: "X", value: "x" }] }) });
      await resource.up({ manifest: manifestOf(object.target, { spec }) });
      assert.equal(await object.at("spec", "minReadySeconds"), undefined);
      assert.equal(await object.at(...CONTAINERS, 0, "env", 0, "name"), "X");
      await patch.destroy();
      assert.deepEqual(await object.at(...CONTAINERS, 0, "env"), spec.template.spec.containers[0]!.env);
      await resource.destroy();
    });

    it("keeps what the server generated, and says how to change what is immutable", async () => {
      const target = ref("Job", "job", "batch/v1");
      const job = (image: string, more: object) => ({
        manifest: manifestOf(target, {
          spec: {
            suspend: true,
            ...more,
            ...inPod({ restartPolicy: "Never", containers: [{ name: "job", image }] }).spec,
          },
        }),
        skipAwait: true,
      });
      const resource = await plugin.apply("job").up(job("job:1", { backoffLimit: 1 }));
      await resource.up(job("job:1", {}));
      assert.equal(await (await handle(target)).at("spec", "backoffLimit"), 6);
      await assert.rejects(resource.up(job("job:2", {})), /immutable.*deleteBeforeReplace/s);
      await assert.rejects(resource.preview(job("job:2", {})), /immutable/);
      const replacement = plugin.apply("job");
      assert.equal((await replacement.preview(job("job:2", {}))).uid, UNKNOWN);
      await assert.rejects(replacement.preview(job("job:2", { backoffLimit: -1 })), /backoffLimit: Invalid value/);
      await resource.destroy();
    });

    it("takes over an object, also from its saved form, and restores it", async () => {
      const object = await configMap("taken");
      const manifest = JSON.stringify({ ...(await object.read()), data: { a: "ours", c: "3" } }, null, "\t");
      const resource = await plugin.apply("taken").up({ manifest });
      assert.deepEqual([resource.outputs.created, await object.at("data")], [false, { a: "ours", b: "2", c: "3" }]);
      await resource.destroy();
      await object.assertRestored();
    });

    it("does not delete what another apply has taken over, as after a rename with no alias", async () => {
      const object = await handle({ apiVersion: "v1", kind: "Namespace", name: "needed" });
      const inputs = { manifest: manifestOf(object.target, {}) };
      const [old, renamed] = [await plugin.apply("needed-1").up(inputs), await plugin.apply("needed-2").up(inputs)];
      await old.destroy();
      assert.ok(old.said.includes(`Namespace needed is not deleted, since ${renamed.urn} has taken it over.`));
      await renamed.destroy();
      assert.deepEqual([await object.at("status", "phase"), await object.hasRecords()], ["Active", false]);
    });

    it("takes a template's blank map or list for nothing, and any other null for a removal", async () => {
      const object = await deployment("blank");
      await object.change({ metadata: { labels: { theirs: "x" } } });
      const manifest = `
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: blank
          labels:
          annotations:
        spec:
          strategy: { type: Recreate, rollingUpdate: null }
          template: { spec: { containers: [{ name: web, env: null }] } }`;
      const resource = await plugin.apply("blank").up({ manifest, skipAwait: true });
      const paths = (resource.outputs.fields as unknown as Field[]).map((field) => pathText(field.path));
      assert.deepEqual(paths.sort(), ["spec.strategy.rollingUpdate", "spec.strategy.type"]);
      assert.deepEqual(await object.at("metadata", "labels"), { theirs: "x" });
    });

    it("waits until what it deletes is gone", async () => {
      const object = await handle(ref("ConfigMap", "held"));
      const resource = await plugin.apply("held").up({ manifest: manifestOf(object.target, {}) });
      await object.change({ metadata: { finalizers: ["example.com/hold"] } });
      resource.customTimeoutSeconds = 0.1;
      await assert.rejects(resource.destroy(), /still being deleted, and has the finalizers example.com\/hold/);
      await object.change({ metadata: { finalizers: null } });
      await resource.destroy();
      assert.equal(await object.hasRecords(), false);
    });

    it("creates a definition, whose objects are patched by plain merge", async () => {
      const openAPIV3Schema = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
      const definition = await plugin.apply("definition").up({
        manifest: manifestOf(
          { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", name: "widgets.example.com" },
          {
            spec: {
              group: "example.com",
              scope: "Namespaced",
              names: { kind: "Widget", plural: "widgets" },
              versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
            },
          },
        ),
      });
      const object = await make(ref("Widget", "widget", "example.com/v1"), { spec: { parts: [{ name: "a" }] } });
      const { target } = object;
      const first = await plugin
        .patch("widget-1")
        .up({ target, patch: { spec: { parts: [{ name: "b" }], more: { x: 1 } } } });
      const second = await plugin.patch("widget-2").up({ target, patch: { spec: { more: { y: 2 } } } });
      assert.deepEqual(await object.at("spec"), { parts: [{ name: "b" }], more: { x: 1, y: 2 } });
      await assert.rejects(
        second.up({ target, patch: { spec: { $patch: "replace" } } }),
        /directive of strategic merge/,
      );
      await first.destroy();
      await second.destroy();
      await object.assertRestored();
      await second.up(second.inputs);
      await definition.destroy();
      await second.destroy();
    });
  });

  describe("a provider", { concurrency: 1 }, () => {
    let own: TestPlugin;
    before(async () => {
      own = await TestPlugin.start(cluster!.kubeconfig);
      stops.push(own.stop);
    });

    it("is replaced only when it names another server", async () => {
      const kubeconfig = kubeconfigText(admin);
      const elsewhere = kubeconfigText({ ...admin, cluster: { server: "https://elsewhere.invalid" } });
      assert.equal(await own.diffConfig({ region: "a" }, { region: "b", cluster: "c" }), "same");
      for (const next of [kubeconfig, secret(kubeconfigText({ ...admin, user: { token: "new" } })), UNKNOWN]) {
        assert.equal(await own.diffConfig({}, { kubeconfig: next }), "update");
      }
      assert.equal(await own.diffConfig({ kubeconfig }, { kubeconfig: elsewhere }), "replace");
    });

    it("does not take another cluster's silence for a restore", async () => {
      const object = await configMap("moved");
      const resource = await own.patch("moved").up({ target: object.target, patch: { data: { a: "ours" } } });
      // SIMULATED: the second cluster, by a state that names one.
      Object.assign(resource.outputs, { clusterUid: "of-another-cluster", uid: "of-its-object" });
      await assert.rejects(resource.destroy(), /now leads to another cluster.*refresh the stack/);
      await assert.rejects(resource.up(resource.inputs), /now leads to another cluster/);
      await resource.refresh();
      assert.equal(resource.id, "");
      assert.match(resource.said, /It stays as it is there/);
    });

    it("names the rights that it lacks, and writes nothing that it cannot record", async () => {
      const object = await configMap("guarded");
      const account = await make(ref("ServiceAccount", "limited"), {});
      const rbac = (kind: string) => ref(kind, "limited", "rbac.authorization.k8s.io/v1");
      const role = await make(rbac("Role"), {});
      const subjects = [{ kind: "ServiceAccount", namespace, name: "limited" }];
      await make(rbac("RoleBinding"), { roleRef: { kind: "Role", name: "limited" }, subjects });
      const { status } = await kube.request<{ status: JsonObject }>("POST", `${account.url}/token`, { body: {} });
      await own.configure({ kubeconfig: kubeconfigText({ ...admin, user: { token: status.token! } }) });
      const grant = (configmaps: string[], secrets: string[]) =>
        role.change({
          rules: Object.entries({ configmaps, secrets }).map(([name, verbs]) => ({
            apiGroups: [""],
            resources: [name],
            verbs,
          })),
        });
      const resource = own.patch("guarded");
      const up = () => resource.up({ target: object.target, patch: { data: { a: "ours" } } });
      await grant(["get"], ["get"]);
      await eventually(() => assert.rejects(up(), /Grant that user patch on configmaps\.$/));
      await grant(["get", "patch"], ["get"]);
      await eventually(() => assert.rejects(up(), /Grant get, create, update and delete on secrets in default\.$/));
      await object.assertRestored();
      await grant(["get", "patch"], ["get", "create", "update", "delete"]);
      await eventually(up);
      await resource.destroy();
      await object.assertRestored();
    });

    describe("whose write is disturbed", () => {
      let disturb: ((forward: () => Promise<unknown>) => Promise<unknown>) | undefined;
      /** Relays to the API server, but for the schemas of `apps`, and lets `disturb` handle the next real write of a ConfigMap. */
      const relay = createServer((request, response) => {
        const { method = "", url = "" } = request;
        const relayed = text(request).then((body) => {
          if (url === "/openapi/v3/apis/apps/v1") throw new KubeError(404, "not found");
          const forward = () => kube.request(method, url, { body: body ? JSON.parse(body) : undefined });
          if (!disturb || method === "GET" || !url.includes("/configmaps") || url.includes("dryRun")) return forward();
          const handler = disturb;
          disturb = undefined;
          return handler(forward);
        });
        relayed.then(
          (answer) => response.end(JSON.stringify(answer)),
          (error: unknown) => {
            const { status, message } = error as KubeError;
            return status ? response.writeHead(status).end(JSON.stringify({ message })) : response.destroy();
          },
        );
      });
      before(async () => {
        await once(relay.listen(0, "127.0.0.1"), "listening");
        const server = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`;
        const kubeconfig = kubeconfigText({
          name: "relay",
          cluster: { server, "insecure-skip-tls-verify": true },
          user: {},
        });
        await own.configure({ kubeconfig, namespace });
      });
      after(() => relay.close().closeAllConnections());
      const loseAnswer = (forward: () => Promise<unknown>) => forward().then(() => assert.fail());

      it("does not guess how a list merges when it gets no schema", async () => {
        const object = await deployment("no-schema");
        const inputs = { target: object.target, patch: web({ image: "web:2" }) };
        await assert.rejects(own.patch("no-schema").up(inputs), /publishes no OpenAPI v3 schema of Deployment/);
        await object.assertRestored();
      });

      it("records the value that someone writes just before it", async () => {
        const object = await configMap("raced");
        disturb = (forward) => object.change({ data: { a: "theirs" } }).then(forward);
        await (await own.patch("raced").up({ target: object.target, patch: { data: { a: "ours" } } })).destroy();
        assert.equal(await object.at("data", "a"), "theirs");
      });

      it("can be destroyed when the answer is lost", async () => {
        const object = await configMap("unanswered");
        const resource = await own.patch("unanswered").up({ target: object.target, patch: { data: { a: "ours" } } });
        disturb = loseAnswer;
        await assert.rejects(resource.up({ target: object.target, patch: { data: { b: "ours" } } }), /did not answer/);
        assert.deepEqual(await object.at("data"), { a: "1", b: "ours" });
        await resource.destroy();
        await object.assertRestored();
      });

      it("forgets a value that it recorded and never replaced", async () => {
        const object = await configMap("unsent");
        const inputs = { target: object.target, patch: { data: { a: "ours" } } };
        disturb = () => Promise.reject(new Error("The request is lost."));
        await assert.rejects(own.patch("unsent").up(inputs), /did not answer/);
        assert.equal(await object.hasRecords(), true);
        await object.change({ data: { a: "theirs" } });
        await (await own.patch("unsent").up(inputs)).destroy();
        assert.deepEqual([await object.at("data", "a"), await object.hasRecords()], ["theirs", false]);
      });

      it("knows whether it created the object", async () => {
        const object = await handle(ref("ConfigMap", "whose"));
        const inputs = { manifest: manifestOf(object.target, { data: { a: "ours" } }) };
        disturb = loseAnswer;
        await assert.rejects(own.apply("whose").up(inputs), /did not answer/);
        await (await own.apply("whose").up(inputs)).destroy();
        assert.equal(await object.exists(), false);
        disturb = () => object.create({ data: { a: "theirs" } }).then(() => assert.fail());
        await assert.rejects(own.apply("whose").up(inputs), /did not answer/);
        await (await own.apply("whose").up(inputs)).destroy();
        await object.assertRestored();
      });
    });

    it("ends its waits when it is cancelled, and keeps what it has written in the state", async () => {
      await own.configure({});
      const object = await configMap("cancelled");
      const [written, waiting] = [own.patch("cancelled"), own.patch("never")];
      const ended = Promise.all([
        assert.rejects(
          written.up({ target: object.target, patch: { data: { a: "x" } }, waitFor: "condition=No" }),
          /cancelled/,
        ),
        assert.rejects(waiting.up({ target: ref("ConfigMap", "never"), patch: {} }), /cancelled/),
      ]);
      await eventually(() => assert.ok(written.said.includes("Waiting") && waiting.said.includes("Waiting")));
      await own.call("cancel", new empty.Empty());
      await ended;
      assert.equal(waiting.id, "");
      await Object.assign(plugin.patch("cancelled"), {
        id: written.id,
        inputs: written.inputs,
        outputs: written.outputs,
      }).destroy();
      await object.assertRestored();
    });
  });

  it("leaves an object that Helm can upgrade", async () => {
    const { executables } = await ensureTools(["helm"]);
    const chart = path.join(folder, "chart");
    await mkdir(path.join(chart, "templates"), { recursive: true });
    await writeFile(path.join(chart, "Chart.yaml"), "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    const object = await handle(ref("Deployment", "helm", "apps/v1"));
    const upgrade = async (edit: (text: string) => string) => {
      const manifest = JSON.stringify(manifestOf(object.target, { spec: deploymentSpec("helm") }));
      await writeFile(path.join(chart, "templates", "web.yaml"), edit(manifest));
      const env = { ...inheritedVariables(), HOME: folder, KUBECONFIG: cluster!.kubeconfig };
      await execa(executables.helm, ["upgrade", "--install", "web", chart], { env, extendEnv: false, timeout: 60_000 });
    };
    const helmsFields = async () =>
      fieldAt(await object.read(), ["metadata", "managedFields", { key: { manager: "helm" } }, "fieldsV1"]);
    await upgrade((same) => same);
    const [original, fields] = [await object.read(), await helmsFields()];
    const patch = web({
      image: "web:2",
      args: null,
      env: [
        { name: "B", $patch: "delete" },
        { name: "N", value: "n" },
      ],
    });
    const resource = await plugin.patch("helm").up({ target: object.target, patch });
    await resource.destroy();
    assert.deepEqual(essenceOf(await object.read()), essenceOf(original));
    assert.deepEqual(await helmsFields(), fields);
    await upgrade((manifest) => manifest.replace("web:1", "web:3").replace('"args":["--one"],', ""));
    assert.equal(await object.at(...CONTAINERS, 0, "image"), "web:3");
    assert.equal(await object.at(...CONTAINERS, 0, "args"), undefined);

    // The chart catches up with a hot-fix, whose destroy must then not roll it back.
    await resource.up({ target: object.target, patch: web({ image: "web:4", workingDir: "/ours" }) });
    await upgrade((manifest) => manifest.replace("web:1", "web:4"));
    await resource.destroy();
    assert.equal(await object.at(...CONTAINERS, 0, "image"), "web:4");
    assert.equal(await object.at(...CONTAINERS, 0, "workingDir"), undefined);
    assert.match(resource.said, /are not restored: spec\.template\.spec\.containers\[name=web\]\.image\.$/m);
  });

  it("has a schema from which Pulumi makes an SDK", async () => {
    const { folders } = await ensureTools(["pulumi", "pulumi-python"]);
    const cwd = path.join(folder, "generated");
    await mkdir(cwd);
    const plugin = path.join(cwd, "pulumi-resource-stackfleet");
    await writeFile(plugin, launcherOf("provider/main"), { mode: 0o755 });
    const env = { ...inheritedVariables(), ...pulumiVariables({}), PATH: pathWith(folders), HOME: cwd };
    const args = ["package", "gen-sdk", plugin, "--language", "python"];
    await execa("pulumi", args, {
      cwd,
      env: { ...env, PULUMI_BACKEND_URL: `file://${cwd}` },
      extendEnv: false,
      timeout: 120_000,
    });
    const source = (name: string) => readFile(path.join(cwd, "sdk/python/pulumi_stackfleet", name), "utf8");
    assert.match(await source("object_patch.py"), /class ObjectPatch\([^]*target_timeout/);
    assert.match(await source("object_apply.py"), /class ObjectApply\([^]*def created/);
  });

  it("works under plain Pulumi, from YAML", async () => {
    const { folders } = await ensureTools(["pulumi", "pulumi-yaml"]);
    const [bin, project] = [path.join(folder, "bin"), path.join(folder, "project")];
    await Promise.all([mkdir(bin), mkdir(project)]);
    await writeFile(path.join(bin, "pulumi-resource-stackfleet"), launcherOf("provider/main"), { mode: 0o755 });
    const env = {
      ...inheritedVariables(),
      ...pulumiVariables({}),
      PATH: pathWith([bin, ...folders]),
      HOME: folder,
      PULUMI_HOME: path.join(folder, "pulumi"),
      PULUMI_BACKEND_URL: `file://${folder}`,
      PULUMI_CONFIG_PASSPHRASE: "test",
      KUBECONFIG: cluster!.kubeconfig,
    };
    const pulumi = async (...args: string[]) => {
      const { all } = await execa("pulumi", args, { cwd: project, env, extendEnv: false, all: true, timeout: 120_000 });
      return all;
    };
    const settings = await configMap("from-yaml");
    const login = await make(ref("Secret", "from-yaml"), { stringData: { password: "old-value" } });
    const created = await handle(ref("ConfigMap", "made-in-yaml"));
    const patchOf = (properties: object) => ({ type: "stackfleet:index:ObjectPatch", properties });
    const resources = {
      made: {
        type: "stackfleet:index:ObjectApply",
        properties: { manifest: "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: made-in-yaml\n" },
      },
      settings: patchOf({
        target: settings.target,
        // Pulumi YAML drops an object's nulls before the engine sees them.
        patch: "data: { a: ours, b: null }",
        waitFor: ["jsonpath={.data.a}"],
      }),
      login: patchOf({
        target: login.target,
        patch: { stringData: { password: "new-value" } },
        waitFor: "jsonpath={.type}",
      }),
      later: patchOf({ target: "${made.target}", patch: { data: { uid: "${made.uid}" } } }),
    };
    const frozen = await handle(ref("ConfigMap", "frozen-in-yaml"));
    const writeProgram = (value: string) => {
      const immutable = {
        type: "stackfleet:index:ObjectApply",
        properties: { manifest: manifestOf(frozen.target, { immutable: true, data: { "a.txt": value } }) },
        options: { replaceOnChanges: ["manifest.data"], deleteBeforeReplace: true },
      };
      const program = { name: "patches", runtime: "yaml", resources: { ...resources, immutable } };
      return writeFile(path.join(project, "Pulumi.yaml"), JSON.stringify(program));
    };
    await writeProgram("one");
    await pulumi("stack", "init", "test");

    const first = await pulumi("up", "--yes", "--diff");
    assert.match(first, /data\.a: "1" => "ours"/);
    assert.deepEqual(await settings.at("data"), { a: "ours" });
    assert.equal(await created.at("data", "uid"), await created.at("metadata", "uid"));
    await settings.change({ data: { a: "theirs" } });
    await writeProgram("two");
    const second = await pulumi("up", "--yes", "--diff", "--refresh");
    assert.deepEqual(await frozen.at("data"), { "a.txt": "two" });
    assert.match(second, /data\.a"?\s*: "theirs"/);
    assert.deepEqual(await settings.at("data"), { a: "ours" });
    const state = await readFile(path.join(folder, ".pulumi/stacks/patches/test.json"), "utf8");
    for (const value of ["old-value", "new-value"].flatMap((plain) => [plain, btoa(plain)])) {
      assert.ok(!(first + second + state).includes(value), value);
    }

    await pulumi("destroy", "--yes", "--skip-preview");
    await Promise.all([settings.assertRestored(), login.assertRestored()]);
    assert.deepEqual([await created.exists(), await created.hasRecords()], [false, false]);
  });
});
