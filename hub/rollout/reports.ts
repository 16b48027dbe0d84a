import type { Binding } from "../../lib/model/intent.ts";
import { closeReadySlots } from "../plan/release.ts";
import { currentReport, type Stack } from "../plan/stack.ts";

/** The stack once its agent has made a report. Undefined when that confirms the end of it (invariant 2). */
export function withReport(before: Stack, report: NonNullable<Stack["report"]>, receivedAt: string): Stack | undefined {
  const stack = { ...before, report, reportedAt: receivedAt, deployed: before.deployed || report.deployed };
  const isLeaving = stack.lifecycle === "deleting" || stack.lifecycle === "orphaned";
  if (isLeaving && currentReport(stack)?.phase === "Deleted") return undefined;
  return closeReadySlots(proposedBinding(stack) ? stack : { ...stack, bindingDenied: undefined });
}

/** The binding that the agent asks for, before the first run of the stack's current intent. */
export function proposedBinding(stack: Stack): Binding | undefined {
  const mayRun = stack.lifecycle === "active" || stack.lifecycle === "retired";
  return mayRun && !stack.binding ? currentReport(stack)?.binding : undefined;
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
        : {
            reason: "StateConflict",
            message: `${state} belongs to ${owner.id}. Give this one another "stack" or "backend".`,
          },
  };
}
