// The gRPC services, as thin as they can be: each method names the function that does its work.
import { FleetError } from "../../lib/model/errors.ts";
import type { BlobsServiceImplementation } from "../../proto/gen/stackfleet/v1/blobs.ts";
import type { EnrolmentServiceImplementation } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import type { FleetServiceImplementation } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { LinkServiceImplementation } from "../../proto/gen/stackfleet/v1/link.ts";
import { callingCluster } from "../auth/callers.ts";
import { createJoinToken, enrol } from "../auth/enrolment.ts";
import type { Hub } from "../hub.ts";
import { stacks } from "../store/stacks.ts";
import { serveAgent } from "../sync/session.ts";
import { apply } from "./apply.ts";
import { deleteObjects } from "./delete.ts";
import { listClusters, listCustomers, listRollouts, listSets, listStacks, statusOf } from "./listings.ts";
import { pin, unpin } from "./pins.ts";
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

export function fleetService(hub: Hub): FleetServiceImplementation {
  const { store } = hub;
  return {
    async apply(stream, { signal }) {
      const requests = await Array.fromAsync(stream);
      // A stream that was cut off ends like one that is complete.
      signal.throwIfAborted();
      const documents = requests.flatMap((request) => request.documents);
      const dryRun = requests.some((request) => request.dryRun);
      const noRollout = requests.some((request) => request.noRollout);
      return apply(hub, { documents, dryRun, noRollout, cluster: requests[0]?.cluster }, signal);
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

/** An agent may read only the archives of its own stacks (invariant 6). */
export function agentBlobsService(hub: Hub): BlobsServiceImplementation {
  return {
    ...blobsService(hub),
    async *get({ digest }, context) {
      const users = await hub.store.find(stacks, "archive", { is: `${digest}/${callingCluster(context)}` }, 1);
      if (users.length === 0) throw new FleetError("not-found", `No stack of this cluster has the archive ${digest}.`);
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
