// What one stack means for another. Their progress is no change to the planner's inputs, so each run of a set's job
// looks at these again.
import { DEPENDENT_REQUEST } from "../../lib/model/intent.ts";
import { isSameJson } from "../../lib/model/json.ts";
import { requestRun } from "../plan/release.ts";
import { awaitingDependent, LANES, passOnRemoval, subjectOf, withCurrentSecrets, type Stack } from "../plan/stack.ts";
import { hasSameOutputs } from "../rollout/reports.ts";
import { replanSubjects } from "../store/fleet-changes.ts";
import { stacks } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import { readDependents, readLiveStack, readRevisions, readSites } from "../store/subjects.ts";
import { grantBindings } from "../sync/bindings.ts";
import { planSubjects } from "./plan-set.ts";
import { withRenderInputs } from "./render-inputs.ts";
import type { SetJob } from "./set-job.ts";
import { situationReader, stillAwaited } from "./upstream.ts";

const NEWS_PER_BATCH = 250;

/** Lets go on the stacks that were waiting for a predecessor, a dependency, a dependent or a state's owner. */
export async function unblock(job: SetJob): Promise<void> {
  const { store, name, generation } = job;
  const situationOf = situationReader(store);
  for await (const page of store.pages(stacks, "blocked", { is: name })) {
    const blocked = page.map(({ value }) => value);
    const uidsOf = (test: (stack: Stack) => unknown): string[] => blocked.filter(test).map(({ uid }) => uid);
    await job.updateStacks(
      uidsOf(({ lifecycle }) => lifecycle === "deleting"),
      (found) => Promise.all(found.map((stack) => reconsiderDestroy(job, stack))),
    );
    await job.updateStacks(
      uidsOf(({ bindingDenied }) => bindingDenied),
      async (found) => grantBindings(store, found, (await store.now()).getTime()),
    );
    // In a chained rollout most wait through many runs of this job, and planning costs far more than this look.
    const active = blocked.filter(({ lifecycle }) => lifecycle === "active");
    const awaited = await stillAwaited(
      store,
      active.flatMap((stack) => soleAwaited(stack) ?? []),
      situationOf,
    );
    const planned = active.filter((stack) => !awaited.has(soleAwaited(stack) ?? ""));
    await planSubjects(job, new Map(planned.map((stack) => [subjectOf(stack), generation])), new Map());
  }
}

/** The id of the stack that it waits for, if nothing else holds it. Its other dependencies are looked at after that one. */
function soleAwaited({ obstacle, bindingDenied, slots }: Stack): string | undefined {
  const [first, ...others] = LANES.flatMap((lane) => slots[lane]?.refusal ?? []);
  const isPlain = first?.isDirect && !obstacle && !bindingDenied;
  return isPlain && others.every((cause) => isSameJson(cause, first)) ? first.awaited : undefined;
}

async function reconsiderDestroy(job: SetJob, stack: Stack): Promise<Stack> {
  if (stack.lifecycle !== "deleting" || !stack.obstacle) return stack;
  const dependent = await awaitedDependent(job.store, stack);
  if (dependent) return awaitingDependent(stack, dependent.id);
  return withRenderInputs(job, ({ secret }) => withCurrentSecrets(passOnRemoval(stack), secret));
}

/** Stacks on different revisions can need each other. Of two such, the first by id goes first. */
async function awaitedDependent(store: Store, stack: Stack): Promise<Stack | undefined> {
  for await (const page of store.pages(stacks, "needs", { is: stack.id }, 1)) {
    for (const { value: dependent } of page) {
      if (dependent.id < stack.id || !(await isNeededBy(store, dependent, stack))) return dependent;
    }
  }
  return undefined;
}

/** Directly, or through other stacks. */
async function isNeededBy(store: Store, needed: Stack, user: Stack): Promise<boolean> {
  const ids = new Set([needed.id]);
  for (const id of ids) {
    if (user.needs?.includes(id)) return true;
    if (user.needs) for (const { value } of await store.find(stacks, "needs", { is: id })) ids.add(value.id);
  }
  return false;
}

/** Has a prerequisite run again where a stack waits only because its last success is too old. */
export async function refreshPrerequisites(job: SetJob): Promise<void> {
  const { store, name, set } = job;
  if (!set?.spec.dependsOn?.some(({ withinMs }) => withinMs !== undefined)) return;
  const waiting = (await store.find(stacks, "blocked", { is: name })).flatMap(({ value: stack }) => {
    const slot = LANES.map((lane) => stack.slots[lane]).find((each) => each?.refusal?.reason === "AwaitingDependency");
    return slot ? { stack, number: slot.revision } : [];
  });
  const [siteOf, revisions] = await Promise.all([
    readSites(
      store,
      waiting.map(({ stack }) => stack),
    ),
    readRevisions(
      store,
      set,
      waiting.map(({ number }) => number),
    ),
  ]);
  const upstreams = await withRenderInputs(job, (inputs) =>
    waiting.flatMap(({ stack, number }) =>
      (revisions.get(number)?.spec.dependsOn ?? []).map((dependency) => inputs.upstream(dependency, siteOf(stack))),
    ),
  );
  for (const [id, staleRun] of new Map(upstreams.map((upstream) => [upstream.id, upstream.staleRun]))) {
    const upstream = staleRun === undefined ? undefined : await readLiveStack(store, id);
    // The request names the run that is too old, so that many dependents cause one run.
    if (upstream)
      await job.updateStacks([upstream.key], (found) =>
        found.map((stack) => requestRun(stack, DEPENDENT_REQUEST + (staleRun ?? ""))),
      );
  }
}

/** Has the dependents of stacks whose outputs have changed planned again. Returns whether there may be any. */
export async function announceOutputs(job: SetJob): Promise<boolean> {
  const { store, name } = job;
  let hasAnnounced = false;
  for await (const page of store.pages(stacks, "news", { is: name }, NEWS_PER_BATCH)) {
    // A dependent may be on a revision that has the dependency, of a set that has dropped it.
    const changed = new Map(page.map(({ key, value }) => [key, value]));
    const [dependents, users] = await Promise.all([
      readDependents(store, job.set ?? { name }),
      store.findEach(
        stacks,
        "needs",
        page.map(({ value }) => ({ range: { is: value.id }, limit: 1 })),
      ),
    ]);
    if (dependents.length + users.flat().length > 0) {
      hasAnnounced = true;
      await job.saveProgress({ ...job.progress, announcedIn: await replanSubjects(store, [...changed.values()]) });
    }
    await job.updateStacks([...changed.keys()], (found) =>
      found.map((stack) =>
        hasSameOutputs(stack.report, changed.get(stack.uid)?.report) ? { ...stack, hasNews: undefined } : stack,
      ),
    );
  }
  return hasAnnounced;
}
