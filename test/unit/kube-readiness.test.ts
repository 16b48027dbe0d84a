import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { findingAmong, type Pod } from "../../lib/kube/pod-faults.ts";
import { readinessOf } from "../../lib/kube/readiness.ts";
import { selectorText, trimWorkload, type Workload, type WorkloadKind } from "../../lib/kube/workload.ts";

const metadata = { name: "web", namespace: "shop", uid: "u", resourceVersion: "1", generation: 2 };
const pods = (replicas: number, updatedReplicas: number, availableReplicas: number) => ({
  replicas,
  updatedReplicas,
  availableReplicas,
});
const daemons = (desiredNumberScheduled: number, updatedNumberScheduled: number, numberAvailable: number) => ({
  desiredNumberScheduled,
  updatedNumberScheduled,
  numberAvailable,
});
const late = { conditions: [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }] };
const message = 'pods "web-x1" is forbidden: exceeded quota: small';
const refused = { conditions: [{ type: "ReplicaFailure", status: "True", message }] };
const partition = { updateStrategy: { rollingUpdate: { partition: 2 } } };
const onDelete = { updateStrategy: { type: "OnDelete" } };

describe("a workload that wants three pods", () => {
  const cases: [string, WorkloadKind, Workload["spec"], Workload["status"], RegExp][] = [
    ["all updated and available", "Deployment", {}, pods(3, 3, 3), /^ready/],
    ["the status of an earlier spec", "Deployment", {}, { ...pods(3, 3, 3), observedGeneration: 1 }, /^progressing/],
    ["the failure of an earlier spec", "Deployment", {}, { ...late, observedGeneration: 1 }, /^progressing/],
    ["old pods that make up the number", "Deployment", {}, pods(4, 3, 3), /^progressing it is rolling out/],
    ["a pod that is starting", "Deployment", {}, pods(3, 3, 2), /^progressing not all/],
    ["scaled to zero", "Deployment", { replicas: 0 }, {}, /^ready/],
    ["scaling down", "Deployment", {}, pods(5, 5, 5), /^ready/],
    ["paused", "Deployment", { paused: true }, pods(3, 0, 3), /^ready/],
    ["past its deadline", "Deployment", {}, { ...pods(4, 1, 3), ...late }, /^failing ProgressDeadlineExceeded$/],
    ["ready after its deadline", "Deployment", {}, { ...pods(3, 3, 3), ...late }, /^ready/],
    ["no pod admitted", "Deployment", {}, { ...pods(3, 0, 3), ...refused }, /^failing .* created: exceeded quota/],
    ["a scale-up that a quota caps", "Deployment", {}, { ...pods(2, 2, 2), ...refused }, /^progressing .*quota/],
    ["updated", "StatefulSet", {}, pods(3, 3, 3), /^ready/],
    ["half updated", "StatefulSet", {}, pods(3, 1, 3), /^progressing/],
    ["updated down to its partition", "StatefulSet", partition, pods(3, 1, 3), /^ready/],
    ["not yet down to its partition", "StatefulSet", partition, pods(3, 0, 3), /^progressing/],
    ["updated only on delete", "StatefulSet", onDelete, pods(3, 0, 3), /^ready/],
    ["on every node", "DaemonSet", {}, daemons(3, 3, 3), /^ready/],
    ["on no node", "DaemonSet", {}, daemons(0, 0, 0), /^ready/],
    ["half updated", "DaemonSet", {}, daemons(3, 1, 3), /^progressing it is rolling out/],
    ["missing on a node", "DaemonSet", {}, daemons(3, 3, 2), /^progressing not all/],
  ];
  for (const [name, kind, spec, status, expected] of cases) {
    it(`${kind}: ${name}`, () => {
      const whole = { metadata, spec: { replicas: 3, ...spec }, status: { observedGeneration: 2, ...status } };
      assert.match(Object.values(readinessOf(kind, trimWorkload(whole))).join(" "), expected);
    });
  }
});

describe("the pods of a workload that wants three", () => {
  const pod = (container: object, status = {}, more = {}): Pod => ({
    metadata: { name: "web-1", ...more },
    status: { containerStatuses: [{ name: "main", ...container }], ...status },
  });
  const waiting = (reason: string) => ({ state: { waiting: { reason, message: "as told" } } });
  const killed = { terminated: { exitCode: 137, reason: "OOMKilled" } };
  const unreadySince = (time: string) =>
    pod(
      { ready: false, state: { running: { startedAt: "2026-01-01T10:00:05Z" } } },
      { conditions: [{ type: "Ready", status: "False", lastTransitionTime: `2026-01-01T${time}Z` }] },
    );
  const [starting, lapsed] = [unreadySince("10:00:00"), unreadySince("10:05:00")];
  const unplaced = {
    conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "full" }],
  };
  const init = { initContainerStatuses: [{ name: "migrate", ...waiting("CrashLoopBackOff") }] };
  const cases: [string, Pod[], RegExp][] = [
    ["being created", [pod(waiting("ContainerCreating"))], /^$/],
    ["a missing image", [starting, pod(waiting("ImagePullBackOff"))], /^true .* is in ImagePullBackOff: as told$/],
    ["a command, which is not quoted", [pod(waiting("RunContainerError"))], /^true .* is in RunContainerError$/],
    ["a crash loop", [pod({ ...waiting("CrashLoopBackOff"), lastState: killed })], /^true .*code 137 \(OOMKilled\)$/],
    ["one crash", [pod({ state: killed, restartCount: 0 })], /^$/],
    ["another crash", [pod({ state: killed, restartCount: 1 })], /^true .* keeps ending/],
    ["an init container", [pod(waiting("PodInitializing"), init)], /^true container migrate of pod web-1/],
    ["evicted", [pod({ state: killed, restartCount: 1 }, { phase: "Failed" })], /^$/],
    ["being deleted", [pod(waiting("ImagePullBackOff"), {}, { deletionTimestamp: "now" })], /^$/],
    ["waiting for a node", [pod({}, unplaced)], /^false pod web-1 is Unschedulable: full$/],
    ["slow to start", [starting, starting, starting], /^$/],
    ["one no longer ready", [lapsed], /^false .*readiness probe/],
    ["most no longer ready", [lapsed, lapsed], /^true .*readiness probe/],
  ];
  for (const [name, given, expected] of cases) {
    it(name, () => assert.match(Object.values(findingAmong(given, 3) ?? {}).join(" "), expected));
  }
});

it("keeps neither a workload's template nor its annotations", () => {
  const large = {
    metadata: { ...metadata, annotations: { applied: "large" } },
    spec: { replicas: 1, template: "large" },
  };
  assert.doesNotMatch(JSON.stringify(trimWorkload(large)), /large/);
});

it("writes a selector as the API takes it", () => {
  const text = selectorText({
    matchLabels: { app: "web" },
    matchExpressions: [
      { key: "tier", operator: "NotIn", values: ["a", "b"] },
      { key: "live", operator: "Exists" },
      { key: "old", operator: "DoesNotExist" },
    ],
  });
  assert.equal(text, "app=web,tier notin (a,b),live,!old");
});
