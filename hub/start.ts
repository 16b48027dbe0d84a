import type { CleanUp } from "../lib/platform/clean-up.ts";
import type { Logger } from "../lib/platform/log.ts";
import { sharingRuns } from "../lib/platform/shared-runs.ts";
import { serveGrpc, type ServerSettings } from "./api/servers.ts";
import { openKeyring, type KeyOptions } from "./auth/keyring.ts";
import { serveHttp } from "./http/server.ts";
import type { Hub } from "./hub.ts";
import { Jobs } from "./jobs/queues.ts";
import { HubMetrics } from "./metrics.ts";
import { Notifier } from "./notify/notifier.ts";
import { receiversOf, type NotifyOptions } from "./notify/receivers.ts";
import { watchForLoss } from "./recovery/witness.ts";
import { BlobStore } from "./store/blob-store.ts";
import { Bus } from "./store/bus.ts";
import { connectRedis, type RedisOptions } from "./store/redis.ts";
import { Store } from "./store/store.ts";

export interface HubOptions extends KeyOptions, RedisOptions, ServerSettings, NotifyOptions {
  httpPort: number;
  blobQuotaMib: number;
  confirmAbove: number;
  allowFileUrls?: boolean;
  logLevel: string;
}

/** Wires a hub and starts it. What `cleanUp` is given stops it, in the right order. */
export async function startHub(options: HubOptions & { redis: string }, log: Logger, cleanUp: CleanUp): Promise<Hub> {
  const receivers = receiversOf(options);
  const redis = await connectRedis(options, log);
  cleanUp.defer(() => redis.close());
  const store = new Store(redis.commands, options.redisPrefix, redis.replicated);
  redis.commands.on("ready", () => store.reconnected());
  const keyring = await openKeyring(options, store);
  await watchForLoss({ store, dataDir: options.dataDir, fleetId: keyring.fleetId, log }, cleanUp);

  const { sealer } = keyring;
  const blobs = new BlobStore(store, sealer, options.blobQuotaMib * 2 ** 20);
  const metrics = new HubMetrics();
  const jobs = new Jobs({ store, redis, log, metrics });
  cleanUp.defer(() => jobs.stop());

  const hub: Hub = {
    ...{ store, blobs, sealer, keyring, log },
    confirmAbove: options.confirmAbove,
    allowFileUrls: options.allowFileUrls ?? false,
    bus: new Bus(store, redis.subscriber),
    // Filled in below, as each port is bound.
    addresses: { api: "", agent: "" },
    wakeSet: (name) => jobs.wakeSet(name),
    wakeSetAfter: (name, delayMs) => jobs.wakeSetAfter(name, delayMs),
    // Each agent that connects asks for this.
    wakeAllSets: sharingRuns(() => jobs.wakeAllSets()),
    pollNow: (target) => jobs.pollNow(target),
  };
  await jobs.start(hub, new Notifier({ ...options, store, log, metrics, receivers }));

  const config = await serveGrpc(hub, options, cleanUp);
  const http = await serveHttp(hub, { ...options, port: options.httpPort, metrics });
  cleanUp.defer(() => http.stop());
  log.info({ ...hub.addresses, httpPort: http.port, config }, "hub ready");
  return hub;
}
