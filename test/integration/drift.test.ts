// Drift on a real API server, with real Pulumi.
import assert from "node:assert/strict";
import { readdir, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { after, describe, it } from "node:test";
import { parse, stringify } from "yaml";
import { describeDrift } from "../../lib/model/drift.ts";
import { conditionsOf, program, soon, stack, startOperatorBench } from "../support/operator.ts";
import { startRunBench } from "../support/run-bench.ts";

const CANARY = "canary-d41f7e0b93";

const bench = await startOperatorBench();
after(bench.stop);

const object = (type: string, namespace: string, name: string, body: object, metadata: object = {}) => ({
  type: `kubernetes:${type}`,
  properties: { metadata: { name, namespace, ...metadata }, ...body },
});

describe("drift", { concurrency: true }, () => {
  // One story, in order, for an agent process that has only the rights of deploy/rbac.yaml.
  describe("of a Stack object", { concurrency: false }, () => {
    let agent: Awaited<ReturnType<typeof bench.startAgent>>, shop: Awaited<ReturnType<typeof bench.namespace>>;
    const noWait = { "pulumi.com/skipAwait": "true" };
    const pod = {
      metadata: { labels: { app: "web" } },
      spec: { containers: [{ name: "web", image: "web:1", resources: { limits: { cpu: "0.5" } } }] },
    };
    const resources = {
      settings: {
        ...object("core/v1:ConfigMap", "shop", "settings", { data: { colour: "blue", size: "s", mood: "calm" } }),
        options: { ignoreChanges: ["data.mood"] },
      },
      login: object("core/v1:Secret", "shop", "login", { stringData: { password: "${password}" } }),
      web: object(
        "apps/v1:Deployment",
        "shop",
        "web",
        { spec: { selector: { matchLabels: { app: "web" } }, template: pod } },
        { annotations: noWait },
      ),
      door: object("core/v1:Service", "shop", "door", { spec: { ports: [{ port: 80 }] } }, { annotations: noWait }),
    };
    const runs = () => bench.logs().split("run started").length - 1;
    const set = (key: string, value: string, manager = "dana") =>
      shop.kubectl(`patch configmap settings --field-manager=${manager} -p {"data":{"${key}":"${value}"}}`);
    const field = (name: string, jsonPath: string) => shop.kubectl(`get ${name} -o jsonpath={${jsonPath}}`);
    /** Waits until the Stack is Ready, and has drifted in exactly these ways. */
    const shows = (id: string, ...findings: string[]) =>
      soon(async () => {
        const { conditions = [] } = (await shop.read(id)).status ?? {};
        assert.equal(conditions[0]?.status, "True", JSON.stringify(conditions));
        const message = conditions.find(({ type }) => type === "Drifted")?.message;
        assert.deepEqual(message?.slice(0, -1).split("; ").sort() ?? [], findings);
      });

    it("is named by object, field and manager, and is only in what the program sets", async () => {
      await bench.kubectl("apply -f deploy/crds");
      await bench.kubectl("wait --for=condition=Established -f deploy/crds");
      [agent, shop] = await Promise.all([bench.startAgent("agent"), bench.namespace("shop")]);
      await shop.apply(
        program("web", { configuration: { password: { type: "String" } }, resources }),
        { apiVersion: "v1", kind: "Secret", metadata: { name: "db" }, stringData: { password: CANARY } },
        stack("web", {
          stack: "dev",
          programRef: { name: "web" },
          serviceAccountName: "deployer",
          secretsRef: { password: { type: "Secret", secret: { name: "db", key: "password" } } },
        }),
      );
      await shop.ready("web");
      await Promise.all([shop.kubectl("scale deployment web --replicas=3"), set("mood", "wild"), set("extra", "x")]);
      await set("colour", "red");
      await shop.kubectl("set image deployment/web web=web:2");
      await shows(
        "web",
        "ConfigMap shop/settings: data.colour was changed by dana",
        "Deployment shop/web: spec.template.spec.containers[name=web].image was changed by kubectl-set",
      );
      assert.deepEqual(conditionsOf(await shop.read("web")), [
        "Ready=True ProcessingCompleted",
        "Drifted=True DriftDetected",
      ]);
      assert.match(await agent.metrics(), /stackfleet_agent_drift_stacks\{state="drifted"\} 1/);
      await soon(async () => {
        const warnings = (await shop.list("events")).filter(({ type }) => type === "Warning");
        assert.deepEqual([...new Set(warnings.map(({ reason }) => reason))], ["DriftDetected"]);
      });
    });

    it("clears when it is undone, and none of that has started a run", async () => {
      await Promise.all([set("colour", "blue"), shop.kubectl("set image deployment/web web=web:1")]);
      await shows("web");
      assert.equal(runs(), 1);
    });

    it("is found after the agent was down, and no secret is written down for that", async () => {
      await agent.end(30_000);
      await Promise.all([
        shop.kubectl(`patch secret login -p {"stringData":{"password":"${CANARY}-2"}}`),
        shop.kubectl("delete service door"),
        set("colour", "red"),
      ]);
      agent = await bench.startAgent("agent");
      await shows(
        "web",
        "ConfigMap shop/settings: data.colour was changed by dana",
        "Secret shop/login: data.password was changed by kubectl-patch",
        "Service shop/door was deleted",
      );
      assert.equal(runs(), 1);
      const records = path.join(bench.dir, "agent/records");
      const files = (await readdir(records, { recursive: true })).filter((file) => file.endsWith(".json"));
      assert.ok(files.some((file) => file.endsWith("baseline.json")));
      const written =
        (await Promise.all(files.map((file) => readFile(path.join(records, file), "utf8")))).join() + bench.logs();
      for (const secret of [CANARY, btoa(CANARY).slice(0, 20)]) assert.ok(!written.includes(secret));
    });

    it("is repaired in one run, which leaves the rest alone", async () => {
      await shop.kubectl("annotate stack web stackfleet.dev/drift=repair");
      await shows("web");
      const { colour, mood, extra } = JSON.parse(await field("configmap/settings", ".data")) as Record<string, string>;
      assert.deepEqual([colour, mood, extra], ["blue", "wild", "x"]);
      assert.equal(atob(await field("secret/login", ".data.password")), CANARY);
      assert.equal(await field("service/door", ".spec.ports[0].port"), "80");
      assert.equal(await field("deployment/web", ".spec.replicas"), "3");
      assert.equal(runs(), 2);
    });

    it("backs off, and says who has undone the repair", async () => {
      await set("colour", "red", "painter");
      await shop.shows("web", "Drifted=True RepairBackingOff", /painter has undone the last repair, so the next waits/);
      await set("colour", "blue", "painter");
      await shows("web");
    });
  });

  it("is left to the scheduled check in a kind that may not be watched, and is seen in a Helm release", async (t) => {
    const depot = await bench.namespace("depot");
    await bench.kubectl("create clusterrole narrow --verb=list,watch --resource=secrets,serviceaccounts");
    await bench.kubectl("create clusterrolebinding narrow --clusterrole=narrow --serviceaccount=depot:narrow");
    await depot.kubectl("create serviceaccount narrow");
    const config = parse(await readFile(bench.cluster.kubeconfig, "utf8")) as { users: { user: object }[] };
    config.users[0]!.user = { token: await depot.kubectl("create token narrow") };
    const driftKubeconfig = path.join(bench.dir, "narrow.kubeconfig");
    await writeFile(driftKubeconfig, stringify(config));
    const runs = await startRunBench(() => ({ kubeconfig: bench.cluster.kubeconfig, driftKubeconfig }));
    t.after(runs.stop);

    const resources = {
      stock: object("core/v1:ConfigMap", "depot", "stock", { data: { colour: "blue" } }),
      chart: {
        type: "kubernetes:helm.sh/v3:Release",
        properties: { name: "crane", namespace: "depot", chart: "./chart", skipAwait: true },
      },
    };
    const deployed = runs.stack("depot", {
      "Pulumi.yaml": stringify({ name: "depot", runtime: "yaml", resources }),
      "chart/Chart.yaml": "{ apiVersion: v2, name: crane, version: 1.0.0 }",
      "chart/templates/account.yaml":
        "apiVersion: v1\nkind: ServiceAccount\nmetadata: { name: crane, labels: { tier: gold } }\n",
    });
    const shows = (findings: RegExp) =>
      soon(() => {
        const { phase, drift } = deployed.report!;
        assert.match(`${phase} ${drift && describeDrift(drift)} ${drift?.error ?? ""}`, findings);
        return drift!;
      });
    const { lastRun } = await deployed.deploy();
    await depot.kubectl("label serviceaccount crane tier=tin --overwrite");
    await depot.kubectl('patch configmap stock -p {"data":{"colour":"red"}}');
    await shows(
      /^Ready ServiceAccount depot\/crane: metadata.labels.tier was changed by kubectl-label\. Pulumi does not/,
    );
    await soon(() => assert.match(deployed.report!.drift!.unwatched!, /the kind ConfigMap: .*forbidden/));

    const state = await deployed.exported();
    await deployed.send({ drift: { interval: "1s" } });
    assert.equal((await shows(/; ConfigMap depot\/stock: data.colour was changed\./)).count, 2);
    await deployed.send({ drift: { interval: "1h" } });
    assert.deepEqual([deployed.report!.lastRun, await deployed.exported()], [lastRun, state]);

    await deployed.request("by a person");
    await deployed.reaches("Ready");
    assert.equal(await depot.kubectl("get configmap stock -o jsonpath={.data.colour}"), "blue");
    assert.equal(deployed.report!.drift!.count, 1);
  });
});
