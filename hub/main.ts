import { once } from "node:events";
import path from "node:path";
import { CleanUp } from "../lib/platform/clean-up.ts";
import { createLogger } from "../lib/platform/log.ts";
import { startRedisServer } from "../lib/platform/redis-server.ts";
import { ensureTools } from "../lib/tools/tools.ts";
import { startHub, type HubOptions } from "./start.ts";

export type { HubOptions };

/** Runs a hub until `signal` aborts. */
export async function runHub(options: HubOptions, signal: AbortSignal): Promise<void> {
  const log = createLogger("hub", options.logLevel);
  const cleanUp = new CleanUp();
  try {
    const redis = options.redis ?? (await startPrivateRedis(options.dataDir, cleanUp, signal));
    await startHub({ ...options, redis }, log, cleanUp);
    if (!signal.aborted) await once(signal, "abort");
  } finally {
    await cleanUp.run();
  }
}

async function startPrivateRedis(dataDir: string, cleanUp: CleanUp, signal: AbortSignal): Promise<string> {
  const { executables } = await ensureTools(["redis"], { signal });
  const server = await startRedisServer({ executable: executables["redis-server"], dir: path.join(dataDir, "redis") });
  cleanUp.defer(() => server.stop());
  return server.url;
}
