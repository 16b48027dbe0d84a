import assert from "node:assert/strict";
import { test } from "node:test";
import type { V1PodSpec } from "@kubernetes/client-node";
import { freePodAddress, isBroken, isUpToDate, podStatus } from "../../lab/node/objects.ts";

const statusOf = (spec: V1PodSpec) => podStatus({ spec }, "10.244.0.1", new Date(0));
const isReady = (spec: V1PodSpec) => statusOf(spec).conditions?.find(({ type }) => type === "Ready")?.status === "True";
const good = { name: "app", image: "shop:1.4" };
const broken = { name: "proxy", image: "proxy:2-broken" };

test("only the tag makes an image broken", () => {
  for (const image of ["shop:broken", "registry:5000/shop:1-broken-2", "shop:broken@sha256:00"]) {
    assert.ok(isBroken(image), image);
  }
  for (const image of ["broken", "broken:1", "broken.example.com:5000/shop", "registry:5000/broken", undefined]) {
    assert.ok(!isBroken(image), image);
  }
});

test("a server runs and is ready", () => {
  assert.equal(statusOf({ containers: [good] }).phase, "Running");
  assert.ok(isReady({ containers: [good] }));
});

test("one broken container keeps its pod from being ready, and says why", () => {
  const spec = { containers: [good, broken] };
  assert.ok(!isReady(spec));
  const reasons = statusOf(spec).containerStatuses?.map(({ state }) => state?.waiting?.reason);
  assert.deepEqual(reasons, [undefined, "ImagePullBackOff"]);
});

test("a broken init container keeps the others from starting", () => {
  const { phase, containerStatuses } = statusOf({ initContainers: [broken], containers: [good] });
  assert.equal(phase, "Pending");
  assert.equal(containerStatuses?.[0]?.state?.waiting?.reason, "PodInitializing");
});

test("a job's pod succeeds, unless it is broken", () => {
  assert.equal(statusOf({ restartPolicy: "Never", containers: [good] }).phase, "Succeeded");
  assert.equal(statusOf({ restartPolicy: "Never", containers: [broken] }).phase, "Pending");
});

test("a status is written once, and again when an image is edited", () => {
  const spec = { containers: [good] };
  assert.ok(!isUpToDate({ spec, status: { phase: "Pending" } }));
  assert.ok(isUpToDate({ spec, status: statusOf(spec) }));
  assert.ok(!isUpToDate({ spec: { containers: [{ ...good, image: "shop:1.5" }] }, status: statusOf(spec) }));
});

test("no two pods get one address", () => {
  const taken = new Set<string>();
  for (let pod = 0; pod < 300; pod++) taken.add(freePodAddress(taken));
  assert.equal(taken.size, 300);
  assert.ok(taken.has("10.244.1.44"));
});
