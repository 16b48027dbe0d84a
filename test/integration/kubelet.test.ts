// The SIMULATED kubelet itself: the tests of the installs prove only as much as it holds a pod to.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { noPods, startPodCluster } from "../support/kubelet.ts";
import { eventually } from "../support/poll.ts";

const SERVER = `
  const { appendFileSync, readFileSync } = require("node:fs");
  appendFileSync("/data/life", "start ");
  process.on("SIGTERM", () => { appendFileSync("/data/life", "term "); process.exit(); });
  require("node:http").createServer((_, response) => response.end(readFileSync("/data/life"))).listen(8080);`;

const securityContext = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};
const container = (name: string, fields: object) => ({
  name,
  image: "example.com/stackfleet:1",
  securityContext,
  ...fields,
});
const podSpec = (fields: object) => ({
  securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: "RuntimeDefault" } },
  ...fields,
});
const object = (kind: string, name: string, fields: object, apiVersion = "v1") => ({
  apiVersion,
  kind,
  metadata: { name },
  ...fields,
});

test("the simulated kubelet", { skip: noPods, timeout: 300_000 }, async (t) => {
  const cluster = await startPodCluster();
  t.after(() => cluster.stop().catch(() => undefined));
  const { kubectl } = cluster;
  const apply = (...items: object[]) =>
    kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
  const shell = (script: string) => cluster.exec("default", "web-0", ["sh", "-c", script]);
  const fetched = (url: string) => shell(`node -e 'fetch("${url}").then((it) => it.text()).then(console.log)'`);

  const labels = { app: "web" };
  const volumeMounts = [
    { name: "data", mountPath: "/data" },
    { name: "secret", mountPath: "/etc/secret" },
  ];
  const web = container("web", {
    command: ["node", "-e", SERVER],
    ports: [{ name: "http", containerPort: 8080 }],
    readinessProbe: { httpGet: { port: "http" } },
    resources: { limits: { memory: "1Gi" } },
    envFrom: [{ prefix: "ALL_", secretRef: { name: "word" } }],
    env: [
      { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      { name: "MIB", valueFrom: { resourceFieldRef: { resource: "limits.memory", divisor: "1Mi" } } },
      { name: "WORD", valueFrom: { secretKeyRef: { name: "word", key: "word" } } },
      { name: "JOINED", value: "$(POD) $(MIB) $(WORD) $(ALL_word) $(WEB_SERVICE_PORT) $$(POD) $(NONE)" },
    ],
    volumeMounts,
  });
  const spec = podSpec({
    initContainers: [container("first", { command: ["sh", "-c", "printf 'init ' >> /data/life"], volumeMounts })],
    containers: [web],
    volumes: [{ name: "secret", secret: { secretName: "word" } }],
  });
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const set = {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec },
    volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claim }],
  };
  await apply(
    object("Secret", "word", { stringData: { word: "one" } }),
    object("Service", "web", { spec: { selector: labels, ports: [{ port: 80, targetPort: "http" }] } }),
    object("StatefulSet", "web", { spec: set }, "apps/v1"),
  );
  await kubectl(["rollout", "status", "statefulset/web", "--timeout=120s"]);

  await t.test("gives a container its user, name, variables and files, and a read-only root", async () => {
    const seen = await shell('id -un; uname -n; echo "$JOINED"; cat /etc/secret/word');
    assert.deepEqual(seen.split("\n"), ["stackfleet", "web-0", "web-0 1024 one one 80 $(POD) $(NONE)", "one"]);
    for (const file of ["/tmp/x", "/etc/secret/x"]) await assert.rejects(shell(`touch ${file}`), /Read-only/);
    await apply(object("Secret", "word", { stringData: { word: "two" } }));
    await eventually(async () => assert.equal(await shell("cat /etc/secret/word"), "two"));
  });

  await t.test("lets it reach the API server as its ServiceAccount, Services, and only what is exposed", async () => {
    const whoAmI = `
      import { KubeClient } from "/opt/stackfleet/lib/kube/client.ts";
      import { loadKubeconfig } from "/opt/stackfleet/lib/kube/kubeconfig.ts";
      await new KubeClient(await loadKubeconfig()).request("GET", "/api/v1/secrets");`;
    const asked = cluster.exec("default", "web-0", ["node", "--input-type=module", "-e", whoAmI]);
    await assert.rejects(asked, /User "system:serviceaccount:default:default" cannot list/);
    assert.equal(await fetched("http://web.default.svc"), "init start ");

    const outside = createServer((_, response) => response.end("outside"));
    t.after(() => outside.close());
    await once(outside.listen(0, "127.0.0.1"), "listening");
    const address = `127.0.0.1:${(outside.address() as AddressInfo).port}`;
    await assert.rejects(fetched(`http://${address}`), /ECONNREFUSED/);
    await cluster.expose("outside.example.com:80", address);
    assert.equal(await fetched("http://outside.example.com"), "outside");
  });

  await t.test("ends a deleted pod with SIGTERM, and gives its successor the claim's files", async () => {
    const address = await cluster.forward("default", "web", 80);
    await kubectl(["delete", "pod/web-0", "--wait=false"]);
    const life = async () => (await fetch(`http://${address}`)).text();
    await eventually(async () => assert.equal(await life(), "init start term init start "));
  });

  await t.test("runs a Job with the image's entry point", async () => {
    const template = {
      spec: podSpec({ restartPolicy: "Never", containers: [container("cli", { args: ["--help"] })] }),
    };
    await apply(object("Job", "help", { spec: { template } }, "batch/v1"));
    await kubectl(["wait", "job/help", "--for=condition=Complete", "--timeout=120s"]);
    assert.match(await kubectl(["logs", "job/help"]), /^Usage: stackfleet/);
  });

  await t.test("serves kubectl exec, with its input and its exit code", async () => {
    await kubectl(["wait", "pod/web-0", "--for=condition=Ready", "--timeout=120s"]);
    const exec = ["exec", "-i", "statefulset/web", "--", "sh", "-c"];
    assert.equal(await kubectl([...exec, 'cat; echo " $POD"'], { input: "hello" }), "hello web-0");
    await assert.rejects(kubectl([...exec, "echo oops >&2; exit 3"], { input: "" }), /exit code 3[^]*\noops\n/);
  });

  await t.test("refuses a pod that is not restricted, and fails on one that it does not understand", async (t) => {
    t.mock.method(console, "error", () => undefined);
    const containers = [container("idle", { command: ["true"] })];
    await assert.rejects(apply(object("Pod", "lax", { spec: { containers } })), /violates PodSecurity "restricted/);
    await apply(object("Pod", "odd", { spec: podSpec({ containers, shareProcessNamespace: true }) }));
    await eventually(() => assert.match(cluster.logs("default", "odd"), /not simulated/));
    await assert.rejects(cluster.stop(), {
      message: /^The simulated kubelet: default\/odd: spec.shareProcessNamespace is not simulated[^\n]*$/,
    });
  });
});
