import { messageOf } from "../../lib/model/errors.ts";
import { digestOf } from "../../lib/model/json.ts";
import { isMoving, type Source } from "../../lib/model/source.ts";
import { backoffMs } from "../../lib/platform/backoff.ts";
import type { PinSource } from "../link/linked-stacks.ts";

const LOOK_UP_TIMEOUT_MS = 120_000;
const MAX_RETRY_MS = 30_000;

export interface Interest {
  source: Source;
  namespace: string;
  periodMs: number;
  /** A new value wants an answer from a look-up that begins after it. */
  demand: string;
}

export interface Sighting {
  /** From the last look-up that succeeded. */
  pin?: string;
  /** Why the last look-up failed, if it did. */
  error?: string;
  /** The look-up that the demand asked for has not ended. */
  isPending: boolean;
}

interface Polled extends Pick<Sighting, "pin" | "error"> {
  source: Source;
  namespace: string;
  /** By uid. `awaits` is the number of the look-up that answers its demand. */
  followers: Map<string, Interest & { awaits: number }>;
  started: number;
  ended: number;
  failures: number;
  timer?: NodeJS.Timeout;
}

/** Looks up the branches, tags and Flux objects that Stacks name: each once, however many Stacks follow it. */
export class SourcePoller {
  readonly #pinSource: PinSource;
  readonly #onNews: (uid: string) => void;
  readonly #signal: AbortSignal;
  readonly #polled = new Map<string, Polled>();
  readonly #keys = new Map<string, string>();

  constructor(pinSource: PinSource, onNews: (uid: string) => void, signal: AbortSignal) {
    this.#pinSource = pinSource;
    this.#onNews = onNews;
    this.#signal = signal;
    signal.addEventListener("abort", () => this.#polled.forEach(({ timer }) => clearTimeout(timer)));
  }

  follow(uid: string, interest: Interest): Sighting {
    const { source, namespace, demand } = interest;
    const key = digestOf([namespace, source]);
    if (this.#keys.get(uid) !== key) this.unfollow(uid);
    const polled: Polled = this.#polled.get(key) ?? {
      source,
      namespace,
      followers: new Map(),
      started: 0,
      ended: 0,
      failures: 0,
    };
    this.#polled.set(key, polled);
    this.#keys.set(uid, key);
    const before = polled.followers.get(uid);
    const awaits = before?.demand === demand ? before.awaits : polled.started + 1;
    polled.followers.set(uid, { ...interest, awaits });
    if (polled.ended < awaits && polled.ended === polled.started) void this.#lookUp(polled);
    return { pin: polled.pin, error: polled.error, isPending: polled.ended < awaits };
  }

  /** The latest pin of the source that a Stack follows. */
  pinOf(uid: string): string | undefined {
    return this.#polled.get(this.#keys.get(uid) ?? "")?.pin;
  }

  unfollow(uid: string): void {
    const key = this.#keys.get(uid) ?? "";
    const polled = this.#polled.get(key);
    this.#keys.delete(uid);
    if (!polled?.followers.delete(uid) || polled.followers.size > 0) return;
    clearTimeout(polled.timer);
    this.#polled.delete(key);
  }

  async #lookUp(polled: Polled): Promise<void> {
    const { source, namespace, pin, error } = polled;
    clearTimeout(polled.timer);
    polled.started++;
    try {
      const deadline = AbortSignal.any([this.#signal, AbortSignal.timeout(LOOK_UP_TIMEOUT_MS)]);
      Object.assign(polled, { pin: await this.#pinSource(source, namespace, deadline), error: undefined, failures: 0 });
    } catch (thrown) {
      Object.assign(polled, { error: messageOf(thrown), failures: polled.failures + 1 });
    }
    polled.ended++;
    if (this.#signal.aborted || polled.followers.size === 0) return;

    const followers = [...polled.followers];
    const delayMs = followers.some(([, { awaits }]) => awaits > polled.ended) ? 0 : nextDelayMs(polled);
    if (delayMs !== undefined) polled.timer = setTimeout(() => void this.#lookUp(polled), delayMs);
    const isNews = polled.pin !== pin || polled.error !== error;
    for (const [uid, { awaits }] of followers) if (isNews || awaits === polled.ended) this.#onNews(uid);
  }
}

function nextDelayMs({ source, followers, failures }: Polled): number | undefined {
  if (failures > 0) return backoffMs(failures, { firstMs: 1000, maxMs: MAX_RETRY_MS });
  if (!isMoving(source)) return undefined;
  const periodMs = followers.values().reduce((shortest, follower) => Math.min(shortest, follower.periodMs), Infinity);
  // On the period's beat, so that the look-ups of one repository's branches fall together and share one listing.
  // A timer can fire a little early, and that beat is not to be struck twice.
  const toBeatMs = periodMs - (performance.now() % periodMs);
  return toBeatMs < 100 ? toBeatMs + periodMs : toBeatMs;
}
