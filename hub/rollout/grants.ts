// Which stacks may be released now (invariant 5).
import { HOT_FIX_WAVE } from "../plan/slots.ts";
import type { Limits } from "./policy.ts";
import { isReachable } from "./presence.ts";
import {
  count,
  holdsSlot,
  holdsWaveUp,
  inState,
  releasesOf,
  waveOverBudget,
  type Group,
  type Release,
  type Situation,
  type Wave,
} from "./standing.ts";
import { awaitsApproval } from "./step.ts";

/** Leave to release up to `count` of a group's stacks. */
export interface Grant {
  group: Group;
  count: number;
  limits: Limits;
}

/** For at most `most` stacks, all of one lane. */
export function grantsOf(situation: Situation, most: number): Grant[] {
  const releases = releasesOf(situation);
  // A rollout's turn carries the latest inputs too, so by going first it can save a run.
  for (const lane of ["rollout", "inputs"]) {
    const grants = grantsAmong(
      situation,
      releases.filter((release) => release.lane === lane),
      most,
    );
    if (grants.length > 0) return grants;
  }
  return [];
}

/** The releases of a lane share each wave's concurrency, or many small changes would add up to one without a limit. */
function grantsAmong(situation: Situation, releases: Release[], most: number): Grant[] {
  const taken = new Map<string, number>();
  const take = ({ name }: Wave, slots: number): unknown => taken.set(name, (taken.get(name) ?? 0) + slots);
  for (const wave of releases.flatMap(({ waves }) => waves)) take(wave, count(wave, holdsSlot));

  const grants: Grant[] = [];
  let left = most;
  for (const release of releases) {
    for (const [wave, groups] of candidatesOf(situation, release)) {
      // First those that are running an earlier intent, which take up room whether or not they get this one.
      for (const state of ["requeued", "pending"] as const) {
        if (state === "pending")
          take(
            wave,
            count(wave, (group) => group.state === "requeued" && !isReachable(group.presence)),
          );
        const room = wave.limits.maxConcurrent - (taken.get(wave.name) ?? 0);
        // A batch holds whole shares, and so a few clusters' stacks, which then travel together.
        for (const [group, share] of shareOut(groups.filter(inState(state)), room, wave)) {
          if (left === 0) return grants;
          const granted = Math.min(share, left);
          grants.push({ group, count: granted, limits: wave.limits });
          take(wave, granted);
          left -= granted;
        }
      }
    }
  }
  return grants;
}

/** The groups whose turn it is, by wave. */
function candidatesOf({ freeze }: Situation, release: Release): [Wave, Group[]][] {
  const { rollout, waves } = release;
  if (rollout?.isPaused) return [];
  const passed = waves.slice(0, rollout?.passed);
  const current = rollout && waves[rollout.passed];
  const begun = current && !awaitsApproval(rollout, current) ? [...passed, current] : passed;
  // Deferred stacks catch up in wave order too, beside the current wave. A change of inputs has only this rule.
  const open = waveOverBudget(release) ? [] : [passed.find((wave) => count(wave, holdsWaveUp) > 0), current];
  return begun.flatMap((wave): [Wave, Group[]][] => {
    const isHotFix = wave.name === HOT_FIX_WAVE;
    if (freeze && !isHotFix && !rollout?.isUndo) return [];
    const isOpen = isHotFix || open.includes(wave);
    return [
      [wave, wave.groups.filter(({ presence, trouble }) => isReachable(presence) && (isOpen || trouble !== "none"))],
    ];
  });
}

/** Fixes go first. */
function shareOut(groups: Group[], room: number, wave: Wave): [Group, number][] {
  const busy = new Map<string, number>();
  for (const { cluster, count } of wave.groups.filter(holdsSlot)) busy.set(cluster, (busy.get(cluster) ?? 0) + count);
  const { fixes = [], others = [] } = Object.groupBy(groups, ({ trouble }) =>
    trouble === "none" ? "others" : "fixes",
  );
  return [...levelled(fixes, room, busy), ...levelled(others, room - count({ groups: fixes }), busy)];
}

/** Brings the clusters as near to the same number of running stacks as `room` allows, so that all work at once. */
function levelled(groups: Group[], room: number, busy: ReadonlyMap<string, number>): [Group, number][] {
  if (room <= 0) return [];
  if (count({ groups }) <= room) return groups.map((group) => [group, group.count]);
  const takers = groups
    .map((group) => ({ group, running: busy.get(group.cluster) ?? 0 }))
    .sort((a, b) => b.group.count - a.group.count);
  const sharesAt = (level: number): number[] =>
    takers.map(({ group, running }) => Math.min(group.count, Math.max(0, level - running)));
  const sum = (shares: number[]): number => shares.reduce((a, b) => a + b, 0);

  let [fits, overflows] = [0, takers.reduce((most, { group, running }) => Math.max(most, group.count + running), 0)];
  while (overflows - fits > 1) {
    const level = Math.floor((fits + overflows) / 2);
    if (sum(sharesAt(level)) <= room) fits = level;
    else overflows = level;
  }
  const [lower, higher] = [sharesAt(fits), sharesAt(overflows)];
  let spare = room - sum(lower);
  return takers.flatMap(({ group }, index): [Group, number][] => {
    const [least = 0, most = 0] = [lower[index], higher[index]];
    const share = most > least && spare-- > 0 ? most : least;
    return share > 0 ? [[group, share]] : [];
  });
}
