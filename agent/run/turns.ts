import { addAbortListener } from "node:events";

/** Keeps `unlock` and the agent's own commands apart, so that neither takes the other's lock for a stranger's. */
export class Turns {
  readonly #last = new Map<string, Promise<void>>();
  readonly #operating = new Set<string>();

  /** Waits for those who came earlier. The caller's turn lasts until it calls what it gets, once or more. */
  async take(state: string, signal: AbortSignal): Promise<() => void> {
    const { promise, resolve } = Promise.withResolvers<undefined>();
    const earlier = this.#last.get(state) ?? Promise.resolve();
    const turn = earlier.then(() => promise);
    this.#last.set(state, turn);
    void turn.then(() => this.#last.get(state) === turn && this.#last.delete(state));
    const end = (): void => resolve(undefined);

    // One who gives up waiting passes the turn on as soon as it comes.
    const givingUp = addAbortListener(signal, end);
    await Promise.race([earlier, promise]);
    givingUp[Symbol.dispose]();
    if (signal.aborted) end();
    signal.throwIfAborted();
    return end;
  }

  /** An operation may hold the state's lock for an hour, so it ends its turn early and says this instead. */
  setOperating(state: string, isOperating: boolean): void {
    if (isOperating) this.#operating.add(state);
    else this.#operating.delete(state);
  }

  isOperating(state: string): boolean {
    return this.#operating.has(state);
  }
}
