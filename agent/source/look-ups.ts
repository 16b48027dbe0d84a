import { pause } from "../../lib/platform/backoff.ts";
import { SharedWork } from "./shared-work.ts";

/** How long a look-up waits for others to join it. */
const GATHER_MS = 250;

interface LookUp<Result> {
  work: SharedWork<Result>;
  hasStarted: () => boolean;
}

/**
 * Look-ups that are shared by key, one at a time. A caller joins only one that has not started, so an answer is never
 * older than its question: whoever pushes and then asks is told of the push.
 */
export class LookUps<Result> {
  readonly #latest = new Map<string, LookUp<Result>>();

  async get(key: string, signal: AbortSignal, lookUp: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    signal.throwIfAborted();
    const before = this.#latest.get(key);
    if (before && !before.hasStarted() && !before.work.isOver) return before.work.wait(signal);
    let hasStarted = false;
    const work: SharedWork<Result> = new SharedWork(async (signal) => {
      try {
        await Promise.all([pause(GATHER_MS, signal), before && ended(before.work, signal)]);
        signal.throwIfAborted();
        hasStarted = true;
        return await lookUp(signal);
      } finally {
        if (this.#latest.get(key)?.work === work) this.#latest.delete(key);
      }
    });
    this.#latest.set(key, { work, hasStarted: () => hasStarted });
    return work.wait(signal);
  }
}

/** Unlike `wait`, it does not keep the work alive. */
function ended(work: SharedWork<unknown>, signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
    work.done.then(resolve, resolve);
  });
}
