// The load generator: many agents in one process, each with the real link and scheduler, and a TLS connection of its own.
// SIMULATED: their runner, which returns at once, their workloads, which are healthy at once, and their disks.
import { subscribe } from "node:diagnostics_channel";
import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { TLSSocket } from "node:tls";
import { HubLink } from "../../../agent/link/hub-link.ts";
import { IdentityKeeper } from "../../../agent/link/identity-keeper.ts";
import { writeIdentity, type Identity } from "../../../agent/link/identity.ts";
import type { Runner } from "../../../agent/schedule/runner.ts";
import { Scheduler } from "../../../agent/schedule/scheduler.ts";
import { HealthMonitor } from "../../../agent/watch/health.ts";
import { HEALTHY } from "../../../agent/watch/verdict.ts";
import type { Assignment } from "../../../lib/model/intent.ts";
import { createLogger } from "../../../lib/platform/log.ts";
import { assignmentToWire, reportToWire } from "../../../proto/convert.ts";
import { MEMORY_DISK, mountMemoryDisk } from "./memory-disk.ts";
import { serve } from "./serve.ts";

/** The default of a machine with two cores. */
const CONCURRENCY = 2;
/** Agents that have started and are not admitted. More handshakes than this would time out in this process's own queue. */
const MAX_WAITING = 1000;
const POLL_MS = 2;

const log = createLogger("agents", "error");
const agents: { link: HubLink; scheduler: Scheduler }[] = [];
const counts = { runs: 0, assignments: 0, reports: 0, directions: 0 };
const forever = new AbortController().signal;
setMaxListeners(0, forever);

const sockets = new Set<Socket>();
subscribe("net.client.socket", (message) => {
  const { socket } = message as { socket: Socket };
  if (!(socket instanceof TLSSocket)) sockets.add(socket.once("close", () => sockets.delete(socket)));
});

// Only a hub's directions, and a renewal, give an agent its CAs.
const { update } = IdentityKeeper.prototype as { update: (change: Partial<Identity>) => Promise<void> };
IdentityKeeper.prototype.update = function (change) {
  if (change.ca !== undefined) counts.directions++;
  return update.call(this, change);
};

function unused(): never {
  throw new Error("No benchmark asks for this.");
}

function runnerOf(clusterUid: string): Runner {
  return {
    propose: ({ pulumiStack, spec }) =>
      Promise.resolve({ binding: { clusterUid, backend: spec.backend!, project: "shop", stack: pulumiStack } }),
    async up(task) {
      task.setProject({ name: "shop", runtime: "nodejs" });
      const run = task.beginRun("up");
      await run.remember({ touched: true, deployed: true });
      run.setChanges({ create: 0, update: 1, replace: 0, delete: 0, same: 10 });
      counts.runs++;
      return { outputs: { masked: { url: `https://${task.intent.spec.config!.host as string}` } } };
    },
    destroy: unused,
    exportState: unused,
    unlock: unused,
    preview: unused,
  };
}

async function startAgent(identity: Identity) {
  const dataDir = path.join(MEMORY_DISK, identity.cluster);
  const uid = crypto.randomUUID();
  await writeIdentity(dataDir, identity);
  const link = (await HubLink.open({ dataDir, log }, forever))!;
  const folder = path.join(dataDir, "records");
  const health = new HealthMonitor({ watch: () => () => HEALTHY });
  const scheduler = await Scheduler.open({ folder, health, runner: runnerOf(uid), concurrency: CONCURRENCY, log });
  const [assign, report] = [scheduler.assign.bind(scheduler), scheduler.report.bind(scheduler)];
  // The link asks for a report only to send it.
  scheduler.report = (stack: string) => (counts.reports++, report(stack));
  scheduler.assign = (assignments: Assignment[]) => ((counts.assignments += assignments.length), assign(assignments));
  void link.run(scheduler, { uid, pinSource: unused, removeNamespace: unused, diagnose: unused }, forever);
  agents.push({ link, scheduler });
}

async function until(isSo: () => boolean) {
  while (!isSo()) await setTimeout(POLL_MS);
}

const functions = {
  async start(identities: Identity[]) {
    for (const identity of identities) {
      if (agents.length >= MAX_WAITING) await until(() => agents.at(-MAX_WAITING)!.link.connected);
      await startAgent(identity);
    }
  },
  counts: () => counts,
  untilRuns: (runs: number) => until(() => counts.runs >= runs),
  untilConnected: () => until(() => agents.every(({ link }) => link.connected)),
  untilDirected: (directions: number) => until(() => counts.directions >= directions),
  /** Both ways, with TLS's own, on the connections that are open. */
  bytes: () => sockets.values().reduce((sum, socket) => sum + socket.bytesRead + socket.bytesWritten, 0),
  sample() {
    const { scheduler } = agents[0]!;
    const [uid = ""] = scheduler.uids();
    return { assignment: assignmentToWire(scheduler.assignment(uid)!), report: reportToWire(scheduler.report(uid)!) };
  },
};

export type Agents = typeof functions;

mountMemoryDisk();
serve(functions);
