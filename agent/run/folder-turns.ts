import { FleetError } from "../../lib/model/errors.ts";
import { stateKey, type Binding } from "../../lib/model/intent.ts";
import { Turns } from "./turns.ts";

/** Beside the agent's runs, whose slots they must not take. */
const PREVIEWS_AT_ONCE = 2;

/**
 * A preview needs the stack's own folder, since paths get into URNs. This gives the folder to one user at a time
 * (invariant 3), and to attempts first.
 */
export class FolderTurns {
  readonly #folders = new Turns();
  readonly #lanes = new Turns();
  readonly #laneLengths = Array.from({ length: PREVIEWS_AT_ONCE }, () => 0);
  /** Those that wait or run, each with its state. */
  readonly #previews = new Map<AbortController, string>();

  forAttempt<Result>(binding: Binding, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const state = stateKey(binding);
    for (const [preview, itsState] of this.#previews) {
      if (itsState === state)
        preview.abort(new FleetError("failed", "A run of the stack began, and the preview gave way. Try again."));
    }
    return inTurn(this.#folders, state, signal, work);
  }

  async forPreview<Result>(
    binding: Binding,
    given: AbortSignal,
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const [state, preview] = [stateKey(binding), new AbortController()];
    const signal = AbortSignal.any([given, preview.signal]);
    this.#previews.set(preview, state);
    try {
      return await inTurn(this.#folders, state, signal, () => this.#inLane(signal, () => work(signal)));
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      this.#previews.delete(preview);
    }
  }

  async #inLane<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const lengths = this.#laneLengths;
    const lane = lengths.indexOf(Math.min(...lengths));
    const grow = (by: number): void => void (lengths[lane] = (lengths[lane] ?? 0) + by);
    grow(1);
    return inTurn(this.#lanes, String(lane), signal, work).finally(() => grow(-1));
  }
}

async function inTurn<T>(turns: Turns, key: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const end = await turns.take(key, signal);
  try {
    return await work();
  } finally {
    end();
  }
}
