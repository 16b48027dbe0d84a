// The operator's decisions on a real scheduler. The runner and the cluster are simulated.
import assert from "node:assert/strict";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import { describe, it, type TestContext } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Slot } from "../../agent/operator/assignments.ts";
import { BindingSecret } from "../../agent/operator/binding-secret.ts";
import type { Pass } from "../../agent/operator/context.ts";
import { finalize } from "../../agent/operator/deletion.ts";
import { FINALIZER, updateName, type StackObject } from "../../agent/operator/objects.ts";
import { renderProgram } from "../../agent/operator/programs.ts";
import { cancelIfAsked } from "../../agent/operator/served-stack.ts";
import { SourcePoller } from "../../agent/operator/source-poller.ts";
import { readSpec } from "../../agent/operator/spec.ts";
import { abandonStacks, vetAssignments } from "../../agent/operator/takeover.ts";
import { update } from "../../agent/operator/update.ts";
import type { Runner } from "../../agent/schedule/runner.ts";
import { Scheduler } from "../../agent/schedule/scheduler.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { makeTemporaryFolder } from "../support/cleanup.ts";
import { eventually } from "../support/poll.ts";

const log = createLogger("test", "silent");
const source = { projectRepo: "https://git.invalid/a", commit: "a".repeat(40) };

async function simulate(t: TestContext) {
  const folder = await makeTemporaryFolder("operator");
  const runs: string[] = [];
  const runner: Runner = {
    propose: ({ pulumiStack: stack }) =>
      Promise.resolve({ binding: { clusterUid: "c", backend: "s3://b", project: "p", stack } }),
    async up(task) {
      await task.beginRun("up").remember({ touched: true, deployed: true });
      runs.push(`up ${task.intent.pulumiStack}`);
      if (task.intent.spec.config?.hangs) await once(task.signal, "abort");
      task.signal.throwIfAborted();
      return {};
    },
    destroy: ({ intent }) => Promise.resolve(void runs.push(`destroy ${intent.pulumiStack}`)),
    exportState: () => assert.fail(),
    unlock: () => assert.fail(),
    preview: () => assert.fail(),
  };
  const scheduler = await Scheduler.open({ folder, runner, concurrency: 2, log });
  t.after(() => scheduler.stop(0).then(() => rm(folder, { recursive: true })));

  const objects = new Map<string, StackObject>();
  const stored = new Map<string, unknown>();
  const kube = {
    isRefusing: false,
    getIfPresent: (path: string) => Promise.resolve(stored.get(path.split("/").at(-1)!)),
    request(method: string, path: string, { body }: { body: { metadata: { name: string } } }) {
      if (kube.isRefusing) return Promise.reject(new Error("forbidden"));
      if (method === "DELETE") stored.delete(path.split("/").at(-1)!);
      else stored.set(body.metadata.name, body);
      return Promise.resolve(body);
    },
  };
  const stacks = {
    withUid: (uid: string) => objects.get(uid),
    named: (_: string, name: string) => objects.get(name),
    in: () => [...objects.values()],
  };
  const { signal } = t;
  const poller = new SourcePoller(
    () => assert.fail(),
    () => undefined,
    signal,
  );
  const passphrases = { read: () => Promise.resolve(undefined) };
  const waits: Record<string, object> = {};
  const passOf = (name: string) => {
    const stack = objects.get(name)!;
    const own = { stack, slot: new Slot(scheduler, name), secret: new BindingSecret(kube as never, stack, signal) };
    return {
      ...own,
      wait: (waits[name] ??= {}),
      kube,
      scheduler,
      stacks,
      poller,
      passphrases,
      signal,
      wakeAfter: () => undefined,
    } as unknown as Pass;
  };
  const put = (name: string, spec: JsonObject, more: object = {}) => {
    const before = objects.get(name);
    const generation = (before?.metadata.generation ?? 0) + 1;
    const metadata = {
      name,
      uid: name,
      namespace: "n",
      resourceVersion: "1",
      generation,
      finalizers: [FINALIZER],
      ...more,
    };
    objects.set(name, { ...before, metadata, spec: { stack: name, ...source, ...spec } });
  };
  const reach = (name: string, state: string) =>
    eventually(() => {
      const { phase, reason } = new Slot(scheduler, name).currentReport ?? {};
      assert.equal(reason ?? phase, state);
    });
  const deploy = async (name: string, spec: JsonObject = {}) => {
    put(name, spec);
    await eventually(async () => {
      await update(passOf(name));
      assert.equal(passOf(name).slot.currentReport?.phase, "Ready");
    });
    const stack = objects.get(name)!;
    const { commit } = source;
    const lastUpdate = {
      ...stack.metadata,
      name: updateName(stack, scheduler.report(name)!.lastRun!),
      state: "succeeded",
      lastSuccessfulCommit: commit,
    };
    stack.status = { lastUpdate };
  };
  const vet = () => vetAssignments(scheduler, stacks as never);
  return { scheduler, kube, objects, runs, passOf, put, reach, deploy, vet };
}

describe("a Stack", () => {
  it("does not run until its binding is in the Secret", async (t) => {
    const { kube, runs, passOf, put, reach } = await simulate(t);
    kube.isRefusing = true;
    put("a", {});
    await update(passOf("a"));
    await reach("a", "AwaitingHub");
    await assert.rejects(update(passOf("a")), /forbidden/);
    assert.deepEqual([passOf("a").slot.held?.binding, runs], [undefined, []]);
    kube.isRefusing = false;
    await update(passOf("a"));
    await reach("a", "Ready");
  });

  it("that lost the race for a state can still be given another", async (t) => {
    const { runs, passOf, put, reach, deploy } = await simulate(t);
    for (const name of ["original", "copy"]) {
      put(name, { stack: "prod" });
      await update(passOf(name));
      await reach(name, "AwaitingHub");
    }
    for (const name of ["original", "copy"]) await update(passOf(name));
    await Promise.all([reach("original", "Ready"), reach("copy", "StateConflict")]);
    assert.doesNotMatch(passOf("copy").slot.report!.message!, /hub|Redis/);
    await deploy("copy", { stack: "staging" });
    assert.deepEqual(runs, ["up prod", "up staging"]);
  });

  it("has the run cancelled that its annotation names, and no later one", async (t) => {
    const { scheduler, objects, runs, passOf, put, reach, deploy } = await simulate(t);
    const hang = async (count: number, annotations = {}) => {
      put("a", { config: { hangs: true } }, { annotations });
      await update(passOf("a"));
      await eventually(() => assert.equal(runs.length, count));
    };
    await deploy("a");
    await hang(2);
    const { metadata } = objects.get("a")!;
    metadata.annotations = { "stackfleet.dev/cancel": updateName({ metadata }, scheduler.report("a")!.lastRun!) };
    await cancelIfAsked(passOf("a"));
    await cancelIfAsked(passOf("a"));
    await reach("a", "Cancelled");

    await hang(3, metadata.annotations);
    await cancelIfAsked(passOf("a"));
    assert.equal(scheduler.report("a")!.phase, "Running");
  });

  it("is not resynced on its old spec once that has become invalid", async (t) => {
    const { passOf, put, reach, deploy } = await simulate(t);
    await deploy("a", { continueResyncOnCommitMatch: true });
    put("a", { timeout: "soon" });
    assert.equal((await update(passOf("a")))?.reason, "SpecInvalid");
    await reach("a", "AwaitingHub");
  });

  it("is resynced only when its prerequisites are met", async (t) => {
    const { objects, runs, passOf, reach, deploy } = await simulate(t);
    await deploy("base");
    await deploy("app", {
      continueResyncOnCommitMatch: true,
      resyncFrequencySeconds: 3600,
      prerequisites: [{ name: "base" }],
    });
    const base = objects.get("base")!;
    objects.delete("base");
    assert.equal(await update(passOf("app")), undefined);

    const later = Date.now() + 3_601_000;
    t.mock.method(Date, "now", () => later);
    assert.equal((await update(passOf("app")))?.reason, "PrerequisiteNotSatisfied");
    objects.set("base", base);
    await update(passOf("app"));
    await reach("app", "Ready");
    assert.deepEqual(runs, ["up base", "up app", "up app"]);
  });

  it("measures a prerequisite's age anew once another has held it up", async (t) => {
    const { objects, passOf, put, deploy } = await simulate(t);
    await deploy("base");
    put("other", {});
    put("app", {
      prerequisites: [{ name: "base", requirement: { succeededWithinDuration: "1h" } }, { name: "other" }],
    });
    await update(passOf("app"));
    const later = Date.now() + 2 * 3_600_000;
    t.mock.method(Date, "now", () => later);
    assert.equal((await update(passOf("app")))?.message, "Prerequisite other has not succeeded yet.");

    objects.delete("other");
    await update(passOf("app"));
    assert.match((await update(passOf("app")))!.message, /base has not succeeded within 1h/);
  });

  it("that cannot be destroyed for want of a good spec says how to let it go", async (t) => {
    const { objects, passOf, put } = await simulate(t);
    put("a", { timeout: "soon", destroyOnFinalize: true }, { deletionTimestamp: "now" });
    objects.get("a")!.status = { lastUpdate: { name: "a-1", type: "up", state: "succeeded" } };
    assert.match((await finalize(passOf("a")))!.message, /^spec.timeout: .*\n.*set destroyOnFinalize to false/);
  });

  it("is destroyed on its last good spec if its present one is invalid", async (t) => {
    const { runs, passOf, put, reach, deploy } = await simulate(t);
    await deploy("a");
    put("a", { timeout: "soon", destroyOnFinalize: true }, { deletionTimestamp: "now" });
    await finalize(passOf("a"));
    await reach("a", "Deleted");
    assert.deepEqual([await finalize(passOf("a")), runs], [undefined, ["up a", "destroy a"]]);
  });
});

describe("an agent that gains the lead", () => {
  it("goes on with a destroy only if the Stack still asks for it (invariant 1)", async (t) => {
    const { scheduler, objects, runs, passOf, put, reach, deploy, vet } = await simulate(t);
    const names = ["asks", "gone", "forced", "relented"];
    for (const name of names) await deploy(name);
    scheduler.setLeading(false);
    for (const name of names) {
      put(name, { destroyOnFinalize: true }, { deletionTimestamp: "now" });
      await finalize(passOf(name));
    }
    objects.delete("gone");
    objects.get("forced")!.metadata.finalizers = [];
    put("relented", { destroyOnFinalize: false }, { deletionTimestamp: "now" });

    await vet();
    scheduler.setLeading(true);
    await Promise.all(names.map((name) => reach(name, name === "asks" ? "Deleted" : "AwaitingHub")));
    assert.deepEqual(runs.slice(names.length), ["destroy asks"]);
  });

  it("forgets what it knew of a Stack that another has run since", async (t) => {
    const { scheduler, objects, deploy, vet } = await simulate(t);
    await deploy("ours");
    await deploy("theirs");
    objects.get("theirs")!.status = { lastUpdate: { name: "theirs-1" } };
    await vet();
    assert.deepEqual([...scheduler.uids()], ["ours"]);
  });

  it("lets go of all Stacks, destroying none, if it no longer serves them", async (t) => {
    const { scheduler, runs, deploy } = await simulate(t);
    await deploy("a", { destroyOnFinalize: true });
    await abandonStacks(scheduler);
    assert.deepEqual([[...scheduler.uids()], runs], [[], ["up a"]]);
  });
});

it("a spec's nulls and Go zero values are absent fields, and the user's own empty values stay", () => {
  const kept = {
    ...source,
    stack: "dev",
    maxRetries: 0,
    secrets: { none: "" },
    envRefs: { value: { type: "Literal", literal: { value: "" } } },
  };
  const config = { empty: "", zero: 0, nested: { a: null, b: "" } };
  const texts = ["branch", "backend", "secretsProvider", "gitAuthSecret", "accessTokenSecret", "serviceAccountName"];
  const spec = {
    ...kept,
    ...Object.fromEntries(texts.map((field) => [field, ""])),
    gitAuth: null,
    config: { ...config, unset: null },
    retryMaxBackoffDurationSeconds: 0,
    resyncFrequencySeconds: 365 * 86_400,
    workspaceTemplate: {
      spec: { serviceAccountName: "", image: "", env: [{ name: "A", value: "", valueFrom: null }] },
    },
    updateTemplate: { spec: { parallel: 0, message: "" } },
  };
  assert.deepEqual(readSpec({ spec } as never), {
    spec: {
      ...kept,
      config,
      resyncFrequencySeconds: 24 * 86_400,
      workspaceTemplate: { spec: { env: [{ name: "A", value: "" }] } },
      updateTemplate: { spec: {} },
    },
    source: { kind: "git", url: source.projectRepo, ref: source.commit, follows: false },
    warning: undefined,
  });
});

it("a Program with no body is refused, since it would delete everything", () => {
  assert.match(renderProgram({ metadata: { name: "p" } } as never) as string, /goes under the top-level key "program"/);
});

it("a branch is polled once for all its Stacks, and keeps its commit when a look-up fails", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const answers: PromiseWithResolvers<string>[] = [];
  const woken: string[] = [];
  const lookUp = () => answers[answers.push(Promise.withResolvers()) - 1]!.promise;
  const poller = new SourcePoller(lookUp, (uid) => woken.push(uid), t.signal);
  const branch = { kind: "git", url: "u", ref: "main", follows: true } as const;
  const follow = (uid: string, demand = "1") =>
    poller.follow(uid, { source: branch, namespace: "n", periodMs: 60_000, demand });
  const answer = async (result: string | Error, thenMs: number) => {
    if (result instanceof Error) answers.at(-1)!.reject(result);
    else answers.at(-1)!.resolve(result);
    await setImmediate();
    t.mock.timers.tick(thenMs);
  };

  for (const uid of ["a", "b", "c"]) follow(uid);
  await answer("c1", 1);
  // The first look-up began before b and c asked.
  assert.deepEqual([follow("a").isPending, follow("b").isPending, answers.length], [false, true, 2]);
  await answer("c1", 61_000);
  woken.length = 0;
  await answer(new Error("down"), 1000);
  assert.deepEqual([follow("b"), woken], [{ pin: "c1", error: "down", isPending: false }, ["a", "b", "c"]]);
  await answer("c2", 0);
  assert.deepEqual([follow("c"), answers.length], [{ pin: "c2", error: undefined, isPending: false }, 4]);

  for (const uid of ["a", "b", "c"]) poller.unfollow(uid);
  t.mock.timers.tick(120_000);
  assert.equal(answers.length, 4);
});
