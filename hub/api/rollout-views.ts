import { FleetError } from "../../lib/model/errors.ts";
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { advance, queuedRevision } from "../rollout/advance.ts";
import { failedWave, releaseOf } from "../rollout/standing.ts";
import type { PastRollout, Rollout, WaveSummary } from "../rollout/state.ts";
import { stepOf } from "../rollout/step.ts";
import { estimateMs, stateOf, summariesOf } from "../rollout/summary.ts";
import { pastRollouts, pastRolloutsKey } from "../store/collections.ts";
import { readSituationOf, type SetSituation } from "../store/situation.ts";
import type { Store } from "../store/store.ts";
import { describeLeftovers, describeStep } from "../explain/blockers.ts";
import { readPlannedSet } from "./planned-set.ts";

/** With what the set's job is about to decide, so that no view rests on a job that has yet to run. */
export function advanced(situation: SetSituation): SetSituation {
  return { ...situation, state: { ...situation.state, ...advance(situation) } };
}

/** Of each of these sets: the rollouts that are under way, and the latest. */
export async function rolloutViews(store: Store, sets: string[]): Promise<api.Rollout[]> {
  const views = sets.map(async (name) => {
    const found = await readSituationOf(store, name);
    return found ? currentViews(store, advanced(found)) : [];
  });
  return (await Promise.all(views)).flat();
}

export function currentViews(store: Store, situation: SetSituation): Promise<api.Rollout[]> {
  const shown = situation.state.rollouts.filter(({ end }, index, all) => !end || index === all.length - 1);
  return Promise.all(shown.map((rollout) => rolloutView(store, situation, rollout)));
}

export async function getRollout(store: Store, { set, id }: api.RolloutRef, signal: AbortSignal): Promise<api.Rollout> {
  const situation = advanced(await readPlannedSet(store, set, signal));
  const { rollouts } = situation.state;
  const live =
    id === undefined
      ? (rollouts.findLast(({ end }) => !end) ?? rollouts.at(-1))
      : rollouts.find((each) => each.id === id);
  if (live) return rolloutView(store, situation, live);
  const past = (await store.get(pastRollouts, pastRolloutsKey(situation.set)))?.value.find((each) => each.id === id);
  if (past) return pastView(situation.set.name, past);
  const fault =
    id === undefined ? `has had no rollout. "stackfleet rollout start ${set}" starts one` : `has no rollout ${id}`;
  throw new FleetError("not-found", `Set ${set} ${fault}.`);
}

export async function getRolloutHistory(
  store: Store,
  { set }: api.RolloutRef,
  signal: AbortSignal,
): Promise<api.RolloutList> {
  return { rollouts: await historyOf(store, advanced(await readPlannedSet(store, set, signal))) };
}

/** The newest first. */
export async function historyOf(store: Store, situation: SetSituation): Promise<api.Rollout[]> {
  const past = (await store.get(pastRollouts, pastRolloutsKey(situation.set)))?.value ?? [];
  const live = await Promise.all(situation.state.rollouts.map((rollout) => rolloutView(store, situation, rollout)));
  // One may have moved to the history between the two reads.
  const byId = new Map(
    [...past.map((each) => pastView(situation.set.name, each)), ...live].map((view) => [view.id, view]),
  );
  return [...byId.values()].sort((a, b) => b.id - a.id);
}

export async function rolloutView(store: Store, situation: SetSituation, rollout: Rollout): Promise<api.Rollout> {
  const view = pastView(situation.set.name, rollout, summariesOf(situation, rollout));
  if (rollout.isWithdrawn) return view;
  const release = releaseOf(situation, rollout);
  const isOverBudget = failedWave(release) !== undefined;
  if (rollout.end) {
    const message = [rollout.cause, await describeLeftovers(store, situation, release)].filter(Boolean).join(" ");
    return { ...view, isOverBudget, message: message || undefined };
  }
  const step = stepOf(situation, release, rollout);
  const leftMs = estimateMs(situation, release, step);
  return {
    ...view,
    state: stateOf(step),
    blockedBy: await describeStep(store, situation, release, step),
    isOverBudget,
    queuedRevision: queuedRevision(situation),
    secondsLeft: leftMs && Math.ceil(leftMs / 1000),
    waves: view.waves.map((wave) =>
      step.kind === "soak" && step.wave.name === wave.name ? { ...wave, soakEndsAt: timeOf(step.endsAtMs) } : wave,
    ),
  };
}

function pastView(set: string, rollout: PastRollout, waves: WaveSummary[] = rollout.end?.waves ?? []): api.Rollout {
  const { id, revision, commit, isUndo = false, scope, events, cause, undoneBy, end } = rollout;
  const approverOf = (name: string): string | undefined => events.find(({ wave }) => wave === name)?.by;
  return {
    ...{ set, id, revision, commit, isUndo, undoneBy, message: cause, isOverBudget: false },
    state: end?.state ?? "Progressing",
    regions: scope.regions ?? [],
    customers: scope.customers ?? [],
    waves: waves.map((wave) => ({ ...wave, approvedBy: approverOf(wave.name) })),
    startedAt: timeOf(rollout.startedAtMs),
    finishedAt: end && timeOf(end.atMs),
    events: events.map(({ atMs, ...event }) => ({ ...event, at: timeOf(atMs) })),
  };
}

function timeOf(ms: number): string {
  return new Date(ms).toISOString();
}
