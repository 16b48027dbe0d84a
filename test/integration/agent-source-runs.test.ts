// Sources under the real scheduler and the real Pulumi CLI.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import path from "node:path";
import { describe, it, type TestContext } from "node:test";
import { AssignedStack } from "../support/agent-hub.ts";
import { TestAgent, type TestAgentOptions } from "../support/agent.ts";
import { makeTemporaryFolder, stopper } from "../support/cleanup.ts";
import { GitServer } from "../support/git-server.ts";
import { writeFiles } from "../support/git.ts";
import { eventually } from "../support/poll.ts";
import { literal } from "../support/sources.ts";

const TOKEN = "canary-91c2";

const programOf = (word: string) => `name: app\nruntime: yaml\noutputs:\n  word: ${word}\n`;

async function setUp(t: TestContext, options: TestAgentOptions = {}) {
  const folder = await makeTemporaryFolder("source-runs");
  const agent = await new TestAgent(path.join(folder, "data"), {
    allowPath: [folder],
    hasSimulatedKeys: true,
    ...options,
  }).start();
  t.after(stopper(folder, () => agent.stop()));
  const server = await GitServer.start({ users: { git: TOKEN } });
  t.after(server.close);
  const spec = { gitAuth: { accessToken: literal(TOKEN) }, retryMaxBackoffDurationSeconds: 1 };
  return { folder, agent, server, spec, repository: server.repository("shop.git") };
}

describe("a stack's source", { concurrency: 2 }, () => {
  it("is waited for, past maxRetries, while its Git server is down, and a commit that changes nothing runs nothing", async (t) => {
    const { agent, server, repository, spec } = await setUp(t);
    const source = repository.commit({ "app/Pulumi.yaml": programOf("first") });
    const stack = new AssignedStack(agent, "acme", {
      source,
      spec: { ...spec, maxRetries: 1, repoDir: "app", skipUnchanged: true },
    });
    await server.stop();
    await stack.send();
    await eventually(() =>
      assert.ok(stack.report?.failures && stack.report.failures > 3, JSON.stringify(stack.report)),
    );
    const { message = "" } = await stack.reaches("Retrying", "SourceUnavailable");
    assert.ok(message.includes(source.url) && !message.includes(TOKEN), message);

    await server.restart();
    const first = await stack.deploy();
    assert.deepEqual([first.outputs, first.commit], [{ word: "first" }, source.commit]);

    await stack.change({ source: repository.commit({ "README.md": "Elsewhere" }) });
    assert.equal((await stack.reaches("Ready")).lastRun!.id, first.lastRun!.id);
    await stack.change({ source: repository.commit({ "app/Pulumi.yaml": programOf("second") }) });
    assert.deepEqual((await stack.reaches("Ready")).outputs, { word: "second" });
  });

  it("takes no more room in the cache than --cache-mib, whatever its kind, and is fetched again if need be", async (t) => {
    const { folder, agent, server, repository, spec } = await setUp(t, { cacheMib: 1 });
    const filesOf = (word: string) => ({
      "Pulumi.yaml": programOf(word),
      ballast: randomBytes(450_000).toString("base64"),
    });
    const usedKib = () =>
      parseInt(execFileSync("du", ["-sk", path.join(agent.dataDir, "cache")], { encoding: "utf8" }));
    const stack = new AssignedStack(agent, "acme", { source: repository.commit(filesOf("git")), spec });
    const gives = async (word: string) => {
      assert.deepEqual((await stack.reaches("Ready")).outputs, { word });
      await eventually(() => assert.ok(usedKib() > 580 && usedKib() <= 1024, `${usedKib()} KiB`));
    };
    const { source } = stack.assignment.intent;
    await stack.bind();
    await gives("git");
    assert.equal(server.visits("shop.git"), 1);

    const dir = path.join(folder, "local");
    writeFiles(dir, filesOf("local"));
    await stack.change({ source: { kind: "local", dir } });
    await gives("local");

    await agent.stop();
    await agent.start();
    agent.archives.set("program", Buffer.from(`${programOf("program")}# ${filesOf("").ballast}\n`));
    await stack.change({ source: { kind: "program", digest: "program" } });
    await gives("program");

    await stack.change({ source });
    await gives("git");
    assert.equal(server.visits("shop.git"), 2);
  });
});
