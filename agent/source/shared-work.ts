import { once } from "node:events";

/** Work that several callers wait for. It is abandoned when the last of them gives up, and not before. */
export class SharedWork<Result> {
  readonly done: Promise<Result>;
  readonly #abandon = new AbortController();
  #waiters = 0;

  /** The signal that `work` gets also aborts once it is done. */
  constructor(work: (signal: AbortSignal) => Promise<Result>) {
    this.done = work(this.#abandon.signal).finally(() => this.#abandon.abort());
  }

  /** Nobody may start to wait any more. */
  get isOver(): boolean {
    return this.#abandon.signal.aborted;
  }

  /** The last to give up returns only when the work has stopped. */
  async wait(signal: AbortSignal): Promise<Result> {
    const waited = new AbortController();
    this.#waiters++;
    try {
      if (!signal.aborted) await Promise.race([this.done, once(signal, "abort", { signal: waited.signal })]);
    } finally {
      waited.abort();
      this.#waiters--;
    }
    if (signal.aborted && this.#waiters === 0) {
      this.#abandon.abort(signal.reason);
      await this.done.catch(() => undefined);
    }
    signal.throwIfAborted();
    return this.done;
  }
}
