import assert from "node:assert/strict";
import { describe, it, type TestContext } from "node:test";
import { setImmediate } from "node:timers/promises";
import { GATHER_MS, ReportGatherer, SETTLE_MS } from "../../agent/link/report-gatherer.ts";
import { Doubt } from "../../hub/sync/doubt.ts";
import { randomHex } from "../../lib/platform/random.ts";
import { sharingRuns } from "../../lib/platform/shared-runs.ts";

describe("an agent's reports", () => {
  function start(test: TestContext) {
    test.mock.timers.enable({ apis: ["setTimeout"] });
    const sent: string[] = [];
    return { sent, gatherer: new ReportGatherer((uids) => sent.push([...uids].join())) };
  }

  it("go as one batch, the moment that the last of a burst has ended", (test) => {
    const { sent, gatherer } = start(test);
    gatherer.add({ uid: "a", phase: "Running" });
    gatherer.add({ uid: "b", phase: "Waiting", reason: "Queued" });
    gatherer.add({ uid: "a", phase: "Ready" });
    gatherer.add({ uid: "b", phase: "Running" });
    test.mock.timers.tick(SETTLE_MS);
    assert.deepEqual(sent, []);
    gatherer.add({ uid: "b", phase: "Stalled", reason: "UpdateFailed" });
    gatherer.add({ uid: "c", phase: "Ready" });
    test.mock.timers.tick(SETTLE_MS);
    assert.deepEqual(sent, ["a,b,c"]);
    test.mock.timers.tick(GATHER_MS);
    assert.deepEqual(sent, ["a,b,c"]);
  });

  it("wait no longer for all the reports that follow", (test) => {
    const { sent, gatherer } = start(test);
    gatherer.add({ uid: "a", phase: "Running" });
    test.mock.timers.tick(GATHER_MS - 1);
    gatherer.add({ uid: "b", phase: "Running" });
    test.mock.timers.tick(1);
    assert.deepEqual(sent, ["a,b"]);
  });

  it("are not held up by a long run", (test) => {
    const { sent, gatherer } = start(test);
    gatherer.add({ uid: "long", phase: "Running" });
    test.mock.timers.tick(GATHER_MS);
    gatherer.add({ uid: "new", phase: "Waiting", reason: "AwaitingHub" });
    test.mock.timers.tick(SETTLE_MS);
    assert.deepEqual(sent, ["long", "new"]);
  });
});

describe("checksums", () => {
  /** A letter for each heartbeat: `=` agrees, `q` differs on a quiet link and `b` on a busy one. `!` is an inventory. */
  function inventoriesFor(heartbeats: string) {
    const doubt = new Doubt();
    return heartbeats.replace(/./g, (letter, index: number) => {
      if (letter === "b") doubt.noteTraffic(index * 10_000 - 1);
      return doubt.needsInventory(letter === "=", index * 10_000) ? "!" : ".";
    });
  }

  for (const [name, heartbeats, expected] of [
    ["that agree call for no inventory", "===", "..."],
    ["that differ call for one at a connection's start, however busy", "b", "!"],
    ["that differ call for one at once on a quiet link", "=qbq", ".!.!"],
    ["that keep differing call for one each third time on a link that is never quiet", "=bbbbbb", "...!..!"],
    ["that have agreed in between start that count again", "=bb=bb", "......"],
  ] as const)
    it(name, () => assert.equal(inventoriesFor(heartbeats), expected));
});

it("calls during a shared run get one more run, also if that one fails", async () => {
  const runs: PromiseWithResolvers<void>[] = [];
  const call = sharingRuns(() => runs[runs.push(Promise.withResolvers()) - 1]!.promise);
  const first = call();
  await setImmediate();
  let answered = 0;
  const later = [call(), call(), call()].map((answer) => answer.then(() => answered++));
  runs[0]!.reject(new Error("away"));
  await assert.rejects(first, /away/);
  await setImmediate();
  assert.deepEqual([runs.length, answered], [2, 0]);
  runs[1]!.resolve();
  await Promise.all(later);
  assert.equal(runs.length, 2);
});

it("random ids share no bytes, also where the pool is filled again", () => {
  const ids = Array.from({ length: 2000 }, () => randomHex(14));
  for (const id of ids) assert.match(id, /^[0-9a-f]{28}$/);
  assert.equal(new Set(ids.flatMap((id) => [id.slice(0, 14), id.slice(14)])).size, 4000);
});
