/** Bounds how many tasks run at a time. The others wait their turn. */
export class Slots {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(count: number) {
    this.#free = count;
  }

  /** `task` never starts within the call. */
  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    await new Promise<void>((start) => {
      if (this.#free-- > 0) start();
      else this.#waiting.add(start);
    });
    try {
      return await task();
    } finally {
      this.#free++;
      const [next] = this.#waiting;
      if (next) this.#waiting.delete(next);
      next?.();
    }
  }
}
