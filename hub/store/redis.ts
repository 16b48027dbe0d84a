import { Redis } from "ioredis";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { FORMAT, ONLY, stamps } from "./collections.ts";
import { checkSettings } from "./redis-checks.ts";
import type { Store } from "./store.ts";

const COMMAND_TIMEOUT_MS = 15_000;
const LOADING_TIMEOUT_MS = 120_000;

/** The hub's connections to one Redis. */
export interface RedisClients {
  /** Fails fast, so that a request is refused while Redis is away and not left hanging. */
  commands: Redis;
  subscriber: Redis;
  /** Waits for Redis to return, as BullMQ's workers require. */
  patient: Redis;
  close(): void;
}

/** Connects, and refuses a Redis that could lose what it has acknowledged. */
export async function connectRedis(url: string, log: Logger): Promise<RedisClients> {
  const commands = new Redis(url, { lazyConnect: true, maxRetriesPerRequest: 1, commandTimeout: COMMAND_TIMEOUT_MS });
  const place = commands.options.path ?? `${commands.options.host ?? ""}:${commands.options.port ?? ""}`;
  let lastError: unknown;
  commands.on("error", (error) => (lastError = error));
  try {
    const giveUp = setTimeout(() => commands.disconnect(), LOADING_TIMEOUT_MS);
    await commands.connect().finally(() => clearTimeout(giveUp));
    refuseIfUnfit(await commands.info(), place);
  } catch (error) {
    commands.disconnect();
    if (error instanceof FleetError) throw error;
    throw new FleetError(
      "unavailable",
      `Cannot use Redis at ${place}: ${messageOf(lastError ?? error)}. Check --redis.`,
    );
  }
  commands.on("error", (error) => log.warn({ redis: place, cause: messageOf(error) }, "no connection to Redis"));
  const subscriber = commands.duplicate();
  const patient = commands.duplicate({ maxRetriesPerRequest: null, commandTimeout: undefined });
  // The first client has said it.
  for (const client of [subscriber, patient]) client.on("error", () => undefined);
  return {
    commands,
    subscriber,
    patient,
    close: () => [commands, subscriber, patient].forEach((client) => client.disconnect()),
  };
}

function refuseIfUnfit(info: string, place: string): void {
  const faults = checkSettings(info).flatMap(({ verdict, message }) => (verdict === "fail" ? message : []));
  if (faults.length > 0)
    throw new FleetError("invalid", `The Redis at ${place} cannot hold a fleet. ${faults.join(" ")}`);
}

/** Marks an empty store as this hub's, and refuses one that it would misread. */
export async function claimStore(store: Store, caFingerprint: string): Promise<void> {
  await store.transact(async (transaction) => {
    const stamp = (await store.get(stamps, ONLY))?.value;
    if (!stamp) transaction.write(stamps, ONLY, undefined, { format: FORMAT, caFingerprint });
    else if (stamp.format !== FORMAT) {
      const fix = stamp.format > FORMAT ? "Upgrade it." : "Use the hub that wrote it, or another --redis-prefix.";
      throw new FleetError(
        "invalid",
        `The data in Redis has format ${stamp.format}, and this hub reads ${FORMAT}. ${fix}`,
      );
    } else if (stamp.caFingerprint !== caFingerprint) {
      throw new FleetError(
        "invalid",
        "The data in Redis was written with another key file. Give that file with --key-file, or start a new fleet with another --redis-prefix.",
      );
    }
  });
}
