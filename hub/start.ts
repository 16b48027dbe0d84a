import { hostname } from "node:os";
import path from "node:path";

import { fingerprintOf } from "../lib/platform/certificates.ts";
import type { CleanUp } from "../lib/platform/clean-up.ts";
import { writeClientConfig } from "../lib/platform/client-config.ts";
import type { Logger } from "../lib/platform/log.ts";
import { joinHostAndPort, serveAgents, serveApi } from "./api/servers.ts";
import { issueServerCredentials } from "./auth/authority.ts";
import { loadKeys } from "./auth/key-file.ts";
import { Sealer } from "./auth/sealer.ts";
import { serveHttp } from "./http/server.ts";
import type { Hub } from "./hub.ts";
import { Jobs } from "./jobs/queues.ts";
import { HubMetrics } from "./metrics.ts";
import { Notifier } from "./notify/notifier.ts";
import { receiversOf, type NotifyOptions } from "./notify/receivers.ts";
import { BlobStore } from "./store/blob-store.ts";
import { Bus } from "./store/bus.ts";
import { claimStore, connectRedis } from "./store/redis.ts";
import { Store } from "./store/store.ts";

export interface HubOptions extends NotifyOptions {
  dataDir: string;
  /** Default: `keys.json` in `dataDir`. */
  keyFile?: string;
  /** A URL. Without one, the hub starts a Redis of its own in `dataDir`. */
  redis?: string;
  redisPrefix: string;
  host: string;
  /** 0 takes a free port. */
  apiPort: number;
  agentPort: number;
  httpPort: number;
  /** The `host:port` that others dial, where that is not the one that the hub listens on. */
  apiAddress?: string;
  agentAddress?: string;
  blobQuotaMib: number;
  confirmAbove: number;
  /** Shared with GitHub or GitLab. Without it, push webhooks are refused. */
  webhookSecret?: string;
  logLevel: string;
}

/** Wires a hub and starts it. What `cleanUp` is given stops it, in the right order. */
export async function startHub(options: HubOptions & { redis: string }, log: Logger, cleanUp: CleanUp): Promise<Hub> {
  const { dataDir, host } = options;
  const receivers = receiversOf(options);
  const redis = await connectRedis(options.redis, log);
  cleanUp.defer(() => redis.close());
  const { ca, encryptionKey, adminToken } = await loadKeys(options.keyFile ?? path.join(dataDir, "keys.json"));
  const store = new Store(redis.commands, options.redisPrefix);
  await claimStore(store, fingerprintOf(ca.certificate));

  const sealer = new Sealer(Buffer.from(encryptionKey, "hex"));
  const blobs = new BlobStore(store, sealer, options.blobQuotaMib * 2 ** 20);
  const metrics = new HubMetrics();
  const jobs = new Jobs({ store, redis, log, metrics });
  cleanUp.defer(() => jobs.stop());

  const hub: Hub = {
    ...{ store, blobs, sealer, ca, log },
    confirmAbove: options.confirmAbove,
    bus: new Bus(store, redis.subscriber),
    // Filled in below, as each port is bound.
    addresses: { api: "", agent: "" },
    wakeSet: (name) => jobs.wakeSet(name),
    wakeSetAfter: (name, delayMs) => jobs.wakeSetAfter(name, delayMs),
    wakeAllSets: () => jobs.wakeAllSets(),
    pollNow: (target) => jobs.pollNow(target),
  };
  await jobs.start(hub, new Notifier({ ...options, store, log, metrics, receivers }));

  const credentials = await issueServerCredentials(ca);
  const isEveryInterface = host === "0.0.0.0" || host === "::";
  const ownName = isEveryInterface ? hostname() : host;
  const agents = await serveAgents(hub, { host, port: options.agentPort, credentials });
  cleanUp.defer(() => agents.stop());
  const agentHost = options.apiAddress?.replace(/:\d+$/, "");
  hub.addresses.agent =
    options.agentAddress ?? (agentHost ? `${agentHost}:${agents.port}` : joinHostAndPort(ownName, agents.port));
  const api = await serveApi(hub, adminToken, { host, port: options.apiPort, credentials });
  cleanUp.defer(() => api.stop());
  hub.addresses.api = options.apiAddress ?? joinHostAndPort(ownName, api.port);

  const config = path.join(dataDir, "config.yaml");
  await writeClientConfig(config, { name: "hub", address: hub.addresses.api, ca: ca.certificate, token: adminToken });
  const { httpPort: port, webhookSecret } = options;
  const http = await serveHttp(hub, { host, port, adminToken, webhookSecret, metrics });
  cleanUp.defer(() => http.stop());
  log.info({ ...hub.addresses, httpPort: http.port, config }, "hub ready");
  return hub;
}
