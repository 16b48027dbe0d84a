// What becomes of a set's rollouts with no order from anyone.
import { countOf } from "../../lib/model/text.ts";
import { hasReachedAll, withCompleted, withSucceeded } from "./completions.ts";
import { start, undo } from "./lifecycle.ts";
import {
  count,
  failedWave,
  failuresIn,
  inState,
  isHealthy,
  releaseOf,
  type Release,
  type Situation,
} from "./standing.ts";
import { isRolledBack, withRollout, type ReleaseState, type Rollout } from "./state.ts";
import { stepOf } from "./step.ts";
import { summariesOf } from "./summary.ts";

/** Passes the waves that may pass, starts and ends soaks, rolls back, and starts what is queued. */
export function advance(situation: Situation): ReleaseState {
  let { state } = situation;
  for (const { id } of state.rollouts) state = advanceRollout({ ...situation, state }, id);
  return obeyStarts({ ...situation, state });
}

function advanceRollout(situation: Situation, id: number): ReleaseState {
  const { state, nowMs } = situation;
  const rollout = state.rollouts.find((each) => each.id === id);
  // Until they are planned again, the counts are those of slots that are about to change.
  if (!rollout || rollout.end || state.mustReplan) return state;
  const release = releaseOf(situation, rollout);
  const step = stepOf(situation, release, rollout);
  switch (step.kind) {
    case "failed": {
      if (!rollsBack(release)) return state;
      const failures = failuresIn(step.wave);
      const cause = `${countOf(failures, "stack")} failed in wave ${step.wave.name}.`;
      return undo(situation, rollout, rollout.scope, "onFailure", cause);
    }
    case "pass": {
      const isProved = count(step.wave, isHealthy) > 0 || rollout.isProved;
      const next = withRollout(state, { ...rollout, passed: rollout.passed + 1, isProved });
      const regions = completesRegions(rollout) ? regionsDone(release, rollout.passed + 1) : [];
      const completions = withCompleted(state.completions, regions, { rollout: id, revision: rollout.revision });
      return advanceRollout({ ...situation, state: { ...next, completions } }, id);
    }
    case "finished": {
      const waves = summariesOf(situation, rollout);
      const end = { state: rollout.isUndo ? "RolledBack" : "Succeeded", atMs: nowMs, waves } as const;
      if (!completesRegions(rollout)) return withRollout(state, { ...rollout, end });
      const done = { rollout: id, revision: rollout.revision };
      const regions = release.waves.flatMap(({ groups }) => groups.map(({ region }) => region));
      const completions = withSucceeded(withCompleted(state.completions, regions, done), rollout.scope.regions, done);
      return withRollout({ ...state, completions }, { ...rollout, end });
    }
    default:
      return state;
  }
}

/** A person who has paused it has taken charge. */
function rollsBack({ rollout, waves }: Release): boolean {
  const isToBlame = waves.some((wave) => failuresIn(wave) - count(wave, inState("blocked")) > wave.limits.maxFailures);
  return rollout?.policy.onFailure === "rollback" && !rollout.isPaused && isToBlame;
}

function completesRegions({ isUndo, scope }: Rollout): boolean {
  return !isUndo && scope.customers === undefined;
}

/** Those with a healthy stack, and none in a wave that is yet to pass. */
function regionsDone({ waves }: Release, passed: number): Set<string> {
  const healthy = waves.flatMap(({ groups }) => groups.filter(isHealthy));
  const toCome = waves.slice(passed).flatMap(({ groups }) => groups);
  return new Set(healthy.map(({ region }) => region)).difference(new Set(toCome.map(({ region }) => region)));
}

/** Starts the revisions that `apply` and polls have made. A polled one waits its turn, so that no wave is starved. */
export function obeyStarts(situation: Situation): ReleaseState {
  let { state } = situation;
  for (const by of ["apply", "poll"] as const) {
    const wanted = situation.set.starts?.[by];
    if (!wanted || wanted.generation <= (state.startedUpTo ?? 0)) continue;
    const now = { ...situation, state };
    // A commit's revision has the held spec too, so it must not take that to the regions that have not been started.
    const { heldRevision } = situation.set;
    const isHeld =
      by === "poll" &&
      heldRevision !== undefined &&
      !hasReachedAll(state.completions, situation.regions ?? [], heldRevision);
    const isBarred = isHeld || isRolledBack(state, wanted.digest);
    if (by === "poll" && !isBarred && state.rollouts.some((rollout) => holdsPollsBack(now, rollout))) continue;
    state = { ...(isBarred ? state : start(now, { ...wanted, scope: {} }, by)), startedUpTo: wanted.generation };
  }
  return state;
}

/** A commit is likely to be the fix for a rollout that has failed, and takes nothing from one that has got nowhere. */
function holdsPollsBack(situation: Situation, rollout: Rollout): boolean {
  if (rollout.end) return false;
  if (rollout.isPaused || !rollout.waves) return true;
  const release = releaseOf(situation, rollout);
  if (failedWave(release)) return rollsBack(release);
  return rollout.isUndo ?? release.waves.some((wave) => count(wave, inState("running", "ready")) > 0);
}

/** The revision of a polled commit that is waiting for its turn. */
export function queuedRevision({ set, state }: Pick<Situation, "set" | "state">): number | undefined {
  const polled = set.starts?.poll;
  return polled && polled.generation > (state.startedUpTo ?? 0) ? polled.revision : undefined;
}
