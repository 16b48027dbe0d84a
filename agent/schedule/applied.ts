import type { Assignment } from "../../lib/model/intent.ts";
import { resyncPeriodMs } from "../../lib/model/template.ts";
import type { Applied, StackRecord } from "./record.ts";

/** The share of its period by which a resync may come late, so that stacks released together drift apart. */
const RESYNC_JITTER = 0.1;

/** What to remember of an assignment that has just succeeded. */
export function appliedBy(
  { digest, request, intent }: Assignment,
  fingerprint: string | undefined,
  nowMs: number,
): Applied {
  const waitMs = resyncPeriodMs(intent.spec.resyncFrequencySeconds) * (1 + Math.random() * RESYNC_JITTER);
  return {
    digest,
    request,
    fingerprint,
    ...(intent.spec.continueResyncOnCommitMatch && { resyncAtMs: nowMs + Math.floor(waitMs) }),
  };
}

/** 0 if a resync is due, and undefined if none ever will be. */
export function resyncWaitMs({ assignment, applied }: StackRecord, nowMs: number): number | undefined {
  if (applied?.resyncAtMs === undefined) return undefined;
  const waitMs = Math.max(0, applied.resyncAtMs - nowMs);
  // A longer wait than was ever set means that the clock has been put back.
  return waitMs > resyncPeriodMs(assignment.intent.spec.resyncFrequencySeconds) * (1 + RESYNC_JITTER) ? 0 : waitMs;
}

/** The fingerprint with which an intent needs no run. Undefined if a request or a resync asks for one. */
export function fingerprintToMatch(record: StackRecord, nowMs: number): string | undefined {
  const { assignment, applied } = record;
  if (!applied || applied.request !== assignment.request || resyncWaitMs(record, nowMs) === 0) return undefined;
  return applied.fingerprint;
}
