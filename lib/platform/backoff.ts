import { setTimeout } from "node:timers/promises";

export interface BackoffOptions {
  firstMs: number;
  maxMs: number;
}

/** The wait after `failures` failures in a row (1 or more): doubling, and spread over its upper half. */
export function backoffMs(failures: number, { firstMs, maxMs }: BackoffOptions): number {
  const ceilingMs = Math.min(maxMs, firstMs * 2 ** (failures - 1));
  return Math.round(ceilingMs * (0.5 + Math.random() / 2));
}

/** Waits, and returns early, without an error, when `signal` aborts. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}
