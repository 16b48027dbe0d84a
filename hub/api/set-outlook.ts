// What a set's rollouts mean to someone who waits for all of its stacks.
import type { Rollout } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { contentDigest } from "../plan/inputs.ts";
import { readSituationOf } from "../store/situation.ts";
import type { Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import { whyNotStarted } from "./not-started.ts";
import { advanced, currentViews } from "./rollout-views.ts";

export interface Outlook {
  set: string;
  rollouts: Rollout[];
  errors: string[];
  needsApproval: boolean;
  /** The wait lasts until a rollout that is under way has ended. */
  isSeenOut: boolean;
}

/** `isApplied`: the wait is that of an apply of this set, and so is for its newest revision. */
export async function outlookOf(store: Store, set: string, isApplied: boolean): Promise<Outlook> {
  const found = await readSituationOf(store, set);
  const situation = found && advanced(found);
  const views = situation ? await currentViews(store, situation) : [];
  const underWay = views.filter(({ finishedAt }) => finishedAt === undefined);
  const newest = isApplied && underWay.length === 0 ? await readNewestRevision(store, situation?.set) : undefined;
  const notStarted = situation && newest && whyNotStarted(situation.set, contentDigest(newest), situation.state);
  const errors = [
    ...views.filter(({ isOverBudget }) => isOverBudget).map(({ blockedBy, message }) => blockedBy ?? message ?? ""),
    ...(notStarted?.hasFailed
      ? [[views.at(-1)?.isUndo && views.at(-1)?.message, notStarted.message].filter(Boolean).join(" ")]
      : []),
  ];
  return {
    set,
    rollouts: isApplied ? views : underWay,
    errors: errors.map((error) => `Set ${set}: ${error}`),
    needsApproval: underWay.some(({ state }) => state === "AwaitingApproval"),
    isSeenOut: isApplied && underWay.length > 0,
  };
}
