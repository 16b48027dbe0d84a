import type { Hub } from "../hub.ts";
import { release } from "../plan/release.ts";
import { renderIntent } from "../plan/render.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { nextStep, type Release } from "../rollout/waves.ts";
import { currentGeneration } from "../store/fleet-changes.ts";
import { readReleases, slotField, stacks, writeStack } from "../store/stacks.ts";
import { Fenced } from "../store/store.ts";
import { readDependents, readRevisions, readSites } from "../store/subjects.ts";
import { announceOutputs, refreshPrerequisites, unblock } from "./between-stacks.ts";
import { planChanges } from "./plan-set.ts";
import { withRenderInputs } from "./render-inputs.ts";
import { SetJob } from "./set-job.ts";

const STACKS_PER_BATCH = 250;

/** All that the hub does for a set: plan what has changed, then release what may go. */
export async function advanceSet(hub: Hub, name: string): Promise<void> {
  let set: SetRecord | undefined;
  try {
    // A newer change may withdraw what is about to be released, so it is planned first.
    for (let isOutdated = true; isOutdated;) {
      const job = await SetJob.takeOver(hub, name);
      set = job.set;
      await planChanges(job);
      await unblock(job);
      if (await announceOutputs(job)) await hub.wakeAllSets();
      if (!job.set) await finishDeletion(job);
      isOutdated = job.set !== undefined && (await releaseAll(job, job.set));
      if (!isOutdated) await refreshPrerequisites(job);
    }
  } catch (error) {
    if (!(error instanceof Fenced)) throw error;
  }
  for (const dependent of await readDependents(hub.store, set ?? { name })) await hub.wakeSet(dependent);
}

/** Returns true if it stopped because the inputs have changed. */
async function releaseAll(job: SetJob, set: SetRecord): Promise<boolean> {
  for (;;) {
    const releases = await readReleases(job.store, job.name);
    const due = releases.flatMap((candidate) => {
      const step = nextStep(candidate);
      return step.kind === "release" ? { ...candidate, wave: step.wave.name } : [];
    });
    if (due.length === 0) {
      await finishRollout(job, releases);
      return false;
    }
    // A rollout's turn carries the latest inputs too, so by going first it can save a run.
    const first = due.filter(({ lane }) => lane === "rollout");
    const outcomes = await Promise.all((first.length > 0 ? first : due).map((wave) => releaseBatch(job, set, wave)));
    if (outcomes.includes("outdated")) return true;
  }
}

function releaseBatch(
  job: SetJob,
  set: SetRecord,
  { lane, id, wave }: Release & { wave: string },
): Promise<"released" | "outdated"> {
  const { store } = job;
  return job.transact(async (transaction) => {
    const found = await store.find(
      stacks,
      "slot",
      { is: `${set.name}/${slotField(lane, id, wave, "pending")}` },
      STACKS_PER_BATCH,
    );
    const due = found.flatMap((before) => {
      const slot = before.value.slots[lane];
      return slot?.state === "pending" ? { before, slot } : [];
    });
    const [siteOf, revisions] = await Promise.all([
      readSites(
        store,
        due.map(({ before }) => before.value),
      ),
      readRevisions(
        store,
        set,
        due.map(({ slot }) => slot.revision),
      ),
    ]);
    if ((await currentGeneration(store)) !== job.generation) return "outdated";

    const released = await withRenderInputs(job, (inputs) =>
      due.map(({ before, slot }) => {
        const revision = revisions.get(slot.revision);
        if (!revision) throw new Error(`Revision ${slot.revision} of set ${set.name} is missing.`);
        return {
          before,
          after: release(before.value, lane, slot, renderIntent(revision, siteOf(before.value), inputs)),
        };
      }),
    );
    for (const { before, after } of released) writeStack(transaction, before, after);
    return "released";
  });
}

async function finishRollout(job: SetJob, releases: Release[]): Promise<void> {
  const { rollout } = job.progress;
  if (!rollout || rollout.finishedAt) return;
  const slots = releases.find(({ lane, id }) => lane === "rollout" && id === rollout.release);
  if (slots && nextStep(slots).kind !== "finished") return;
  const finishedAt = (await job.store.now()).toISOString();
  await job.saveProgress({ ...job.progress, rollout: { ...rollout, finishedAt }, completedRevision: rollout.revision });
}

async function finishDeletion(job: SetJob): Promise<void> {
  const left = await job.store.find(stacks, "subject", { prefix: `${job.name}/` }, 2);
  // A Stack object in a cluster may have the name of one that was applied here.
  if (left.every(({ value }) => value.isObserved)) await job.dropProgress();
}
