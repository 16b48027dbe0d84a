import { randomBytes } from "node:crypto";
import { digestOf } from "../../lib/model/json.ts";
import { Placer } from "../plan/place.ts";
import { planSubject } from "../plan/plan-subject.ts";
import { subjectOf } from "../plan/stack.ts";
import { changes, placements, sortable, type Change } from "../store/collections.ts";
import { readReleases, stacks, writeStack } from "../store/stacks.ts";
import { pagesOf } from "../store/store.ts";
import {
  candidateSubjects,
  readClusterLoads,
  readOrphanNames,
  readRevisions,
  readSubjects,
} from "../store/subjects.ts";
import { withRenderInputs } from "./render-inputs.ts";
import type { SetJob } from "./set-job.ts";

const SUBJECTS_PER_BATCH = 100;

/**
 * Brings a set's stacks in line with the changes since it was last planned. Planning a subject twice changes nothing,
 * so a run that dies is simply repeated.
 */
export async function planChanges(job: SetJob): Promise<void> {
  const { store, name, generation } = job;
  if (job.progress.planned >= generation) return;
  const found = await store.find(changes, "generation", { from: sortable(job.progress.planned + 1) });
  const log = new Map(found.map(({ key, value }) => [key, value]));

  await startRolloutIfDue(job);
  const { rollout } = job.progress;
  const isStarting = rollout !== undefined && rollout.waves === undefined;
  await planSubjects(job, await affectedSubjects(job, log, isStarting), log);

  if (!isStarting) return job.saveProgress({ ...job.progress, planned: generation });
  const release = (await readReleases(store, name)).find(
    ({ lane, id }) => lane === "rollout" && id === rollout.release,
  );
  const waves = release?.waves.map((wave) => wave.name) ?? [];
  await job.saveProgress({ ...job.progress, planned: generation, rollout: { ...rollout, waves } });
}

async function startRolloutIfDue(job: SetJob): Promise<void> {
  const { set, progress } = job;
  // A set that has been deleted, or created again, inherits nothing.
  const kept = progress.setBorn === set?.born ? progress : { planned: progress.planned, setBorn: set?.born };
  if (!set?.revision || kept.rollout?.revision === set.revision.number) {
    if (kept !== progress) await job.saveProgress(kept);
    return;
  }
  const release = Math.max(job.generation, set.revision.generation);
  const startedAt = (await job.store.now()).toISOString();
  await job.saveProgress({ ...kept, rollout: { release, revision: set.revision.number, startedAt } });
}

/** The subjects to plan, each with the generation of the change that is the reason. */
async function affectedSubjects(
  job: SetJob,
  log: Map<string, Change>,
  isStarting: boolean,
): Promise<Map<string, number>> {
  const { store, name, set } = job;
  const subjects = new Map<string, number>();
  if (isStarting || log.has(`set/${name}`)) {
    for (const subject of set ? await candidateSubjects(store, set) : []) subjects.set(subject, job.generation);
    for await (const entries of store.scan(stacks, "subject", { prefix: `${name}/` })) {
      for (const { value } of entries) subjects.set(value.slice(name.length + 1), job.generation);
    }
  }
  const changed = Map.groupBy(log.values(), ({ kind }) => kind);
  for (const secret of changed.get("secret") ?? []) {
    for await (const entries of store.pages(stacks, "secrets", { is: `${secret.name}/${name}` })) {
      for (const { value } of entries) subjects.set(subjectOf(value), secret.generation);
    }
  }
  if (!set) return subjects;
  for (const cluster of changed.get("cluster") ?? []) {
    if (set.spec.per === "cluster") subjects.set(cluster.name, cluster.generation);
  }
  // A cluster matters to the stacks that are on it, and to those that have none.
  const places = (changed.get("cluster") ?? []).map((cluster) => [cluster.name, cluster.generation] as const);
  if (places.length > 0) places.push(["", job.generation]);
  for (const [cluster, generation] of places) {
    for await (const entries of store.pages(stacks, "cluster", { is: `${cluster}/${name}` })) {
      for (const { value } of entries) subjects.set(subjectOf(value), generation);
    }
  }
  for (const customer of changed.get("customer") ?? []) {
    if (set.spec.per !== "cluster") subjects.set(customer.name, customer.generation);
  }
  return subjects;
}

/** `subjects` has, for each, the generation of the change that is the reason to plan it. */
export async function planSubjects(
  job: SetJob,
  subjects: Map<string, number>,
  log: Map<string, Change>,
): Promise<void> {
  const { store, name, set, progress, generation } = job;
  for (const names of pagesOf([...subjects.keys()], SUBJECTS_PER_BATCH)) {
    await job.transact(async (transaction) => {
      const [clusterLoads, stored] = await Promise.all([readClusterLoads(store), readSubjects(store, name, names)]);
      const inUse = stored
        .flatMap((subject) => subject.stacks)
        .flatMap(({ value }) => [value.released, ...Object.values(value.slots)]);
      const numbers = [set?.revision?.number, progress.completedRevision, ...inUse.map((user) => user?.revision)];
      const revisions = set ? await readRevisions(store, set, numbers) : new Map<never, never>();
      const orphanNames = set && (await readOrphanNames(store, set, stored));
      const setDeletion = log.get(`set/${name}`)?.deletion;
      const plans = await withRenderInputs(job, (inputs) => {
        const context = {
          ...progress,
          generation,
          set,
          setDeletion,
          revisions,
          placer: new Placer(...clusterLoads),
          inputs,
          newUid,
        };
        return stored.map((subject) => ({
          subject,
          plan: planSubject(context, {
            ...subject,
            orphanNames,
            customerDeletion: log.get(`customer/${subject.name}`)?.deletion,
            changedIn: subjects.get(subject.name) ?? generation,
            placement: subject.placement?.value ?? {},
            stacks: subject.stacks.map(({ value }) => value),
          }),
        }));
      });

      const halt = plans.find(({ plan }) => plan.halt)?.plan.halt;
      const { rollout } = job.progress;
      // Before the stack loses its slot, so that a crash between the two cannot lift the pause.
      if (halt && rollout?.waves && !rollout.halt)
        await job.saveProgress({ ...job.progress, rollout: { ...rollout, halt } });

      for (const { subject, plan } of plans) {
        const planned = new Map(plan.stacks.map((stack) => [stack.uid, stack]));
        const known = new Map(subject.stacks.map((before) => [before.key, before]));
        for (const uid of new Set([...known.keys(), ...planned.keys()]))
          writeStack(transaction, known.get(uid), planned.get(uid));
        if (digestOf(plan.placement) !== digestOf(subject.placement?.value ?? {})) {
          transaction.write(placements, subject.name, subject.placement, plan.placement);
        }
      }
    });
  }
}

function newUid(): string {
  return randomBytes(10).toString("hex");
}
