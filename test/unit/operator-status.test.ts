import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assignmentOf } from "../../agent/operator/assignments.ts";
import { eventsBetween } from "../../agent/operator/events.ts";
import type { StackObject } from "../../agent/operator/objects.ts";
import { layOutOutputs } from "../../agent/operator/outputs.ts";
import { statusOf } from "../../agent/operator/status.ts";
import type { Assignment, Origin } from "../../lib/model/intent.ts";
import type { Report, Run } from "../../lib/model/report.ts";

const now = "2030-01-01T00:00:09.500Z";
const run: Run = {
  id: "r",
  operation: "up",
  result: "succeeded",
  startedAt: "2030-01-01T00:00:00.000Z",
  finishedAt: now,
};
const name = "web-1b8dac5b400";

const object = (generation: number, request?: string, status?: StackObject["status"]): StackObject => ({
  metadata: {
    name: "web",
    namespace: "shop",
    uid: "u",
    resourceVersion: "1",
    generation,
    annotations: request === undefined ? {} : { "pulumi.com/reconciliation-request": request },
  },
  status,
});
const intent = { pulumiStack: "dev", source: { kind: "local", dir: "/" }, spec: {} } as const;
const assigned = (origin: Origin, before?: Assignment) =>
  assignmentOf({ uid: "u", id: "shop.web", goal: "up", intent, origin, deployed: false }, before);
const reportOn = ({ serial, digest }: Assignment, news: Partial<Report>): Report => ({
  uid: "u",
  tag: "",
  serial,
  digest,
  phase: "Ready",
  deployed: true,
  ...news,
});
const conditions = (stack: StackObject, held?: Assignment, report?: Report) =>
  statusOf({ stack, held, report, now }).conditions!.map(({ type, status, reason }) => `${type}=${status} ${reason}`);

describe("a Stack's status", () => {
  const held = assigned({ generation: 1, commit: "c1" });

  it("is Ready only on a report about its present generation and request", () => {
    const ready = reportOn(held, { lastRun: run });
    assert.deepEqual(conditions(object(1), held, ready), ["Ready=True ProcessingCompleted"]);
    for (const [stack, assignment] of [
      [object(1), undefined],
      [object(2), held],
      [object(2), assigned({ generation: 2 }, held)],
      [object(1, "again"), held],
      [object(1, "again"), assigned({ generation: 1, reconcileRequest: "again" }, held)],
      [object(1), assigned({ generation: 1 }, assigned({ generation: 1, reconcileRequest: "again" }, held))],
    ] as const) {
      assert.deepEqual(conditions(stack, assignment, ready), [
        "Ready=False NotReadyInProgress",
        "Reconciling=True StackProcessing",
      ]);
    }
  });

  for (const [phase, reason, expected] of [
    ["Retrying", "UpdateFailed", "Reconciling=True RetryingAfterFailure"],
    ["Retrying", "PreviewFailed", "Reconciling=True PreviewFailed"],
    ["Retrying", "SourceUnavailable", "Stalled=True SourceUnavailable"],
    ["Stalled", "StackLocked", "Stalled=True UpdateConflict"],
    ["Stalled", "StackNotFound", "Stalled=True WorkspaceFailed"],
    ["Stalled", "DestroyFailed", "Stalled=True UpdateFailed"],
  ] as const) {
    it(`shows ${phase} ${reason} as ${expected}`, () => {
      const ready = `Ready=False ${expected.startsWith("Stalled") ? "NotReadyStalled" : "NotReadyInProgress"}`;
      assert.deepEqual(conditions(object(1), held, reportOn(held, { phase, reason })), [ready, expected]);
    });
  }

  it("credits a run to the generation that it began with, although the Stack has changed since", () => {
    const running = reportOn(held, { phase: "Running", lastRun: { ...run, result: "running" } });
    const during = statusOf({ stack: object(1), held, report: running, now });
    assert.deepEqual(during.currentUpdate, { generation: 1, reconcileRequest: undefined, name, commit: "c1" });

    const next = assigned({ generation: 2, commit: "c2" }, held);
    const report = reportOn(next, { phase: "Running", lastRun: { ...run, permalink: "https://cloud.invalid/1" } });
    const after = statusOf({ stack: object(2, undefined, during), held: next, report, now });
    const { generation, lastSuccessfulCommit, permalink, lastResyncTime } = after.lastUpdate!;
    assert.deepEqual(
      [after.currentUpdate, generation, lastSuccessfulCommit, permalink, lastResyncTime],
      [undefined, 1, "c1", "https://cloud.invalid/1", "2030-01-01T00:00:09Z"],
    );
    assert.deepEqual(
      eventsBetween(during, after).map(({ reason }) => reason),
      ["StackCreated"],
    );
  });

  it("keeps the last successful commit and the outputs through a failure, and is then stable", () => {
    const before = { lastUpdate: { name: "web-1", lastSuccessfulCommit: "c0" }, outputs: { a: 1 } };
    const report = reportOn(held, {
      phase: "Retrying",
      reason: "UpdateFailed",
      message: "boom",
      failures: 2,
      lastRun: { ...run, result: "failed" },
    });
    const status = statusOf({ stack: object(1, undefined, before), held, report, now });
    const { state, message, lastAttemptedCommit, lastSuccessfulCommit, failures } = status.lastUpdate!;
    assert.deepEqual(
      [state, message, lastAttemptedCommit, lastSuccessfulCommit, failures, status.outputs],
      ["failed", "boom", "c1", "c0", 2, { a: 1 }],
    );
    assert.deepEqual(
      eventsBetween(before, status).map(({ reason }) => reason),
      ["StackUpdateDetected", "StackUpdateFailure"],
    );
    assert.deepEqual(
      statusOf({ stack: object(1, undefined, status), held, report, now: "2031-01-01T00:00:00Z" }),
      status,
    );
    assert.deepEqual(eventsBetween(status, status), []);
  });
});

describe("outputs", () => {
  it("get names that a Secret takes, and of two that collide the exact one stays", () => {
    const outputs = { "a b": 1, a_b: 2, "..up": 3, "": 4, "né😀": 5, constructor: null };
    const { status, warning } = layOutOutputs({ masked: outputs, revealed: outputs });
    assert.deepEqual(status, { a_b: 2, "_.up": 3, _: 4, n__: 5, constructor: null });
    assert.match(warning!, /same key: a b\.$/);
  });

  it("are masked whole if anything in them is secret", () => {
    const laidOut = layOutOutputs({
      masked: { db: { hosts: ["h", "[secret]"] }, open: "x" },
      revealed: { db: { hosts: ["h", "p"] }, open: "x" },
    });
    assert.deepEqual(laidOut, {
      status: { db: "[secret]", open: "x" },
      secretData: { db: '{"hosts":["h","p"]}', open: '"x"' },
      secretKeys: ["db"],
      warning: undefined,
    });
  });

  it("fit the API server's limits, whether they are large or many", () => {
    const large = { small: 1, medium: "m".repeat(500_000), huge: "é".repeat(600_000) };
    const few = layOutOutputs({ masked: large, revealed: large });
    assert.deepEqual([Object.keys(few.status), Object.keys(few.secretData)], [["small"], ["small", "medium"]]);

    const many = Object.fromEntries(Array.from({ length: 40_000 }, (_, index) => [`${"k".repeat(40)}${index}`, index]));
    const masked = Object.fromEntries(Object.keys(many).map((key) => [key, "[secret]"]));
    const { status, secretData, secretKeys, warning } = layOutOutputs({ masked, revealed: many });
    assert.ok(JSON.stringify(status).length <= 128 * 1024 && JSON.stringify(secretData).length <= 1024 * 1024);
    // All of an object's annotations may total 256 KiB.
    assert.ok(JSON.stringify(secretKeys).length <= 256 * 1024);
    assert.match(warning!, /and \d+ more\.$/);
  });
});
