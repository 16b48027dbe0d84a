import { resourcePath } from "../../lib/kube/client.ts";
import type { KubeObject } from "../../lib/kube/mirror.ts";
import { AGENT_VOLUME, type Binding } from "../../lib/model/intent.ts";
import { objectId } from "../../lib/model/pulumi-objects.ts";
import { destroyRunsProgram } from "../run/flags.ts";
import type { Wanted } from "./assignments.ts";
import { restorePassphrase } from "./bind.ts";
import type { Pass } from "./context.ts";
import { findSource, type FoundSource, type Version } from "./find-source.ts";
import { isAbout, processing, specInvalid, versionOf, type Obstacle, type StackObject } from "./objects.ts";
import { dependentsOf } from "./prerequisites.ts";
import { emptyProject } from "./programs.ts";
import { isDestroyedOnDelete, readSpec, type ValidSpec } from "./spec.ts";
import { obstacleIn } from "./status.ts";
import { intentOf } from "./update.ts";

const EMPTY_PROJECT = "empty project";
const WAY_OUT = "To let the Stack go and leave its resources, set destroyOnFinalize to false.";

/** Works towards the end of a Stack that is being deleted. Undefined once its finalizer may go. */
export async function finalize(pass: Pass): Promise<Obstacle | undefined> {
  const { stack, slot, secret } = pass;
  const waiting = processing("Waiting for a run to end.");
  if (!isDestroyedOnDelete(stack)) return (await slot.letGo()) ? undefined : waiting;
  if (slot.held?.goal === "destroy" && slot.currentReport?.phase === "Deleted") return undefined;

  const bound = await secret.read();
  const isUsed = bound?.isUsed === true || slot.report?.lastRun !== undefined;
  // Only another controller has run it. No binding is proven then, so each edit of the spec gets a new look.
  const isInherited = !isUsed && hasHadUpdate(stack);
  const startsAfresh = slot.held?.goal === "orphan" || (isInherited && !isAbout(stack, slot.held?.origin));
  if (startsAfresh && !(await slot.letGo())) return waiting;
  if (!slot.held && !bound && !isInherited) return undefined;

  const planned = planDestroy(pass, isInherited);
  if ("reason" in planned) {
    await slot.pause();
    return planned.type === "Stalled" ? withWayOut(planned) : planned;
  }
  const binding = slot.held?.binding ?? (isInherited ? undefined : bound?.binding) ?? slot.report?.binding;
  const deployed = isInherited || bound?.deployed === true;
  if (isInherited && (!binding || isBlindGuess(pass, binding))) {
    // With no binding, this only finds out where the state is.
    await slot.assign({ ...planned, goal: "up", deployed });
  } else {
    if (binding) await restorePassphrase(pass, binding);
    await slot.assign({ ...planned, binding, deployed });
  }
  if (slot.currentReport?.phase === "Deleted") return undefined;
  return explainFailure(pass, obstacleIn(slot.currentReport) ?? waiting);
}

/** The binding whose passphrase is of no more use, since its state is gone or empty beside the agent's own copy. */
export function spentBinding({ slot: { held, report } }: Pass): Binding | undefined {
  if (held?.goal !== "destroy" || report?.lastRun?.operation !== "destroy") return undefined;
  return held.binding?.backend === AGENT_VOLUME || held.intent.spec.updateTemplate?.spec?.remove
    ? held.binding
    : undefined;
}

function planDestroy(pass: Pass, isInherited: boolean): Wanted | Obstacle {
  const { stack, slot, stacks } = pass;
  const { uid, namespace } = stack.metadata;
  const { held } = slot;
  const dependents = dependentsOf(stack, stacks.in(namespace), (name) => stacks.named(namespace, name));
  if (dependents.length > 0 && held?.goal !== "destroy") {
    const message = `Still a prerequisite of ${dependents.join(", ")}. Delete those, or take it off their lists.`;
    return { type: "Reconciling", reason: "PrerequisiteNotSatisfied", message };
  }
  const wanted = { uid, id: objectId(stack.metadata), goal: "destroy", deployed: false } as const;
  const valid = readSpec(stack);
  if (typeof valid === "string") {
    return held
      ? { ...wanted, intent: held.intent, origin: { ...held.origin, ...versionOf(stack) } }
      : specInvalid(valid);
  }
  const { version, obstacle } = sourceFor(pass, valid, isInherited);
  if (!version) return obstacle;
  const { pinned, ...source } = version;
  return { ...wanted, intent: intentOf(stack, valid, pinned), origin: { ...versionOf(stack), ...source } };
}

/** Unless it runs the program, a destroy needs no source, and any stands in. */
function sourceFor(pass: Pass, valid: ValidSpec, isInherited: boolean): FoundSource {
  const { held, report } = pass.slot;
  const last = held && { pinned: held.intent.source, source: held.origin?.source, commit: held.origin?.commit };
  const runsProgram = destroyRunsProgram(valid.spec);
  const isSeeking = isInherited && held?.goal !== "destroy";
  if (!runsProgram && !isSeeking) {
    pass.poller.unfollow(pass.stack.metadata.uid);
    return { version: last ?? standIn(pass.stack) };
  }
  const mayGuess =
    !held || (last?.source === EMPTY_PROJECT && !(report?.binding && isBlindGuess(pass, report.binding)));
  if (!runsProgram && mayGuess && pass.stack.status?.projectInfo?.name) return { version: standIn(pass.stack) };
  const found = findSource(pass, valid);
  return !found.version && last && last.source !== EMPTY_PROJECT ? { version: last } : found;
}

function standIn({ status }: StackObject): Version {
  const { digest } = emptyProject(status?.projectInfo?.name ?? "");
  return {
    pinned: { kind: "program", digest },
    source: EMPTY_PROJECT,
    commit: status?.lastUpdate?.lastAttemptedCommit,
  };
}

/** The spec names no backend, so the real project has to be asked, which may. */
function isBlindGuess({ slot: { held } }: Pass, binding: Binding): boolean {
  return held?.origin?.source === EMPTY_PROJECT && binding.backend === AGENT_VOLUME;
}

function hasHadUpdate({ status: { currentUpdate, lastUpdate } = {} }: StackObject): boolean {
  const isDestroyed = lastUpdate?.type === "destroy" && lastUpdate.state === "succeeded";
  return (currentUpdate ?? lastUpdate) !== undefined && !isDestroyed;
}

/** A namespace that is being deleted takes the Stack's Secrets with it, and lets no new ones be made. */
async function explainFailure({ kube, stack, slot, signal }: Pass, obstacle: Obstacle): Promise<Obstacle> {
  const { phase, reason } = slot.currentReport ?? {};
  if (phase === "Stalled") return withWayOut(obstacle);
  if (reason !== "ReferenceUnavailable") return obstacle;
  const { namespace } = stack.metadata;
  const path = resourcePath("v1", "namespaces", undefined, namespace);
  const found = await kube.getIfPresent<KubeObject>(path, signal).catch(() => undefined);
  if (!found?.metadata.deletionTimestamp) return obstacle;
  const message = `Namespace ${namespace} is being deleted, and lacks what the destroy needs. ${obstacle.message}`;
  return withWayOut({ type: "Stalled", reason: "NamespaceTerminating", message });
}

function withWayOut(obstacle: Obstacle): Obstacle {
  return { ...obstacle, message: `${obstacle.message}\n${WAY_OUT}` };
}
