import { howToHandOver } from "../../lib/model/adoption.ts";
import type { Binding } from "../../lib/model/intent.ts";
import { isSameJson } from "../../lib/model/json.ts";
import { isAwaitingItsAgent, settleSlots, withUnseenRelapse } from "../plan/slots.ts";
import { currentReport, type Stack } from "../plan/stack.ts";

/** The stack once its agent has made a report. Undefined when that confirms the end of it (invariant 2). */
export function withReport(
  before: Stack,
  incoming: NonNullable<Stack["report"]>,
  receivedAt: string,
): Stack | undefined {
  // An agent that has lost its disk knows no outputs, and the last known ones are still the best there are.
  const knowsNone = !before.isObserved && (incoming.outputs ?? incoming.outputsBlob) === undefined;
  const { outputs, outputsBlob, commit } = knowsNone ? (before.report ?? incoming) : incoming;
  const report = { ...incoming, outputs, outputsBlob, commit };
  const run = report.lastRun;
  const hasSucceeded =
    run?.result === "succeeded" &&
    (run.id !== before.report?.lastRun?.id || before.report.lastRun.result !== "succeeded");
  const isNews = before.lifecycle === "active" && !before.isObserved && !hasSameOutputs(before.report, report);
  const stack: Stack = {
    ...before,
    report,
    reportedAt: receivedAt,
    succeededAt: hasSucceeded ? receivedAt : before.succeededAt,
    hasNews: isNews || before.hasNews,
    deployed: before.deployed || report.deployed,
  };
  const isLeaving = stack.isObserved || stack.lifecycle === "deleting" || stack.lifecycle === "orphaned";
  if (isLeaving && currentReport(stack)?.phase === "Deleted") return undefined;
  const nowMs = Date.parse(receivedAt);
  // Time in its agent's queue is not held against a stack.
  const deadline = stack.deadline && isAwaitingItsAgent(before) ? { ...stack.deadline, fromMs: nowMs } : stack.deadline;
  const hasLapsed = (report.health?.lapses ?? 0) > (before.report?.health?.lapses ?? Infinity);
  const timed = { ...stack, deadline, bindingDenied: proposedBinding(stack) ? stack.bindingDenied : undefined };
  return settleSlots(hasLapsed ? withUnseenRelapse(timed, nowMs) : timed, nowMs);
}

export function hasSameOutputs(a: Stack["report"], b: Stack["report"]): boolean {
  return a?.outputsBlob === b?.outputsBlob && isSameJson(a?.outputs, b?.outputs);
}

/** The binding that the agent asks for, before the first run of the stack's current intent. */
export function proposedBinding(stack: Stack): Binding | undefined {
  const mayRun = !stack.isObserved && (stack.lifecycle === "active" || stack.lifecycle === "retired");
  const report = currentReport(stack);
  // An agent lets go of a binding that was withdrawn only once the run that it is queued behind has ended.
  const isLeftOver = report?.reason === "Queued" && !report.deployed;
  return mayRun && !stack.binding && !isLeftOver ? report?.binding : undefined;
}

/** Grants a proposed binding unless `owner` holds that state. One state has one owner. */
export function withBinding(stack: Stack, binding: Binding, owner: Stack | undefined): Stack {
  if (!owner) return { ...stack, binding, bindingDenied: undefined };
  const state = `Pulumi stack ${binding.stack} of project ${binding.project}`;
  return {
    ...stack,
    bindingDenied:
      owner.lifecycle === "deleting"
        ? { reason: "AwaitingPredecessor", message: `${state} belongs to ${owner.id}, which is still being destroyed.` }
        : { reason: "StateConflict", message: `${state} belongs to ${owner.id}. ${wayOut(stack, owner)}` },
  };
}

function wayOut({ released }: Stack, { id, isObserved }: Stack): string {
  return released?.intent.adopts
    ? howToHandOver(id, isObserved === true)
    : 'Give this one another "stack" or "backend".';
}
