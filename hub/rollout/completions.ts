// Which revision each region rests on, and so which one a new stack starts on.
import { own } from "../../lib/model/json.ts";
import { matchesRegion } from "../../lib/model/selector.ts";
import type { Undoing } from "./state.ts";

/** Enough to fall back on through several undos in a row. */
const KEPT = 6;
const ANYWHERE = "*";

export interface Completion {
  /** Rollouts may end in another order than they started in. The later start counts. */
  rollout: number;
  revision: number;
  /** Under `ANYWHERE`: the names and globs that it was started for. */
  regions?: string[];
}

/** By region, oldest first. `ANYWHERE` has those whose whole rollout has succeeded. */
export type Completions = Record<string, Completion[]>;

export function completedIn(completions: Completions | undefined, region: string): Completion | undefined {
  return own(completions, region)?.at(-1);
}

/** The last success that was started for this region, which may have had no stack in it. */
export function succeededFor(completions: Completions | undefined, region: string): Completion | undefined {
  return own(completions, ANYWHERE)?.findLast(({ regions = [] }) => matchesRegion(regions, region));
}

export function completedAnywhere(completions: Completions | undefined): Completion | undefined {
  return completedIn(completions, ANYWHERE);
}

/** Those that a new stack could start on, now or after an undo. */
export function completedRevisions(completions: Completions = {}): number[] {
  return Object.values(completions).flatMap((list) => list.map(({ revision }) => revision));
}

export function withCompleted(completions: Completions = {}, regions: Iterable<string>, done: Completion): Completions {
  const changed = [...regions].flatMap((region): [string, Completion[]][] => {
    const earlier = own(completions, region) ?? [];
    if (earlier.some(({ rollout }) => rollout >= done.rollout)) return [];
    return [[region, [...earlier, done].slice(-KEPT)]];
  });
  return { ...completions, ...Object.fromEntries(changed) };
}

/** For a rollout that has succeeded. A region in its scope that has no stack just now is completed too. */
export function withSucceeded(
  completions: Completions = {},
  scope: string[] | undefined,
  done: Completion,
): Completions {
  const known = [...Object.keys(completions), ...(scope ?? []).filter((glob) => !/[*?]/.test(glob))];
  const regions = known.filter((region) => region !== ANYWHERE && matchesRegion(scope, region));
  // A later start that has ended sooner may have been for other regions, so this one is kept beside it.
  const successes = [...(own(completions, ANYWHERE) ?? []), { ...done, regions: scope ?? ["*"] }];
  return {
    ...withCompleted(completions, regions, done),
    [ANYWHERE]: successes.sort((a, b) => a.rollout - b.rollout).slice(-KEPT),
  };
}

/** A revision that has been taken back anywhere is lent to no other region. */
export function withUndone(completions: Completions = {}, scope: string[] | undefined, undone: Undoing): Completions {
  const entries = Object.entries(completions).map(([region, earlier]): [string, Completion[]] => {
    const isUndone = ({ revision, rollout }: Completion): boolean =>
      undone.revisions.includes(revision) &&
      (region === ANYWHERE || (matchesRegion(scope, region) && rollout >= (undone.movedSince ?? 0)));
    return [region, earlier.filter((completion) => !isUndone(completion))];
  });
  return Object.fromEntries(entries);
}

/** Whether these regions, and every one that has been rolled out to, rest on this revision or a later one. */
export function hasReachedAll(completions: Completions = {}, regions: string[], revision: number): boolean {
  const lasts = [...Object.keys(completions), ...regions].map(
    (region) => completedIn(completions, region) ?? succeededFor(completions, region),
  );
  return lasts.length > 0 && lasts.every((last) => (last?.revision ?? 0) >= revision);
}
