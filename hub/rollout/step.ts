// What a rollout that is under way is waiting for.
import { isInDoubt } from "./presence.ts";
import {
  count,
  failedWave,
  holdsWaveUp,
  inState,
  isDeferred,
  isHealthy,
  isOffline,
  waveOverBudget,
  type Release,
  type Situation,
  type Wave,
} from "./standing.ts";
import type { Rollout } from "./state.ts";

export type Step =
  | { kind: "planning" | "paused" | "finished" }
  /** Over its budget, with failures that nothing is being done about, or with fixes on their way. */
  | { kind: "failed" | "mending"; wave: Wave }
  | { kind: "approval" | "work" | "pass"; wave: Wave }
  /** Its deferred stacks may not be passed over. */
  | { kind: "deferred"; wave: Wave }
  /** `isBlind`: its time is up, and a stack may have relapsed unseen. */
  | { kind: "soak"; wave: Wave; endsAtMs: number; isBlind: boolean };

export function stepOf(situation: Situation, release: Release, rollout: Rollout): Step {
  if (!rollout.waves) return { kind: "planning" };
  const [failed, overBudget] = [failedWave(release), waveOverBudget(release)];
  if (failed) return { kind: "failed", wave: failed };
  if (rollout.isPaused) return { kind: "paused" };
  if (overBudget) return { kind: "mending", wave: overBudget };

  const wave = release.waves[rollout.passed];
  if (!wave) return { kind: "finished" };
  if (awaitsApproval(rollout, wave)) return { kind: "approval", wave };
  if (count(wave, holdsWaveUp) > 0) return { kind: "work", wave };

  const waitsForOffline = rollout.policy.whenOffline === "wait";
  // A pinned stack may never come, so a wave of only those is as good as empty.
  const isUntried =
    count(wave, isHealthy) === 0 && count(wave, (each) => isDeferred(each) && each.state !== "pinned") > 0;
  // Catching up has no soak and no rollback, which a wave must not lose only for having its window at night.
  const isGuarded = wave.limits.soakMs > 0 || rollout.policy.onFailure === "rollback";
  const mayPassOver = rollout.isProved && !(isGuarded && count(wave, inState("closed")) > 0);
  if ((waitsForOffline && count(wave, isOffline) > 0) || (isUntried && !mayPassOver)) return { kind: "deferred", wave };
  if (wave.limits.soakMs === 0 || count(wave, isHealthy) === 0) return { kind: "pass", wave };

  const endsAtMs = (situation.healthChangedAtMs.get(rollout.id) ?? rollout.startedAtMs) + wave.limits.soakMs;
  if (situation.nowMs < endsAtMs) return { kind: "soak", wave, endsAtMs, isBlind: false };
  const presences = wave.groups.filter(isHealthy).map(({ presence }) => presence);
  const mayIgnoreOffline = !waitsForOffline && (rollout.isProved ?? presences.includes("connected"));
  const isBlind =
    situation.counts.unseen(rollout.id, wave.name) > 0 ||
    presences.some((presence) => isInDoubt(presence) || (presence === "offline" && !mayIgnoreOffline));
  return isBlind ? { kind: "soak", wave, endsAtMs, isBlind } : { kind: "pass", wave };
}

export function awaitsApproval({ approved }: Rollout, wave: Wave): boolean {
  return wave.limits.needsApproval && count(wave) > 0 && !approved.includes(wave.name);
}
