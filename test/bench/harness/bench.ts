// What a benchmark is given. Each file of test/bench/cases exports one as `measure`.
import type { Figure } from "./figure.ts";

export interface Bench {
  /** How often to repeat what takes long. A quick measurement should take more samples than this. */
  repeats: number;
  /** A small size, which shows that the benchmark works. Targets are then left out. */
  isSmall: boolean;
  /** If set, processes under study leave their CPU profiles in this folder. */
  profileDir?: string;
  report(figure: Figure): void;
  /** Progress, on standard error. */
  say(text: string): void;
  /** Runs when the benchmark ends, however it ends: the last added first. */
  after(cleanUp: () => unknown): void;
}

export type Benchmark = (bench: Bench) => Promise<void>;

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}
