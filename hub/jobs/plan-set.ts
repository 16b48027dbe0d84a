import { randomUUID } from "node:crypto";
import { isSameJson } from "../../lib/model/json.ts";
import { Placer } from "../plan/place.ts";
import { planSubject, type SubjectPlan } from "../plan/plan-subject.ts";
import { revisionsUsedBy, subjectOf } from "../plan/stack.ts";
import { obeyStarts } from "../rollout/advance.ts";
import { completedRevisions } from "../rollout/completions.ts";
import { planned, withDropouts } from "../rollout/lifecycle.ts";
import { changes, placements, sortable, type Change } from "../store/collections.ts";
import { isPlannedTo } from "../store/fleet-changes.ts";
import { readSituation } from "../store/situation.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import { pagesOf } from "../store/store.ts";
import {
  candidateSubjects,
  clusterLoadReader,
  readOrphanNames,
  readRevisions,
  readSubjects,
  type ClusterLoads,
  type StoredSubject,
} from "../store/subjects.ts";
import { withClusters } from "./cluster-inputs.ts";
import { withRenderInputs } from "./render-inputs.ts";
import type { SetJob } from "./set-job.ts";

const SUBJECTS_PER_BATCH = 200;

/**
 * Brings a set's stacks in line with the changes since it was last planned. Planning a subject twice changes nothing,
 * so a run that dies is simply repeated.
 */
export async function planChanges(job: SetJob): Promise<void> {
  const { store, set, generation } = job;
  if (isPlannedTo(job.progress, generation)) return;
  const found = await store.find(changes, "generation", { from: sortable(job.progress.planned + 1) });
  const log = new Map(found.map(({ key, value }) => [key, value]));

  // A set that has been deleted, or created again, inherits nothing.
  if (job.progress.setBorn !== set?.born)
    await job.saveProgress({ planned: job.progress.planned, setBorn: set?.born, rollouts: [] });
  // In the same pass as the other changes of their apply, so that a stack gets them together.
  if (set && log.has(`set/${set.name}`))
    await job.saveProgress({ ...job.progress, ...obeyStarts(await readSituation(store, set, job.progress)) });
  const { mustReplan = false } = job.progress;
  await planSubjects(job, await affectedSubjects(job, log, mustReplan), log);
  const state = set && mustReplan && planned(await readSituation(store, set, job.progress));
  await job.saveProgress({ ...job.progress, ...state, planned: generation });
}

/** The subjects to plan, each with the generation of the change that is the reason. */
async function affectedSubjects(
  job: SetJob,
  log: Map<string, Change>,
  isWholeSet: boolean,
): Promise<Map<string, number>> {
  const { store, name, set } = job;
  const subjects = new Map<string, number>();
  if (isWholeSet || log.has(`set/${name}`)) {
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
  const { store, name, set, generation } = job;
  const readLoads = clusterLoadReader(store);
  for (const names of pagesOf([...subjects.keys()], SUBJECTS_PER_BATCH)) {
    await job.transact(async (transaction) => {
      const { progress } = job;
      const [stored, now] = await Promise.all([readSubjects(store, name, names), store.now()]);
      const numbers = [
        set?.revision?.number,
        ...completedRevisions(progress.completions),
        ...progress.rollouts.map(({ revision }) => revision),
        ...stored.flatMap((subject) => subject.stacks).flatMap(({ value }) => revisionsUsedBy(value)),
      ];
      const revisions = set ? await readRevisions(store, set, numbers) : new Map<never, never>();
      const orphanNames = set && (await readOrphanNames(store, set, stored));
      const setDeletion = log.get(`set/${name}`)?.deletion;
      const found = stored.map((subject) => ({
        ...subject,
        stored: subject,
        orphanNames,
        customerDeletion: log.get(`customer/${subject.name}`)?.deletion,
        changedIn: subjects.get(subject.name) ?? generation,
        placement: subject.placement?.value ?? {},
        stacks: subject.stacks.map(({ value }) => value),
      }));
      const planAll = (loads: ClusterLoads): Promise<{ subject: StoredSubject; plan: SubjectPlan }[]> =>
        withRenderInputs(job, (inputs) => {
          const context = {
            ...progress,
            generation,
            nowMs: now.getTime(),
            set,
            setDeletion,
            revisions,
            placer: new Placer(...loads),
            inputs,
            newUid,
          };
          return found.map((subject) => ({ subject: subject.stored, plan: planSubject(context, subject) }));
        });
      const plans = await withClusters(store, found, readLoads, planAll);

      const dropouts = plans.flatMap(({ plan }) => plan.dropouts);
      if (dropouts.length > 0) job.writeProgress(transaction, { ...progress, ...withDropouts(progress, dropouts) });

      for (const { subject, plan } of plans) {
        const wanted = new Map(plan.stacks.map((stack) => [stack.uid, stack]));
        const known = new Map(subject.stacks.map((before) => [before.key, before]));
        for (const uid of new Set([...known.keys(), ...wanted.keys()]))
          writeStack(transaction, known.get(uid), wanted.get(uid));
        if (!isSameJson(plan.placement, subject.placement?.value ?? {})) {
          transaction.write(placements, subject.name, subject.placement, plan.placement);
        }
      }
    });
  }
}

function newUid(): string {
  // These come from a pool. The first and the last group are random throughout.
  const uuid = randomUUID();
  return uuid.slice(0, 8) + uuid.slice(-12);
}
