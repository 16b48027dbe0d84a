// How rollouts begin and end. Each function gives the set's next state, which the stacks' slots then follow.
import { own } from "../../lib/model/json.ts";
import { UNMATCHED_WAVE, type RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import type { Slot } from "../plan/stack.ts";
import { withUndone } from "./completions.ts";
import { inWaveOrder } from "./policy.ts";
import { releaseOf, troublesIn, type Situation } from "./standing.ts";
import {
  lastStarted,
  withRollout,
  type ReleaseState,
  type Rollout,
  type RolloutEnd,
  type RolloutScope,
} from "./state.ts";
import { summariesOf } from "./summary.ts";

const ROLLED_BACK_KEPT = 50;

export type Beginning = Pick<Rollout, "revision" | "digest" | "commit" | "scope">;

/** The stacks in its scope leave the rollouts that they are in. One that is left with none ends. */
export function start(situation: Situation, beginning: Beginning, by: string): ReleaseState {
  const { state, set } = situation;
  const cause = `Superseded by revision ${beginning.revision}.`;
  const rollouts = state.rollouts.map((each) =>
    includes(beginning.scope, each.scope) ? withdrawn(situation, each, "Aborted", cause) : each,
  );
  const started = begun(situation, { ...beginning, policy: set.spec.rollout ?? {} }, by);
  const last = lastStarted(state);
  if (last?.digest === beginning.digest && last.end?.state !== "Succeeded" && last.undoneBy === undefined)
    started.lineage = { ...last.lineage, revisions: [...new Set([...last.lineage.revisions, beginning.revision])] };
  const rolledBack = state.rolledBack?.filter(({ digest }) => digest !== beginning.digest);
  return { ...state, rollouts: [...rollouts, started], rolledBack, mustReplan: true };
}

/** Every rollout of the revision stops, also outside `scope`: a revision that is taken back goes no further. */
export function undo(
  situation: Situation,
  undone: Rollout,
  scope: RolloutScope,
  by: string,
  failure?: string,
): ReleaseState {
  const { state } = situation;
  const { revision, digest, commit } = undone;
  // A rollout that fails answers only for the stacks that it has moved. Others may have been on its revision for days.
  const undoes = failure === undefined ? { revisions: undone.lineage.revisions } : undone.lineage;
  const affected = state.rollouts.filter((each) => !each.isUndo && undoes.revisions.includes(each.revision));
  const reversal: Rollout = {
    ...begun(situation, { revision, digest, commit, scope, policy: withoutGates(undone.policy) }, by),
    ...{ isUndo: true, undoes, isProved: true, tolerated: failedIn(situation, affected), cause: failure },
  };
  const rollouts = state.rollouts.map((each) => {
    if (each.isUndo && includes(scope, each.scope))
      return withdrawn(situation, each, "Aborted", "A later undo has taken its place.");
    if (!affected.includes(each)) return each;
    const hasFailed = failure !== undefined && each.id === undone.id;
    const ended = withdrawn(
      situation,
      each,
      hasFailed ? "Failed" : "Aborted",
      hasFailed ? failure : `Undone by ${by}.`,
    );
    return { ...ended, undoneBy: reversal.id };
  });
  const completions = scope.customers ? state.completions : withUndone(state.completions, scope.regions, undoes);
  const rolledBack = [...(state.rolledBack ?? []), { id: reversal.id, digest, scope, ...undoes }].slice(
    -ROLLED_BACK_KEPT,
  );
  return { ...state, rollouts: [...rollouts, reversal], completions, rolledBack, mustReplan: true };
}

/** By wave. A stack that is broken already must not keep the others from going back. */
function failedIn(situation: Situation, rollouts: Rollout[]): Record<string, number> {
  const waves = rollouts.flatMap((rollout) =>
    rollout.isWithdrawn
      ? (rollout.end?.waves ?? [])
      : releaseOf(situation, { ...rollout, end: undefined }).waves.map((wave) => ({
          name: wave.name,
          failed: troublesIn(wave),
        })),
  );
  const failed: Record<string, number> = {};
  for (const wave of waves) failed[wave.name] = (own(failed, wave.name) ?? 0) + wave.failed;
  return failed;
}

/** One that has ended already keeps its outcome, and only loses the stacks that it deferred. */
export function withdrawn(situation: Situation, rollout: Rollout, state: RolloutEnd["state"], cause?: string): Rollout {
  if (rollout.isWithdrawn) return rollout;
  const waves = summariesOf(situation, rollout);
  if (rollout.end) return { ...rollout, isWithdrawn: true, end: { ...rollout.end, waves } };
  return { ...rollout, isWithdrawn: true, cause, end: { state, atMs: situation.nowMs, waves } };
}

export function withDropouts(state: ReleaseState, slots: Slot[]): ReleaseState {
  return slots.reduce((next, { release, wave }) => {
    const rollout = next.rollouts.find(({ id, end }) => id === release && !end);
    if (!rollout) return next;
    return withRollout(next, {
      ...rollout,
      dropouts: { ...rollout.dropouts, [wave]: (own(rollout.dropouts, wave) ?? 0) + 1 },
    });
  }, state);
}

/** Once the stacks have their slots: fixes the waves of the new rollouts, and stops those whose stacks they have taken. */
export function planned(situation: Situation): ReleaseState {
  const { state, counts } = situation;
  const wavesOf = ({ id }: Rollout): string[] =>
    counts.groups.filter(({ lane, release }) => lane === "rollout" && release === id).map(({ wave }) => wave);
  const newest = state.rollouts.findLast(({ waves, isUndo }) => !waves && !isUndo);
  return state.rollouts.reduce<ReleaseState>(
    (next, rollout) => {
      if (rollout.isWithdrawn) return withRollout(next, { ...rollout, waves: rollout.waves ?? [] });
      const names = wavesOf(rollout);
      if (!rollout.waves) {
        const ordered = inWaveOrder(rollout.policy, names);
        const waves = rollout.isUndo ? ordered.filter((name) => names.includes(name)).reverse() : ordered;
        // A stack that comes before the end joins the last wave, so there must be one.
        return withRollout(next, { ...rollout, waves: waves.length > 0 ? waves : [UNMATCHED_WAVE] });
      }
      const current = rollout.waves[rollout.passed];
      if (!newest || rollout.end || current === undefined || names.includes(current)) return next;
      if (names.length === 0)
        return withRollout(
          next,
          withdrawn(situation, rollout, "Aborted", `Superseded by revision ${newest.revision}.`),
        );
      // The wave that was to prove it is empty now, and would pass.
      const by = `the start of revision ${newest.revision}, which took all of wave ${current}`;
      const events = [...rollout.events, { atMs: situation.nowMs, action: "paused", by } as const];
      return withRollout(next, { ...rollout, isPaused: true, events });
    },
    { ...state, mustReplan: undefined },
  );
}

function begun(
  { state, generation, nowMs }: Situation,
  given: Beginning & { policy: RolloutPolicy },
  by: string,
): Rollout {
  const id = (state.rollouts.at(-1)?.id ?? 0) + 1;
  const events = [{ atMs: nowMs, action: "started", by } as const];
  const lineage = { movedSince: id, revisions: [given.revision] };
  return { ...given, id, lineage, generation, startedAtMs: nowMs, events, passed: 0, approved: [] };
}

function includes(outer: RolloutScope, inner: RolloutScope): boolean {
  return (["regions", "customers"] as const).every(
    (part) => outer[part] === undefined || inner[part]?.every((name) => outer[part]?.includes(name)) === true,
  );
}

/** An undo keeps the concurrency, the budget and the deadline. */
function withoutGates({ waves, maxConcurrent, maxFailures, deadline }: RolloutPolicy): RolloutPolicy {
  return { waves: waves?.map(({ soak, approval, checks, ...wave }) => wave), maxConcurrent, maxFailures, deadline };
}
