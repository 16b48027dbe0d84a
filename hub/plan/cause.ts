// Stacks that need attention for the same reason share a cause, so that 500 of them are one line and one counter.
import { digestOf } from "../../lib/model/json.ts";
import { concernOf, conditionOf, CONCERNS } from "./condition.ts";
import type { Stack } from "./stack.ts";

/** That of every stack whose cluster is silent. It is never stored. */
export const SILENT_CAUSE = "silent";

const GRAVEST_FIRST: readonly string[] = [CONCERNS[0], CONCERNS[1], SILENT_CAUSE, ...CONCERNS.slice(2)];

/** Its concern, a dash, and a digest of what its condition says. */
export function causeOf(stack: Stack): string | undefined {
  const concern = concernOf(stack);
  if (concern === undefined) return undefined;
  const { phase, reason = "", message = "" } = conditionOf(stack);
  return `${concern}-${digestOf([phase, reason, gistOf(message, stack)]).slice(0, 8)}`;
}

/** Lower is graver. */
export function rankOfCause(cause: string): number {
  return GRAVEST_FIRST.indexOf(cause.replace(/-.*/, ""));
}

/**
 * A message without what differs between two stacks with one fault: their own names, and generated suffixes, addresses,
 * ids and times, which all have digits. A word of three digits may be an HTTP status, and stays.
 */
function gistOf(message: string, { customer, region, cluster, firstNames }: Stack): string {
  const names = [customer, firstNames?.customer, region, cluster].flatMap((name) => name ?? []);
  // Names are DNS labels, so none has a character that means something in a pattern.
  const ownName = new RegExp(`\\b(${names.sort((a, b) => b.length - a.length).join("|")})\\b`, "g");
  return message
    .replace(ownName, "*")
    .replace(/\b\d{1,3}(\.\d{1,3}){3}\b/g, "*")
    .replace(/(?<=-)([0-9a-f]{4,}|[bcdfghjklmnpqrstvwxz2456789]{5,})\b/g, "*")
    .replace(/\w+/g, (word) => (/\d/.test(word) && !/^[45]\d\d$/.test(word) ? "*" : word));
}

/** Notes when its phase began and when its failing did, which lasts through retries until it is well again. */
export function withTimesNoted(before: Stack | undefined, after: Stack, nowMs: number): Stack {
  const { phase } = conditionOf(after);
  const phaseSinceMs = (before && conditionOf(before).phase === phase ? before.phaseSinceMs : undefined) ?? nowMs;
  const earlier = before?.failingSinceMs;
  const failingSinceMs = isFailing(after) ? (earlier ?? nowMs) : phase === "Ready" ? undefined : earlier;
  const lastStall = concernOf(after) === "stalled" ? causeOf(after) : before?.stalledBy;
  return { ...after, phaseSinceMs, failingSinceMs, stalledBy: failingSinceMs === undefined ? undefined : lastStall };
}

export function sinceMsOf(stack: Stack): number | undefined {
  return isFailing(stack) ? stack.failingSinceMs : stack.phaseSinceMs;
}

function isFailing(stack: Stack): boolean {
  const concern = concernOf(stack);
  return concern === "stalled" || concern === "retrying";
}
