// The hub's own API, planner and jobs in a SIMULATED world: Redis in memory, a clock that jumps, and scripted agents.
import assert from "node:assert/strict";
import { Metadata } from "nice-grpc";
import { apply } from "../../hub/api/apply.ts";
import { fleetService } from "../../hub/api/services.ts";
import { Sealer } from "../../hub/auth/sealer.ts";
import { KEY_FILE_ADMIN } from "../../hub/auth/tokens.ts";
import type { Hub } from "../../hub/hub.ts";
import { advanceSet } from "../../hub/jobs/advance-set.ts";
import { assignmentOf } from "../../hub/plan/stack.ts";
import { clusters, type Connection } from "../../hub/store/clusters.ts";
import { progress, sets } from "../../hub/store/collections.ts";
import { changeFleet, currentGeneration, isPlanned } from "../../hub/store/fleet-changes.ts";
import { stacks } from "../../hub/store/stacks.ts";
import { Store } from "../../hub/store/store.ts";
import { keyOf, storedFrom, type Collection, type Stored } from "../../hub/store/transaction.ts";
import { openConnection, updateConnection } from "../../hub/sync/connections.ts";
import { recordReports } from "../../hub/sync/record-report.ts";
import type { Assignment } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Report } from "../../lib/model/report.ts";
import { ApplyRequest, FleetDefinition, type FleetClient } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ANY_NUMBER, PROTOCOL_VERSION } from "../../proto/transport.ts";
import { MemoryRedis } from "./memory-redis.ts";

const NEVER = new AbortController().signal;

/** Thrown into a job to stand for the death of its hub. */
export class Crash extends Error {}

/** A stack as its agent has it. */
export interface Held {
  assignment: Assignment;
  cluster: string;
  report: Report;
  /** The config of its last successful run. */
  deployed?: Record<string, unknown>;
  /** The tag of the report that the hub was given last. */
  sent?: string;
}

export class RolloutWorld {
  readonly redis = new MemoryRedis();
  readonly held = new Map<string, Held>();
  readonly connections = new Map<string, Stored<Connection>>();
  /** The sets whose jobs are due, and when the others' timers fire. */
  readonly woken = new Set<string>();
  readonly timers = new Map<string, number>();
  /** How many jobs are under way. */
  jobs = 0;
  /** How far an agent's clock is off. */
  skewMs: () => number = () => 0;
  hub = this.#newHub();
  readonly #parsed = new Map<string, unknown>();
  #reports = 0;

  /** The API's methods, without gRPC. A job runs as soon as one of them wakes it, since they wait for it. */
  readonly api = new Proxy({} as FleetClient, {
    get: (_target, method: "getRollout") => async (request: { actor?: string }) => {
      const { store } = this.hub;
      if (!(await isPlanned(store, await currentGeneration(store)))) await this.runJobs(true);
      const hub = { ...this.hub, wakeSet: () => this.runJobs(true) };
      return fleetService(hub)[method](FleetDefinition.methods[method].requestType.fromPartial(request), {
        signal: NEVER,
        metadata: Metadata(),
        caller: { ...KEY_FILE_ADMIN, name: request.actor ?? KEY_FILE_ADMIN.name },
      } as never);
    },
  });

  #newHub() {
    const store = new Store(this.redis.client(), "fleet");
    const wakeSet = (name: string) => Promise.resolve(void this.woken.add(name));
    return {
      store,
      sealer: new Sealer(Buffer.alloc(32)),
      wakeSet,
      wakeAllSets: () => {
        this.#wakeAll();
        return Promise.resolve();
      },
      wakeSetAfter: (name: string, delayMs: number) =>
        Promise.resolve(void this.timers.set(name, this.redis.nowMs + delayMs)),
    } as Hub;
  }

  #wakeAll() {
    for (const name of this.#table(sets).keys()) this.woken.add(name);
  }

  #table({ name }: Pick<Collection<never>, "name">) {
    return this.redis.hash(`fleet:${keyOf.documents(name)}`);
  }

  #read<T>(collection: Collection<T>, key: string, text: string) {
    return (this.#parsed.get(text) ?? this.#parsed.set(text, storedFrom(collection, key, text).value).get(text)) as T;
  }

  /** Straight from the documents. One that has not changed is the same object. */
  get stacks() {
    return [...this.#table(stacks)]
      .map(([uid, text]) => this.#read(stacks, uid, text))
      .sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  progressOf(set: string) {
    const text = this.#table(progress).get(set);
    return text === undefined ? undefined : this.#read(progress, set, text);
  }

  /** A cluster's region is its name without the number. */
  async addCluster(name: string) {
    const record = { name, region: name.replace(/\d+$/, ""), labels: {}, cordoned: false };
    await changeFleet(this.hub.store, ({ transaction, note }) => {
      transaction.write(clusters, name, undefined, { ...record, identity: { enrolment: 1 } });
      note("cluster", name);
      return Promise.resolve();
    });
    await this.connect(name);
  }

  async apply(manifests: object[], noRollout = false) {
    const documents = manifests.map((manifest) => ({ manifestJson: JSON.stringify(manifest) }));
    const response = await apply(
      this.hub,
      ApplyRequest.fromPartial({ documents, noRollout, confirmed: ANY_NUMBER }),
      NEVER,
    );
    assert.deepEqual(response.problems, []);
    return response;
  }

  async connect(cluster: string) {
    const hello = { protocolVersion: PROTOCOL_VERSION, agentVersion: "simulated", clusterUid: cluster };
    this.connections.set(cluster, await openConnection(this.hub.store, cluster, hello));
    this.#wakeAll();
  }

  async disconnect(cluster: string) {
    const connection = this.connections.get(cluster);
    this.connections.delete(cluster);
    if (connection) await updateConnection(this.hub.store, connection, { isOpen: false });
  }

  /** The hub is killed and, after `downMs`, started again. Its timers are lost, and no agent is connected. */
  restart(downMs: number) {
    this.redis.nowMs += downMs;
    this.hub = this.#newHub();
    this.timers.clear();
    this.connections.clear();
    this.#wakeAll();
  }

  async runJobs(isSweep = false) {
    if (isSweep) this.#wakeAll();
    // Those that are woken meanwhile are visited too.
    for (const name of this.woken) {
      this.woken.delete(name);
      this.timers.delete(name);
      this.jobs++;
      await advanceSet(this.hub, name).catch((error: unknown) => {
        if (!String(error).includes(Crash.name)) throw error;
        this.woken.add(name);
      });
      this.jobs--;
    }
  }

  /** Moves the clock. Nothing happens meanwhile but heartbeats, and the timers that the hub has set. */
  async pass(ms: number) {
    for (const endMs = this.redis.nowMs + ms; this.redis.nowMs < endMs;) {
      this.redis.nowMs = Math.max(this.redis.nowMs + 1, Math.min(endMs, ...this.timers.values()));
      for (const [cluster, connection] of this.connections)
        this.connections.set(cluster, await updateConnection(this.hub.store, connection, {}));
      for (const [name, atMs] of this.timers) if (atMs <= this.redis.nowMs) this.woken.add(name);
      await this.runJobs();
    }
  }

  /** Lets hub and agents exchange all that they have. No run ends. */
  async settle() {
    do {
      await this.runJobs();
      this.deliverAssignments();
      for (const held of this.held.values()) await this.sendReport(held);
    } while (this.woken.size > 0);
  }

  deliverAssignments() {
    for (const stack of this.stacks.filter(({ cluster }) => this.connections.has(cluster ?? ""))) {
      const [assignment, before] = [assignmentOf(stack), this.held.get(stack.uid)];
      if (!assignment || assignment.tag === before?.assignment.tag) continue;
      assert.equal(assignment.goal, "up", "invariant 1");
      const held = Object.assign(before ?? ({ cluster: stack.cluster } as Held), { assignment });
      this.held.set(stack.uid, held);
      const { phase, health } =
        before?.report.serial === assignment.serial ? before.report : ({ phase: "Running" } as Report);
      if (phase === "Ready") this.setHealth(held, health?.state ?? "healthy");
      else if (phase === "Running") this.report(held, { phase });
    }
  }

  report(held: Held, news: Pick<Report, "phase"> & Partial<Report>) {
    const { uid, serial, digest } = held.assignment;
    const tag = String(++this.#reports);
    const startedAt = new Date(this.redis.nowMs + this.skewMs()).toISOString();
    const lastRun = { id: String(serial), operation: "up", result: "running", startedAt } as const;
    held.report = { uid, serial, digest, tag, lastRun, deployed: held.deployed !== undefined, ...news };
  }

  succeed(held: Held, health: "healthy" | "checking" = "healthy") {
    held.deployed = held.assignment.intent.spec.config;
    this.setHealth(held, health);
  }

  stall(held: Held) {
    this.report(held, { phase: "Stalled", reason: "UpdateFailed", message: "The program failed." });
  }

  setHealth(held: Held, state: "healthy" | "checking" | "unhealthy") {
    const { checks } = held.assignment;
    const before = held.report.health;
    const lapses = (before?.lapses ?? 0) + Number(state === "unhealthy" && before?.state !== state);
    const message = state === "healthy" ? undefined : "Deployment web has no ready pod.";
    this.report(held, { phase: "Ready", health: { state, message, lapses, checks: checks && digestOf(checks) } });
  }

  async sendReport(held: Held, report = held.report) {
    const connection = this.connections.get(held.cluster);
    if (!connection || (report === held.report && held.sent === report.tag)) return;
    held.sent = report.tag;
    const [recorded] = await recordReports(
      this.hub,
      connection,
      [{ report }],
      new Date(this.redis.nowMs).toISOString(),
    );
    if (recorded?.wake !== undefined) this.woken.add(recorded.wake);
  }

  get running() {
    const found = [...this.held.values()].filter(({ report }) => report.phase === "Running");
    return found.sort((a, b) => (a.assignment.id < b.assignment.id ? -1 : 1));
  }

  /** Lets every run succeed, also those that this leads to. */
  async finishAll() {
    for (;;) {
      await this.settle();
      if (this.running.length === 0) return;
      for (const held of this.running) this.succeed(held);
    }
  }
}
