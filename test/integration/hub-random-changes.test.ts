// Seeded sequences of changes and faults. A seed fixes the steps, not how they interleave with the hub's own work.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { after, describe, it } from "node:test";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, pinnedSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const SEEDS = (process.env.STACKFLEET_TEST_SEEDS ?? "1,2,3,4").split(",");
const ROUNDS = 4;
const STEPS_PER_ROUND = 15;

const CLUSTERS = { ap1: "ap", eu1: "eu", us1: "us", us2: "us" };
const REGIONS = ["ap", "eu", "us"];
const CUSTOMERS = ["acme", "bolt", "cord"];
const SETS = ["shop", "mail"];
const ALL_STACKS = REGIONS.length * CUSTOMERS.length * SETS.length;
/** An object is renamed from one of these endings to another. The model knows it by its name without one. */
const ENDINGS = ["", "-1", "-2"];

interface CustomerModel {
  regions: string[];
  tier: string;
  plan: number;
  fail: boolean;
}

interface SetModel {
  image: number;
  paidOnly: boolean;
  /** The region in which its program fails. */
  failIn?: string;
}

const redis = await startRedis();
after(() => redis.stop());

/** Drives a fleet, and keeps its own account of what has been asked for. */
class Scenario {
  readonly steps: string[] = [];
  readonly #fleet: TestFleet;
  readonly #seed: string;
  readonly #customers = new Map<string, CustomerModel>();
  readonly #sets = new Map<string, SetModel>();
  readonly #stopped = new Set<string>();
  readonly #holds = new Map<string, () => void>();
  /** The cluster of each id that has run. */
  readonly #homes = new Map<string, string>();
  /** The ids that a delete or a prune has covered since the fleet was last at rest, and those that it may destroy. */
  readonly #removed = new Set<string>();
  readonly #doomed = new Set<string>();
  /** The names that each object has had, its present one first. */
  readonly #names = new Map([...SETS, ...CUSTOMERS].map((name) => [name, [name]]));
  /** The Pulumi stack of each uid that has run. */
  readonly #states = new Map<string, string | undefined>();
  #draws = 0;

  constructor(fleet: TestFleet, seed: string) {
    this.#fleet = fleet;
    this.#seed = seed;
  }

  async run() {
    const restartRound = this.#below(ROUNDS);
    for (let round = 0; round < ROUNDS; round++) {
      const restartStep = round === restartRound ? this.#below(STEPS_PER_ROUND) : undefined;
      for (let step = 0; step < STEPS_PER_ROUND; step++) {
        await this.#step();
        if (step === restartStep) {
          this.steps.push("restart the hub");
          await this.#fleet.restartHub();
        }
        await this.#checkInvariants();
      }
      await this.#converge();
    }
  }

  async #step() {
    await this.#pick<() => Promise<void> | void>([
      () => this.#apply([this.#editCustomer()]),
      () => this.#apply([this.#editCustomer()]),
      () => this.#apply([this.#editCustomer()]),
      () => this.#apply([this.#editSet()]),
      () => this.#apply([this.#editSet()]),
      () => this.#apply([this.#editSet(), this.#editCustomer()]),
      () => this.#rename([this.#pick([...SETS, ...CUSTOMERS])]),
      () => this.#rename([this.#pick(SETS), this.#pick(CUSTOMERS)]),
      () => this.#delete(),
      () => this.#prune(),
      () => this.#toggleAgent(this.#pick(Object.keys(CLUSTERS))),
      () => this.#toggleHold(this.#pick(idsOf(SETS, CUSTOMERS))),
    ])();
  }

  #editCustomer() {
    const name = this.#pick(CUSTOMERS);
    const left = this.#pick([...REGIONS, "none"]);
    const regions = REGIONS.filter((region) => region !== left);
    const tier = this.#pick(["paid", "paid", "free"]);
    const model = { regions, tier, plan: this.#below(3), fail: this.#below(5) === 0 };
    this.#customers.set(name, model);
    this.steps.push(`edit customer ${name}: ${JSON.stringify(model)}`);
    return customerManifest(this.#names.get(name)!, model);
  }

  #editSet() {
    const name = this.#pick(SETS);
    const failIn = this.#below(4) === 0 ? this.#pick(REGIONS) : undefined;
    const model = { image: this.#below(3), paidOnly: this.#below(2) === 0, failIn };
    this.#sets.set(name, model);
    this.steps.push(`edit set ${name}: ${JSON.stringify(model)}`);
    return setManifest(this.#names.get(name)!, model);
  }

  async #apply(manifests: object[]) {
    this.steps.push("apply");
    await this.#applyConfirmed(manifests);
  }

  async #rename(chosen: string[]) {
    for (const name of chosen.filter((each) => this.#sets.has(each) || this.#customers.has(each))) {
      const names = this.#names.get(name)!;
      const next = this.#pick(ENDINGS.map((ending) => name + ending).filter((each) => each !== names[0]));
      this.#names.set(name, [...new Set([next, ...names])]);
      this.steps.push(`rename ${names[0]!} to ${next}`);
    }
    await this.#applyConfirmed(this.#manifests());
  }

  /** A name or an id of the model's, as the fleet knows it now. */
  #present(id: string) {
    return id.replace(/[^/]+/g, (part) => this.#names.get(part)?.[0] ?? part);
  }

  async #delete() {
    const name = this.#pick([...SETS, ...CUSTOMERS]);
    const mode = this.#pick(["destroy", "destroy", "orphan"]);
    const isSet = SETS.includes(name);
    if (!(isSet ? this.#sets : this.#customers).delete(name)) return;
    this.steps.push(`delete ${name} --${mode}`);
    this.#order(isSet ? idsOf([name], CUSTOMERS) : idsOf(SETS, [name]), mode);
    await this.#fleet.api.delete({
      [isSet ? "sets" : "customers"]: [this.#present(name)],
      mode,
      confirmed: ALL_STACKS,
    });
  }

  async #prune() {
    const region = this.#pick(REGIONS);
    const mode = this.#pick(["destroy", "destroy", "orphan"]);
    const wanted = this.#wanted();
    this.steps.push(`prune --region ${region} --${mode}`);
    this.#order(
      idsOf(SETS, CUSTOMERS, [region]).filter((id) => !wanted.has(id)),
      mode,
    );
    await this.#fleet.api.prune({ filter: { regions: [region] }, mode, confirmed: ALL_STACKS });
  }

  #order(ids: string[], mode: string) {
    for (const id of ids) {
      this.#removed.add(id);
      if (mode === "destroy") this.#doomed.add(id);
    }
  }

  async #toggleAgent(name: string) {
    const isStopped = this.#stopped.delete(name);
    this.steps.push(`${isStopped ? "start" : "stop"} agent ${name}`);
    if (!isStopped) this.#stopped.add(name);
    await (isStopped ? this.#fleet.startAgent(name) : this.#fleet.agents.get(name)!.stop());
  }

  #toggleHold(id: string) {
    const finish = this.#holds.get(id);
    this.steps.push(`${finish ? "finish" : "hold"} the runs of ${id}`);
    finish?.();
    if (this.#holds.delete(id)) return;
    const [set = "", name = "", region = ""] = id.split("/");
    const withEndings = (stem: string) => ENDINGS.map((ending) => stem + ending);
    const holds = idsOf(withEndings(set), withEndings(name), [region]).map((each) => this.#fleet.world.hold(each));
    this.#holds.set(id, () => holds.forEach((release) => release()));
  }

  async #checkInvariants() {
    for (const { cluster, operation, ...run } of this.#fleet.world.runs.splice(0)) {
      const id = withoutEndings(run.id);
      assert.ok(operation === "up" || this.#doomed.has(id), `${id} was destroyed without an order (invariant 1)`);
      if (!this.#removed.has(id)) assert.equal(cluster, this.#homes.get(id) ?? cluster, `${id} moved (invariant 8)`);
      this.#homes.set(id, cluster!);
    }
    const stacks = await this.#fleet.stacks();
    for (const { uid, phase, pulumiStack, lastRun, ...stack } of stacks) {
      const id = withoutEndings(stack.id);
      assert.equal(stack.id, this.#present(id), "a stack shows under a former id");
      if (lastRun && !this.#states.has(uid)) this.#states.set(uid, pulumiStack);
      assert.equal(pulumiStack, this.#states.get(uid) ?? pulumiStack, `${id} changed its state (invariant 8)`);
      const twins = stacks.filter((other) => other.id === stack.id);
      assert.ok(twins.length === 1 || this.#removed.has(id), `${id} has been duplicated`);
      assert.ok(phase !== "Deleting" || this.#doomed.has(id), `${id} is Deleting without an order (invariant 1)`);
    }
    for (const id of this.#homes.keys()) {
      assert.ok(this.#removed.has(id) || stacks.some((stack) => stack.id === this.#present(id)), `${id} was forgotten`);
    }
  }

  /** Invariant 9: once the faults stop, every stack becomes what was last applied. */
  async #converge() {
    const fleet = this.#fleet;
    for (const name of [...this.#stopped]) await this.#toggleAgent(name);
    for (const id of [...this.#holds.keys()]) this.#toggleHold(id);
    this.steps.push("mend every failure, and wait");
    for (const model of this.#customers.values()) model.fail = false;
    for (const model of this.#sets.values()) model.failIn = undefined;
    await fleet.apply(...this.#manifests());

    // Unlike a wait, this outlasts a stall whose mending is yet to be planned.
    await eventually(async () => {
      const progress = await fleet.api.getProgress({ filters: [{}] });
      // No mending reaches a failed stack that has left its rollout, so that takes a person's word.
      for (const { set } of progress.rollouts.filter(({ blockedBy }) =>
        blockedBy?.includes("since been pinned, retired"),
      ))
        await fleet.api.resumeRollout({ set, actor: "tester" });
      assert.equal(progress.state, "done", JSON.stringify(progress));
    });
    const wanted = this.#wanted();
    for (const [id, config] of wanted) assert.deepEqual(fleet.world.deployed.get(this.#present(id)), config, id);

    await fleet.done({ filters: [{}], deletion: true });
    const stacks = await fleet.stacks();
    assert.deepEqual(
      stacks.filter(({ phase }) => phase !== "Retired").map(({ id, phase }) => `${id} ${phase}`),
      [...wanted.keys()].map((id) => `${this.#present(id)} Ready`).sort(),
    );
    // Until its agent has heard, an orphaned stack may still run.
    await eventually(() => {
      const held = [...fleet.agents.values()].flatMap(({ scheduler }) => [...scheduler.inventory()]);
      assert.deepEqual(held.map(({ uid }) => uid).sort(), stacks.map(({ uid }) => uid).sort());
    });
    await this.#checkInvariants();
    for (const id of this.#removed) this.#homes.delete(id);
    this.#removed.clear();
    this.#doomed.clear();
  }

  async #applyConfirmed(manifests: object[]) {
    assert.deepEqual((await this.#fleet.tryApply(manifests, {}, undefined, ALL_STACKS)).problems, []);
  }

  #manifests() {
    return [
      ...[...this.#customers].map(([name, model]) => customerManifest(this.#names.get(name)!, model)),
      ...[...this.#sets].map(([name, model]) => setManifest(this.#names.get(name)!, model)),
    ];
  }

  /** The config that each selected stack has when nothing fails, by id. */
  #wanted() {
    const wanted = new Map<string, object>();
    for (const [set, { image, paidOnly }] of this.#sets) {
      for (const [name, { regions, tier, plan }] of this.#customers) {
        if (paidOnly && tier !== "paid") continue;
        const config = { image, plan, fail: false, for: this.#present(`${set}/${name}`), big: name === "acme" };
        for (const id of idsOf([set], [name], regions)) wanted.set(id, config);
      }
    }
    return wanted;
  }

  #below(limit: number) {
    return hash("sha256", `${this.#seed} ${this.#draws++}`, "buffer").readUInt32BE() % limit;
  }

  #pick<T>(items: T[]) {
    return items[this.#below(items.length)]!;
  }
}

function idsOf(sets: string[], customers: string[], regions = REGIONS) {
  return sets.flatMap((set) => customers.flatMap((name) => regions.map((region) => `${set}/${name}/${region}`)));
}

function withoutEndings(id: string) {
  return id.replace(/-\d/g, "");
}

function customerManifest([name = "", ...aliases]: string[], { regions, tier, plan, fail }: CustomerModel) {
  return customer(name, regions, { config: { plan, fail }, aliases }, { tier });
}

function setManifest([name = "", ...aliases]: string[], { image, paidOnly, failIn }: SetModel) {
  return pinnedSet(
    name,
    {
      projectRepo: `https://git.example.com/${withoutEndings(name)}.git`,
      config: {
        image,
        plan: "${customer.config.plan}",
        fail: "${customer.config.fail}",
        for: "${set}/${customer}",
        big: false,
      },
    },
    {
      aliases,
      customers: { matchLabels: paidOnly ? { tier: "paid" } : {} },
      overrides: [
        { match: { customers: ["acme"] }, template: { config: { big: true } } },
        ...(failIn ? [{ match: { regions: [failIn] }, template: { config: { fail: true } } }] : []),
      ],
    },
  );
}

describe("random changes and faults", { concurrency: 4 }, () => {
  for (const seed of SEEDS) {
    it(`keep the invariants, and the fleet converges (STACKFLEET_TEST_SEEDS=${seed})`, async (test) => {
      const scenario = new Scenario(await TestFleet.start(test, redis.url, CLUSTERS), seed);
      await scenario.run().catch((error: unknown) => {
        for (const step of scenario.steps) test.diagnostic(step);
        throw error;
      });
    });
  }
});
