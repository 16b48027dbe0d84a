import { driftPolicyIn } from "../../lib/model/drift.ts";
import { DEPENDENT_REQUEST, type Intent } from "../../lib/model/intent.ts";
import { objectId } from "../../lib/model/pulumi-objects.ts";
import { runSpecOf, type PinnedSource } from "../../lib/model/source.ts";
import { resyncPeriodMs } from "../../lib/model/template.ts";
import { isNewWork, Slot, type Wanted } from "./assignments.ts";
import { grantBinding, recordBinding } from "./bind.ts";
import type { Pass } from "./context.ts";
import { findSource, knownCommit } from "./find-source.ts";
import { pathOf, processing, REQUEST_ANNOTATION, specInvalid, versionOf } from "./objects.ts";
import type { Obstacle, StackObject } from "./objects.ts";
import { cycleOf, unmetPrerequisites, type Neighbours } from "./prerequisites.ts";
import { readSpec, type ValidSpec } from "./spec.ts";

/** Gives the scheduler what a living Stack asks for, or says why it cannot. */
export async function update(pass: Pass): Promise<Obstacle | undefined> {
  const { slot, secret } = pass;
  if (slot.held?.goal === "orphan" && !(await slot.letGo())) return processing("Waiting for a run to end.");
  const planned = await plan(pass);
  if (!planned.wanted) await slot.pause();
  // Before each run, so that a Secret which was deleted by mistake comes back.
  else if (slot.held && isNewWork(planned.wanted, slot.held)) secret.refresh();

  const bound = await recordBinding(pass);
  if (!planned.wanted) return planned.obstacle;
  // A binding that no run has used is given up if the spec has left it, or if another stack got to its state first.
  const { reason } = slot.currentReport ?? {};
  if (!bound?.isUsed && (reason === "BindingChanged" || (reason === "StateConflict" && bound))) {
    await slot.letGo();
    await secret.release();
    return update(pass);
  }
  await slot.assign({ ...planned.wanted, ...(await grantBinding(pass, bound)) });
  return planned.obstacle;
}

export function intentOf({ metadata }: StackObject, { spec, source }: ValidSpec, pinned: PinnedSource): Intent {
  const runSpec = runSpecOf(spec, source);
  if (spec.prerequisites?.length) delete runSpec.continueResyncOnCommitMatch;
  return { namespace: metadata.namespace, pulumiStack: spec.stack, source: pinned, spec: runSpec };
}

async function plan(pass: Pass): Promise<{ wanted?: Wanted; obstacle?: Obstacle }> {
  const { stack, slot, poller, wait } = pass;
  const { uid } = stack.metadata;
  const waitingSinceMs = wait.sinceMs ?? Date.now();
  wait.sinceMs = undefined;
  const valid = readSpec(stack);
  if (typeof valid === "string") {
    poller.unfollow(uid);
    return { obstacle: specInvalid(valid) };
  }
  const others = neighboursOf(pass);
  const cycle = cycleOf(stack, others.named);
  if (cycle) return { obstacle: specInvalid(`The prerequisites form a cycle: ${cycle.join(" -> ")}. Remove one.`) };
  const { version, obstacle } = findSource(pass, valid);
  if (!version) return { obstacle };

  const { pinned, ...source } = version;
  const origin = {
    ...versionOf(stack),
    ...source,
    resyncAfter: dueResync(pass, valid) ?? slot.held?.origin?.resyncAfter,
  };
  const intent = intentOf(stack, valid, pinned);
  const { drift } = driftPolicyIn(stack.metadata.annotations);
  const wanted: Wanted = { uid, id: objectId(stack.metadata), goal: "up", intent, origin, deployed: false, drift };
  const unmet = isNewWork(wanted, slot.held) ? unmetPrerequisites(valid.spec, others, waitingSinceMs) : [];
  if (unmet.length === 0) return { wanted, obstacle };
  if (unmet.every(({ isUnderWay }) => isUnderWay)) wait.sinceMs = waitingSinceMs;
  for (const { tooOld } of unmet) if (tooOld) await requestRun(pass, tooOld);
  const message = unmet.map((one) => one.message).join(" ");
  return { obstacle: { type: "Reconciling", reason: "PrerequisiteNotSatisfied", message } };
}

/** The scheduler knows no prerequisites, so a Stack that has some is resynced from here. Gives the last run's id. */
function dueResync({ stack, slot, wakeAfter }: Pass, { spec }: ValidSpec): string | undefined {
  const report = slot.currentReport;
  const { id, finishedAt } = report?.lastRun ?? {};
  if (!spec.prerequisites?.length || !spec.continueResyncOnCommitMatch) return undefined;
  if (report?.phase !== "Ready" || finishedAt === undefined) return undefined;
  const leftMs = Date.parse(finishedAt) + resyncPeriodMs(spec.resyncFrequencySeconds) - Date.now();
  if (leftMs <= 0) return id;
  wakeAfter(stack.metadata.uid, leftMs);
  return undefined;
}

function neighboursOf(pass: Pass): Neighbours {
  return {
    named: (name) => pass.stacks.named(pass.stack.metadata.namespace, name),
    commitOf: (other) => knownCommit(pass, other),
    readySinceMs(other) {
      const report = new Slot(pass.scheduler, other.metadata.uid).currentReport;
      const finishedAt = report?.phase === "Ready" ? report.lastRun?.finishedAt : undefined;
      return finishedAt === undefined ? undefined : Date.parse(finishedAt);
    },
  };
}

/** The value is the same whoever asks, so that many dependents cause one run. */
async function requestRun({ kube, signal }: Pass, other: StackObject): Promise<void> {
  const annotations = { [REQUEST_ANNOTATION]: DEPENDENT_REQUEST + (other.status?.lastUpdate?.name ?? "") };
  const body = { metadata: { resourceVersion: other.metadata.resourceVersion, annotations } };
  await kube.request("PATCH", pathOf(other), { body, signal });
}
