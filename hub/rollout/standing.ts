// From the counts of a set's slots to how each of its releases stands. No decision reads single stacks, so the work of
// a step does not grow with the fleet, and a restart cannot lose a release's place.
import { own } from "../../lib/model/json.ts";
import type { RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { HOT_FIX_WAVE, type SlotGroup, type SlotState } from "../plan/slots.ts";
import type { Lane } from "../plan/stack.ts";
import { inWaveOrder, limitsOf, type Limits } from "./policy.ts";
import type { Presence } from "./presence.ts";
import type { ReleaseState, Rollout } from "./state.ts";

export interface Freeze {
  by: string;
  atMs: number;
  reason?: string;
}

/** A set's counters. */
export interface SlotCounts {
  groups: (SlotGroup & { count: number })[];
  /** The stacks in each wave of the set as last applied. */
  sizes: ReadonlyMap<string, number>;
  /** Sums over a rollout's slots: of one wave, and of all. */
  unseen: (rollout: number, wave: string) => number;
  tookMs: (rollout: number) => number;
}

/** All that a decision about a set's releases depends on. */
export interface Situation<State extends ReleaseState = ReleaseState> {
  set: SetRecord;
  state: State;
  counts: SlotCounts;
  presenceOf: (cluster: string) => Presence;
  /** By the id of a rollout that soaks: when one of its stacks last turned healthy or relapsed. */
  healthChangedAtMs: ReadonlyMap<number, number>;
  /** Those with a stack of the set. They are known only while a polled commit may have to wait for a held revision. */
  regions?: string[];
  freeze?: Freeze;
  generation: number;
  nowMs: number;
}

export type Group = SlotCounts["groups"][number] & { presence: Presence };

export interface Wave {
  name: string;
  groups: Group[];
  /** With the failures that are tolerated in `maxFailures`. */
  limits: Limits;
  dropouts: number;
}

/** One change on its way to a set's stacks. */
export interface Release {
  lane: Lane;
  id: number;
  /** In the order of their turns. */
  waves: Wave[];
  rollout?: Rollout;
}

type Test = (group: Group) => boolean;

export function inState(...states: SlotState[]): (group: SlotGroup) => boolean {
  return ({ state }) => states.includes(state);
}

export const holdsSlot = inState("running", "retrying");
const hasTurnToCome = inState("pending", "requeued", "waiting");
export const isOffline: Test = (group) => hasTurnToCome(group) && group.presence === "offline";
export const isDeferred: Test = (group) => isOffline(group) || inState("closed", "pinned")(group);
export const holdsWaveUp: Test = (group) => holdsSlot(group) || (hasTurnToCome(group) && !isOffline(group));
export const isHealthy: Test = ({ state, trouble }) => state === "ready" && trouble === "none";

export function count({ groups }: Pick<Wave, "groups">, test: Test = () => true): number {
  return groups.reduce((sum, group) => sum + (test(group) ? group.count : 0), 0);
}

/** Those that nothing is being done about. */
export function failuresIn(wave: Wave): number {
  return wave.dropouts + count(wave, ({ trouble }) => trouble === "failed");
}

/** A failure counts until its stack is healthy, so that a fix is proved before anything else is released. */
export function troublesIn(wave: Wave): number {
  return wave.dropouts + count(wave, ({ trouble }) => trouble !== "none");
}

/** The wave whose failures have stopped the release until someone acts. */
export function failedWave({ waves }: Release): Wave | undefined {
  return waves.find((wave) => failuresIn(wave) > wave.limits.maxFailures);
}

/** Invariant 5: while there is one, only fixes for failed stacks are released. */
export function waveOverBudget({ waves }: Release): Wave | undefined {
  return waves.find((wave) => troublesIn(wave) > wave.limits.maxFailures);
}

/** Whether some stack has yet to become healthy in it. */
export function hasWorkLeft({ waves, rollout }: Release): boolean {
  return !rollout?.isWithdrawn && waves.some((wave) => count(wave, ({ state }) => state !== "ready") > 0);
}

export function releaseOf(situation: Situation, rollout: Rollout): Release {
  const { id, policy, dropouts, tolerated, end } = rollout;
  const inRollout = situation.counts.groups.filter(({ lane, release }) => lane === "rollout" && release === id);
  // What befalls a stack after its rollout has ended says nothing about the revision.
  const groups = inRollout.map((group) =>
    end && group.state === "ready" ? { ...group, trouble: "none" as const } : group,
  );
  const byWave = Map.groupBy(placed(situation, groups), ({ wave }) => wave);
  const waves = (rollout.waves ?? []).map((name): Wave => {
    const wave = { name, groups: byWave.get(name) ?? [], dropouts: own(dropouts, name) ?? 0 };
    const limits = limitsOf(policy, name, count(wave) + wave.dropouts);
    return { ...wave, limits: { ...limits, maxFailures: limits.maxFailures + (own(tolerated, name) ?? 0) } };
  });
  return { lane: "rollout", id, waves, rollout };
}

/** A change of inputs is nothing but its stacks' slots, so it is gone when they are. Oldest first. */
export function inputReleasesOf(situation: Situation): Release[] {
  const { set, counts } = situation;
  const groups = counts.groups.filter(({ lane }) => lane === "inputs");
  const releases = [...Map.groupBy(placed(situation, groups), ({ release }) => release)].map(
    ([id, inRelease]): Release => {
      const byWave = Map.groupBy(inRelease, ({ wave }) => wave);
      const waves = inWaveOrder(set.spec.rollout ?? {}, byWave.keys()).flatMap((name) => {
        const policy: RolloutPolicy = name === HOT_FIX_WAVE ? { maxFailures: Infinity } : (set.spec.rollout ?? {});
        // A change of inputs meets no gate, so it is not held to a wave's checks either.
        const limits = { ...limitsOf(policy, name, counts.sizes.get(name) ?? 0), checks: undefined };
        return byWave.has(name) ? { name, groups: byWave.get(name) ?? [], limits, dropouts: 0 } : [];
      });
      return { lane: "inputs", id, waves };
    },
  );
  return releases.sort((a, b) => a.id - b.id);
}

export function releasesOf(situation: Situation): Release[] {
  const live = situation.state.rollouts.filter(({ isWithdrawn }) => !isWithdrawn);
  return [...live.map((rollout) => releaseOf(situation, rollout)), ...inputReleasesOf(situation)];
}

function placed({ presenceOf }: Situation, groups: SlotCounts["groups"]): Group[] {
  return groups.map((group) => ({ ...group, presence: presenceOf(group.cluster) }));
}
