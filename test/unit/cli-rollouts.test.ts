import assert from "node:assert/strict";
import { describe, it } from "node:test";
import fc from "fast-check";
import { printable } from "../../lib/model/text.ts";
import { awaitRollout, type RolloutFleet, type RolloutWaitOptions } from "../../cli/client/await-rollout.ts";
import { ApprovalNeeded } from "../../cli/exit.ts";
import { columnLines } from "../../cli/output/columns.ts";
import { createProgressDisplay } from "../../cli/output/progress.ts";
import { HISTORY_COLUMNS } from "../../cli/output/rollout-columns.ts";
import { progressBar, rolloutLines, rolloutStatusLines, withoutCountdowns } from "../../cli/output/rollouts.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { Progress, Rollout, Status, Wave, type DeepPartial } from "../../proto/gen/stackfleet/v1/fleet.ts";

const PIPE = { isTTY: false } as NodeJS.WriteStream;
const AT = "2020-01-01T10:00:00.000Z";

const soaking = (left: string, secondsLeft: number, soakEndsAt = "2020-01-01T10:12:00.500Z") =>
  Rollout.create({
    ...{ set: "shop", id: 7, revision: 4, commit: "0123456789".repeat(4), regions: ["eu-*"], queuedRevision: 5 },
    ...{ state: "Soaking", blockedBy: `Soaking wave canary for another ${left}.`, secondsLeft, startedAt: AT },
    waves: [
      { name: "canary", state: "Soaking", total: 4, ready: 3, deferred: 1, approvedBy: "ann", soakEndsAt },
      { name: "rest", state: "Pending", total: 40 },
    ],
    events: [
      { at: AT, action: "started", by: "poll" },
      { at: AT, action: "approved", by: "ann", wave: "canary" },
    ],
  });

describe("drawing a rollout", () => {
  it("gives what it waits for, its waves, an estimate, and who did what", () => {
    assert.deepEqual(rolloutStatusLines(PIPE, soaking("9m", 750), true), [
      "shop revision 4 in eu-*: Soaking (rollout 7, commit 012345678901)",
      "Soaking wave canary for another 9m.",
      "",
      "canary  Soaking  [###############~~~~~]  3/4 ready, 1 deferred, approved by ann, soak ends 2020-01-01T10:12:00Z",
      "rest    Pending  [....................]  0/40 ready",
      "About 12m30s of runs and soaks left.",
      "Revision 5 is queued, and starts when this has ended.",
      "",
      `${AT}  started by poll`,
      `${AT}  wave canary approved by ann`,
    ]);
  });

  it("has bars of one width, in which no kind of stack is rounded away or made up", () => {
    assert.equal(progressBar(Wave.create({ total: 1000, ready: 998, failed: 1 })), "[##################x.]");
    const count = fc.oneof(fc.nat(1), fc.nat(5000));
    const counts = fc.record({ ready: count, failed: count, running: count, deferred: count, rest: count });
    fc.assert(
      fc.property(counts, ({ ready, failed, running, deferred, rest }) => {
        const total = ready + failed + running + deferred + rest;
        const bar = progressBar(Wave.create({ total, ready, failed, running, deferred }));
        assert.equal(bar.length, 22);
        assert.deepEqual(
          ["#", "x", ">", "~", "."].map((mark) => bar.includes(mark)),
          [ready, failed, running, deferred, rest].map((number) => number > 0),
        );
      }),
    );
  });

  it("shows people's and programs' text, and obeys none of it", () => {
    const text = "a\u001b[2J\nb\u202e";
    const rollout = Rollout.create({
      ...{ blockedBy: text, message: text, commit: text, startedAt: AT },
      waves: [{ approvedBy: text }],
      events: [{ at: AT, action: "started", by: text }],
    });
    const lines = [
      ...rolloutStatusLines(PIPE, rollout, false),
      ...rolloutLines(PIPE, [rollout]),
      ...columnLines(PIPE, HISTORY_COLUMNS, [rollout], true),
    ];
    for (const line of lines) assert.equal(printable(line).replace("\n", ""), line);
    assert.equal(lines.filter((line) => line.includes(String.raw`a\u001b[2J b\u202e`)).length, 8);
  });

  it("takes a soak that runs down for no news, and one that starts again for news", () => {
    const looks = [soaking("9m", 750), soaking("8m59s", 749), soaking("10m", 810, "2020-01-01T10:13:00.000Z")];
    assert.equal(new Set(looks.map((look) => JSON.stringify(withoutCountdowns(look)))).size, 2);

    const written: string[] = [];
    const display = createProgressDisplay({ write: (text: string) => written.push(text) } as never);
    for (const look of looks) {
      const progress = Progress.create({ state: "waiting", rollouts: [look] });
      display({ headline: "3 ready", progress, elapsedMs: 0, isDone: false });
    }
    assert.deepEqual(
      written.map((line) => /another (\w+)/.exec(line)?.[1]),
      ["9m", "10m"],
    );
  });
});

describe("waiting for a rollout", { concurrency: true }, () => {
  type Look = DeepPartial<Rollout>;
  const going = (id: number, more: Look = {}): Look => ({ id, revision: id, state: "Progressing", ...more });
  const ended = (id: number, state: string, more: Look = {}) => going(id, { state, finishedAt: AT, ...more });
  const undo = { revision: 1, isUndo: true };

  /** Waits from the first look on, with a hub that gives the others in turn, each to a call for its id or for none. */
  async function outcomeOf([first, ...answers]: [Look, ...(Look | Error)[]], options: Partial<RolloutWaitOptions>) {
    const fleet: RolloutFleet = {
      getRollout({ id }) {
        const answer = answers.shift() ?? new Error("Polled once too often.");
        if (answer instanceof Error) return Promise.reject(answer);
        assert.equal(id ?? answer.id, answer.id);
        return Promise.resolve(Rollout.create({ set: "shop", ...answer }));
      },
      getStatus: () => Promise.resolve(Status.create()),
    };
    const warnings: string[] = [];
    const { rollout, failure } = await awaitRollout(fleet, Rollout.create({ set: "shop", ...first }), {
      ...{ timeoutMs: Infinity, origin: "status", takesQueue: true, ...options },
      display: () => undefined,
      warn: (text) => warnings.push(text),
    });
    assert.deepEqual(answers, []);
    const verdict =
      failure instanceof ApprovalNeeded ? "approval" : ((failure as FleetError | undefined)?.code ?? "done");
    return [`${verdict} ${rollout.id}`, ...warnings].join(": ");
  }

  const [failed, queued] = [ended(1, "Failed", { undoneBy: 2 }), going(1, { queuedRevision: 2 })];
  const cases: [name: string, looks: [Look, ...(Look | Error)[]], expected: string, Partial<RolloutWaitOptions>?][] = [
    ["fails when it is superseded", [going(1), ended(1, "Aborted")], "failed 1"],
    ["goes on through a pause", [going(1), going(1, { state: "Paused" }), ended(1, "Succeeded")], "done 1"],
    [
      "goes on while failures are mended",
      [going(1), going(1, { isOverBudget: true }), ended(1, "Succeeded")],
      "done 1",
    ],
    ["sees a rollback out", [going(1), failed, going(2, undo), failed, ended(2, "RolledBack", undo)], "failed 1"],
    [
      "gives up a rollback that fails",
      [going(1), failed, going(2, { ...undo, state: "Paused", isOverBudget: true })],
      "failed 1",
    ],
    [
      "is content with an undo that it has ordered, and warns of the stacks that have not gone back",
      [going(2, undo), ended(2, "RolledBack", { ...undo, message: "Stacks left: 1 offline." })],
      "done 2: Stacks left: 1 offline.",
      { origin: "order" },
    ],
    [
      "goes on to the queued revision, and to no later one",
      [queued, ended(1, "Succeeded"), going(2), going(2, { queuedRevision: 3 }), ended(2, "Succeeded")],
      "done 2",
    ],
    [
      "stops at the queued revision's gate",
      [queued, ended(1, "Succeeded"), going(2), going(2, { state: "AwaitingApproval" })],
      "approval 2",
    ],
    ["leaves the queue alone for a named rollout", [queued, ended(1, "Succeeded")], "done 1", { takesQueue: false }],
    [
      "says so if the queued revision does not start",
      [queued, ended(1, "Succeeded"), ended(1, "Succeeded")],
      "done 1: Revision 2 was queued, and has not been started.",
    ],
    ["times out while the hub is away", [going(1), new FleetError("unavailable", "")], "timeout 1", { timeoutMs: 0 }],
  ];
  for (const [name, looks, expected, options = {}] of cases)
    it(name, async () => assert.equal(await outcomeOf(looks, options), expected));

  it("fails, and not as bad input, when the set is deleted", async () => {
    await assert.rejects(outcomeOf([going(1), new FleetError("not-found", "No set.")], {}), { code: "failed" });
  });
});
