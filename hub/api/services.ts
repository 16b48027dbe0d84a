// The gRPC services, as thin as they can be: each method names the function that does its work.
import { FleetError } from "../../lib/model/errors.ts";
import type { BlobsServiceImplementation } from "../../proto/gen/stackfleet/v1/blobs.ts";
import type { EnrolmentServiceImplementation } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import type { ApplyRequest, FleetServiceImplementation } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { LinkServiceImplementation } from "../../proto/gen/stackfleet/v1/link.ts";
import { callingCluster } from "../auth/callers.ts";
import { createJoinToken, enrol } from "../auth/enrolment.ts";
import type { Hub } from "../hub.ts";
import { isLent } from "../store/lent-archives.ts";
import { stacks } from "../store/stacks.ts";
import { serveAgent } from "../sync/session.ts";
import { apply } from "./apply.ts";
import { deleteObjects } from "./delete.ts";
import { listClusters, listCustomers, listRollouts, listSets, listStacks } from "./listings.ts";
import { pin, unpin } from "./pins.ts";
import { plan } from "./plan.ts";
import { progressOf } from "./progress.ts";
import { prune } from "./prune.ts";
import { reconcile } from "./reconcile.ts";
import {
  abortRollout,
  approveRollout,
  pauseRollout,
  resumeRollout,
  setFreeze,
  startRollout,
  undoRollout,
} from "./rollout-orders.ts";
import { getRollout, getRolloutHistory } from "./rollout-views.ts";
import { deleteSecret, setSecret } from "./secrets.ts";
import { cancelRun, exportState, getHistory, getOutputs, readLogs, unlock } from "./stack-details.ts";
import { statusOf } from "./status.ts";

export function fleetService(hub: Hub): FleetServiceImplementation {
  const { store } = hub;
  return {
    apply: async (stream, { signal }) => apply(hub, joinApplies(await readWhole(stream, signal)), signal),
    async *plan(stream, { signal }) {
      const requests = await readWhole(stream, signal);
      yield* plan(hub, joinApplies(requests.flatMap((request) => request.apply ?? [])), requests[0]?.preview, signal);
    },
    delete: (request, { signal }) => deleteObjects(hub, request, signal),
    prune: (request, { signal }) => prune(hub, request, signal),
    getProgress: (scope) => progressOf(store, scope),
    getStatus: (filter) => statusOf(store, filter),
    listStacks: (filter) => listStacks(store, filter),
    listCustomers: (filter) => listCustomers(store, filter),
    listSets: async (filter) => ({ sets: await listSets(store, filter) }),
    listClusters: async (filter) => ({ clusters: await listClusters(store, filter) }),
    listRollouts: async (filter) => ({ rollouts: await listRollouts(store, filter) }),
    getRollout: (request, { signal }) => getRollout(store, request, signal),
    getRolloutHistory: (request, { signal }) => getRolloutHistory(store, request, signal),
    startRollout: (request, { signal }) => startRollout(hub, request, signal),
    pauseRollout: (request, { signal }) => pauseRollout(hub, request, signal),
    resumeRollout: (request, { signal }) => resumeRollout(hub, request, signal),
    approveRollout: (request, { signal }) => approveRollout(hub, request, signal),
    abortRollout: (request, { signal }) => abortRollout(hub, request, signal),
    undoRollout: (request, { signal }) => undoRollout(hub, request, signal),
    pin: (request, { signal }) => pin(hub, request, signal),
    unpin: (request, { signal }) => unpin(hub, request, signal),
    setFreeze: (request) => setFreeze(hub, request).then(() => ({})),
    getOutputs: (request) => getOutputs(hub, request),
    readLogs: (request, { signal }) => readLogs(hub, request, signal),
    getHistory: (request, { signal }) => getHistory(hub, request, signal),
    exportState: (request, { signal }) => exportState(hub, request, signal),
    reconcile: (request) => reconcile(hub, request),
    cancel: (request, { signal }) => cancelRun(hub, request, signal).then(() => ({})),
    unlock: (request, { signal }) => unlock(hub, request, signal),
    setSecret: (request) => setSecret(hub, request),
    deleteSecret: (request) => deleteSecret(hub, request).then(() => ({})),
    createJoinToken: (request) => createJoinToken(hub, request),
  };
}

async function readWhole<T>(stream: AsyncIterable<T>, signal: AbortSignal): Promise<T[]> {
  const requests = await Array.fromAsync(stream);
  // A stream that was cut off ends like one that is complete.
  signal.throwIfAborted();
  return requests;
}

function joinApplies(requests: ApplyRequest[]): ApplyRequest {
  return {
    ...requests[0],
    documents: requests.flatMap((request) => request.documents),
    dryRun: requests.some((request) => request.dryRun),
    noRollout: requests.some((request) => request.noRollout),
  };
}

export function enrolmentService(hub: Hub): EnrolmentServiceImplementation {
  return { enrol: (request) => enrol(hub, request) };
}

export function blobsService({ blobs }: Hub): BlobsServiceImplementation {
  return {
    has: async ({ digest }) => ({ present: await blobs.touch(digest) }),
    put: async (chunks) => ({ digest: await blobs.put(chunks) }),
    get: ({ digest }) => blobs.chunks(digest),
  };
}

/** An agent may read only the archives of its own stacks and of their previews (invariant 6). */
export function agentBlobsService(hub: Hub): BlobsServiceImplementation {
  return {
    ...blobsService(hub),
    async *get({ digest }, context) {
      const cluster = callingCluster(context);
      const users = await hub.store.find(stacks, "archive", { is: `${digest}/${cluster}` }, 1);
      if (users.length === 0 && !(await isLent(hub.store, digest, cluster)))
        throw new FleetError("not-found", `No stack of this cluster has the archive ${digest}.`);
      yield* hub.blobs.chunks(digest);
    },
  };
}

/** `stopping` ends the streams, which would otherwise keep the hub from stopping. */
export function linkService(hub: Hub, stopping: AbortSignal): LinkServiceImplementation {
  return {
    connect: (incoming, context) =>
      serveAgent(hub, callingCluster(context), incoming, AbortSignal.any([context.signal, stopping])),
  };
}
