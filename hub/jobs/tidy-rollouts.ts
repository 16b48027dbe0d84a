// What is left to do for the rollouts that have ended.
import { mapSlots } from "../plan/slots.ts";
import { inWaveOrder, limitsOf } from "../rollout/policy.ts";
import { hasWorkLeft, releaseOf } from "../rollout/standing.ts";
import { lastStarted, type PastRollout, type Rollout } from "../rollout/state.ts";
import { summariesOf } from "../rollout/summary.ts";
import { pastRollouts, pastRolloutsKey } from "../store/collections.ts";
import type { SetSituation } from "../store/situation.ts";
import { checkedRange } from "../store/slots.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import type { Transaction } from "../store/transaction.ts";
import type { SetJob } from "./set-job.ts";

const STACKS_PER_BATCH = 250;
const PAST_ROLLOUTS_KEPT = 50;

/** Stops their checks, then moves them to the set's history. Returns whether it has found anything to do. */
export async function tidyRollouts(job: SetJob, situation: SetSituation, transaction: Transaction): Promise<boolean> {
  const { store } = job;
  const { set, state } = situation;
  const ended = state.rollouts.filter(({ end }) => end);
  for (const { id } of ended.filter(hasChecks)) {
    const checked = await store.find(stacks, "checked", checkedRange(set.name, id), STACKS_PER_BATCH);
    for (const before of checked)
      writeStack(
        transaction,
        before,
        mapSlots(before.value, (slot) => (slot.state === "ready" ? { ...slot, checks: undefined } : slot)),
      );
    if (checked.length > 0) return true;
  }

  const inUse = [state.rollouts.at(-1), lastStarted(state)];
  const spent = ended.filter((rollout) => !inUse.includes(rollout) && !hasWorkLeft(releaseOf(situation, rollout)));
  if (spent.length === 0) return false;
  const before = await store.get(pastRollouts, pastRolloutsKey(set));
  const history = [...(before?.value ?? []), ...spent.map((rollout) => pastOf(situation, rollout))];
  transaction.write(pastRollouts, pastRolloutsKey(set), before, history.slice(-PAST_ROLLOUTS_KEPT));
  job.writeProgress(transaction, { ...state, rollouts: state.rollouts.filter((rollout) => !spent.includes(rollout)) });
  return true;
}

function hasChecks({ policy, waves = [] }: Rollout): boolean {
  return inWaveOrder(policy, waves).some((name) => limitsOf(policy, name, 0).checks);
}

function pastOf(situation: SetSituation, rollout: Rollout): PastRollout {
  const { id, revision, commit, isUndo, scope, startedAtMs, events, cause, undoneBy, end } = rollout;
  const waves = summariesOf(situation, rollout);
  return { id, revision, commit, isUndo, scope, startedAtMs, events, cause, undoneBy, end: end && { ...end, waves } };
}
