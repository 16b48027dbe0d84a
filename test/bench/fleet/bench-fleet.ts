// A fleet to measure: hubs of the build with their default settings, Redis with an fsync for each write, and the load generator.
import assert from "node:assert/strict";
import { readFile, rm } from "node:fs/promises";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { Redis } from "ioredis";
import { createChannel, createClient, Metadata } from "nice-grpc";
import type { Identity } from "../../../agent/link/identity.ts";
import { issueAgentCertificate, requestedKey } from "../../../hub/auth/authority.ts";
import { clusters } from "../../../hub/store/clusters.ts";
import { changeFleet } from "../../../hub/store/fleet-changes.ts";
import { Store } from "../../../hub/store/store.ts";
import { createCertificateRequest, generatePrivateKey, type Credentials } from "../../../lib/platform/certificates.ts";
import { readKeyFile } from "../../../lib/platform/key-file.ts";
import { reservePort } from "../../../lib/platform/ports.ts";
import { readPidFile } from "../../../lib/platform/process-id.ts";
import { startRedisServer } from "../../../lib/platform/redis-server.ts";
import { ensureTools } from "../../../lib/tools/tools.ts";
import { AccessDefinition, type AccessClient } from "../../../proto/gen/stackfleet/v1/access.ts";
import { FleetDefinition, type FleetClient } from "../../../proto/gen/stackfleet/v1/fleet.ts";
import { hubCredentials } from "../../../proto/hub-channel.ts";
import { CLIENT_OPTIONS } from "../../../proto/transport.ts";
import { makeTemporaryFolder, stopper } from "../../support/cleanup.ts";
import { customer, pinnedSet } from "../../support/manifests.ts";
import { eventually } from "../../support/poll.ts";
import type { Bench } from "../harness/bench.ts";
import { rounded } from "../harness/figure.ts";
import type { Agents } from "./agents-main.ts";
import { Child } from "./child.ts";
import { describeCpu, timed, type Timing } from "./timing.ts";

const STACKFLEET = path.join(import.meta.dirname, "../../../bin/stackfleet.js");
const REGIONS = 10;
const DAY_MS = 86_400_000;
const DOCUMENTS_A_MESSAGE = 2000;
const PATIENCE_MS = 1_200_000;

export interface Size {
  clusters: number;
  stacks: number;
}

/** Beside each figure. */
export const SIMULATED =
  "SIMULATED: the agents' runner returns at once, and their disks take no time. One process holds all agents. " +
  "State is in a bucket, so the hub gets no copies of it.";

export class BenchFleet {
  readonly size: Size;
  readonly dir: string;
  readonly hubs: Child[] = [];
  redis!: { url: string; pid: number; client: Redis };
  store!: Store;
  ca!: Credentials;
  access!: AccessClient;
  agents!: Child<Agents>;
  api!: FleetClient;
  identities: Identity[] = [];
  readonly stop: () => Promise<void>;
  readonly #bench: Bench;
  readonly #cleanUps = new AsyncDisposableStack();
  readonly #ports: { api: number; agent: number }[] = [];
  #image = 0;

  /** Its clusters have joined, and it has no agent or stack yet. */
  static async start(bench: Bench, size: Size, hubs = 1) {
    const fleet = new BenchFleet(bench, size, await makeTemporaryFolder("bench"));
    bench.after(fleet.stop);
    fleet.redis = await fleet.startRedis("redis");
    fleet.store = new Store(fleet.redis.client, "stackfleet");
    for (let hub = 0; hub < hubs; hub++) fleet.#ports.push({ api: await reservePort(), agent: await reservePort() });
    for (let hub = 0; hub < hubs; hub++) await fleet.startHub(hub);
    await fleet.#enrol();
    fleet.agents = fleet.spawn([path.join(import.meta.dirname, "agents-main.ts")]);
    await fleet.agents.call("counts");
    return fleet;
  }

  private constructor(bench: Bench, size: Size, dir: string) {
    [this.#bench, this.size, this.dir] = [bench, size, dir];
    this.stop = stopper(dir, () => this.#cleanUps.disposeAsync());
  }

  /** This, and what `spawn` starts, end with the fleet. */
  async startRedis(name: string) {
    const dir = path.join(this.dir, name);
    const { executables } = await ensureTools(["redis"]);
    const server = await startRedisServer({ executable: executables["redis-server"], dir });
    this.#cleanUps.defer(() => server.stop());
    const client = this.#cleanUps.adopt(new Redis(server.url), (open) => open.disconnect());
    return { url: server.url, client, pid: (await readPidFile(path.join(dir, "server.pid")))!.pid };
  }

  spawn<Served extends Record<string, (...args: never[]) => unknown>>(args: string[], logFile?: string) {
    const child = new Child<Served>(args, { isProfiled: this.#bench.profileDir !== undefined, logFile });
    this.#cleanUps.defer(() => child.kill());
    return child;
  }

  async startHub(index: number) {
    const { api, agent } = this.#ports[index]!;
    const logFile = this.logFileOf(index);
    await rm(logFile, { force: true });
    const flags = {
      "data-dir": path.join(this.dir, `hub${index}`),
      "key-file": path.join(this.dir, "keys.json"),
      redis: this.redis.url,
      ...{ "api-port": api, "agent-port": agent, "http-port": 0 },
      "agent-address": this.#addresses("agent"),
    };
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const hub = (this.hubs[index] = this.spawn([STACKFLEET, "hub", ...args], logFile));
    const isReady = async () => assert.match(await readFile(logFile, "utf8"), /hub ready/);
    await Promise.race([eventually(isReady, { intervalMs: 10 }), hub.exited]);
  }

  logFileOf(hub: number) {
    return path.join(this.dir, `hub${hub}.log`);
  }

  /** Leaves the cores to `work`, which must end before a link times out. */
  async whileFrozen<Result>(work: () => Promise<Result>) {
    const signal = (name: NodeJS.Signals) => [...this.hubs, this.agents].forEach(({ pid }) => process.kill(pid, name));
    signal("SIGSTOP");
    return work().finally(() => signal("SIGCONT"));
  }

  /** From the agents' start until a hub has welcomed the last. */
  connect() {
    return this.timed("connect", async () => {
      await this.agents.call("start", this.identities);
      await this.agents.call("untilConnected");
    });
  }

  /** Each customer is in two regions, and so has two stacks. */
  customer(index: number, plan = "free") {
    const regions = [2 * index, 2 * index + 1].map((number) => this.#regionOf(number));
    return customer(`customer-${index}`, regions, { config: { plan } });
  }

  customers(from: number, to: number) {
    return Array.from({ length: to - from }, (_, index) => this.customer(from + index));
  }

  /** With a new image. It has one wave, and nothing holds that back. */
  nextSet() {
    const config = {
      image: `registry.example.com/shop:1.${++this.#image}`,
      host: "${customer}.${region}.example.com",
      plan: "${customer.config.plan}",
      replicas: 2,
    };
    return pinnedSet("shop", { config, backend: "s3://fleet-state" }, { rollout: { waves: [{ name: "all" }] } });
  }

  async apply(manifests: object[]) {
    const { problems, scope } = await this.api.apply(ReadableStream.from(requestsOf(manifests)));
    assert.deepEqual(problems, []);
    return scope!;
  }

  /** Applies, and waits until the hub has it on record that `stacks` are Ready, each after exactly one run. */
  async deploy(manifests: object[], stacks: number, onApplied?: () => void) {
    const runs = (await this.agents.call("counts")).runs + stacks;
    const scope = await this.apply(manifests);
    onApplied?.();
    const overdue = setTimeout(PATIENCE_MS, undefined, { ref: false }).then(() =>
      assert.fail("The runs did not come."),
    );
    await Promise.race([this.agents.call("untilRuns", runs), overdue, ...this.hubs.map(({ exited }) => exited)]);
    const patience = { timeoutMs: PATIENCE_MS, intervalMs: Math.ceil(stacks / 1000) };
    await eventually(async () => assert.equal((await this.api.getProgress(scope)).state, "done"), patience);
    assert.equal((await this.agents.call("counts")).runs, runs);
  }

  /** `applySeconds` is the part until the hub has answered the apply. */
  async create() {
    const manifests = [...this.customers(0, this.size.stacks / 2), this.nextSet()];
    let applySeconds = 0;
    const timing = await this.timed("create", () => {
      const startMs = performance.now();
      return this.deploy(manifests, this.size.stacks, () => (applySeconds = (performance.now() - startMs) / 1000));
    });
    return { ...timing, applySeconds };
  }

  rollOut(name = "rollout") {
    return this.timed(name, () => this.deploy([this.nextSet()], this.size.stacks));
  }

  async timed(name: string, work: () => Promise<unknown>): Promise<Timing> {
    const { profileDir } = this.#bench;
    const { stacks, clusters } = this.size;
    const profile = profileDir && path.join(profileDir, `${name}-${stacks}-on-${clusters}`);
    const timing = await timed(this, profile, work);
    this.#bench.say(
      `${name}, ${stacks} stacks on ${clusters} clusters: ${rounded(timing.seconds)} s. ${describeCpu("it", [timing])}`,
    );
    return timing;
  }

  async redisInfo(field: string) {
    return Number(new RegExp(`^${field}:(\\d+)`, "m").exec(await this.redis.client.info("everything"))![1]);
  }

  #addresses(port: "api" | "agent") {
    return this.#ports.map((ports) => `127.0.0.1:${ports[port]}`).join();
  }

  #regionOf(number: number) {
    return `region-${number % Math.min(REGIONS, this.size.clusters)}`;
  }

  /** Writes what enrolments would have, since a hub takes only so many from one address. */
  async #enrol() {
    const [{ ca, adminToken }] = (await readKeyFile(path.join(this.dir, "keys.json"))).keys;
    this.ca = ca;
    const privateKey = generatePrivateKey();
    const publicKey = await requestedKey(await createCertificateRequest(privateKey));
    const names = Array.from({ length: this.size.clusters }, (_, index) => ({
      cluster: `cluster-${index}`,
      region: this.#regionOf(index),
      enrolment: 1,
    }));
    await changeFleet(this.store, ({ transaction, note }) => {
      for (const { cluster: name, region, enrolment } of names) {
        transaction.write(clusters, name, undefined, {
          name,
          region,
          labels: {},
          cordoned: false,
          identity: { enrolment },
        });
        note("cluster", name);
      }
      return Promise.resolve();
    });
    this.identities = await Promise.all(
      names.map(async (name) => ({
        ...{ cluster: name.cluster, region: name.region, privateKey, ca: `${ca.certificate.trim()}\n` },
        ...{ apiAddress: this.#addresses("api"), agentAddress: this.#addresses("agent") },
        certificate: await issueAgentCertificate(ca, publicKey, name, DAY_MS),
        ...{ receivedAtMs: Date.now(), renewAfterMs: DAY_MS / 2 },
      })),
    );
    const channel = createChannel(`127.0.0.1:${this.#ports[0]!.api}`, hubCredentials(ca.certificate), CLIENT_OPTIONS);
    this.#cleanUps.defer(() => channel.close());
    const metadata = Metadata({ authorization: `Bearer ${adminToken}` });
    this.api = createClient(FleetDefinition, channel, { "*": { metadata } });
    this.access = createClient(AccessDefinition, channel, { "*": { metadata } });
  }
}

export function* requestsOf(manifests: object[]) {
  for (let from = 0; from < manifests.length; from += DOCUMENTS_A_MESSAGE) {
    const page = manifests.slice(from, from + DOCUMENTS_A_MESSAGE);
    yield { documents: page.map((manifest) => ({ manifestJson: JSON.stringify(manifest) })) };
  }
}
