/**
 * The sending side of a stream. It holds the keys that changed and not their values, so its memory is bounded, nothing
 * is dropped, and what is written when the stream has room is the latest value. One-off messages go out first.
 */
export class Outbox<Message> {
  readonly #changed = new Set<string>();
  readonly #messages: { message: Message; taken: () => void }[] = [];
  #wake: (() => void) | undefined;
  #closed = false;

  markChanged(keys: Iterable<string>): void {
    for (const key of keys) this.#changed.add(key);
    this.#wake?.();
  }

  /** Resolves when the stream has taken the message, or has closed. Awaiting it is what keeps the queue short. */
  send(message: Message): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((taken) => {
      this.#messages.push({ message, taken });
      this.#wake?.();
    });
  }

  close(): void {
    this.#closed = true;
    for (const { taken } of this.#messages.splice(0)) taken();
    this.#wake?.();
  }

  /** Yields until `close`. `load` turns up to `batchSize` changed keys into the messages that carry their values. */
  async *drain(
    batchSize: number,
    load: (keys: string[]) => Iterable<Message> | Promise<Iterable<Message>>,
  ): AsyncGenerator<Message> {
    while (!this.#closed) {
      const queued = this.#messages.shift();
      if (queued) {
        queued.taken();
        yield queued.message;
      }
      const keys = this.#takeChanged(batchSize);
      if (keys.length > 0) yield* await load(keys);
      else if (!queued) await new Promise<void>((wake) => (this.#wake = wake));
    }
  }

  #takeChanged(limit: number): string[] {
    const keys: string[] = [];
    for (const key of this.#changed) {
      if (keys.push(key) === limit) break;
    }
    for (const key of keys) this.#changed.delete(key);
    return keys;
  }
}
