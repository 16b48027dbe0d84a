// The built product in a lab of one cluster, driven through the hub's API.
import assert from "node:assert/strict";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { ChannelCredentials, createChannel, createClient, Metadata } from "nice-grpc";
import { POLL_INTERVAL_MS } from "../../../cli/client/hub.ts";
import { openLab, portOf } from "../../../lab/state.ts";
import { readHubContext } from "../../../lib/platform/client-config.ts";
import { readPidFile } from "../../../lib/platform/process-id.ts";
import { packageRoot } from "../../../lib/platform/installation.ts";
import { FleetDefinition, type FleetClient } from "../../../proto/gen/stackfleet/v1/fleet.ts";
import { CLIENT_OPTIONS } from "../../../proto/transport.ts";
import { labIn } from "../../support/lab.ts";
import { customer, stackSet } from "../../support/manifests.ts";

const [CLUSTER, REGION] = ["one", "eu"];
const PATIENCE_MS = 15 * 60_000;

export interface Release {
  url: string;
  commit: string;
  image: string;
}

interface Deployment {
  metadata: { namespace: string };
  spec: { template: { spec: { containers: { image: string; env: { value: string }[] }[] } } };
}

export class LabFleet {
  readonly lab: ReturnType<typeof labIn>;
  readonly kubeconfig: string;
  #api!: FleetClient;
  #disconnect?: () => void;

  constructor(dir: string) {
    this.lab = labIn(dir, path.join(packageRoot, "bin/stackfleet.js"));
    this.kubeconfig = this.lab.kubeconfig(CLUSTER);
  }

  async start(): Promise<void> {
    await this.lab.succeed(["lab", "up", "--dir", this.lab.dir, `--cluster=${CLUSTER}=${REGION}`]);
    await this.connect();
  }

  async connect(): Promise<void> {
    const { address, ca, token } = await readHubContext(path.join(this.lab.dir, "config.yaml"));
    const channel = createChannel(address, ChannelCredentials.createSsl(Buffer.from(ca)), CLIENT_OPTIONS);
    this.#disconnect = () => channel.close();
    const metadata = Metadata({ authorization: `Bearer ${token}` });
    this.#api = createClient(FleetDefinition, channel, { "*": { metadata } });
  }

  async stop(): Promise<void> {
    this.#disconnect?.();
    await this.lab.stackfleet(["lab", "down", "--dir", this.lab.dir]);
  }

  /** Applies a set with a stack for each of `customers`, and gives the seconds until the last turned Ready, by the hub's record. */
  async roll(set: string, customers: string[], { url, commit, image }: Release): Promise<number> {
    const template = { projectRepo: url, commit, config: { image, namespace: "${customer}" } };
    const manifests = [
      ...customers.map((name) => customer(name, [REGION], {}, { set })),
      stackSet(set, template, { per: "customer-region", customers: { matchLabels: { set } } }),
    ];
    const documents = manifests.map((manifest) => ({ manifestJson: JSON.stringify(manifest) }));
    const startMs = Date.now();
    const { problems } = await this.#api.apply(ReadableStream.from([{ documents, confirmed: customers.length }]));
    assert.deepEqual(problems, []);
    for (;;) {
      const progress = await this.#api.getProgress({ filters: [{ sets: [set] }] });
      if (progress.state === "done" && progress.total === customers.length) break;
      assert.ok(progress.state === "waiting" && Date.now() - startMs < PATIENCE_MS, JSON.stringify(progress));
      // As `apply --wait` does. Asking more often would take the cores that are being measured.
      await setTimeout(POLL_INTERVAL_MS);
    }
    const readyMs = Math.max(...(await this.#stacksOf(set)).map(({ since }) => Date.parse(since!)));
    assert.ok(readyMs > startMs);
    return (readyMs - startMs) / 1000;
  }

  async #stacksOf(set: string) {
    return (await Array.fromAsync(this.#api.listStacks({ sets: [set] }))).flatMap(({ stacks }) => stacks);
  }

  /** The last run of each of a set's stacks, which must have updated one resource. */
  async lastRuns(set: string): Promise<{ startedMs: number; finishedMs: number }[]> {
    return (await this.#stacksOf(set)).map(({ phase, lastRun }) => {
      assert.deepEqual([phase, lastRun?.changes?.update, lastRun?.changes?.same], ["Ready", 1, 11]);
      return { startedMs: Date.parse(lastRun!.startedAt), finishedMs: Date.parse(lastRun!.finishedAt!) };
    });
  }

  /** By the cluster's own word. */
  async assertDeployed(namespaces: string[], image: string, release: string): Promise<void> {
    const { items } = await this.lab.kube<{ items: Deployment[] }>(CLUSTER, "/apis/apps/v1/deployments");
    for (const namespace of namespaces) {
      const container = items.find(({ metadata }) => metadata.namespace === namespace)?.spec.template.spec
        .containers[0];
      assert.deepEqual([container?.image, container?.env[0]?.value], [image, release], namespace);
    }
  }

  async agentPid(): Promise<number> {
    return (await readPidFile(path.join(this.lab.dir, "run", `agent-${CLUSTER}.pid`)))!.pid;
  }

  /** How long the agent has spent on each step so far, or how often it has taken it. */
  async stepTotals(total: "sum" | "count"): Promise<Map<string, number>> {
    const port = portOf(await openLab(this.lab.dir), `agent/${CLUSTER}`);
    const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    const lines = text.matchAll(/^stackfleet_agent_step_duration_seconds_(\w+)\{.*step="(\w+)".*\} (.+)$/gm);
    return new Map([...lines].flatMap(([, kind, step, value]) => (kind === total ? [[step!, Number(value)]] : [])));
  }
}
