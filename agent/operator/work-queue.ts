import { backoffMs } from "../../lib/platform/backoff.ts";

/** Calls `work` for each key that was added, never twice at once for one key, and again later if it throws. */
export class WorkQueue {
  readonly #work: (key: string) => Promise<void>;
  readonly #concurrency: number;
  readonly #waiting = new Set<string>();
  readonly #active = new Map<string, Promise<void>>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();
  #isStopped = false;

  constructor(concurrency: number, work: (key: string) => Promise<void>) {
    this.#concurrency = concurrency;
    this.#work = work;
  }

  add(key: string): void {
    if (this.#isStopped) return;
    this.#waiting.add(key);
    // Not at once, so that the work sees all of a batch of changes.
    queueMicrotask(() => this.#startDue());
  }

  /** Forgotten if the key's turn comes earlier. */
  addAfter(key: string, ms: number): void {
    this.#clearTimer(key);
    if (!this.#isStopped)
      this.#timers.set(
        key,
        setTimeout(() => this.add(key), ms),
      );
  }

  /** Takes no more keys, and resolves when those that it has are done. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const key of this.#timers.keys()) this.#clearTimer(key);
    this.#startDue();
    while (this.#active.size > 0) await Promise.all(this.#active.values());
  }

  #startDue(): void {
    for (const key of this.#waiting) {
      if (this.#active.size >= this.#concurrency) return;
      if (this.#active.has(key)) continue;
      this.#waiting.delete(key);
      this.#clearTimer(key);
      const done = this.#perform(key).then(() => {
        this.#active.delete(key);
        this.#startDue();
      });
      this.#active.set(key, done);
    }
  }

  async #perform(key: string): Promise<void> {
    try {
      await this.#work(key);
      this.#failures.delete(key);
    } catch {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      this.addAfter(key, backoffMs(failures, { firstMs: 250, maxMs: 15_000 }));
    }
  }

  #clearTimer(key: string): void {
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
  }
}
