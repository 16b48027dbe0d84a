import { hasCode, messageOf } from "../../lib/model/errors.ts";
import type { Hub } from "./connection.ts";

export type { Hub };

/** For a call that an agent answers. It is past the hub's own limit, whose message says more. */
export const AGENT_CALL_TIMEOUT_MS = 130_000;

export const POLL_INTERVAL_MS = 200;
export const POLL_TIMEOUT_MS = 10_000;

const OUTAGE_LIMIT_MS = 60_000;

export async function withHub<T>(contextName: string | undefined, work: (hub: Hub) => Promise<T>): Promise<T> {
  const hub = await (await import("./connection.ts")).connect(contextName);
  try {
    return await work(hub);
  } finally {
    hub.close();
  }
}

export type Polled<T> = { value: T; outage?: undefined } | { value?: undefined; outage: string };

/**
 * Makes a call fit for polling. A hub that has answered before may be restarting, so for a minute its absence is a
 * result and not an error. One that has never answered is more likely misconfigured, and fails at once.
 */
export function throughOutages<T>(
  call: () => Promise<T>,
  hasAnswered: boolean,
  now: () => number = () => performance.now(),
): () => Promise<Polled<T>> {
  let answeredAt = hasAnswered ? now() : -Infinity;
  return async () => {
    try {
      const value = await call();
      answeredAt = now();
      return { value };
    } catch (error) {
      if (!hasCode(error, "unavailable") || now() - answeredAt >= OUTAGE_LIMIT_MS) throw error;
      return { outage: messageOf(error) };
    }
  };
}
