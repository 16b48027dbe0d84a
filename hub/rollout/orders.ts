// What people ask of a set's rollouts. An order that cannot be carried out throws, and changes nothing.
import { FleetError } from "../../lib/model/errors.ts";
import { start, undo, withdrawn, type Beginning } from "./lifecycle.ts";
import {
  count,
  failedWave,
  hasWorkLeft,
  inputReleasesOf,
  releaseOf,
  troublesIn,
  type Situation,
  type Wave,
} from "./standing.ts";
import {
  lastStarted,
  withRollout,
  type ReleaseState,
  type Rollout,
  type RolloutEvent,
  type RolloutScope,
} from "./state.ts";
import { stepOf } from "./step.ts";
import { stateOf } from "./summary.ts";

const EVENTS_KEPT = 100;

export interface Order {
  by: string;
  /** Only rollouts of this revision are meant. */
  revision?: number;
  /** Only this rollout is, and only this gate. */
  id?: number;
  wave?: string;
}

export interface Obeyed {
  state: ReleaseState;
  /** The rollouts that it started or changed, oldest first. */
  ids: number[];
}

export function orderStart(situation: Situation, wanted: Beginning, by: string): Obeyed {
  return latest(situation, start(situation, wanted, by));
}

export function orderUndo(situation: Situation, scope: RolloutScope, { by, revision, id }: Order): Obeyed {
  const undone = lastStarted(situation.state);
  if (!undone)
    throw new FleetError("failed", `Set ${situation.set.name} has had no rollout, so there is none to undo.`);
  if (revision !== undefined && revision !== undone.revision)
    throw new FleetError(
      "failed",
      `The revision last started is ${undone.revision}, not ${revision}. Nothing was changed.`,
    );
  if (id !== undefined && id !== undone.id)
    throw new FleetError("failed", `The rollout last started is ${undone.id}, not ${id}. Nothing was changed.`);
  return latest(situation, undo(situation, undone, scope, by));
}

export function orderPause(situation: Situation, order: Order): Obeyed {
  return changeEach(situation, liveRollouts(situation, order, "pause"), (rollout) =>
    rollout.isPaused ? rollout : noted({ ...rollout, isPaused: true }, situation, { action: "paused", by: order.by }),
  );
}

/** Failures that cannot be run again, of stacks that have left or been pinned, are always gone past. */
export function orderResume(situation: Situation, order: Order, skipsFailed: boolean): Obeyed {
  const excused = (wave: Wave): number =>
    skipsFailed
      ? troublesIn(wave)
      : wave.dropouts + count(wave, (each) => each.state === "pinned" && each.trouble !== "none");
  const isForInputs =
    skipsFailed && (order.revision ?? order.id) === undefined && inputReleasesOf(situation).some(failedWave);
  return changeEach(situation, liveRollouts(situation, order, "resume", isForInputs), (rollout) => {
    const waves = releaseOf(situation, rollout).waves.filter((wave) => troublesIn(wave) > wave.limits.maxFailures);
    const tolerated = { ...rollout.tolerated, ...Object.fromEntries(waves.map((wave) => [wave.name, excused(wave)])) };
    return noted({ ...rollout, isPaused: undefined, tolerated }, situation, { action: "resumed", by: order.by });
  });
}

/** Approves one gate, and only one that has been reached: nobody can vouch for waves that have not run. */
export function orderApprove(situation: Situation, order: Order): Obeyed {
  const steps = liveRollouts(situation, order, "approve")
    .filter(({ end }) => !end)
    .map((rollout) => ({ rollout, step: stepOf(situation, releaseOf(situation, rollout), rollout) }));
  const { rollout, step } = steps.findLast((each) => each.step.kind === "approval") ?? steps.at(-1) ?? {};
  if (!rollout || step?.kind !== "approval") {
    const instead = rollout && step ? ` Revision ${rollout.revision} is ${stateOf(step)}.` : "";
    throw new FleetError("failed", `No wave of set ${situation.set.name} is waiting for approval.${instead}`);
  }
  const wave = step.wave.name;
  if (order.wave !== undefined && order.wave !== wave)
    throw new FleetError(
      "failed",
      `The wave that waits for approval is ${wave}, not ${order.wave}. Nothing was changed.`,
    );
  return changeEach(situation, [rollout], () =>
    noted({ ...rollout, approved: [...rollout.approved, wave] }, situation, { action: "approved", by: order.by, wave }),
  );
}

export function orderAbort(situation: Situation, order: Order): Obeyed {
  const { by } = order;
  const { state, ids } = changeEach(situation, liveRollouts(situation, order, "abort"), (rollout) =>
    noted(withdrawn(situation, rollout, "Aborted", `Aborted by ${by}.`), situation, { action: "aborted", by }),
  );
  // What an aborted undo took back stays barred, but no stack is to follow it any more.
  const rolledBack = state.rolledBack?.map((each) => (ids.includes(each.id) ? { ...each, revisions: [] } : each));
  return { state: { ...withoutQueue(situation, state), rolledBack, mustReplan: true }, ids };
}

/** Those under way, and those whose deferred stacks are yet to catch up. */
function liveRollouts(situation: Situation, { revision, id }: Order, verb: string, mayBeNone = false): Rollout[] {
  const { set, state } = situation;
  const live = state.rollouts.filter((rollout) => !rollout.end || hasWorkLeft(releaseOf(situation, rollout)));
  const meant = live.filter((each) => (revision ?? each.revision) === each.revision && (id ?? each.id) === each.id);
  if (meant.length > 0 || mayBeNone) return meant;
  const last = state.rollouts.at(-1);
  const which = (id === undefined ? "" : ` ${id}`) + (revision === undefined ? "" : ` of revision ${revision}`);
  const hint = last ? ` The latest, of revision ${last.revision}, is ${last.end?.state ?? "under way"}.` : "";
  throw new FleetError("failed", `Set ${set.name} has no rollout${which} to ${verb}.${hint}`);
}

function changeEach({ state }: Situation, rollouts: Rollout[], change: (rollout: Rollout) => Rollout): Obeyed {
  return { state: rollouts.map(change).reduce(withRollout, state), ids: rollouts.map(({ id }) => id) };
}

function latest(situation: Situation, state: ReleaseState): Obeyed {
  return { state: withoutQueue(situation, state), ids: state.rollouts.slice(-1).map(({ id }) => id) };
}

/** A commit that was queued before a person stepped in must not start behind their back. */
function withoutQueue({ set }: Situation, state: ReleaseState): ReleaseState {
  return { ...state, startedUpTo: Math.max(state.startedUpTo ?? 0, set.starts?.poll?.generation ?? 0) };
}

function noted(rollout: Rollout, { nowMs }: Situation, event: Omit<RolloutEvent, "atMs">): Rollout {
  const events = [...rollout.events, { ...event, atMs: nowMs }];
  const isLasting = ({ action }: RolloutEvent): boolean => action !== "paused" && action !== "resumed";
  return {
    ...rollout,
    events: events.filter((each, index) => isLasting(each) || index >= events.length - EVENTS_KEPT),
  };
}
