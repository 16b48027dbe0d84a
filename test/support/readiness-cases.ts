// `awaitReady` on a real control plane whose node is simulated. It shares the cluster of the file that calls this.
import assert from "node:assert/strict";
import { it } from "node:test";
import { awaitReady, type AwaitOptions } from "../../lib/kube/await-ready.ts";
import type { KubeClient } from "../../lib/kube/client.ts";
import { conditionOf } from "../../lib/kube/conditions.ts";
import { findKind, objectPath } from "../../lib/kube/discovery.ts";
import { parseWaitRule } from "../../lib/kube/wait-rules.ts";
import { valueAt, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { eventually } from "./poll.ts";

export function readinessCases(kube: KubeClient): void {
  const servedAs = (type: Pick<ObjectRef, "apiVersion" | "kind">) =>
    eventually(async () => (await findKind(kube, type)) ?? assert.fail(`${type.kind} is not served`));
  const pathOf = async (ref: ObjectRef) => objectPath(ref, await servedAs(ref));
  async function create(apiVersion: string, kind: string, name: string, fields: object): Promise<ObjectRef> {
    const { isNamespaced } = await servedAs({ apiVersion, kind });
    const ref = { apiVersion, kind, namespace: isNamespaced ? "default" : undefined, name };
    const body = { apiVersion, kind, metadata: { name }, ...fields };
    const collection = (await pathOf(ref)).replace(/\/[^/]+$/, "");
    // A pod needs its namespace's account, which a new cluster is still making.
    await eventually(() => kube.request("POST", collection, { body }));
    return ref;
  }
  const setStatus = async (ref: ObjectRef, status: object) =>
    kube.request("PATCH", `${await pathOf(ref)}/status`, { body: { status } });
  const wait = (
    ref: ObjectRef,
    { timeoutMs = 120_000, rules = [], onProgress }: Partial<AwaitOptions> & { rules?: string[] } = {},
  ) =>
    awaitReady(kube, ref, {
      waitFor: rules.map(parseWaitRule),
      timeoutMs,
      onProgress,
      signal: new AbortController().signal,
    });
  const template = (app: string, image: string, restartPolicy = "Always") => ({
    metadata: { labels: { app } },
    spec: { restartPolicy, containers: [{ name: "main", image }] },
  });
  const workload = (kind: string, app: string, image: string) =>
    create("apps/v1", kind, app, { spec: { selector: { matchLabels: { app } }, template: template(app, image) } });
  const failsAtOnce = (ref: ObjectRef, message: RegExp) =>
    eventually(() => assert.rejects(wait(ref, { timeoutMs: 0 }), { code: "timeout", message }));

  it("waits for a Service's first ready pod", async () => {
    const service = await create("v1", "Service", "db", { spec: { selector: { app: "db" }, ports: [{ port: 1 }] } });
    await failsAtOnce(service, /^Service default\/db is not ready after 0s: its selector matches no running pod\.$/);
    await Promise.all([wait(service), wait(await workload("StatefulSet", "db", "db:1"))]);
  });

  for (const kind of ["Deployment", "StatefulSet", "DaemonSet", "Pod"]) {
    it(`says why from the pods of a ${kind}, and waits until it is mended`, async () => {
      const name = kind.toLowerCase();
      const ref = await (kind === "Pod"
        ? create("v1", kind, name, { ...template(name, "web:broken"), metadata: { name, labels: { app: name } } })
        : workload(kind, name, "web:broken"));
      await failsAtOnce(ref, new RegExp(`container main of pod ${name}\\S* is in ImagePullBackOff: .*"web:broken"`));
      const ready = wait(ref);
      const mended = template(name, "web:1");
      const body = { spec: kind === "Pod" ? mended.spec : { template: mended } };
      await kube.request("PATCH", await pathOf(ref), { body, contentType: "application/strategic-merge-patch+json" });
      // Its controller replaces no pod while that is unready.
      if (kind === "StatefulSet") {
        await failsAtOnce(ref, /it is rolling out/);
        await kube.request("DELETE", `/api/v1/namespaces/default/pods/${name}-0`);
      }
      await ready;
      const pods = await kube.request<object>("GET", `/api/v1/namespaces/default/pods?labelSelector=app=${name}`);
      assert.match(JSON.stringify(pods), /"ready":true[^{}]*"image":"web:1"/);
    });
  }

  it("gives a Deployment up when its controller has", async () => {
    const spec = {
      ...{ selector: { matchLabels: { app: "stuck" } }, template: template("stuck", "web:broken") },
      progressDeadlineSeconds: 1,
    };
    await assert.rejects(wait(await create("apps/v1", "Deployment", "stuck", { spec })), {
      code: "failed",
      message: /^Deployment default\/stuck will not become ready: ProgressDeadlineExceeded, and .* ImagePullBackOff/,
    });
  });

  it("says why pods cannot be made, or placed", async () => {
    const withPods = (kind: string, app: string, fields: object) => {
      const { metadata, spec } = template(app, "web:1");
      const changed = { metadata, spec: { ...spec, ...fields } };
      return create("apps/v1", kind, app, { spec: { selector: { matchLabels: { app } }, template: changed } });
    };
    for (const kind of ["Deployment", "StatefulSet", "DaemonSet"]) {
      const refused = await withPods(kind, `refused-${kind.toLowerCase()}`, { serviceAccountName: "absent" });
      await failsAtOnce(refused, /serviceaccount "absent" not found/);
    }
    await failsAtOnce(
      await withPods("Deployment", "unplaced", { nodeSelector: { disk: "none" } }),
      /pod unplaced\S* is Unschedulable: .*node affinity.*\n {2}event on Pod unplaced\S*: FailedScheduling/,
    );
  });

  it("waits for a load balancer's address", async () => {
    const service = await create("v1", "Service", "edge", { spec: { type: "LoadBalancer", ports: [{ port: 1 }] } });
    await failsAtOnce(service, /its load balancer has no address/);
    const rules = ["jsonpath={.status.loadBalancer.ingress[0].hostname}=edge.example.com"];
    const waits = Promise.all([wait(service), wait(service, { rules })]);
    const status = { loadBalancer: { ingress: [{ hostname: "edge.example.com" }] } };
    await setStatus(service, status);
    for (const object of await waits) assert.deepEqual(object.status, status);
  });

  it("ends when a Job has, whatever the rules ask for", async () => {
    const job = (name: string, image: string, more = {}) =>
      create("batch/v1", "Job", name, { spec: { template: template(name, image, "Never"), ...more } });
    const late = await job("late", "job:broken", { activeDeadlineSeconds: 1 });
    await wait(await job("done", "job:1"));
    for (const rules of [[], ["condition=Complete"]])
      await assert.rejects(wait(late, { rules }), { code: "failed", message: /DeadlineExceeded/ });
  });

  it("gives the exit code of a Job's container, and of a Pod's", async () => {
    const spec = { template: template("crash", "job:broken", "Never"), backoffLimit: 0 };
    const job = await create("batch/v1", "Job", "crash", { spec });
    await failsAtOnce(job, /it has not completed.\n.*ImagePullBackOff/);
    const pods = await kube.request<JsonObject>("GET", "/api/v1/namespaces/default/pods?labelSelector=app=crash");
    const pod = {
      ...job,
      apiVersion: "v1",
      kind: "Pod",
      name: valueAt(pods, ["items", 0, "metadata", "name"]) as string,
    };
    // SIMULATED: what a kubelet reports of a container that fails.
    const state = { terminated: { exitCode: 3, reason: "Error", message: "what it printed" } };
    await setStatus(pod, { phase: "Failed", containerStatuses: [{ name: "main", image: "job:broken", state }] });
    const exit = `container main of pod ${pod.name} ended with exit code 3 \\(Error\\)\\.`;
    await assert.rejects(wait(pod), { code: "failed", message: new RegExp(`it has ended as Failed.\\n {2}${exit}$`) });
    await assert.rejects(wait(job), { code: "failed", message: new RegExp(`BackoffLimitExceeded.*\\n {2}${exit}`) });
  });

  it("says why from the events, and passes a claim that is bound or waits for its pod", async () => {
    await create("storage.k8s.io/v1", "StorageClass", "lazy", {
      provisioner: "a.dev/b",
      volumeBindingMode: "WaitForFirstConsumer",
    });
    const claim = (storageClassName: string) =>
      create("v1", "PersistentVolumeClaim", storageClassName, {
        spec: { storageClassName, accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
      });
    await wait(await claim("lazy"));
    await create("v1", "PersistentVolume", "disk", {
      spec: {
        ...{ storageClassName: "local", accessModes: ["ReadWriteOnce"], capacity: { storage: "1Gi" } },
        ...{ claimRef: { namespace: "default", name: "local" }, csi: { driver: "a.dev", volumeHandle: "disk" } },
      },
    });
    assert.equal(valueAt(await wait(await claim("local")), ["status", "phase"]), "Bound");
    await failsAtOnce(await claim("absent"), /not bound.*\n {2}event on .*ProvisioningFailed: .*"absent" not found/);
  });

  function define(kind: string, plural: string) {
    const version = {
      ...{ name: "v1", served: true, storage: true, subresources: { status: {} } },
      schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      additionalPrinterColumns: [
        { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
      ],
    };
    const spec = { group: "a.dev", scope: "Namespaced", names: { kind, plural }, versions: [version] };
    return create("apiextensions.k8s.io/v1", "CustomResourceDefinition", `${plural}.a.dev`, { spec });
  }

  it("waits until a definition is established, and ends if its names are refused", async () => {
    const established = await wait(await define("Gadget", "gadgets"));
    assert.equal(conditionOf(established, "Established")?.status, "True");
    await assert.rejects(wait(await define("Gadget", "gizmos")), {
      code: "failed",
      message: /^CustomResourceDefinition gizmos.a.dev will not become ready: NamesAccepted is False .* already in use/,
    });
  });

  // SIMULATED: its controller.
  it("waits for a custom resource's Ready condition of this generation, or for the one given", async () => {
    await wait(await define("Widget", "widgets"));
    const widget = await create("a.dev/v1", "Widget", "one", {});
    const report = (observedGeneration: number, ...conditions: object[]) =>
      setStatus(widget, { observedGeneration, conditions });
    await failsAtOnce(widget, /has not given it a Ready condition/);
    await report(1, { type: "Ready", status: "False", reason: "NoQuota", message: "ask for more" });
    await failsAtOnce(widget, /Ready is False \(NoQuota\): ask for more\.$/);
    await wait(widget, { rules: ["condition=Ready=False"] });

    await report(1, { type: "Ready", status: "True" });
    await kube.request("PATCH", await pathOf(widget), { body: { spec: { size: 2 } } });
    await failsAtOnce(widget, /has not seen the latest change/);
    const ready = wait(widget);
    await report(2, { type: "Ready", status: "True" });
    assert.equal(valueAt(await ready, ["status", "observedGeneration"]), 2);

    await report(2, { type: "Stalled", status: "True", reason: "BadSize" });
    await assert.rejects(wait(widget), { code: "failed", message: /Stalled is True \(BadSize\)/ });
  });

  it("shows nothing of a Secret, and ends when it is deleted", async () => {
    const secret = await create("v1", "Secret", "key", { stringData: { key: "hunter2" } });
    const told = Promise.withResolvers<string>();
    const waiting = wait(secret, { rules: ["jsonpath={.data.key}=b3RoZXI="], onProgress: told.resolve });
    const ended = assert.rejects(waiting, {
      message: "Secret default/key will not become ready: it has been deleted.",
    });
    assert.equal(await told.promise, "Waiting for Secret default/key: .data.key has another value");
    await kube.request("DELETE", await pathOf(secret));
    await ended;
  });
}
