// A rollout in the words and numbers that people see.
import { UNMATCHED_WAVE } from "../../lib/model/rollout-policy.ts";
import {
  count,
  failuresIn,
  holdsSlot,
  holdsWaveUp,
  isDeferred,
  isHealthy,
  releaseOf,
  type Release,
  type Situation,
  type Wave,
} from "./standing.ts";
import type { Rollout, WaveSummary } from "./state.ts";
import { stepOf, type Step } from "./step.ts";

export function stateOf(step: Step): string {
  if (step.kind === "failed" || step.kind === "paused") return "Paused";
  return step.kind === "approval" ? "AwaitingApproval" : step.kind === "soak" ? "Soaking" : "Progressing";
}

/** Those of a rollout that has ended go on following its deferred stacks, until later rollouts have taken its slots. */
export function summariesOf(situation: Situation, rollout: Rollout): WaveSummary[] {
  const { end } = rollout;
  if (end && rollout.isWithdrawn) return end.waves;
  const release = releaseOf(situation, rollout);
  const step = end ? undefined : stepOf(situation, release, rollout);
  const summaries = release.waves.map((wave, index) => {
    const summary = {
      name: wave.name,
      state: waveState(wave, index < rollout.passed, step),
      total: count(wave) + wave.dropouts,
      ready: count(wave, isHealthy),
      failed: failuresIn(wave),
      deferred: count(wave, (group) => isDeferred(group) && group.trouble !== "failed"),
      running: count(wave, holdsSlot),
    };
    const last = end?.waves[index];
    return last && last.total > summary.total && rollout.id !== situation.state.rollouts.at(-1)?.id ? last : summary;
  });
  // A rollout with no stack has this wave only for those that may still come.
  return summaries.every(({ name, total }) => name === UNMATCHED_WAVE && total === 0) ? [] : summaries;
}

function waveState(wave: Wave, hasPassed: boolean, step: Step | undefined): string {
  if (failuresIn(wave) > wave.limits.maxFailures) return "Failed";
  if (hasPassed) return count(wave) > 0 && count(wave, isDeferred) === count(wave) ? "Deferred" : "Succeeded";
  if (step && "wave" in step && step.wave === wave) return stateOf(step);
  return count(wave, (group) => holdsSlot(group) || isHealthy(group)) > 0 ? "Progressing" : "Pending";
}

/** The runs and soaks that are left, at the pace so far. A wait for a person or a window cannot be foreseen. */
export function estimateMs(
  { counts, nowMs }: Situation,
  { id, waves, rollout }: Release,
  step: Step,
): number | undefined {
  const done = waves.reduce((sum, wave) => sum + count(wave, ({ state }) => state === "ready"), 0);
  if (done === 0 || stateOf(step) === "Paused") return undefined;
  const eachMs = counts.tookMs(id) / done;
  return waves.slice(rollout?.passed).reduce((sum, wave) => {
    const left = count(wave, holdsWaveUp);
    const rounds = left === 0 ? 0 : Math.max(1, Math.ceil(left / wave.limits.maxConcurrent));
    const isSoaking = step.kind === "soak" && step.wave === wave;
    const soakMs = isSoaking ? Math.max(0, step.endsAtMs - nowMs) : left > 0 ? wave.limits.soakMs : 0;
    return sum + rounds * eachMs + soakMs;
  }, 0);
}
