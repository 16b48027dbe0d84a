import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { readinessOfObject } from "../../lib/kube/object-readiness.ts";
import { parseWaitRule, unmetBy } from "../../lib/kube/wait-rules.ts";
import type { JsonObject } from "../../lib/model/json.ts";

describe("a wait rule", () => {
  const object = {
    metadata: { generation: 2, labels: { "app.kubernetes.io/part-of": "shop" } },
    data: { password: "aHVudGVyMg==" },
    status: {
      phase: "Running",
      load: [{ mean: 1.5 }],
      pods: [{ ready: true }, { ready: false }],
      conditions: [
        { type: "Ready", status: "True" },
        { type: "Synced", status: "False", reason: "Denied", message: "no key" },
        { type: "Old", status: "True", observedGeneration: 1 },
      ],
    },
  };
  const cases: [string, string | undefined][] = [
    ["condition=Ready", undefined],
    [" condition=ready=true\n", undefined],
    ["condition=Synced=False", undefined],
    ["condition=Synced", "Synced is False (Denied): no key"],
    ["condition=Old", "its controller has not seen the latest change"],
    ["condition=Other=False", "it has no condition Other yet"],
    ["jsonpath={.status.phase}", undefined],
    ["jsonpath={.status.phase}=Running", undefined],
    ["jsonpath='{.status.phase}'='Running'", undefined],
    ["jsonpath='{.status.phase}=Running'", undefined],
    ["jsonpath=status.phase=Running", undefined],
    ["jsonpath={$..phase}=Done", '$..phase is "Running"'],
    ['jsonpath={.status.conditions[?(@.type=="Ready")].status}=True', undefined],
    ["jsonpath=.status.conditions[?(@.type=='Ready')].status=True", undefined],
    ["jsonpath={.status.load[?(@.mean > 1.25)].mean}=1.5", undefined],
    ["jsonpath={.status.pods[0].ready}=true", undefined],
    ["jsonpath={.status.pods[*].ready}=true", '.status.pods[*].ready is "false"'],
    [String.raw`jsonpath={.metadata.labels.app\.kubernetes\.io/part-of}=shop`, undefined],
    ["jsonpath={.metadata.labels['app.kubernetes.io/part-of']}=shop", undefined],
    ["jsonpath={.data.password}=aHVudGVyMg==", undefined],
    ["jsonpath={.data.password}=other", ".data.password has another value"],
    ["jsonpath={.status.address}", "it has no .status.address yet"],
  ];
  for (const [text, expected] of cases)
    it(text.trim(), () => assert.equal(unmetBy(parseWaitRule(text), object), expected));

  const bad = ["", "Ready", "condition=", "condition=A=", "jsonpath={}", "jsonpath={.a", "jsonpath={.a}==b"];
  for (const text of [...bad, "jsonpath={.a}=", "jsonpath={.a[}", "jsonpath={.a[?(process.exit(1))]}"]) {
    it(`refuses "${text}"`, () => assert.throws(() => parseWaitRule(text), { code: "invalid", message: /^waitFor/ }));
  }
});

describe("an object that is no workload", () => {
  const has = (type: string, status = "True", more = {}) => ({ status: { conditions: [{ type, status, ...more }] } });
  const definition = "apiextensions.k8s.io/v1 CustomResourceDefinition";
  const cases: [string, JsonObject, string][] = [
    ["batch/v1 Job", {}, "progressing"],
    ["batch/v1 Job", has("Complete"), "ready"],
    ["batch/v1 Job", has("Failed"), "failed"],
    ["batch/v1 Job", { spec: { suspend: true } }, "ready"],
    ["v1 Pod", { status: { phase: "Running" } }, "progressing"],
    ["v1 Pod", has("Ready"), "ready"],
    ["v1 Pod", { status: { phase: "Succeeded" } }, "ready"],
    ["v1 Pod", { status: { phase: "Failed" } }, "failed"],
    ["v1 Service", { spec: { type: "LoadBalancer" } }, "progressing"],
    ["v1 Service", { spec: { type: "LoadBalancer" }, status: { loadBalancer: { ingress: [{}] } } }, "ready"],
    ["v1 PersistentVolumeClaim", { status: { phase: "Pending" } }, "progressing"],
    ["v1 PersistentVolumeClaim", { status: { phase: "Bound" } }, "ready"],
    ["v1 PersistentVolumeClaim", { status: { phase: "Lost" } }, "failed"],
    [definition, {}, "progressing"],
    [definition, has("Established"), "ready"],
    [definition, has("NamesAccepted", "False"), "failing"],
    ["a.dev/v1 Job", {}, "silent"],
    ["a.dev/v1 Job", { status: { conditions: { Ready: true } } }, "silent"],
    ["a.dev/v1 Job", has("Ready"), "ready"],
    ["a.dev/v1 Job", has("Ready", "False"), "progressing"],
    ["a.dev/v1 Job", has("Ready", "True", { observedGeneration: 1 }), "progressing"],
    ["a.dev/v1 Job", { status: { ...has("Ready").status, observedGeneration: "1" } }, "progressing"],
    ["a.dev/v1 Job", has("Stalled"), "failed"],
    ["a.dev/v1 Job", has("Stalled", "True", { observedGeneration: 1 }), "silent"],
  ];
  for (const [type, fields, expected] of cases) {
    it(`${type} ${JSON.stringify(fields)}`, () => {
      const [apiVersion = "", kind = ""] = type.split(" ");
      const object = { metadata: { name: "it", generation: 2 }, ...fields };
      assert.equal(readinessOfObject({ apiVersion, kind }, object).state, expected);
    });
  }
});
