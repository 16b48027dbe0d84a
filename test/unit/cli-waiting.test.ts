import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { awaitScope, type WaitOptions } from "../../cli/client/await-scope.ts";
import { throughOutages } from "../../cli/client/hub.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { Progress, Scope, type DeepPartial } from "../../proto/gen/stackfleet/v1/fleet.ts";

const AWAY = new FleetError("unavailable", "Cannot reach the hub.");
const DONE = { state: "done", total: 2 };

/** Waits on a hub that gives these answers in turn, and returns the headlines that were shown. */
async function waitThrough(answers: (DeepPartial<Progress> | Error)[], options: Partial<WaitOptions> = {}) {
  const headlines: string[] = [];
  const getProgress = () => {
    const answer = answers.shift() ?? new Error("Polled once too often.");
    return answer instanceof Error ? Promise.reject(answer) : Promise.resolve(Progress.create(answer));
  };
  const display: WaitOptions["display"] = ({ headline, outage }) => headlines.push(outage ?? headline);
  await awaitScope({ getProgress }, Scope.create(), { timeoutMs: Infinity, origin: "change", display, ...options });
  return headlines;
}

describe("waiting", { concurrency: true }, () => {
  it("goes on through an outage until the hub says done", async () => {
    const headlines = await waitThrough([
      { state: "waiting" },
      AWAY,
      { state: "waiting", total: 2, remaining: 1 },
      DONE,
    ]);
    assert.deepEqual(headlines, [
      "The hub is planning the change",
      AWAY.message,
      "1 of 2 stacks ready",
      "2 of 2 stacks ready",
    ]);
  });

  it("ends at once when a change touched no stack", async () => {
    assert.deepEqual(await waitThrough([{ state: "done" }]), ["No stack to wait for"]);
  });

  it("goes on while filters match no stack", async () => {
    const headlines = await waitThrough([{ state: "done" }, DONE], { origin: "filters" });
    assert.deepEqual(headlines, ["No stack matches the filters yet", "2 of 2 stacks ready"]);
  });

  it("fails with each program's error in full, once for all the stacks that have it", async () => {
    const stalled = { phase: "Stalled", reason: "UpdateFailed", message: "Error: boom\nat index.ts:3" };
    const attention = [
      { id: "shop/a", ...stalled },
      { id: "shop/b", ...stalled },
      { id: "shop/c", phase: "Retrying" },
    ];
    const message = [
      "shop/a is Stalled (UpdateFailed)",
      "shop/b is Stalled (UpdateFailed)",
      "    Error: boom",
      "    at index.ts:3",
      "The rollout is paused.",
      "A stack's full log: stackfleet logs shop/a",
    ].join("\n");
    const failed = { state: "failed", total: 3, remaining: 3, attention, errors: ["The rollout is paused."] };
    await assert.rejects(waitThrough([failed]), { code: "failed", message });
  });

  it("times out saying what is not ready, and why", async () => {
    const regions = [
      { region: "us", phases: { Ready: 1 }, upToDate: 1 },
      { region: "eu", phases: { Waiting: 1 } },
    ];
    const attention = [{ id: "shop/a/eu", phase: "Waiting", reason: "NoCluster", message: "None has joined." }];
    const message = [
      "Timed out after 0s. 1 of 2 stacks ready.",
      "eu: 0/1 up to date, 1 Waiting",
      "shop/a/eu is Waiting (NoCluster)",
      "    None has joined.",
    ].join("\n");
    const waiting = { state: "waiting", total: 2, remaining: 1, regions, attention };
    await assert.rejects(waitThrough([waiting], { timeoutMs: 0 }), { code: "timeout", message });
  });

  it("does not wait for a hub that never answered, or that refuses the token", async () => {
    await assert.rejects(waitThrough([AWAY], { origin: "filters" }), AWAY);
    await assert.rejects(waitThrough([new FleetError("denied", "No.")]), { code: "denied" });
  });

  it("gives a hub up a minute after its last answer", async () => {
    let [nowMs, isUp] = [0, true];
    const poll = throughOutages(
      () => (isUp ? Promise.resolve("fine") : Promise.reject(AWAY)),
      true,
      () => nowMs,
    );
    nowMs = 100_000;
    assert.deepEqual(await poll(), { value: "fine" });
    [nowMs, isUp] = [159_999, false];
    assert.deepEqual(await poll(), { outage: AWAY.message });
    nowMs = 160_000;
    await assert.rejects(poll(), AWAY);
  });
});
