// Hubs and agents in the test's own process, on real Redis and real gRPC over TLS. Only Pulumi is simulated.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import path from "node:path";
import type { TestContext } from "node:test";
import {
  ChannelCredentials,
  createChannel,
  createClient,
  Metadata,
  type Client,
  type CompatServiceDefinition,
} from "nice-grpc";
import { diagnoseAgent } from "../../agent/diagnose.ts";
import { HubLink, type LinkSettings } from "../../agent/link/hub-link.ts";
import { Scheduler } from "../../agent/schedule/scheduler.ts";
import type { Hub } from "../../hub/hub.ts";
import { startHub, type HubOptions } from "../../hub/start.ts";
import { connections } from "../../hub/store/clusters.ts";
import { Store } from "../../hub/store/store.ts";
import { updateConnection } from "../../hub/sync/connections.ts";
import { CleanUp } from "../../lib/platform/clean-up.ts";
import { readHubContext } from "../../lib/platform/client-config.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { reservePort } from "../../lib/platform/ports.ts";
import { BlobsDefinition, type BlobsClient } from "../../proto/gen/stackfleet/v1/blobs.ts";
import {
  FleetDefinition,
  type DeepPartial,
  type FleetClient,
  type Scope,
  type StackFilter,
} from "../../proto/gen/stackfleet/v1/fleet.ts";
import { CLIENT_OPTIONS } from "../../proto/transport.ts";
import { makeTemporaryFolder, stopper } from "./cleanup.ts";
import { eventually } from "./poll.ts";
import { assertDerivedDataIsExact } from "./recount.ts";
import { SimulatedNamespaces } from "./simulated-namespaces.ts";
import type { SimulatedObjects } from "./simulated-objects.ts";
import { SimulatedWorkloads } from "./simulated-workloads.ts";
import { SimulatedWorld } from "./simulated-runner.ts";

export const log = createLogger("test", process.env.STACKFLEET_TEST_LOG ?? "silent");

export interface TestHub {
  hub: Hub;
  api: FleetClient;
  blobs: BlobsClient;
  client: <Service extends CompatServiceDefinition>(service: Service) => Client<Service>;
  stop: () => Promise<void>;
}

export interface TestAgent {
  link: HubLink;
  scheduler: Scheduler;
  dataDir: string;
  stop: () => Promise<void>;
}

export class TestFleet {
  readonly world = new SimulatedWorld();
  readonly namespaces = new SimulatedNamespaces();
  readonly workloads = new SimulatedWorkloads();
  /** Agents that start once this is set watch it for drift. */
  objects: SimulatedObjects | undefined;
  /** Where the agents look for their tools. */
  agentEnv: NodeJS.ProcessEnv = {};
  readonly agents = new Map<string, TestAgent>();
  readonly dir: string;
  /** The hub that the methods below talk to. */
  main!: TestHub;
  readonly #options: HubOptions & { redis: string };
  readonly #cleanUp = new CleanUp();

  /** A fleet with a Redis prefix of its own, and an agent for each cluster. It ends with the test, after a recount. */
  static async start(
    test: Pick<TestContext, "after">,
    redis: string,
    clusters: Record<string, string> = {},
    options: Partial<HubOptions> = {},
  ) {
    const dir = await makeTemporaryFolder("fleet");
    const [apiPort, agentPort] = [await reservePort(), await reservePort()];
    const defaults = { host: "127.0.0.1", apiPort, agentPort, httpPort: 0, logLevel: "silent" };
    const limits = { blobQuotaMib: 64, confirmAbove: 10, allowFileUrls: true, notifyOn: [], notifyEvery: 30_000 };
    const fleet = new TestFleet(dir, {
      ...defaults,
      ...limits,
      dataDir: dir,
      redisPrefix: randomUUID(),
      ...options,
      redis,
    });
    const stop = stopper(dir, () => fleet.#cleanUp.run());
    test.after(() =>
      eventually(() => assertDerivedDataIsExact(fleet.main.hub.store), { timeoutMs: 10_000 }).finally(stop),
    );
    fleet.main = await fleet.startHub();
    for (const [name, region] of Object.entries(clusters)) await fleet.join(name, region);
    return fleet;
  }

  private constructor(dir: string, options: HubOptions & { redis: string }) {
    this.dir = dir;
    this.#options = options;
  }

  get api() {
    return this.main.api;
  }

  /** Another hub of this fleet; with no changes, one in the first's place. */
  async startHub(changes: Partial<HubOptions> = {}): Promise<TestHub> {
    const cleanUp = new CleanUp();
    this.#cleanUp.defer(() => cleanUp.run());
    const hub = await startHub({ ...this.#options, ...changes }, log, cleanUp);
    const { address, ca, token } = await readHubContext(path.join(changes.dataDir ?? this.dir, "config.yaml"));
    const options = { ...CLIENT_OPTIONS, "grpc.use_local_subchannel_pool": 1 };
    const channel = createChannel(address, ChannelCredentials.createSsl(Buffer.from(ca)), options);
    cleanUp.defer(() => channel.close());
    const defaults = { "*": { metadata: Metadata({ authorization: `Bearer ${token}` }) } };
    const [api, blobs] = [
      createClient(FleetDefinition, channel, defaults),
      createClient(BlobsDefinition, channel, defaults),
    ];
    const client: TestHub["client"] = (service) => createClient(service, channel, defaults as never);
    return { hub, api, blobs, client, stop: () => cleanUp.run() };
  }

  async restartHub() {
    await this.main.stop();
    this.main = await this.startHub();
  }

  /** SIMULATED: a hub that is slow. `action` happens between the first answer of its store's `method` and its next step. */
  async hubOvertaken(method: "find" | "findEach" | "now", action: () => Promise<unknown>): Promise<Hub> {
    const { hub } = this.main;
    const prefix = hub.store.fullKey("").slice(0, -1);
    const store = await hub.store.ask((client) => Promise.resolve(new Store(client, prefix)));
    const read = store[method].bind(store) as (...args: unknown[]) => Promise<unknown>;
    let happening: Promise<unknown> | undefined;
    Object.assign(store, { [method]: (...args: unknown[]) => read(...args).finally(() => (happening ??= action())) });
    return { ...hub, store };
  }

  async join(cluster: string, region: string, request: { labels?: Record<string, string>; cordoned?: boolean } = {}) {
    const { token } = await this.api.createJoinToken({ cluster, region, ...request });
    const agent = await this.startAgent(cluster, { joinToken: token });
    await eventually(() => assert.ok(agent.link.connected));
    return agent;
  }

  /** `name` names its data folder, so that an agent that was stopped can be started again. */
  async startAgent(
    name: string,
    { clusterUid = `uid of ${name}`, ...settings }: Partial<LinkSettings> & { clusterUid?: string } = {},
  ) {
    const dataDir = path.join(this.dir, "agents", name);
    const stopping = new AbortController();
    const link = (await HubLink.open({ ...settings, dataDir, log }, stopping.signal))!;
    const runner = this.world.runner(clusterUid);
    const health = this.workloads.monitor();
    const scheduler = await Scheduler.open({
      folder: path.join(dataDir, "records"),
      runner,
      concurrency: 50,
      log,
      health,
      drift: this.objects?.monitor(),
    });
    const linked = link.run(
      scheduler,
      {
        uid: clusterUid,
        pinSource: (source, namespace) => this.world.pin(name, source, namespace),
        removeNamespace: (namespace) => Promise.resolve(this.namespaces.remove(name, namespace)),
        diagnose: (signal) => diagnoseAgent(dataDir, this.agentEnv, signal),
      },
      stopping.signal,
    );
    const stop = async () => {
      if (stopping.signal.aborted) return;
      stopping.abort();
      await Promise.all([linked, scheduler.stop(0)]);
    };
    this.#cleanUp.defer(stop);
    const agent = { link, scheduler, dataDir, stop };
    this.agents.set(name, agent);
    return agent;
  }

  /** Returns once the hub has noticed. */
  async stopAgent(name: string) {
    await this.agents.get(name)!.stop();
    await eventually(async () =>
      assert.equal((await this.api.listClusters({ names: [name] })).clusters[0]?.connected, false),
    );
  }

  /** SIMULATED: an agent that has stopped, while the hub goes on taking it for connected, as it does for half a minute. */
  async pretendConnected(name: string) {
    const { store } = this.main.hub;
    await updateConnection(store, (await store.get(connections, name))!, { isOpen: true });
  }

  async tryApply(manifests: object[], archives: Record<string, string> = {}, cluster?: string, confirmed?: number) {
    const documents = manifests.map((manifest) => ({ manifestJson: JSON.stringify(manifest), archives }));
    return this.api.apply(ReadableStream.from([{ documents, cluster, confirmed }]));
  }

  async apply(...manifests: object[]): Promise<Scope> {
    const { problems, scope } = await this.tryApply(manifests);
    assert.deepEqual(problems, []);
    return scope!;
  }

  /** As `--wait` does: the first answer that is not "waiting". */
  outcome(scope: DeepPartial<Scope> | undefined = { filters: [{}] }) {
    const check = async () => {
      const progress = await this.api.getProgress(scope);
      assert.notEqual(progress.state, "waiting", JSON.stringify(progress));
      return progress;
    };
    // Often, so that a false answer shows even if the next is right.
    return eventually(check, { intervalMs: 10 });
  }

  async done(scope?: DeepPartial<Scope>) {
    const progress = await this.outcome(scope);
    assert.equal(progress.state, "done", JSON.stringify(progress));
  }

  async deploy(...manifests: object[]) {
    await this.done(await this.apply(...manifests));
  }

  async stacks(filter: DeepPartial<StackFilter> = {}) {
    const pages = await Array.fromAsync(this.api.listStacks(filter));
    return pages.flatMap(({ stacks }) => stacks).sort((a, b) => (a.id + a.phase < b.id + b.phase ? -1 : 1));
  }

  /** Every document and blob as Redis holds it. */
  everythingInRedis() {
    const { store } = this.main.hub;
    return store.ask(async (client) => {
      const hashes = [
        ...(await client.keys(store.fullKey("doc:*"))),
        ...(await client.keys(store.fullKey("chunks:*"))),
      ];
      return JSON.stringify(await Promise.all(hashes.map((key) => client.hgetall(key))));
    });
  }

  /** Waits until the stacks read as these lines of `id cluster phase reason`. */
  async shows(lines: string[], filter: DeepPartial<StackFilter> = {}) {
    await eventually(async () => {
      const found = await this.stacks(filter);
      assert.deepEqual(
        found.map(({ id, cluster, phase, reason }) => [id, cluster, phase, reason].filter(Boolean).join(" ")),
        lines,
      );
    });
  }
}
