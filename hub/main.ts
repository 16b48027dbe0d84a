import { once } from "node:events";
import path from "node:path";
import { CleanUp } from "../lib/platform/clean-up.ts";
import { createLogger, type Logger } from "../lib/platform/log.ts";
import { trustPrivateCa } from "../lib/platform/private-ca.ts";
import { followProxyVariables } from "../lib/platform/proxy.ts";
import { startRedisServer } from "../lib/platform/redis-server.ts";
import { ensureTools } from "../lib/tools/tools.ts";
import { keepHeapSmall } from "./heap.ts";
import { startHub, type HubOptions } from "./start.ts";
import { refuseUnused } from "./store/redis-target.ts";

export type { HubOptions };

/** Runs a hub until `signal` aborts. */
export async function runHub(options: HubOptions & { privateCa?: string }, signal: AbortSignal): Promise<void> {
  keepHeapSmall();
  const log = createLogger("hub", options.logLevel);
  const cleanUp = new CleanUp();
  try {
    if (options.privateCa !== undefined) await trustPrivateCa(options.privateCa, options.dataDir);
    await followProxyVariables();
    const redis = options.redis ?? (await startPrivateRedis(options, log, cleanUp, signal));
    await startHub({ ...options, redis }, log, cleanUp);
    if (!signal.aborted) await once(signal, "abort");
  } finally {
    await cleanUp.run();
  }
}

async function startPrivateRedis(
  options: HubOptions,
  log: Logger,
  cleanUp: CleanUp,
  signal: AbortSignal,
): Promise<string> {
  refuseUnused(options, ["redisPassword"], "redis://");
  const { executables } = await ensureTools(["redis"], { signal });
  const server = await startRedisServer({
    executable: executables["redis-server"],
    dir: path.join(options.dataDir, "redis"),
    onRestart: (cause) => log.error({ cause }, "starting the private Redis again"),
  });
  cleanUp.defer(() => server.stop());
  return server.url;
}
