import { setTimeout } from "node:timers/promises";

export interface PollOptions {
  timeoutMs?: number;
  /** For a state that passes quickly, or a wait that is timed. By default the pauses grow with the wait. */
  intervalMs?: number;
}

/** Runs `check` until it stops throwing, and gives its value. At the deadline, its last error is thrown. */
export async function eventually<Value>(
  check: () => Value | Promise<Value>,
  { timeoutMs = 60_000, intervalMs }: PollOptions = {},
): Promise<Value> {
  const startMs = performance.now();
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() - startMs >= timeoutMs) throw error;
    }
    // Checks share the cores with what they wait for.
    await setTimeout(intervalMs ?? Math.min(500, 40 + (performance.now() - startMs) / 10));
  }
}
