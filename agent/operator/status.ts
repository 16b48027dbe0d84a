// From a stack's report to the status of its Stack. Pure.
import { describeDrift, driftPolicyIn } from "../../lib/model/drift.ts";
import type { Assignment } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { MAX_MESSAGE_LENGTH, type Reason, type Report, type Run } from "../../lib/model/report.ts";
import { isAbout, processing, toSecond, updateName, versionOf } from "./objects.ts";
import type { Condition, Obstacle, StackObject, StackStatus } from "./objects.ts";

export interface StatusInput {
  stack: StackObject;
  held?: Assignment;
  report?: Report;
  /** What keeps the Stack from being Ready, whatever the report says. */
  obstacle?: Obstacle;
  /** Absent: those in the status stand. */
  outputs?: JsonObject;
  now: string;
}

type StallReason = (Obstacle & { type: "Stalled" })["reason"];

/** The operator's reason for each of the agent's. Any other is `UpdateFailed`. */
const STALL_REASONS: Partial<Record<Reason, StallReason>> = {
  SpecInvalid: "SpecInvalid",
  ProjectInvalid: "SpecInvalid",
  BindingChanged: "SpecInvalid",
  StateConflict: "SpecInvalid",
  SourceUnavailable: "SourceUnavailable",
  InstallFailed: "WorkspaceFailed",
  BackendUnavailable: "WorkspaceFailed",
  StackNotFound: "WorkspaceFailed",
  StateMissing: "WorkspaceFailed",
  PassphraseMissing: "WorkspaceFailed",
  StackLocked: "UpdateConflict",
};

/** The report, if it speaks of this assignment. */
export function reportOn(held: Assignment | undefined, report: Report | undefined): Report | undefined {
  return held && report?.serial === held.serial && report.digest === held.digest ? report : undefined;
}

export function statusOf(input: StatusInput): StackStatus {
  const { stack, held, report, outputs } = input;
  const { generation, reconcileRequest } = versionOf(stack);
  // Ready comes from nothing but a report on the assignment that was made from this very generation and request.
  const obstacle = input.obstacle ?? obstacleIn(isAbout(stack, held?.origin) ? reportOn(held, report) : undefined);
  return {
    observedGeneration: generation,
    observedReconcileRequest: reconcileRequest,
    conditions: conditionsOf(input, obstacle),
    // While a destroy is prepared, the project may be a stand-in.
    projectInfo: (stack.metadata.deletionTimestamp ? undefined : report?.project) ?? stack.status?.projectInfo,
    ...updatesOf(input),
    outputs: outputs ?? stack.status?.outputs,
  };
}

/** Undefined if the stack is Ready. */
export function obstacleIn(report: Report | undefined): Obstacle | undefined {
  if (report?.phase === "Ready") return undefined;
  if (report?.phase !== "Retrying" && report?.phase !== "Stalled") {
    const isTelling = report?.phase === "Waiting" && report.reason !== "AwaitingHub";
    return processing((isTelling ? report.message : undefined) ?? "The stack is being processed.");
  }
  const { phase, reason = "AgentError" } = report;
  const message = `${reason}: ${report.message ?? ""}`;
  // The operator calls a Stack whose source is away stalled, although it goes on looking.
  if (phase === "Stalled" || reason === "SourceUnavailable")
    return { type: "Stalled", reason: STALL_REASONS[reason] ?? "UpdateFailed", message };
  return { type: "Reconciling", reason: reason === "PreviewFailed" ? reason : "RetryingAfterFailure", message };
}

function conditionsOf({ stack, report, now }: StatusInput, obstacle: Obstacle | undefined): Condition[] {
  const condition = (type: string, status: Condition["status"], reason: string, message: string): Condition => {
    const before = stack.status?.conditions?.find((found) => found.type === type && found.status === status);
    return {
      type,
      status,
      reason,
      message: message.slice(0, MAX_MESSAGE_LENGTH + 100).toWellFormed(),
      observedGeneration: stack.metadata.generation,
      lastTransitionTime: before?.lastTransitionTime ?? toSecond(now),
    };
  };
  const drifted = driftStanding(stack, report);
  const drift = drifted ? [condition("Drifted", ...drifted)] : [];
  if (!obstacle) return [condition("Ready", "True", "ProcessingCompleted", "The stack is up to date."), ...drift];
  const { type, reason, message } = obstacle;
  return [
    condition("Ready", "False", type === "Stalled" ? "NotReadyStalled" : "NotReadyInProgress", message),
    condition(type, "True", reason, message),
    ...drift,
  ];
}

/** Like Stalled and Reconciling, the condition is there only while it has something to tell. */
function driftStanding(
  { metadata }: StackObject,
  report: Report | undefined,
): [status: Condition["status"], reason: string, message: string] | undefined {
  const drift = report?.drift;
  const [problem] = driftPolicyIn(metadata.annotations).problems;
  const mistake = problem && `The annotation ${String(problem.path.at(-1))} is ignored: ${problem.message}`;
  if (drift?.count) {
    const message = [describeDrift(drift), mistake].filter(Boolean).join(" ");
    return ["True", drift.repair === "backing-off" ? "RepairBackingOff" : "DriftDetected", message];
  }
  if (mistake) return ["Unknown", "AnnotationInvalid", mistake];
  return drift?.error === undefined ? undefined : ["Unknown", "CheckFailed", drift.error];
}

type Updates = Pick<StackStatus, "currentUpdate" | "lastUpdate">;

/** A run does not say which assignment it was for. The report's phase tells that, or else the status from before. */
function updatesOf({ stack, held, report }: StatusInput): Updates {
  const { currentUpdate, lastUpdate } = stack.status ?? {};
  const run = report?.lastRun;
  if (!run) return { lastUpdate };
  const name = updateName(stack, run);
  const current = reportOn(held, report);
  const { generation, reconcileRequest, commit } = held?.origin ?? {};
  const assigned = { generation, reconcileRequest, name, commit };
  const noted = currentUpdate?.name === name ? currentUpdate : undefined;
  if (run.result === "running")
    return { currentUpdate: noted ?? (current?.phase === "Running" ? assigned : undefined), lastUpdate };

  const isDone = run.result === "succeeded" && (current?.phase === "Ready" || current?.phase === "Deleted");
  if (!isDone && lastUpdate?.name === name) return { lastUpdate };
  const hasFailed = run.result === "failed" && (current?.phase === "Retrying" || current?.phase === "Stalled");
  // A commit that needed no run is credited to the last one.
  const about = isDone ? assigned : (noted ?? (hasFailed ? assigned : undefined));
  if (!about) return { lastUpdate };
  const isSuccess = run.result === "succeeded";
  return {
    lastUpdate: {
      generation: about.generation,
      reconcileRequest: about.reconcileRequest,
      name,
      type: run.operation,
      state: run.result,
      message: isSuccess ? summaryOf(run) : ((hasFailed ? current.message : undefined) ?? run.reason),
      lastAttemptedCommit: about.commit,
      lastSuccessfulCommit: isSuccess ? about.commit : lastUpdate?.lastSuccessfulCommit,
      permalink: run.permalink,
      lastResyncTime: toSecond(run.finishedAt ?? run.startedAt),
      failures: isSuccess ? 0 : (report.failures ?? 1),
    },
  };
}

function summaryOf({ operation, changes }: Run): string {
  const counts = Object.entries<number>({ ...changes }).filter(([, count]) => count > 0);
  const details = counts.map(([kind, count]) => `${count} ${kind}`).join(", ");
  return `The ${operation === "up" ? "update" : operation} succeeded${details && ` (${details})`}.`;
}
