// What a stack's record holds of its drift, and what follows from that. Pure.
import { DEFAULT_CHECK_INTERVAL, MAX_REPORTED_FINDINGS, type Drift, type Finding } from "../../lib/model/drift.ts";
import { parseDurationMs } from "../../lib/model/duration.ts";
import { digestOf } from "../../lib/model/json.ts";
import { OBJECT_PATCH_TYPE } from "../../lib/model/object-changes.ts";
import type { ReportedPhase } from "../../lib/model/report.ts";
import { parseUrn } from "../run/resources.ts";
import type { StackRecord } from "../schedule/record.ts";
import type { Difference } from "./expectation.ts";
import type { Refusals } from "./repair.ts";

/** Lets the rest of one `kubectl apply` arrive, so that one repair does for all of it. */
const SETTLE_MS = 1000;
const BACKOFF = { firstMs: 10_000, maxMs: 3_600_000 };
/** Drift that stays away for this long, and for twice the last wait, is a new case. */
const QUIET_MS = 600_000;
/** The share of its interval by which a check may come early. */
const CHECK_JITTER = 0.25;
const MAX_TEXT = 300;
const MAX_SUBJECTS = 100;
const MAX_OBSTACLES = 3;

export interface Found extends Finding {
  urn: string;
  /** `helm`: watched, in an object of a Helm release. Pulumi sees no difference there, and so cannot repair it. */
  by: "watch" | "helm" | "check";
  /** What its repair would have destroyed. Only a person's request tries again. */
  refusal?: string;
}

export interface DriftMemory {
  findings: Found[];
  /** How many repairs in a row have put the same thing right, the end of the latest, and digests of what they did. */
  repairs?: { count: number; atMs: number; subjects: string[] };
  unwatched?: string;
  /** What the next check's time counts from. */
  checkFromMs?: number;
  checkedAt?: string;
  checkError?: string;
  baselineError?: string;
}

type Subject = Pick<StackRecord, "assignment" | "applied" | "drift" | "repairing">;

/** Puts `fresh` in the place of the findings that `isReplaced`. One that was known keeps its time and refusal. */
export function withFindings(
  known: Found[],
  isReplaced: (found: Found) => boolean,
  fresh: (Difference & Pick<Found, "urn" | "by">)[],
  nowMs: number,
): Found[] {
  const earlier = new Map(known.map((found) => [keyOf(found), found]));
  const dated = fresh.map((found) => {
    const { since = new Date(nowMs).toISOString(), refusal } = earlier.get(keyOf(found)) ?? {};
    return { ...found, since, ...(refusal !== undefined && { refusal }) };
  });
  const order = (found: Found): string => found.since + keyOf(found);
  return [...known.filter((found) => !isReplaced(found)), ...dated].sort((a, b) => (order(a) < order(b) ? -1 : 1));
}

/**
 * The resources that the stack's next update must put right, or undefined. An update to another intent gets an empty
 * list: it only takes fields back, so that it treats the rest as it would with no drift.
 */
export function urnsToRepair(record: Subject, isRequested = false): string[] | undefined {
  const { assignment, applied, drift, repairing } = record;
  const automatic = assignment.drift?.mode === "repair" ? repairable(drift) : [];
  const found = isRequested ? (drift?.findings ?? []).filter((one) => !futilityOf(one)) : automatic;
  if (found.length === 0) return repairing;
  if (applied?.digest !== assignment.digest) return repairing ?? [];
  return [...new Set([...(repairing ?? []), ...found.map(({ urn }) => urn)])];
}

/** 0 if a repair is due, and undefined if none is wanted. */
export function repairWaitMs(record: Subject, nowMs: number): number | undefined {
  const atMs = repairAtMs(record);
  if (atMs === undefined) return undefined;
  // A longer wait than is ever set means that the clock has been put back.
  return atMs - nowMs > BACKOFF.maxMs ? 0 : Math.max(0, atMs - nowMs);
}

/** What a check has found is taken for repaired, and checked again at once. */
export function afterRepair(memory: DriftMemory, urns: string[], nowMs: number, refusals: Refusals = {}): DriftMemory {
  const isTried = (found: Found): boolean => !futilityOf(found) && (urns.length === 0 || urns.includes(found.urn));
  const repaired = memory.findings.filter((found) => isTried(found) && !Object.hasOwn(refusals, found.urn));
  const left = memory.findings.filter((found) => !repaired.includes(found));
  const after: DriftMemory = {
    ...memory,
    findings: left.map((found) => (isTried(found) ? { ...found, refusal: refusals[found.urn] } : found)),
    ...(repaired.some(({ by }) => by === "check") && { checkFromMs: 0 }),
  };
  // What an update to another intent leaves has not been undone by anyone.
  if (urns.length === 0 || repaired.length === 0) return after;
  const recent = recentRepairs(memory);
  // They add up, or two fields that are changed in turns would never be held back.
  const subjects = [...new Set([...repaired.map(subjectOf), ...(recent?.subjects ?? [])])].slice(0, MAX_SUBJECTS);
  const count = failedRepairs(memory) ? (recent?.count ?? 0) + 1 : (recent?.count ?? 1);
  return { ...after, repairs: { count, atMs: nowMs, subjects } };
}

/** Undefined if there are no scheduled checks. */
export function checkIntervalMs({ assignment }: Subject): number | undefined {
  return parseDurationMs(assignment.drift?.interval ?? DEFAULT_CHECK_INTERVAL);
}

/** The same after a restart, and different for each stack and each check. It is negative if the check is overdue. */
export function checkWaitMs(uid: string, fromMs: number, intervalMs: number, nowMs: number): number {
  const share = parseInt(digestOf([uid, fromMs]).slice(0, 4), 16) / 0x10000;
  return Math.min(fromMs, nowMs) + Math.round(intervalMs * (1 - share * CHECK_JITTER)) - nowMs;
}

export function driftOf(record: Subject, phase: ReportedPhase): Drift | undefined {
  const { findings = [], unwatched, checkedAt, checkError, baselineError } = record.drift ?? {};
  const error = baselineError ?? checkError;
  if (findings.length === 0 && (unwatched ?? error) === undefined) return undefined;
  return {
    findings: findings.slice(0, MAX_REPORTED_FINDINGS).map(({ object, field, change, manager, since }) => ({
      object: printable(object),
      ...(field !== undefined && { field: printable(field) }),
      change,
      ...(manager !== undefined && { manager: printable(manager) }),
      since,
    })),
    count: findings.length,
    ...(findings.length > 0 && repairStanding(record, phase)),
    ...(unwatched !== undefined && { unwatched }),
    ...(checkedAt !== undefined && { checkedAt }),
    ...(error !== undefined && { error }),
  };
}

function repairStanding(record: Subject, phase: ReportedPhase): Pick<Drift, "repair" | "repairMessage"> {
  const [atMs, failed] = [repairAtMs(record), failedRepairs(record.drift)];
  if (record.repairing && phase === "Running") return { repair: "running" };
  if (repairable(record.drift).length === 0) {
    const reasons = new Set(record.drift?.findings.flatMap((found) => obstacleTo(found) ?? []));
    return { repair: "impossible", repairMessage: [...reasons].slice(0, MAX_OBSTACLES).join(" ") };
  }
  if (atMs === undefined) return record.repairing ? { repair: "pending" } : {};
  if (phase !== "Ready") return { repair: "pending", repairMessage: "The repair is part of the stack's next update." };
  if (!failed) return { repair: "pending" };
  const managers = [...new Set(undone(record.drift).flatMap(({ manager }) => manager ?? []))];
  const culprit = managers.length > 0 ? printable(managers.join(", ")) : "Something";
  const repairMessage =
    `${culprit} has undone ${failed.count === 1 ? "the last repair" : `${failed.count} repairs in a row`}, ` +
    `so the next waits until ${new Date(atMs).toISOString()}. Stop that, or add the field to ignoreChanges.`;
  return { repair: "backing-off", repairMessage };
}

function repairAtMs({ assignment, drift }: Subject): number | undefined {
  const [[oldest], failed] = [repairable(drift), failedRepairs(drift)];
  if (!oldest || assignment.drift?.mode !== "repair") return undefined;
  return Math.max(Date.parse(oldest.since) + SETTLE_MS, failed ? failed.atMs + waitAfter(failed.count) : 0);
}

/** The earlier repairs, if something that they put right has drifted again soon after. */
function failedRepairs(memory: DriftMemory | undefined): DriftMemory["repairs"] {
  return undone(memory).length > 0 ? memory?.repairs : undefined;
}

function undone(memory: DriftMemory | undefined): Found[] {
  const subjects = recentRepairs(memory)?.subjects ?? [];
  return repairable(memory).filter((found) => subjects.includes(subjectOf(found)));
}

function recentRepairs(memory: DriftMemory | undefined): DriftMemory["repairs"] {
  const [[oldest], repairs] = [repairable(memory), memory?.repairs];
  if (!oldest || !repairs) return undefined;
  const lastedMs = Date.parse(oldest.since) - repairs.atMs;
  return lastedMs < Math.max(QUIET_MS, 2 * waitAfter(repairs.count)) ? repairs : undefined;
}

function keyOf({ urn, object, field }: Omit<Found, "since">): string {
  return JSON.stringify([urn, object, field]);
}

function subjectOf(found: Found): string {
  return digestOf(keyOf(found)).slice(0, 12);
}

function waitAfter(repairs: number): number {
  return Math.min(BACKOFF.maxMs, BACKOFF.firstMs * 2 ** (repairs - 1));
}

function repairable(memory: DriftMemory | undefined): Found[] {
  return memory?.findings.filter((found) => !obstacleTo(found)) ?? [];
}

function obstacleTo(found: Found): string | undefined {
  const { refusal } = found;
  if (refusal === undefined) return futilityOf(found);
  return `A repair would ${printable(refusal)}, so none is made. Undo the change, or make it in the program.`;
}

/** Why no update can put it right. */
function futilityOf({ by, urn, change }: Found): string | undefined {
  if (by === "helm")
    return "Pulumi does not compare a Helm release's objects. Undo the change, or upgrade the release.";
  const { type } = parseUrn(urn);
  const isPatch = type === OBJECT_PATCH_TYPE || /^kubernetes:.*Patch$/.test(type);
  return isPatch && change === "deleted"
    ? "A patch never creates its target, so it waits until that is back."
    : undefined;
}

/** Whoever may edit an object chooses its manager's name. */
function printable(text: string): string {
  return text
    .replace(/\p{Cc}/gu, " ")
    .slice(0, MAX_TEXT)
    .toWellFormed();
}
