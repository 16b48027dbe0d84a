import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { awaitScope, type WaitedFleet, type WaitOptions } from "../../cli/client/await-scope.ts";
import { throughOutages } from "../../cli/client/hub.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { Progress, Scope, StackPage, type DeepPartial, type Stack } from "../../proto/gen/stackfleet/v1/fleet.ts";

const AWAY = new FleetError("unavailable", "Cannot reach the hub.");
const DONE = { state: "done", total: 2 };

interface World {
  scope?: DeepPartial<Scope>;
  stacks?: DeepPartial<Stack>[] | Error;
}

/** Waits on a hub that gives these answers in turn, and returns the headlines that were shown. */
async function waitThrough(
  answers: (DeepPartial<Progress> | Error)[],
  options: Partial<WaitOptions> = {},
  { scope = { sets: ["shop"] }, stacks = [] }: World = {},
) {
  const headlines: string[] = [];
  const fleet: WaitedFleet = {
    getProgress() {
      const answer = answers.shift();
      if (answer instanceof Error || !answer) return Promise.reject(answer ?? new Error("Polled once too often."));
      return Promise.resolve(Progress.create(answer));
    },
    listStacks({ phases = [] }) {
      if (stacks instanceof Error) throw stacks;
      const matching = stacks.filter(({ phase }) => phases.includes(phase!));
      return ReadableStream.from([StackPage.create({ stacks: matching })]);
    },
  };
  const display: WaitOptions["display"] = ({ headline, outage }) => headlines.push(outage ?? headline);
  await awaitScope(fleet, Scope.create(scope), { timeoutMs: Infinity, origin: "change", display, ...options });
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

  it("fails with the stacks that are unhealthy or late, whatever their phase", async () => {
    const attention = [
      { id: "shop/a", phase: "Ready", reason: "Unhealthy", message: "Deployment web is failing." },
      { id: "shop/b", phase: "Running", reason: "DeadlineMissed", message: "It was not healthy within 5m." },
    ];
    await assert.rejects(waitThrough([{ state: "failed", attention }]), {
      message:
        /^shop\/a is Ready \(Unhealthy\)\n +Deployment web.*\nshop\/b is Running \(DeadlineMissed\)\n +It was not/,
    });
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
    await assert.rejects(waitThrough([waiting], { timeoutMs: 0 }, { stacks: AWAY }), { code: "timeout", message });
  });

  it("times out naming the stacks that are in no trouble too, those that run first", async () => {
    const lastRun = { operation: "up", result: "running", startedAt: new Date(Date.now() - 7_230_000).toISOString() };
    const stacks = [
      { id: "shop/done", phase: "Ready", upToDate: true },
      { id: "shop/later", phase: "Waiting", reason: "AwaitingRelease", message: "Its wave has not begun." },
      { id: "shop/old", phase: "Ready", queuedRevision: 2 },
      { id: "shop/slow", phase: "Running", lastRun },
    ];
    const message = [
      "Timed out after 0s. 1 of 4 stacks ready.",
      "shop/slow is Running (up, begun 2h ago)",
      "shop/old is Ready (with revision 2 yet to be released)",
      "shop/later is Waiting (AwaitingRelease)",
      "    Its wave has not begun.",
      "A stack's full log: stackfleet logs shop/slow",
    ].join("\n");
    const waiting = { state: "waiting", total: 4, remaining: 3 };
    await assert.rejects(waitThrough([waiting], { timeoutMs: 0 }, { stacks }), { code: "timeout", message });
  });

  it("times out with no more than twenty stacks", async () => {
    const stacks = Array.from({ length: 25 }, (_, index) => ({ id: `shop/${index}`, phase: "Deleting" }));
    const [waiting, scope] = [
      { state: "waiting", total: 25, remaining: 25 },
      { filters: [{}], deletion: true },
    ];
    await assert.rejects(waitThrough([waiting], { timeoutMs: 0 }, { scope, stacks }), {
      message: /^.*25 stacks left to remove.\n(shop\/\d+ is Deleting\n){20}and 5 more/,
    });
  });

  it("says what a source that is pending waits for", async () => {
    const pending = { state: "waiting", errors: ["Set app: No artifact."] };
    assert.deepEqual(await waitThrough([pending, DONE]), ["A source is not pinned yet", "2 of 2 stacks ready"]);
    await assert.rejects(waitThrough([pending], { timeoutMs: 0 }), {
      code: "timeout",
      message: /not pinned yet.\nSet app: No artifact.$/,
    });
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
