import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import path from "node:path";
import { test, type TestContext } from "node:test";
import type { Part } from "../../lab/parts/part.ts";
import { newLab, portOf } from "../../lab/state.ts";
import { isRunning, startStages, stopPart, stopStages } from "../../lab/supervisor.ts";
import { endProcess, identify, isAlive, readPidFile } from "../../lib/platform/process-id.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";

const FOREVER = "setInterval(() => {}, 1000)";

/** A lab whose parts are Node scripts. A part is ready once it has written a file of its name. */
async function scriptedLab(t: TestContext) {
  const lab = newLab(await makeTemporaryFolder("parts"));
  const parts: Part[] = [];
  t.after(async () => {
    await Promise.all(parts.map((part) => stopPart(lab, part, 0)));
    await rm(lab.dir, { recursive: true });
  });
  const read = (name: string) => readFile(path.join(lab.dir, name), "utf8");
  const part = (name: string, script = `fs.writeFileSync("${name}", "ready"); ${FOREVER}`): Part => {
    const prepare = () => Promise.resolve({ file: process.execPath, args: ["-e", script] });
    const checkReady = async () => assert.ok(await read(name));
    parts.push({ name, ports: [name], graceMs: 200, prepare, checkReady });
    return parts.at(-1)!;
  };
  return { lab, part, read, pidFile: (name: string) => path.join(lab.dir, "run", `${name}.pid`) };
}

for (const [how, graceMs, prelude] of [
  ["killed", 0, ""],
  ["stopped", 10_000, ""],
  ["stopped although it ignores SIGTERM", 200, `process.on("SIGTERM", () => {})`],
] as const) {
  test(`a part that is ${how} takes with it a child in another session`, async (t) => {
    const { lab, part, read } = await scriptedLab(t);
    const parent = part(
      "parent",
      `${prelude}; const child = child_process.spawn(process.execPath, ["-e", "${FOREVER}"], { detached: true });
       fs.writeFileSync("parent", String(child.pid));`,
    );
    await startStages(lab, [[parent]]);
    const child = identify(Number(await read("parent")))!;
    assert.ok(isAlive(child));

    await stopPart(lab, parent, graceMs);
    assert.ok(!isAlive(child));
    assert.ok(!(await isRunning(lab, parent)));
  });
}

test("what a part left behind when it died is ended with it, and another part's processes are not", async (t) => {
  const { lab, part, read, pidFile } = await scriptedLab(t);
  const [dead, living] = ["dead", "living"].map((name) =>
    part(
      name,
      `const child = child_process.spawn(process.execPath, ["-e", "${FOREVER}"], { detached: true, cwd: "/" });
       fs.writeFileSync("${name}", String(child.pid));`,
    ),
  ) as [Part, Part];
  await startStages(lab, [[dead, living]]);
  const children = [identify(Number(await read("dead")))!, identify(Number(await read("living")))!];
  await endProcess((await readPidFile(pidFile("dead")))!, 0);
  assert.deepEqual(children.map(isAlive), [true, true]);

  await stopStages(lab, [[dead]]);
  assert.deepEqual(children.map(isAlive), [false, true]);
});

test("a process that was given a dead part's pid is left alone", async (t) => {
  const { lab, part, pidFile } = await scriptedLab(t);
  const hub = part("hub");
  await startStages(lab, [[hub]]);
  const recorded = (await readPidFile(pidFile("hub")))!;
  await stopPart(lab, hub, 0);

  const stranger = spawn(process.execPath, ["-e", FOREVER]);
  t.after(() => stranger.kill());
  await writeFile(pidFile("hub"), JSON.stringify({ ...recorded, pid: stranger.pid, startTime: "1" }));
  await stopStages(lab, [[hub]]);
  stranger.kill("SIGHUP");
  assert.deepEqual(await once(stranger, "exit"), [null, "SIGHUP"]);
});

test("a failed start shows the part's log, and stops only what it started", async (t) => {
  const { lab, part } = await scriptedLab(t);
  const [earlier, started, failing] = [part("earlier"), part("started"), part("failing", "throw 'out of cheese'")];
  await startStages(lab, [[earlier]]);

  await assert.rejects(startStages(lab, [[earlier, started], [failing]]), /failing exited .*out of cheese/s);
  assert.deepEqual([await isRunning(lab, earlier), await isRunning(lab, started)], [true, false]);
});

test("a part keeps its port, and does not start if that is taken", async (t) => {
  const { lab, part } = await scriptedLab(t);
  const hub = part("hub");
  await startStages(lab, [[hub]]);
  await stopPart(lab, hub, 0);

  const port = portOf(lab, "hub");
  const squatter = createServer().listen(port, "127.0.0.1");
  t.after(() => squatter.close());
  await once(squatter, "listening");
  await assert.rejects(startStages(lab, [[hub]]), new RegExp(`Port ${port}, which this lab uses for hub, is taken`));
});
