// Seeded runs of random changes, orders and faults. A seed fixes everything, also what cuts into a job and where.
import assert from "node:assert/strict";
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import { it } from "node:test";
import { FleetError } from "../../lib/model/errors.ts";
import type { Report } from "../../lib/model/report.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { assertDerivedDataIsExact } from "../support/recount.ts";
import { watchInvariants } from "../support/rollout-invariants.ts";
import { Crash, RolloutWorld, type Held } from "../support/rollout-world.ts";

const [FIRST_SEED = 1, LAST_SEED = FIRST_SEED] = (process.env.STACKFLEET_SIMULATION_SEEDS ?? "1-200")
  .split("-")
  .map(Number);
const STEPS = Number(process.env.STACKFLEET_SIMULATION_STEPS ?? 20);
const CLUSTERS = ["eu1", "us1", "us2"];
const CUSTOMERS = ["acme", "bolt", "cord"];
const MINUTE_MS = 60_000;
const ORDER = { set: "shop", actor: "tester" };

type Dice = (limit: number) => number;

/** Mulberry32. */
function diceOf(seed: number): Dice {
  let state = seed;
  return (limit) => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) % limit;
  };
}

class Run {
  readonly log: string[] = [];
  readonly #world = new RolloutWorld();
  readonly #assertInvariants = watchInvariants(this.#world, "shop");
  readonly #plans = new Map<string, number>();
  /** Reports that were overtaken, and may still arrive. */
  readonly #old: [Held, Report][] = [];
  readonly #joined = new Set<string>();
  #policy: object = {};
  #revisions = 0;
  #isCuttingIn = false;
  readonly below: Dice;

  constructor(below: Dice) {
    this.below = below;
  }

  #pick<const T>(items: T[]) {
    return items[this.below(items.length)]!;
  }

  async run() {
    const world = this.#world;
    world.skewMs = () => (this.below(2000) - 1000) * MINUTE_MS;
    const early = this.#pick([CLUSTERS, CLUSTERS, CLUSTERS, CLUSTERS, ["us1"], [], []]);
    for (const name of early) await this.#connect(name);
    await this.#applyCustomers(CUSTOMERS.slice(0, 2 + this.below(2)), ["eu", "us"], this.#set());
    // A region may so be left before any rollout has completed it.
    if (this.below(4) === 0) await world.settle().then(() => this.#applyCustomers(CUSTOMERS, ["eu"]));
    if (this.below(5) > 0) await world.finishAll();
    this.#policy = this.#newPolicy();
    await this.#do("apply", () => world.apply([this.#set()]));

    world.redis.beforeCommand = (commit) =>
      world.jobs > 0 && !this.#isCuttingIn && this.below(commit ? 8 : 150) === 0 ? this.#cutIn() : undefined;
    for (let step = 0; step < STEPS; step++) {
      await this.#pick([
        () => this.#agentStep(),
        () => this.#agentStep(),
        () => this.#change(),
        () => this.#order(),
        () => this.#fault(),
      ])();
      if (this.below(4) > 0) await world.settle();
      this.#assertInvariants();
    }
    world.redis.beforeCommand = () => undefined;
    await this.#converge();
    await this.#do("all are in both regions", () => this.#applyCustomers(CUSTOMERS, ["eu", "us"]));
    await this.#converge();
  }

  #applyCustomers(names: string[], regions: string[], ...others: object[]) {
    return this.#world.apply([...names.map((name) => this.#customer(name, regions)), ...others]);
  }

  #newPolicy() {
    const gates = () => ({ soak: this.#pick([undefined, "5m"]), approval: this.below(4) === 0 });
    const waves = [
      {
        name: "canary",
        customers: ["acme"],
        ...gates(),
        checks: this.#pick([undefined, [{ http: { output: "url" } }]]),
      },
      { name: "half", percent: 50, regions: ["eu"], ...gates() },
    ];
    return {
      waves: this.#pick([undefined, waves, waves.slice(1)]),
      maxConcurrent: this.#pick([undefined, 1, 2, "50%"]),
      maxFailures: this.#pick([0, 0, 1, "50%"]),
      soak: this.#pick([undefined, "2m"]),
      deadline: "10m",
      onFailure: this.#pick(["pause", "rollback"]),
      whenOffline: this.#pick(["defer", "defer", "wait"]),
      windows: this.below(6) === 0 ? [{ regions: ["us"], schedule: "30 * * * *", duration: "20m" }] : undefined,
    };
  }

  #set() {
    return pinnedSet(
      "shop",
      { config: { revision: ++this.#revisions, plan: "${customer.config.plan}" } },
      { rollout: this.#policy },
    );
  }

  #customer(name: string, regions: string[]) {
    this.#plans.set(name, this.below(3));
    return customer(name, regions, { config: { plan: this.#plans.get(name) } });
  }

  #connect(cluster: string) {
    if (this.#joined.has(cluster)) return this.#do(`${cluster} returns`, () => this.#world.connect(cluster));
    this.#joined.add(cluster);
    return this.#do(`${cluster} joins`, () => this.#world.addCluster(cluster));
  }

  /** An order that the hub refuses is part of the game. */
  async #do(what: string, action: () => unknown) {
    this.log.push(`${this.#isCuttingIn ? "  within a job: " : ""}${what}`);
    try {
      await action();
    } catch (error) {
      if (!(error instanceof FleetError) || error.code === "unavailable") throw error;
      this.log.push(`  refused: ${error.message}`);
    }
  }

  async #cutIn() {
    this.#isCuttingIn = true;
    const absent = CLUSTERS.filter((cluster) => !this.#joined.has(cluster));
    try {
      await this.#pick([
        ...absent.map((cluster) => () => this.#connect(cluster)),
        () => this.#agentStep(),
        () => this.#agentStep(),
        () => this.#change(),
        () => this.#order(),
        () => this.#do("the job dies", () => Promise.reject(new Crash(Crash.name))),
      ])();
    } finally {
      this.#isCuttingIn = false;
    }
  }

  async #agentStep() {
    const world = this.#world;
    world.deliverAssignments();
    const ready = [...world.held.values()].filter(({ report }) => report.phase === "Ready");
    const chosen =
      this.below(4) === 0 && ready.length > 0 ? [this.#pick(ready)] : world.running.filter(() => this.below(4) > 0);
    for (const held of chosen) {
      this.#old.push([held, held.report]);
      const fate = ready.includes(held)
        ? this.#pick(["healthy", "unhealthy"])
        : this.#pick(["healthy", "healthy", "healthy", "healthy", "checking", "stalls"]);
      await this.#do(`${held.assignment.id}: ${fate}`, () => {
        if (fate === "stalls") world.stall(held);
        else if (fate === "unhealthy") world.setHealth(held, fate);
        else world.succeed(held, fate);
        return world.sendReport(held);
      });
    }
  }

  #change() {
    const [world, name] = [this.#world, this.#pick(CUSTOMERS)];
    const regions = this.#pick([["eu", "us"], ["eu", "us"], ["eu"], ["us"]]);
    const isHeld = this.below(3) === 0;
    if (this.below(2) === 0)
      return this.#do(`edit ${name} in ${regions.join()}`, () => world.apply([this.#customer(name, regions)]));
    if (this.below(4) === 0) this.#policy = this.#newPolicy();
    return this.#do(`apply revision ${this.#revisions + 1}${isHeld ? " with no rollout" : ""}`, () =>
      world.apply([this.#set()], isHeld),
    );
  }

  #order() {
    const { api } = this.#world;
    const request = {
      ...ORDER,
      regions: this.#pick([[], [], ["eu"], ["us"]]),
      skipFailed: this.below(3) === 0,
      frozen: this.below(2) === 0,
    };
    const method = this.#pick([
      "startRollout",
      "pauseRollout",
      "resumeRollout",
      "resumeRollout",
      "approveRollout",
      "approveRollout",
      "abortRollout",
      "undoRollout",
      "pin",
      "unpin",
      "setFreeze",
    ]);
    const isForOne = method.endsWith("pin") || this.below(5) === 0;
    const revision =
      (method === "pin" || method === "startRollout") && this.below(2) === 0
        ? 1 + this.below(this.#revisions)
        : undefined;
    const whole = { ...request, revision, customers: isForOne ? [this.#pick(CUSTOMERS)] : [] };
    return this.#do(`${method} ${JSON.stringify({ ...whole, ...{ set: undefined, actor: undefined } })}`, () =>
      api[method](whole),
    );
  }

  #fault() {
    const [world, cluster, minutes] = [this.#world, this.#pick(CLUSTERS), this.#pick([0.1, 1, 3, 6, 11])];
    const [held, old] = this.#old[this.below(this.#old.length + 1)] ?? [];
    return this.#pick([
      () => this.#do(`${minutes} minutes pass`, () => world.pass(minutes * MINUTE_MS)),
      () => this.#do(`${minutes} minutes pass`, () => world.pass(minutes * MINUTE_MS)),
      () =>
        world.connections.has(cluster)
          ? this.#do(`${cluster} leaves`, () => world.disconnect(cluster))
          : this.#connect(cluster),
      () => this.#do(`a late report on ${held?.assignment.id ?? "nothing"}`, () => held && world.sendReport(held, old)),
      () =>
        this.#do(
          `a repeated report on ${held?.assignment.id ?? "nothing"}`,
          () => held && world.sendReport(held, { ...held.report }),
        ),
      () =>
        this.#do(`the hub is down for ${minutes} minutes`, async () => {
          const connected = [...world.connections.keys()];
          world.restart(minutes * MINUTE_MS);
          await world.runJobs();
          for (const name of connected) await world.connect(name);
        }),
    ])();
  }

  /** Invariant 9: with the faults over and the gates opened, every stack becomes what was last asked of it. */
  async #converge() {
    const world = this.#world;
    const { api } = world;
    for (const name of CLUSTERS) if (!world.connections.has(name)) await this.#connect(name);
    await api.setFreeze({ ...ORDER, frozen: false });
    for (const name of new Set(world.stacks.flatMap((stack) => (stack.pinnedRevision ? stack.customer! : []))))
      await api.unpin({ ...ORDER, customers: [name] });
    const active = () => world.stacks.filter(({ lifecycle }) => lifecycle === "active");
    for (let round = 0; ; round++) {
      for (const held of world.held.values()) if (held.report.health?.state !== "healthy") world.succeed(held);
      await world.finishAll();
      const { rollouts } = await api.listRollouts({});
      const isAtRest = active().every(({ slots }) => !slots.inputs && (slots.rollout?.state ?? "ready") === "ready");
      if (isAtRest && rollouts.every(({ finishedAt }) => finishedAt)) break;
      assert.ok(
        round < 25,
        `no convergence: ${JSON.stringify([rollouts, active().map(({ id, slots }) => [id, slots])])}`,
      );
      for (const { blockedBy, finishedAt } of rollouts)
        assert.match(blockedBy ?? "", finishedAt ? /^$/ : /^[A-Z][^\n]+\.$/);
      const states = rollouts.map(({ state }) => state);
      if (states.includes("AwaitingApproval")) await api.approveRollout(ORDER);
      else if (states.includes("Paused") || round % 3 === 2) await this.#do("resume", () => api.resumeRollout(ORDER));
      else await world.pass(15 * MINUTE_MS);
    }
    this.#assertInvariants();

    const last = await api.getRollout(ORDER);
    const { undoes, isWithdrawn } = world.progressOf("shop")!.rollouts.find(({ id }) => id === last.id)!;
    const isForAll = !isWithdrawn && last.regions.length + last.customers.length === 0;
    for (const { id, uid, customer, released, earlierRevisions, movedIn } of active()) {
      if (last.state === "Succeeded" && isForAll) assert.equal(released?.revision, last.revision, id);
      if (last.state === "RolledBack" && isForAll && released?.revision === last.revision)
        assert.ok(!earlierRevisions?.length || (movedIn ?? 0) < (undoes?.movedSince ?? 0), `${id} was not rolled back`);
      if (released)
        assert.deepEqual(
          world.held.get(uid)?.deployed,
          { revision: released.revision, plan: this.#plans.get(customer!) },
          id,
        );
    }
    await assertDerivedDataIsExact(world.hub.store);
  }
}

it(`random changes, orders and faults keep the invariants (seeds ${FIRST_SEED} to ${LAST_SEED})`, async (test) => {
  let below: Dice;
  // Stacks take their turns in the order of their uids, which must follow from the seed too.
  const { randomBytes, randomUUID } = crypto;
  crypto.randomBytes = (size: number) => Buffer.from(Array.from({ length: size }, () => below(256)));
  crypto.randomUUID = () =>
    [4, 2, 2, 2, 6].map((size) => crypto.randomBytes(size).toString("hex")).join("-") as crypto.UUID;
  syncBuiltinESMExports();
  test.after(() => {
    Object.assign(crypto, { randomBytes, randomUUID });
    syncBuiltinESMExports();
  });
  for (let seed = FIRST_SEED; seed <= LAST_SEED; seed++) {
    below = diceOf(seed);
    const run = new Run(below);
    await run.run().catch((error: unknown) => {
      for (const line of [`STACKFLEET_SIMULATION_SEEDS=${seed}`, ...run.log]) test.diagnostic(line);
      throw error;
    });
  }
});
