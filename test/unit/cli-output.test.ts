import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { text as readAll } from "node:stream/consumers";
import { describe, it } from "node:test";
import { parse } from "yaml";
import { printable } from "../../lib/model/text.ts";
import { columnLines, RUN_COLUMNS, STACK_COLUMNS } from "../../cli/output/columns.ts";
import { formatJson, formatYaml } from "../../cli/output/data.ts";
import { LiveBlock } from "../../cli/output/live-block.ts";
import { createProgressDisplay } from "../../cli/output/progress.ts";
import { statusLines } from "../../cli/output/summary.ts";
import { formatTable, stateCell } from "../../cli/output/table.ts";
import { printableLines } from "../../cli/stack.ts";
import { valueAt } from "../../lib/model/json.ts";
import { Progress, Stack, Status } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { Run } from "../../proto/gen/stackfleet/v1/link.ts";
import { stackView } from "../../proto/views/objects.ts";

const CONTROLS = "a\u001b[2Jb\u009b1A\u0007\u202ec\rd";

function fakeStream(isTTY: boolean, rows = 24) {
  const written: string[] = [];
  const stream = {
    isTTY,
    rows,
    columns: 20,
    write: (text: string) => written.push(text),
  } as unknown as NodeJS.WriteStream;
  return { stream, written };
}

describe("text from programs and users", () => {
  it("shows control codes as text, and drops colours", () => {
    assert.equal(printable(CONTROLS), String.raw`a\u001b[2Jb\u009b1A\u0007\u202ec\u000dd`);
    assert.equal(printable("\u001b[1;31mcafé\u001b[0m\r\n\tnext"), "café\n\tnext");
  });

  it("reaches JSON and YAML readers unchanged, with no raw control code", async () => {
    const value = { text: CONTROLS, lone: "a\u202eb", answer: "no", at: "2026-01-01T10:00:00.000Z", image: "1.10" };
    const [json, yaml] = [formatJson(value), await formatYaml(value)];
    assert.deepEqual(JSON.parse(json), value);
    for (const version of ["1.1", "1.2"] as const) assert.deepEqual(parse(yaml, { version }), value);
    assert.equal(printable(json + yaml), json + yaml);
  });

  it("survives a log's chunks ending anywhere", async () => {
    const bytes = Buffer.from("\u001b[32mcafé\u001b[0m\r\nlast");
    const chunks = Readable.from([...bytes].map((byte) => ({ data: Uint8Array.of(byte) })));
    assert.equal(await readAll(printableLines(chunks)), "café\nlast\n");
  });
});

describe("tables", () => {
  const rows = [
    ["a", stateCell("Ready"), 1],
    ["long\nname", undefined, 20],
  ];

  it("are aligned, with a row to a line and no colour off a terminal", () => {
    assert.deepEqual(formatTable(fakeStream(false).stream, rows), ["a          Ready  1", "long name  -      20"]);
  });

  it("have colour on a terminal, unless NO_COLOR is set", (t) => {
    const { env } = process;
    t.after(() => (process.env = env));
    process.env = { TERM: "xterm" };
    assert.equal(formatTable(fakeStream(true).stream, rows)[0], "a          \u001b[32mReady\u001b[39m  1");
    process.env = { TERM: "xterm", NO_COLOR: "1" };
    assert.equal(formatTable(fakeStream(true).stream, rows)[0], "a          Ready  1");
  });
});

it("a stack's JSON has null for every absent value", () => {
  const lastRun = { id: "r", operation: "up", result: "running", startedAt: "t" };
  const view = stackView(Stack.create({ id: "base/us1", phase: "Running", lastRun }));
  const absent =
    "customer cluster pulumiStack reason message desiredRevision appliedRevision pinnedRevision health commit outputs permalink reportedAt since connected";
  for (const field of absent.split(" ")) assert.equal(view[field], null, field);
  assert.deepEqual(view.lastRun, {
    ...lastRun,
    finishedAt: null,
    changes: null,
    commit: null,
    permalink: null,
    reason: null,
  });
  assert.deepEqual([view.drifted, view.readOnly], [false, false]);
});

it("a stack's JSON has its run's permalink", () => {
  const permalink = "https://app.pulumi.com/acme/shop/dev/updates/3";
  const view = stackView(Stack.create({ lastRun: { permalink } }));
  assert.deepEqual([view.permalink, valueAt(view, ["lastRun", "permalink"])], [permalink, permalink]);
});

it("a Stack object shows as read-only, in a column that is there only then", () => {
  const { stream } = fakeStream(false);
  const [ours, object] = [false, true].map((readOnly) => Stack.create({ id: "a.b/c", phase: "Stalled", readOnly }));
  assert.match(columnLines(stream, STACK_COLUMNS, [ours!], false).join("\n"), /REASON\na.b\/c [- ]+Stalled[- ]+$/);
  assert.match(columnLines(stream, STACK_COLUMNS, [ours!, object!], false).join("\n"), /ACCESS\n.* -\n.* read-only$/);
  assert.match(
    statusLines(
      stream,
      Status.create({ attention: [object!], causes: [{ phase: "Stalled", stacks: 1, examples: ["a.b/c"] }] }),
      false,
    ).join(),
    /a.b\/c \(read-only\) +Stalled/,
  );
  assert.equal(stackView(object!).readOnly, true);
});

it("pins and health have columns only where some stack has them", () => {
  const { stream } = fakeStream(false);
  const stack = Stack.create({ id: "shop/a", phase: "Ready", appliedRevision: 2 });
  assert.doesNotMatch(columnLines(stream, STACK_COLUMNS, [stack], false).join(), /PINNED|HEALTH/);
  const lines = columnLines(stream, STACK_COLUMNS, [{ ...stack, pinnedRevision: 3, health: "unhealthy" }], false);
  assert.match(lines.join("\n"), /REVISION +PINNED +HEALTH .*\n.* Ready +2 +3 +unhealthy /);
});

it("a run's row has its length, its changes, and the short form of a Flux revision", () => {
  const run = Run.create({
    ...{ id: "r1", operation: "up", result: "succeeded", commit: `main@sha1:${"0123456789".repeat(4)}` },
    ...{ startedAt: "2020-01-01T10:00:00Z", finishedAt: "2020-01-01T10:01:05Z" },
    changes: { create: 2, delete: 1, same: 7 },
  });
  const [, row] = columnLines(fakeStream(false).stream, RUN_COLUMNS, [run], false);
  assert.match(row!, /^r1 +\d+d ago +1m5s +up +succeeded +2 create, 1 delete +main@sha1:012345678901$/);
});

it("status gives counts, then rollouts, then what needs attention", () => {
  const status = Status.create({
    regions: [
      { region: "us", phases: { Ready: 2 }, upToDate: 1 },
      { region: "eu", phases: { Stalled: 3 } },
    ],
    rollouts: [
      { set: "shop", revision: 2, state: "Paused", waves: [{ name: "eu", state: "Failed", total: 3, failed: 3 }] },
    ],
    causes: [
      {
        ...{ id: "stalled-1a2b3c4d", phase: "Stalled", reason: "UpdateFailed", message: "boom\n  at x", stacks: 3 },
        ...{ sets: ["shop"], regions: ["eu"], examples: ["shop/a/eu"] },
        since: new Date(Date.now() - 3.5 * 86_400_000).toISOString(),
      },
    ],
    moreCauses: 2,
    setsWithSourceErrors: [{ name: "db", sourceError: "No branch main." }],
  });
  assert.deepEqual(statusLines(fakeStream(false).stream, status, false), [
    "REGION  UP TO DATE  READY  STALLED",
    "eu      0/3         0      3",
    "us      1/2         2      0",
    "",
    "Rollouts",
    "  shop revision 2: Paused",
    "    eu  Failed  [xxxxxxxxxxxxxxxxxxxx]  0/3 ready, 3 failed",
    "",
    "Needs attention",
    "  set/db  Source error  No branch main.",
    "  shop/a/eu and 2 more  Stalled  UpdateFailed  for 3d  boom at x",
    "    shop in eu: stackfleet get stacks --cause stalled-1a2b3c4d",
    "  and 2 more causes: narrow it with --set, --region or --phase",
  ]);
});

describe("progress", () => {
  it("is a few lines off a terminal, however many stacks change", () => {
    const { stream, written } = fakeStream(false);
    const display = createProgressDisplay(stream);
    for (let ready = 0; ready <= 40; ready++) {
      const states = ready < 20 ? ["Progressing", "Pending"] : ["Succeeded", "Progressing"];
      const retrying = { set: "shop", phase: "Retrying", reason: "StackLocked", message: `Try ${ready}.` };
      const progress = Progress.create({
        state: ready === 40 ? "done" : "waiting",
        regions: [{ region: "eu", phases: { Ready: ready, Running: 40 - ready }, upToDate: ready }],
        rollouts: [{ set: "shop", revision: 2, waves: states.map((state, at) => ({ name: `w${at}`, state, ready })) }],
        attention: ready % 4 === 3 ? ["shop/a", "shop/b"].map((id) => ({ id, ...retrying })) : [],
      });
      const outage = { 7: "Reset.", 8: "Refused." }[ready];
      display({ headline: `${ready} ready`, progress, elapsedMs: ready * 1000, outage, isDone: ready === 40 });
    }
    assert.deepEqual(written.join("").split("\n"), [
      "[0s] shop revision 2: wave w0 (1 of 2)",
      "[3s] shop/a is Retrying (StackLocked), like 1 more: Try 3.",
      "[7s] Trying again. Reset.",
      "[15s] 15 ready",
      "[20s] shop revision 2: wave w1 (2 of 2)",
      "[30s] 30 ready",
      "[40s] 40 ready",
      "",
    ]);
  });

  it("gives a sign of life off a terminal every five minutes", () => {
    const { stream, written } = fakeStream(false);
    const display = createProgressDisplay(stream);
    for (let minute = 0; minute <= 7; minute++)
      display({ headline: "0 ready", progress: undefined, elapsedMs: minute * 60_000, isDone: false });
    assert.deepEqual(written, ["[1m] 0 ready\n", "[6m] 0 ready\n"]);
  });

  it("is cut to the terminal's width, in which colours take no room", () => {
    const { stream, written } = fakeStream(true);
    const [fits, long] = [15, 16].map((length) => `\u001b[32mReady\u001b[39m${"x".repeat(length)}`);
    new LiveBlock(stream).draw([fits!, long!]);
    assert.ok(written[0]!.includes(`${fits!}\n${long!.slice(0, -4)}...`));
  });

  it("is redrawn in place on a terminal, only when it changes, and never taller than the screen", () => {
    const { stream, written } = fakeStream(true, 4);
    const block = new LiveBlock(stream);
    for (const lines of [["a", "b", "c", "d", "e"], ["a", "b", "c", "d", "e"], ["f"]]) block.draw(lines);
    assert.equal(written.length, 2);
    assert.ok(written[0]!.includes("a\nb\n(3 more lines)\n"));
    assert.ok(written[1]!.startsWith("\u001b[3F\u001b[J"));
  });
});
