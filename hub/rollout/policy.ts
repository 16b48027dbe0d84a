// What a set's `rollout` means for one stack or one wave.
import { parseDurationMs } from "../../lib/model/duration.ts";
import type { HealthCheck } from "../../lib/model/health.ts";
import { digestOf } from "../../lib/model/json.ts";
import { rememberRecent } from "../../lib/model/remember.ts";
import { UNMATCHED_WAVE, type Amount, type RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import { nextOpening } from "../../lib/model/windows.ts";
import { matches, type Site } from "../plan/render.ts";

export interface Limits {
  maxConcurrent: number;
  maxFailures: number;
  soakMs: number;
  needsApproval: boolean;
  deadlineMs?: number;
  checks?: HealthCheck[];
}

/** The first wave that the stack matches. With no waves given, its region is one. */
export function waveOf({ waves = [] }: RolloutPolicy, site: Site): string {
  if (waves.length === 0) return site.region;
  const found = waves.find(
    (wave) => matches(wave, site) && (wave.percent === undefined || lotOf(site) < parseFloat(String(wave.percent))),
  );
  return found?.name ?? UNMATCHED_WAVE;
}

/** From 0 to below 100. It is the same in all of a customer's regions, and no rename or newcomer changes it. */
function lotOf({ firstNames, set, customer, cluster }: Site): number {
  const names = [firstNames?.set ?? set, firstNames?.customer ?? customer?.name ?? cluster.name];
  return (parseInt(digestOf(names).slice(0, 8), 16) / 2 ** 32) * 100;
}

/** The waves that the policy lists, and after them, by name, the others among `names`. */
export function inWaveOrder({ waves = [] }: RolloutPolicy, names: Iterable<string>): string[] {
  return [...new Set([...waves.map(({ name }) => name), ...[...names].sort()])];
}

/** Percentages are of `size`, and round down. */
export function limitsOf(policy: RolloutPolicy, name: string, size: number): Limits {
  const wave = policy.waves?.find((each) => each.name === name);
  const { maxConcurrent = Infinity, maxFailures = 0, soak = 0, deadline = "", checks } = { ...policy, ...wave };
  const countOf = (amount: Amount): number =>
    typeof amount === "number" ? amount : Math.floor((parseFloat(amount) * size) / 100);
  return {
    maxConcurrent: Math.max(1, countOf(maxConcurrent)),
    maxFailures: countOf(maxFailures),
    soakMs: parseDurationMs(String(soak)) ?? 0,
    needsApproval: wave?.approval === true,
    deadlineMs: parseDurationMs(deadline),
    checks: checks?.length ? checks : undefined,
  };
}

/** Whether a rollout may rest between two waves for longer than its runs take. */
export const hasGates = rememberRecent((policy: RolloutPolicy): boolean =>
  inWaveOrder(policy, [UNMATCHED_WAVE]).some((name) => {
    const { soakMs, needsApproval } = limitsOf(policy, name, 0);
    return soakMs > 0 || needsApproval;
  }),
);

/** When the set's windows and the customer's are next open together. */
export function opensAtMs({ windows }: RolloutPolicy, { customer, region }: Site, nowMs: number): number {
  return nextOpening([windows, customer?.windows], region, nowMs);
}
