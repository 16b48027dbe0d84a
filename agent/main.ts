import { once } from "node:events";
import path from "node:path";
import { KubeClient } from "../lib/kube/client.ts";
import { awaitClusterUid } from "../lib/kube/cluster-uid.ts";
import { loadKubeconfig } from "../lib/kube/kubeconfig.ts";
import { FleetError } from "../lib/model/errors.ts";
import { createLogger, type Logger } from "../lib/platform/log.ts";
import { startProbeServer } from "../lib/platform/probes.ts";
import { ensureTools, pathWith } from "../lib/tools/tools.ts";
import { lockDataDir } from "./data-lock.ts";
import { HubLink } from "./link/hub-link.ts";
import type { PinSource } from "./link/linked-stacks.ts";
import { AgentMetrics } from "./metrics.ts";
import { References, type ReferencesFor } from "./references.ts";
import { PulumiRunner } from "./run/pulumi-runner.ts";
import { Scheduler } from "./schedule/scheduler.ts";
import { createPinner } from "./source/pin.ts";
import type { SourceSettings } from "./source/sources.ts";

/** With the time that an interrupted run gets, this fits in the 30 s that Kubernetes gives a pod by default. */
const STOP_GRACE_MS = 15_000;

export interface AgentOptions extends SourceSettings {
  dataDir: string;
  joinToken?: string;
  /** Absent: the pod's service account. */
  kubeconfig?: string;
  concurrency: number;
  httpHost: string;
  httpPort: number;
  /** Names of the agent's variables that runs get too. */
  passEnv: string[];
  /** What references of the types Env and FS, and local sources, may read. */
  allowEnv: string[];
  allowPath: string[];
  logLevel: string;
}

/** Runs an agent, and returns after a clean stop once `signal` aborts. */
export async function runAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const log = createLogger("agent", options.logLevel);
  const lock = await lockDataDir(options.dataDir);
  try {
    await serve({ ...options, dataDir: lock.dataDir }, log, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    lock.release();
  }
  log.info("stopped");
}

async function serve(options: AgentOptions, log: Logger, signal: AbortSignal): Promise<void> {
  const { dataDir, joinToken, concurrency, passEnv } = options;
  const kubeconfig = await loadKubeconfig(options.kubeconfig);
  const metrics = new AgentMetrics();
  let scheduler: Scheduler | undefined;
  const probes = await startProbeServer({
    host: options.httpHost,
    port: options.httpPort,
    metrics: metrics.registry,
    // The hub is no part of this: the agent works without it.
    checkReady() {
      if (!scheduler || signal.aborted) throw new Error(`The agent is ${signal.aborted ? "stopping" : "starting"}.`);
    },
  });
  try {
    const tools = await ensureTools(["pulumi"], { signal, report: (line) => log.info(line) });
    const kube = new KubeClient(kubeconfig);
    const clusterUid = await awaitClusterUid(kube, log, signal);
    const referencesFor: ReferencesFor = (namespace, signal) =>
      new References({ ...options, kube, env: process.env }, namespace, signal);
    const link = await HubLink.open({ dataDir, joinToken, log }, signal);
    if (!link) throw new FleetError("invalid", "The agent has not joined a hub. Give it STACKFLEET_JOIN_TOKEN.");
    const runner = await PulumiRunner.open({
      dataDir,
      kubeconfig,
      clusterUid,
      env: { ...process.env, PATH: pathWith(tools.folders) },
      passEnv,
      referencesFor,
      cacheMib: options.cacheMib,
      knownHosts: options.knownHosts,
      download: (digest, signal) => link.download(digest, signal),
      log,
    });
    const folder = path.join(dataDir, "records");
    scheduler = await Scheduler.open({ folder, runner, concurrency, log, onRunEnd: (run) => metrics.countRun(run) });
    metrics.watch(scheduler, link);
    log.info({ cluster: link.cluster, httpPort: probes.port, dataDir }, "started");
    await runLinked(scheduler, link, createPinner(referencesFor, options), clusterUid, signal);
  } finally {
    await probes.stop();
  }
}

/** The link outlives the scheduler, so that runs which finish during a stop are still reported. */
async function runLinked(
  scheduler: Scheduler,
  link: HubLink,
  pinSource: PinSource,
  clusterUid: string,
  signal: AbortSignal,
): Promise<void> {
  const unlink = new AbortController();
  const linked = link.run(scheduler, pinSource, clusterUid, unlink.signal);
  try {
    if (!signal.aborted) await Promise.race([linked, once(signal, "abort")]);
  } finally {
    await scheduler.stop(STOP_GRACE_MS);
    unlink.abort();
  }
  await linked;
}
