import { release } from "../plan/release.ts";
import { renderIntent } from "../plan/render.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { nextStep, type Release } from "../rollout/waves.ts";
import { clusters, customers } from "../store/collections.ts";
import { currentGeneration } from "../store/fleet-changes.ts";
import { readReleases, slotField, stacks, writeStack } from "../store/stacks.ts";
import { Fenced, type Store } from "../store/store.ts";
import { readRevisions } from "../store/subjects.ts";
import { planBlocked, planChanges } from "./plan-set.ts";
import { SetJob } from "./set-job.ts";

const STACKS_PER_BATCH = 250;

/** All that the hub does for a set: plan what has changed, then release what may go. */
export async function advanceSet(store: Store, name: string): Promise<void> {
  try {
    // A newer change may withdraw what is about to be released, so it is planned first.
    for (let isOutdated = true; isOutdated;) {
      const job = await SetJob.takeOver(store, name);
      await planChanges(job);
      await planBlocked(job);
      if (!job.set) await finishDeletion(job);
      isOutdated = job.set !== undefined && (await releaseAll(job, job.set));
    }
  } catch (error) {
    if (!(error instanceof Fenced)) throw error;
  }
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
    const outcomes = await Promise.all(due.map((wave) => releaseBatch(job, set, wave)));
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
    const [customerRecords, clusterRecords, revisions] = await Promise.all([
      store.getMany(
        customers,
        found.flatMap(({ value }) => value.customer ?? []),
      ),
      store.getMany(clusters, [...new Set(found.flatMap(({ value }) => value.cluster ?? []))]),
      readRevisions(
        store,
        set,
        found.map(({ value }) => value.slots[lane]?.revision),
      ),
    ]);
    if ((await currentGeneration(store)) !== job.generation) return "outdated";

    for (const before of found) {
      const stack = before.value;
      const slot = stack.slots[lane];
      if (slot?.state !== "pending") continue;
      const customer = stack.customer === undefined ? undefined : customerRecords.get(stack.customer)?.value;
      const [cluster, revision] = [clusterRecords.get(stack.cluster ?? "")?.value, revisions.get(slot.revision)];
      if (!cluster || !revision || customer?.name !== stack.customer)
        throw new Error(`An input of ${stack.id} is missing.`);
      writeStack(
        transaction,
        before,
        release(stack, lane, slot, renderIntent(revision, { ...stack, customer, cluster })),
      );
    }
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
  const left = await job.store.find(stacks, "subject", { prefix: `${job.name}/` }, 1);
  if (left.length === 0) await job.dropProgress();
}
