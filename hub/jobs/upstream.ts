import { canonicalJson, own } from "../../lib/model/json.ts";
import { rememberRecent } from "../../lib/model/remember.ts";
import { concernOf, conditionOf, isPinnedOff, isUnsettled, queuedSlot } from "../plan/condition.ts";
import { upstreamId, type Output, type Upstream } from "../plan/dependencies.ts";
import { ownerOfId } from "../plan/ids.ts";
import type { Dependency } from "../plan/inputs.ts";
import type { Site } from "../plan/render.ts";
import { LANES, type Cause, type Stack } from "../plan/stack.ts";
import { hasGates } from "../rollout/policy.ts";
import { failedWave, releasesOf, type Situation } from "../rollout/standing.ts";
import { progress, sets } from "../store/collections.ts";
import { currentGeneration, isPlannedTo } from "../store/fleet-changes.ts";
import { readOutputs } from "../store/outputs.ts";
import { readSituationOf } from "../store/situation.ts";
import type { Store } from "../store/store.ts";
import { readByAnyName, readLiveStack, readLiveStacks } from "../store/subjects.ts";
import type { SetJob } from "./set-job.ts";

/** A set's job, or a plan, which only reads. */
export type Reader = Pick<SetJob, "store" | "blobs" | "sealer" | "generation">;

/** By set. A batch of stacks reads each once. */
export type SituationOf = (set: string) => Promise<Situation | undefined>;

export function situationReader(store: Store): SituationOf {
  const situations = new Map<string, ReturnType<SituationOf>>();
  return (set) => {
    const reading = situations.get(set) ?? readSituationOf(store, set);
    situations.set(set, reading);
    return reading;
  };
}

/** Those of the stacks with these ids that are at work or have their turn coming, so that whoever awaits them must go on waiting. */
export async function stillAwaited(store: Store, ids: string[], situationOf: SituationOf): Promise<Set<string>> {
  const awaited = new Set<string>();
  for (const found of await readLiveStacks(store, ids)) {
    const stack = found?.value;
    if (stack?.lifecycle !== "active" || concernOf(stack) === "stalled") continue;
    if (!(await isPaused(situationOf, stack)) && (await isUnderWay(situationOf, stack))) awaited.add(stack.id);
  }
  return awaited;
}

/** What the stack that a site depends on has for it, and whether it may be relied on now. */
export async function readUpstream(
  job: Reader,
  dependency: Dependency,
  site: Site,
  situationOf: SituationOf,
): Promise<Upstream> {
  const { store } = job;
  const set = await readByAnyName(store, sets, dependency.set);
  const id = upstreamId(set?.name ?? dependency.set, set?.spec.per ?? "cluster", site);
  if (!set) return { id, unmet: waiting(dependency.set, ", which has not been applied") };
  if (set.sourceError !== undefined && !set.revision)
    return { id, unmet: set.isSourcePending ? waiting(id) : stalled(id, hasStalled(set.sourceError)) };

  const { stack, awaited } = await readSettling(job, id, new Set(), situationOf);
  const outputs = dependency.config && stack?.report && (await sealedOutputs(job, stack));
  if (awaited !== undefined) return { id, outputs, unmet: awaited === id ? waitingDirectly(id) : waiting(awaited) };
  if (stack?.lifecycle !== "active") {
    const fault = `set ${set.name} does not select. Make the two sets' selectors agree.`;
    return { id, outputs, unmet: stalled(id, fault) };
  }
  const { phase, message = "" } = conditionOf(stack);
  if (concernOf(stack) === "stalled") return { id, outputs, unmet: stalled(id, hasStalled(message)) };
  const paused = (await isPaused(situationOf, stack))
    ? stalled(id, `waits for a change that a failure in set ${stack.set} has paused.`)
    : undefined;
  const rests = await restsBeforeRollout(situationOf, stack);
  if (phase !== "Ready" || (isUnsettled(stack) && !rests) || (dependency.config && !outputs))
    return { id, outputs, unmet: paused ?? waitingDirectly(id) };

  const { withinMs } = dependency;
  if (withinMs === undefined || (await store.now()).getTime() - Date.parse(stack.succeededAt ?? "") <= withinMs)
    return { id, outputs, unmet: rests ? { ...(paused ?? waiting(id)), holdsOnlyRollouts: true } : undefined };
  const unmet = waiting(id, " to run again, since its last success is too old");
  return { id, outputs, unmet, staleRun: stack.report?.lastRun?.id ?? "" };
}

interface Settling {
  stack?: Stack;
  /** The stack that may have a change coming which its record does not show yet: itself, or one that it depends on. */
  awaited?: string;
}

/** Each thing is read after whatever could cause a change to it. `chain` has the dependents that led here. */
async function readSettling(
  job: Reader,
  id: string,
  chain: ReadonlySet<string>,
  situationOf: SituationOf,
): Promise<Settling> {
  const { store } = job;
  const readAsOf = async (generation: number): Promise<Settling> => {
    const isPlanned = isPlannedTo((await store.get(progress, ownerOfId(id).set))?.value, generation);
    return { stack: (await readLiveStack(store, id))?.value, awaited: isPlanned ? undefined : id };
  };
  const first = await readAsOf(job.generation);
  const needs = first.stack?.released?.needs?.filter((needed) => !chain.has(needed)) ?? [];
  if (first.awaited !== undefined || needs.length === 0) return first;

  for (const needed of needs) {
    const { stack, awaited } = await readSettling(job, needed, new Set([...chain, id]), situationOf);
    if (stack && (awaited !== undefined || (await isUnderWay(situationOf, stack))))
      return { ...first, awaited: awaited ?? needed };
  }
  return readAsOf(await currentGeneration(store));
}

/** One that fails, or is paused, does not hold up the stacks that depend on it only through another. */
async function isUnderWay(situationOf: SituationOf, stack: Stack): Promise<boolean> {
  const { phase } = conditionOf(stack);
  return (
    phase === "Running" ||
    phase === "Waiting" ||
    (isUnsettled(stack) && !(await isPaused(situationOf, stack)) && !(await restsBeforeRollout(situationOf, stack)))
  );
}

/** Whether all that is coming to it is a revision that carries no change of inputs, and may be long in coming. */
async function restsBeforeRollout(situationOf: SituationOf, stack: Stack): Promise<boolean> {
  const { rollout: slot, inputs } = stack.slots;
  if (slot?.state !== "pending" || slot !== queuedSlot(stack) || isUnsettled({ ...stack, slots: { inputs } }))
    return false;
  const rollout = (await situationOf(stack.set))?.state.rollouts.find(({ id }) => id === slot.release);
  return slot.isLate ?? (rollout !== undefined && hasGates(rollout.policy));
}

async function isPaused(situationOf: SituationOf, stack: Stack): Promise<boolean> {
  const { set, slots } = stack;
  // A fix for a stack that has failed goes past a pause.
  const queued = LANES.filter((lane) => {
    const slot = slots[lane];
    return slot?.state === "pending" && !slot.hasFailed && !isPinnedOff(stack, slot);
  });
  const situation = queued.length > 0 ? await situationOf(set) : undefined;
  return (situation ? failedReleasesOf(situation) : []).some(
    ({ lane, id }) => queued.includes(lane) && slots[lane]?.release === id,
  );
}

/** It goes through the counts of every cluster, and a batch asks once for each stack. */
const failedReleasesOf = rememberRecent((situation: Situation) => releasesOf(situation).filter(failedWave));

async function sealedOutputs({ blobs, sealer }: Reader, stack: Stack): Promise<Record<string, Output> | undefined> {
  const found = await readOutputs(blobs, stack);
  if (!found) return undefined;
  const entries = Object.entries(found.revealed).map(([name, value]): [string, Output] => {
    if (canonicalJson(value) === canonicalJson(own(found.masked, name))) return [name, { plain: value }];
    return [name, { sealed: sealer.sealText(typeof value === "string" ? value : canonicalJson(value)) }];
  });
  return Object.fromEntries(entries);
}

function waiting(awaited: string, detail = ""): Cause {
  return { reason: "AwaitingDependency", message: `Waiting for ${awaited}${detail}.`, awaited };
}

function waitingDirectly(id: string): Cause {
  return { ...waiting(id), isDirect: true };
}

function stalled(id: string, fault: string): Cause {
  return { reason: "DependencyStalled", message: `It depends on ${id}, which ${fault}`, awaited: id };
}

function hasStalled(cause: string): string {
  return `has stalled: ${cause.split("\n")[0] ?? ""}`;
}
