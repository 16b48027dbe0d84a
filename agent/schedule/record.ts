import { randomBytes } from "node:crypto";
import type { Assignment, Binding } from "../../lib/model/intent.ts";
import type { Reason, Report, Run } from "../../lib/model/report.ts";
import type { Proposal, StateHistory } from "./runner.ts";

/** All that the agent knows of one stack. Its parts are replaced and never edited, so a shallow copy is a snapshot. */
export interface StackRecord {
  assignment: Assignment;
  history: StateHistory;
  /** Keeps the digest of the outputs blob from telling anything about a secret, and the same for the same outputs. */
  outputsSalt: string;
  /** Set once the binding is granted and no other stack of this agent holds its state. */
  binding?: Binding;
  /** Of the present assignment, as is `failure`. */
  proposal?: Proposal;
  failure?: Failure;
  /** The intent that the state is known to match. */
  appliedDigest?: string;
  /** Of the last successful `up`. */
  result?: Pick<Report, "commit" | "outputs" | "outputsBlob">;
  lastRun?: Run;
  /** Set once the agent has let go of the stack. */
  ended?: "destroy" | "orphan";
  report?: Report;
}

export interface Failure {
  reason: Reason;
  message: string;
  /** Failures in a row, and how many of them were the program's own. */
  count: number;
  ownCount: number;
  stalled: boolean;
  /** Absent if only a new assignment brings another attempt. */
  retryAfterMs?: number;
}

export function newRecord(assignment: Assignment): StackRecord {
  return {
    assignment,
    // A binding that was granted before this record began means that an earlier one is lost, perhaps in mid-run.
    history: { touched: false, deployed: assignment.deployed || assignment.binding !== undefined },
    outputsSalt: randomBytes(16).toString("hex"),
  };
}

/** Whether two assignments ask for the same thing. They may still differ in what the hub has learnt meanwhile. */
export function isSameRequest(a: Assignment, b: Assignment): boolean {
  return a.serial === b.serial && a.digest === b.digest && a.goal === b.goal;
}

export function takeAssignment(record: StackRecord, assignment: Assignment): void {
  if (!isSameRequest(record.assignment, assignment)) record.failure = record.proposal = undefined;
  if (assignment.deployed) record.history = { ...record.history, deployed: true };
  // Only a restored hub wants a stack back. It must then claim its state anew, which a successor may have taken.
  if (assignment.goal === "up" && record.ended) record.ended = record.binding = record.appliedDigest = undefined;
  record.assignment = assignment;
}

/** Closes the run, if any, that was under way when the agent last died. */
export function closeInterruptedRun(record: StackRecord): void {
  if (record.lastRun?.result !== "running") return;
  record.lastRun = { ...record.lastRun, result: "failed", finishedAt: new Date().toISOString() };
}
