import type { Health } from "../../lib/model/report.ts";

const MAX_MESSAGE_LENGTH = 600;

/** Of one workload or check, or of several together. */
export type Verdict = Pick<Health, "state" | "message">;

export const HEALTHY: Verdict = { state: "healthy" };

export const checking = (message: string): Verdict => ({ state: "checking", message: printable(message) });
export const unhealthy = (message: string): Verdict => ({ state: "unhealthy", message: printable(message) });

/** The first of the worst. Undefined if there is none. */
export function worstOf(verdicts: (Verdict | undefined)[]): Verdict | undefined {
  const first = (state: Verdict["state"]): Verdict | undefined => verdicts.find((verdict) => verdict?.state === state);
  return first("unhealthy") ?? first("checking") ?? first("healthy");
}

export function isSameVerdict(a: Verdict | undefined, b: Verdict | undefined): boolean {
  return a?.state === b?.state && a?.message === b?.message;
}

/** Parts of a message come from other servers, and end up in terminals. */
function printable(message: string): string {
  const line = message.replace(/\p{Cc}+/gu, " ");
  return line.length > MAX_MESSAGE_LENGTH ? `${line.slice(0, MAX_MESSAGE_LENGTH).toWellFormed()}...` : line;
}
