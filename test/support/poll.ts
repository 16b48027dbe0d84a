import { setTimeout } from "node:timers/promises";

export interface PollOptions {
  timeoutMs?: number;
  intervalMs?: number;
}

/** Runs `check` until it stops throwing, and gives its value. At the deadline, its last error is thrown. */
export async function eventually<Value>(
  check: () => Value | Promise<Value>,
  { timeoutMs = 60_000, intervalMs = 50 }: PollOptions = {},
): Promise<Value> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() >= deadline) throw error;
    }
    await setTimeout(intervalMs);
  }
}
