import { DEFAULT_MAX_BACKOFF_SECONDS, DEFAULT_MAX_RETRIES, type Assignment } from "../../lib/model/intent.ts";
import { MAX_MESSAGE_LENGTH } from "../../lib/model/report.ts";
import { backoffMs } from "../../lib/platform/backoff.ts";
import type { Failure } from "./record.ts";
import type { StackFailure } from "./runner.ts";

/** The longest delay that a timer takes. A longer one would fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Adds a failed attempt to those before it on the same assignment, and says when the next is due. */
export function countFailure(
  before: Failure | undefined,
  { kind, reason, message }: StackFailure,
  { goal, intent: { spec } }: Assignment,
  firstRetryMs: number,
): Failure {
  const count = (before?.count ?? 0) + 1;
  const ownCount = (before?.ownCount ?? 0) + (kind === "own" ? 1 : 0);
  const stalled = kind === "own" ? ownCount > (spec.maxRetries ?? DEFAULT_MAX_RETRIES) : kind !== "passing";
  const failure = { reason, message: shorten(message), count, ownCount, stalled };

  const maxMs = Math.min(MAX_TIMER_MS, (spec.retryMaxBackoffDurationSeconds ?? DEFAULT_MAX_BACKOFF_SECONDS) * 1000);
  if (!stalled) return { ...failure, retryAfterMs: backoffMs(count, { firstMs: firstRetryMs, maxMs }) };
  // No new intent will ever come for a destroy, so one that has stalled is still tried at the slowest pace.
  if (kind !== "repairable" && goal !== "destroy") return failure;
  return { ...failure, retryAfterMs: backoffMs(1, { firstMs: maxMs, maxMs }) };
}

function shorten(message: string): string {
  return message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH - 1).toWellFormed()}…` : message;
}
