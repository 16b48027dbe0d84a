// Runs the files of rollout-scenarios/. A scenario starts at "## its name", and has one step or expectation a line.
// Each starts with clusters ap1, eu1 and us1, on Monday 7 January 2030 at 00:00 UTC. An id is shop's unless it names a set.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { parse } from "yaml";
import { writeSet } from "../../hub/jobs/sources.ts";
import { sets } from "../../hub/store/collections.ts";
import { changeFleet } from "../../hub/store/fleet-changes.ts";
import { readNewestRevision } from "../../hub/store/subjects.ts";
import { parseDurationMs } from "../../lib/model/duration.ts";
import type { Scope } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { assertDerivedDataIsExact } from "../support/recount.ts";
import { watchInvariants } from "../support/rollout-invariants.ts";
import { RolloutWorld } from "../support/rollout-world.ts";

const FOLDER = path.join(import.meta.dirname, "rollout-scenarios");
const ORDERS = {
  start: "startRollout",
  pause: "pauseRollout",
  resume: "resumeRollout",
  approve: "approveRollout",
  abort: "abortRollout",
  undo: "undoRollout",
  pin: "pin",
  unpin: "unpin",
} as const;

/** A line is a verb, words, and perhaps a map in YAML's flow style. */
type Verb = (words: string[], map: Record<string, unknown>, text: string) => unknown;

function verbsFor(world: RolloutWorld): Record<string, Verb> {
  const specs = new Map<string, object>();
  let unapplied: object[] = [];
  let applied: { scope?: Scope; note?: string } = {};
  const short = (id: string) => id.replace(/^shop\//, "");
  const heldAs = (ids: string[]) =>
    ids.map((id) => [...world.held.values()].find(({ assignment }) => short(assignment.id) === id)!);
  const submit = async (manifests: object[], noRollout?: boolean) => {
    const { scope, applied: objects } = await world.apply([...unapplied, ...manifests], noRollout);
    applied = { scope, note: objects.at(-1)?.notStarted };
    unapplied = [];
  };
  const apply: Verb = ([version = "", ...flags]) => {
    const [image, set = "shop"] = version.split(":").reverse();
    const config = { image, plan: "${customer.config.plan:-free}" };
    return submit([pinnedSet(set, { config }, specs.get(set))], flags.includes("--no-rollout"));
  };
  const same = (actual: (string | undefined)[], expected: string) =>
    assert.equal(actual.filter(Boolean).join(" ") || "none", expected);
  const cutIn = (sign: string, step: string) => {
    world.redis.beforeCommand = (commit) => {
      if (!commit?.includes(sign)) return undefined;
      world.redis.beforeCommand = () => undefined;
      return Promise.resolve(run(verbs, step)).then(async () => {
        for (const held of world.held.values()) await world.sendReport(held);
      });
    };
  };
  const status = () => world.api.getRollout({ set: "shop" });
  const orders = Object.entries(ORDERS).map(([verb, method]): [string, Verb] => [
    verb,
    ([set = "shop"], map) => world.api[method]({ set, actor: "dana", ...map }),
  ]);

  const verbs: Record<string, Verb> = {
    ...Object.fromEntries(orders),
    /** `customers acme,bolt eu us {spec}`. They are stored by the next `apply`, or at once by `edit`. */
    customers: ([names = "", ...regions], spec) =>
      unapplied.push(...names.split(",").map((name) => customer(name, regions, spec))),
    edit: (...line) => Promise.resolve(verbs.customers!(...line)).then(() => submit([])),
    rollout: ([set = "shop"], rollout) => specs.set(set, { ...specs.get(set), rollout }),
    spec: ([set = "shop"], spec) => specs.set(set, { ...specs.get(set), ...spec }),
    apply,
    deploy: (...line) => Promise.resolve(apply(...line)).then(() => world.finishAll()),
    /** As a poll does that finds shop's branch moved. */
    commit: ([letter = ""]) =>
      changeFleet(world.hub.store, async (change) => {
        const before = (await world.hub.store.get(sets, "shop"))!;
        const newest = (await readNewestRevision(world.hub.store, before.value))!;
        const pins = Object.fromEntries(Object.keys(newest.pins).map((key) => [key, letter.repeat(40)]));
        writeSet(change, before, newest, before.value, { pins }, "polled");
      }).then(() => world.hub.wakeAllSets()),
    freeze: (words) => world.api.setFreeze({ frozen: true, actor: "dana", reason: words.join(" ") }),
    unfreeze: () => world.api.setFreeze({ frozen: false, actor: "dana" }),

    /** With no id, every run that is under way. With `all`, also those that follow. */
    finish: (ids) =>
      ids[0] === "all"
        ? world.finishAll()
        : (ids.length > 0 ? heldAs(ids) : world.running).forEach((held) => world.succeed(held)),
    stall: (ids) => (ids.length > 0 ? heldAs(ids) : world.running.slice(0, 1)).forEach((held) => world.stall(held)),
    queue: (ids) => heldAs(ids).forEach((held) => world.report(held, { phase: "Waiting", reason: "Queued" })),
    begin: (ids) => heldAs(ids).forEach((held) => world.report(held, { phase: "Running" })),
    health: ([id = "", state]) => world.setHealth(heldAs([id])[0]!, state as "healthy"),
    disconnect: ([cluster = ""]) => world.disconnect(cluster),
    connect: (clusters) => Promise.all(clusters.map((cluster) => world.connect(cluster))),
    pass: ([time = ""]) => world.pass(parseDurationMs(time)!),
    join: async (clusters) => {
      for (const cluster of clusters) await world.addCluster(cluster);
    },
    /** `meanwhile STEP`: just before the hub next commits a release, when it has decided on that already. */
    meanwhile: (_words, _map, text) => cutIn("channel:", text),
    /** `lastly STEP`: likewise, before it commits a rollout's success. */
    lastly: (_words, _map, text) => cutIn("Succeeded", text),
    /** No agent is connected afterwards. */
    restart: ([downtime = ""]) => world.restart(parseDurationMs(downtime)!),

    "running?": (_words, _map, text) =>
      same(
        world.running.map(({ assignment }) => short(assignment.id)),
        text,
      ),
    "busy?": ([number]) => assert.equal(world.running.length, Number(number)),
    "checked?": (_words, _map, text) =>
      same([...world.held.values()].map(({ assignment: { id, checks } }) => checks && short(id)).sort(), text),
    /** The stacks that have a change of inputs to come, or one that has failed. */
    "changing?": (_words, _map, text) =>
      same(
        world.stacks.map(({ id, slots }) => slots.inputs && short(id)),
        text,
      ),
    "on?": (_words, _map, text) =>
      same(
        world.stacks
          .filter(({ set }) => set === "shop")
          .map(({ id, released }) => `${short(id)}=${released?.revision ?? "-"}`),
        text,
      ),
    "status?": async (_words, _map, text) => {
      const { revision, state, blockedBy, message, queuedRevision } = await status();
      same(
        [`${revision} ${state}.`, blockedBy ?? message, queuedRevision === undefined ? "" : `Next: ${queuedRevision}.`],
        text,
      );
    },
    "state?": async (_words, _map, text) =>
      same(await status().then(({ revision, state }) => [String(revision), state]), text),
    "waves?": async (_words, _map, text) => {
      const lines = (await status()).waves.map(({ name, state, ready, total, failed, deferred, approvedBy }) =>
        [name, state, `${ready}/${total}`, failed && `failed=${failed}`, deferred && `deferred=${deferred}`, approvedBy]
          .filter(Boolean)
          .join(" "),
      );
      same([lines.join(", ")], text);
    },
    "estimate?": async ([time = ""]) => assert.equal((await status()).secondsLeft, parseDurationMs(time)! / 1000),
    "history?": async (_words, _map, text) => {
      const { rollouts } = await world.api.getRolloutHistory({ set: "shop" });
      same([rollouts.map(({ revision, state }) => `${revision} ${state}`).join(", ")], text);
    },
    /** What `--wait` on the last `apply` or `edit` is told. */
    "wait?": async (_words, _map, text) => same([(await world.api.getProgress(applied.scope!)).state], text),
    "note?": (_words, _map, text) => same([applied.note], text),
    /** `refused? STEP => MESSAGE` */
    "refused?": (_words, _map, text) => {
      const [step = "", message] = text.split(" => ");
      return assert.rejects(Promise.resolve(run(verbs, step)), { message });
    },
  };
  return verbs;
}

function run(verbs: Record<string, Verb>, line: string) {
  const [, verb = "", text = ""] = /^(\S+)\s*(.*)$/s.exec(line)!;
  const [, words = "", map] = verb.endsWith("?") ? ["", text] : /^([^{]*)(\{.*)?$/s.exec(text)!;
  assert.ok(verbs[verb], `unknown step ${verb}`);
  return verbs[verb](words.split(/\s+/).filter(Boolean), map ? (parse(map) as Record<string, unknown>) : {}, text);
}

for (const file of readdirSync(FOLDER)) {
  describe(file, () => {
    for (const scenario of readFileSync(path.join(FOLDER, file), "utf8").split(/^## /m).slice(1)) {
      // An indented line goes on with the one before.
      const [name = "", ...lines] = scenario.split(/\n(?! )/).filter((line) => line !== "" && !line.startsWith("#"));
      it(name, async () => {
        const world = new RolloutWorld();
        const [verbs, assertInvariants] = [verbsFor(world), watchInvariants(world, "shop")];
        for (const cluster of ["ap1", "eu1", "us1"]) await world.addCluster(cluster);
        for (const [index, line] of lines.entries()) {
          try {
            await run(verbs, line);
            await world.settle();
            assertInvariants();
          } catch (cause) {
            throw new Error(`Step ${index + 1}, "${line}": ${String(cause)}`, { cause });
          }
        }
        await assertDerivedDataIsExact(world.hub.store);
      });
    }
  });
}
