import type { Binding } from "../../lib/model/intent.ts";
import type { Report } from "../../lib/model/report.ts";
import { repairWaitMs } from "../drift/memory.ts";
import { behindRival } from "./advice.ts";
import { resyncWaitMs } from "./applied.ts";
import type { Failure, StackRecord } from "./record.ts";

export type Status = Pick<Report, "phase" | "reason" | "message">;

/** A resync is an `up` of what has been applied already. A repair of drift is one too. */
export type Work = { kind: "propose" } | { kind: "up" | "resync" | "destroy"; binding: Binding };

export type Decision =
  | { action: "end" }
  /** Nothing to do until the assignment changes, `forMs` have passed or, if `blocked`, another stack changes. */
  | { action: "rest"; status: Status; blocked?: true; forMs?: number }
  | { action: "work"; work: Work };

/** The binding that the stack has, was granted or asks for. */
export function wantedBinding({ binding, assignment, proposal }: StackRecord): Binding | undefined {
  return binding ?? assignment.binding ?? proposal?.binding;
}

/** What a stack that has no attempt under way needs next. `rival` holds its id or its wanted binding's state. */
export function decide(record: StackRecord, rival: StackRecord | undefined, nowMs: number): Decision {
  const { assignment, history, failure, applied } = record;
  const { goal } = assignment;
  const granted = record.binding ?? assignment.binding;

  if (goal === "orphan" || record.ended === "destroy") return { action: "end" };
  const hasLeftSomething = assignment.intent.spec.preview ? record.lastRun : history.touched || history.deployed;
  if (goal === "destroy" && !hasLeftSomething) return { action: "end" };
  if (rival) return { action: "rest", status: behindRival(assignment, rival.assignment), blocked: true };
  if (failure && failure.retryAfterMs === undefined) return { action: "rest", status: statusOf(failure) };

  if (goal === "destroy") {
    if (granted) return { action: "work", work: { kind: "destroy", binding: granted } };
    const message = "The stack was deployed, but there is no record of where its state is.";
    return { action: "rest", status: { phase: "Stalled", reason: "StateMissing", message } };
  }
  if (!granted || !assignment.binding) {
    if (!record.proposal) return { action: "work", work: { kind: "propose" } };
    const message = "Waiting for the hub to record where the stack's state will be.";
    return { action: "rest", status: { phase: "Waiting", reason: "AwaitingHub", message } };
  }
  if (failure || applied?.digest !== assignment.digest || applied.request !== assignment.request) {
    return { action: "work", work: { kind: "up", binding: granted } };
  }
  const waits = [resyncWaitMs(record, nowMs), repairWaitMs(record, nowMs)].filter((ms) => ms !== undefined);
  const forMs = waits.length > 0 ? Math.min(...waits) : undefined;
  if (forMs === 0) return { action: "work", work: { kind: "resync", binding: granted } };
  return { action: "rest", status: { phase: "Ready" }, forMs };
}

export function statusOf({ stalled, reason, message }: Failure): Status {
  return { phase: stalled ? "Stalled" : "Retrying", reason, message };
}
