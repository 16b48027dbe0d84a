import { objectUids, Slot, type OperatedStacks } from "./assignments.ts";
import type { ClusterView } from "./cluster-view.ts";
import { hasFinalizer, isAbout, updateName, type StackObject } from "./objects.ts";

/**
 * Makes the assignments on disk safe to run. While this agent was away or not the leader, their Stacks may have been
 * changed, run by another, or deleted: an old update would roll a Stack back, and an old destroy could hit a successor.
 */
export async function vetAssignments(scheduler: OperatedStacks, stacks: ClusterView<StackObject>): Promise<void> {
  for (const uid of objectUids(scheduler)) {
    const slot = new Slot(scheduler, uid);
    const stack = stacks.withUid(uid);
    if (stack && (await wasRunByAnother(scheduler, stack))) await slot.letGo();
    else if (!stack || !hasFinalizer(stack) || !isAbout(stack, slot.held?.origin)) await slot.pause();
  }
}

/** For an agent that no longer serves Stacks. Their resources stay, and their Secrets let any agent go on. */
export async function abandonStacks(scheduler: OperatedStacks): Promise<void> {
  for (const uid of objectUids(scheduler)) await new Slot(scheduler, uid).letGo();
}

async function wasRunByAnother(scheduler: OperatedStacks, stack: StackObject): Promise<boolean> {
  const { uid } = stack.metadata;
  const name = stack.status?.currentUpdate?.name ?? stack.status?.lastUpdate?.name;
  const lastRun = scheduler.report(uid)?.lastRun;
  if (name === undefined || (lastRun && updateName(stack, lastRun) === name)) return false;
  return !(await scheduler.history(uid)).some((run) => updateName(stack, run) === name);
}
