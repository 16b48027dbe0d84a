import {
  ACCEPT_REQUEST,
  AGENT_VOLUME,
  DEPENDENT_REQUEST,
  REFRESH_REQUEST,
  type Assignment,
  type Binding,
} from "../../lib/model/intent.ts";
import type { InventoryEntry } from "../../lib/model/inventory.ts";
import type { Health, Reason, Report, Run } from "../../lib/model/report.ts";
import { rememberEach } from "../../lib/model/remember.ts";
import { randomHex } from "../../lib/platform/random.ts";
import { urnsToRepair, type DriftMemory } from "../drift/memory.ts";
import type { Proposal, StateHistory } from "./runner.ts";

const KEPT_RUNS = 20;

/** A Stack object has no `unlock`. A request that starts with this stands in for it. */
export const DROP_PENDING_REQUEST = "drop-pending";

/** All that the agent knows of one stack. Its parts are replaced and never edited, so a shallow copy is a snapshot. */
export interface StackRecord {
  assignment: Assignment;
  history: StateHistory;
  /** Keeps the digest of the outputs blob from telling anything about a secret, and the same for the same outputs. */
  outputsSalt: string;
  /** Its cluster has lost its objects, so updates refresh the state first, until one has succeeded. */
  mustRefresh?: true;
  /** Set once the binding is granted and no other stack of this agent holds its state. */
  binding?: Binding;
  /** Of the present assignment, as is `failure`. */
  proposal?: Proposal;
  failure?: Failure;
  /** The objection that a person has overruled. It holds until an update succeeds or the intent changes. */
  accepted?: string;
  /**
   * An earlier record was lost with the volume that held the state, and may have been in its first run. The stack is
   * treated as deployed, but not reported so, until a run finds its state or a request says to start afresh.
   */
  mayHaveRun?: true;
  applied?: Applied;
  project?: Report["project"];
  /** Of the last successful `up`. */
  result?: Pick<Report, "commit" | "outputs" | "outputsBlob">;
  lastRun?: Run;
  /** Newest first. */
  earlierRuns?: Run[];
  /** Set once the agent has let go of the stack. */
  ended?: "destroy" | "orphan";
  health?: HealthMemory;
  drift?: DriftMemory;
  /** The URNs whose repair was asked for or has begun. Each update is a repair until one succeeds. See `urnsToRepair`. */
  repairing?: string[];
  report?: Report;
}

/** What outlasts a run and a restart of the stack's health. */
export interface HealthMemory {
  /** As last reported. */
  last: Health;
  /** The run that it followed. */
  runId?: string;
  /** It has been healthy since that run, and not unhealthy after that. */
  isProven: boolean;
}

/** What the state is known to match. */
export interface Applied {
  digest: string;
  request?: string;
  fingerprint?: string;
  /** By the agent's clock. Absent unless the spec asks for resyncs. */
  resyncAtMs?: number;
}

export interface Failure {
  reason: Reason;
  message: string;
  /** Failures in a row, and how many of them were the program's own. */
  count: number;
  ownCount: number;
  stalled: boolean;
  objection?: string;
  /** Absent if only a new assignment brings another attempt. */
  retryAfterMs?: number;
}

export function newRecord(assignment: Assignment): StackRecord {
  // A binding that was granted before this record began means that an earlier record is lost.
  const { deployed, intent } = assignment;
  // An adoption writes nothing before it counts as deployed, and until then its state must not pass for the stack's own.
  const binding = intent.adopts && !deployed ? undefined : assignment.binding;
  return {
    assignment,
    history: { touched: binding !== undefined, deployed },
    // Any other backend has outlived the record, and tells by itself what was created.
    ...(binding?.backend === AGENT_VOLUME && !deployed && { mayHaveRun: true }),
    ...(assignment.request?.startsWith(REFRESH_REQUEST) && { mustRefresh: true }),
    outputsSalt: randomHex(16),
  };
}

/** Whether two assignments ask for the same thing. They may still differ in what the hub has learnt meanwhile. */
export function isSameRequest(a: Assignment, b: Assignment): boolean {
  return a.serial === b.serial && a.digest === b.digest && a.goal === b.goal && a.request === b.request;
}

export function takeAssignment(record: StackRecord, assignment: Assignment): void {
  const request = personsRequest(assignment);
  if (assignment.digest !== record.assignment.digest) {
    record.accepted = undefined;
    record.repairing &&= [];
  }
  // A repair that has written to the state must be finished. One that failed before that can be called off.
  const isCalledOff = record.assignment.drift?.mode === "repair" && assignment.drift?.mode !== "repair";
  if (isCalledOff && record.failure && record.applied) record.repairing = undefined;
  if (request !== undefined && request !== personsRequest(record.assignment)) {
    // Only the answer to a stall counts, so that nobody consents to what they have not been shown.
    const reason = record.failure?.reason;
    if (reason === "StateMissing") record.mayHaveRun = undefined;
    if (reason === "PendingOperations" && request.startsWith(DROP_PENDING_REQUEST)) markCreatesChecked(record);
    if (request.startsWith(ACCEPT_REQUEST)) record.accepted = record.failure?.objection ?? record.accepted;
    if (request.startsWith(REFRESH_REQUEST)) record.mustRefresh = true;
    if (asksForRepair(request, assignment)) record.repairing = urnsToRepair({ ...record, assignment }, true);
  }
  if (!isSameRequest(record.assignment, assignment)) record.failure = record.proposal = undefined;
  if (assignment.deployed) record.history = { ...record.history, deployed: true };
  // Only a restored hub wants a stack back. It must then claim its state anew, which a successor may have taken.
  if (assignment.goal === "up" && record.ended) record.ended = record.binding = record.applied = undefined;
  record.assignment = assignment;
}

/** Neither a dependent stack nor the answer to a stall may undo what someone has changed by hand. */
function asksForRepair(request: string, { intent }: Assignment): boolean {
  const isAnother = [DEPENDENT_REQUEST, ACCEPT_REQUEST, DROP_PENDING_REQUEST, REFRESH_REQUEST].some((kind) =>
    request.startsWith(kind),
  );
  return !isAnother && !intent.spec.expectNoRefreshChanges;
}

/** A Stack object's `request` also changes with its generation. */
function personsRequest({ origin, request }: Assignment): string | undefined {
  return origin ? origin.reconcileRequest : request;
}

export function markCreatesChecked(record: StackRecord): void {
  const { pendingCreates } = record.history;
  if (pendingCreates) record.history = { ...record.history, pendingCreates: { ...pendingCreates, isChecked: true } };
}

/** Of a record that has been saved, and so changes no more. */
export const inventoryEntryOf = rememberEach(({ assignment: { uid, tag }, report }: StackRecord): InventoryEntry => ({
  uid,
  assignmentTag: tag,
  reportTag: report?.tag ?? "",
}));

/** Newest first. */
export function runsOf({ lastRun, earlierRuns = [] }: StackRecord): Run[] {
  return lastRun ? [lastRun, ...earlierRuns] : [];
}

export function addRun(record: StackRecord, run: Run): void {
  record.earlierRuns = runsOf(record).slice(0, KEPT_RUNS - 1);
  record.lastRun = run;
}

/** Closes the run, if any, that was under way when the agent last died. */
export function closeInterruptedRun(record: StackRecord): void {
  if (record.lastRun?.result !== "running") return;
  record.lastRun = { ...record.lastRun, result: "failed", reason: "Interrupted", finishedAt: new Date().toISOString() };
}
