import type { SlotState } from "../plan/condition.ts";
import type { Lane } from "../plan/stack.ts";

/** How many of a wave's stacks are in each state. */
export type WaveTally = { name: string } & Record<SlotState, number>;

/** One change on its way to a set's stacks. */
export interface Release {
  lane: Lane;
  id: number;
  /** In the order of their turns. */
  waves: WaveTally[];
}

export type Step =
  /** Give the wave's pending stacks their intents. */
  | { kind: "release"; wave: WaveTally }
  | { kind: "await"; wave: WaveTally }
  /** Invariant 5: nothing more is released while a stack of this wave has failed. */
  | { kind: "paused"; wave: WaveTally }
  | { kind: "finished" };

/** What a release does next. It depends on the counts alone, so a restart cannot lose a release's place. */
export function nextStep({ waves }: Release): Step {
  const failed = waves.find((wave) => wave.failed > 0);
  if (failed) return { kind: "paused", wave: failed };
  const wave = waves.find(({ pending, released }) => pending + released > 0);
  if (!wave) return { kind: "finished" };
  return { kind: wave.pending > 0 ? "release" : "await", wave };
}

export function waveState({ pending, released, ready, failed }: WaveTally): string {
  if (failed > 0) return "Failed";
  if (pending + released === 0) return "Succeeded";
  return released + ready > 0 ? "Progressing" : "Pending";
}

export interface SlotCount {
  lane: Lane;
  release: number;
  wave: string;
  state: SlotState;
  count: number;
}

/** A release is nothing but its stacks' slots, so it is gone when they are. Oldest first. */
export function releasesOf(counts: SlotCount[]): Release[] {
  const releases = new Map<string, Release>();
  for (const { lane, release: id, wave: name, state, count } of counts.toSorted((a, b) => (a.wave < b.wave ? -1 : 1))) {
    const release = releases.get(`${lane} ${id}`) ?? { lane, id, waves: [] };
    releases.set(`${lane} ${id}`, release);
    let wave = release.waves.at(-1);
    if (wave?.name !== name) release.waves.push((wave = { name, pending: 0, released: 0, ready: 0, failed: 0 }));
    wave[state] += count;
  }
  return [...releases.values()].sort((a, b) => a.id - b.id);
}
