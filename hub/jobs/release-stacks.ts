// The shell around hub/rollout: reads a set's situation, commits one step of what follows from it, and reads again.
import { isSameJson } from "../../lib/model/json.ts";
import { describeFailure } from "../explain/blockers.ts";
import type { SetRecord } from "../plan/inputs.ts";
import { release } from "../plan/release.ts";
import { renderIntent } from "../plan/render.ts";
import { slotGroupsOf } from "../plan/slots.ts";
import { advance } from "../rollout/advance.ts";
import { grantsOf, type Grant } from "../rollout/grants.ts";
import { opensAtMs } from "../rollout/policy.ts";
import { releaseOf } from "../rollout/standing.ts";
import type { ReleaseState } from "../rollout/state.ts";
import { dueAtMs, nextChangeMs, whenDue } from "../rollout/timers.ts";
import { readSituation, type SetSituation } from "../store/situation.ts";
import { groupField, groupRange } from "../store/slots.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import { readRevisions, readSites } from "../store/subjects.ts";
import type { Transaction } from "../store/transaction.ts";
import { withRenderInputs } from "./render-inputs.ts";
import type { SetJob } from "./set-job.ts";
import { tidyRollouts } from "./tidy-rollouts.ts";

const STACKS_PER_BATCH = 500;

/** `outdated`: the set must be planned again. Otherwise nothing is left to do until an event, or for `wakeInMs`. */
type Rest = "outdated" | { wakeInMs?: number };

export async function releaseAll(job: SetJob, set: SetRecord): Promise<Rest> {
  for (;;) {
    const rest = await job.transact((transaction) => takeStep(job, set, transaction));
    if (rest) return rest;
  }
}

async function takeStep(job: SetJob, set: SetRecord, transaction: Transaction): Promise<Rest | undefined> {
  const { store } = job;
  const situation = await readSituation(store, set, job.progress, transaction);
  const { nowMs } = situation;
  if (situation.generation !== job.generation || job.progress.mustReplan) return "outdated";

  // Deadlines come first, since one that has passed may exceed a budget.
  const timed = { prefix: `${set.name}/` };
  const [first] = await store.find(stacks, "due", timed, 1);
  const firstDueMs = first && dueAtMs(first.value);
  if (first && (firstDueMs ?? 0) <= nowMs) {
    for (const before of await store.find(stacks, "due", timed, STACKS_PER_BATCH))
      writeStack(transaction, before, whenDue(before.value, situation.presenceOf(before.value.cluster ?? ""), nowMs));
    return undefined;
  }

  const state = advance(situation);
  if (!isSameJson(state, job.progress)) {
    job.writeProgress(transaction, { ...job.progress, ...(await withFailureNamed(store, situation, state)) });
    return undefined;
  }
  const grants = grantsOf(situation, STACKS_PER_BATCH);
  if (grants.length > 0) {
    await releaseGranted(job, situation, grants, transaction);
    return undefined;
  }
  if (await tidyRollouts(job, situation, transaction)) return undefined;
  const wakeAtMs = Math.min(firstDueMs ?? Infinity, nextChangeMs(situation) ?? Infinity);
  return wakeAtMs === Infinity ? {} : { wakeInMs: wakeAtMs - nowMs };
}

/** The counts that start a rollback name no stack, and once it is over no stack shows what went wrong. */
async function withFailureNamed(store: Store, before: SetSituation, state: ReleaseState): Promise<ReleaseState> {
  const failed = before.state.rollouts.find(
    ({ id, end }) => !end && state.rollouts.some((each) => each.id === id && each.end?.state === "Failed"),
  );
  const cause = failed && (await describeFailure(store, before, releaseOf(before, failed)));
  if (cause === undefined) return state;
  const ids = [failed?.id, state.rollouts.find(({ id }) => id === failed?.id)?.undoneBy];
  return { ...state, rollouts: state.rollouts.map((each) => (ids.includes(each.id) ? { ...each, cause } : each)) };
}

async function releaseGranted(
  job: SetJob,
  { set, nowMs }: SetSituation,
  grants: Grant[],
  transaction: Transaction,
): Promise<void> {
  const { store } = job;
  const found = await store.findEach(
    stacks,
    "slot",
    grants.map(({ group, count }) => ({ range: groupRange(set.name, group), limit: count })),
  );
  const due = grants.flatMap(({ group, limits }, index) =>
    (found[index] ?? []).flatMap((before) => {
      const slot = before.value.slots[group.lane];
      const isStillInGroup = slotGroupsOf(before.value).some((each) => groupField(each) === groupField(group));
      return slot && isStillInGroup ? { before, slot, lane: group.lane, limits } : [];
    }),
  );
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
  const released = await withRenderInputs(job, (inputs) =>
    due.map(({ before, slot, lane, limits }) => {
      const [revision, site] = [revisions.get(slot.revision), siteOf(before.value)];
      if (!revision) throw new Error(`Revision ${slot.revision} of set ${set.name} is missing.`);
      const terms = { ...limits, nowMs, opensAtMs: () => opensAtMs(set.spec.rollout ?? {}, site, nowMs) };
      return { before, after: release(before.value, lane, slot, renderIntent(revision, site, inputs), terms) };
    }),
  );
  for (const { before, after } of released) writeStack(transaction, before, after);
}
