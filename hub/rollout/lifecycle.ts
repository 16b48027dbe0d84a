// How rollouts begin and end. Each function gives the set's next state, which the stacks' slots then follow.
import { own } from "../../lib/model/json.ts";
import type { RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import type { Slot } from "../plan/stack.ts";
import { withUndone } from "./completions.ts";
import { inWaveOrder } from "./policy.ts";
import { releaseOf, troublesIn, type Situation } from "./standing.ts";
import { withRollout, type ReleaseState, type Rollout, type RolloutEnd, type RolloutScope } from "./state.ts";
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
  const affected = state.rollouts.filter((each) => each.revision === revision && !each.isUndo);
  // A stack that is broken already must not keep the others from going back.
  const tolerated: Record<string, number> = {};
  for (const wave of affected.flatMap((each) => releaseOf(situation, { ...each, end: undefined }).waves))
    tolerated[wave.name] = (own(tolerated, wave.name) ?? 0) + troublesIn(wave);

  const policy = withoutGates(undone.policy);
  const reversal: Rollout = {
    ...begun(situation, { revision, digest, commit, scope, policy }, by),
    ...{ isUndo: true, isProved: true, tolerated, cause: failure },
  };
  const rollouts = state.rollouts.map((each) => {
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
  const completions = scope.customers ? state.completions : withUndone(state.completions, scope.regions, revision);
  const rolledBack = [...(state.rolledBack ?? []), { revision, digest, scope, undo: reversal.id }].slice(
    -ROLLED_BACK_KEPT,
  );
  return { ...state, rollouts: [...rollouts, reversal], completions, rolledBack, mustReplan: true };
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

/** Once the stacks have their slots: fixes the waves of the new rollouts, and ends those that they have emptied. */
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
        const waves = inWaveOrder(rollout.policy, names);
        const reversed = waves.filter((name) => names.includes(name)).reverse();
        return withRollout(next, { ...rollout, waves: rollout.isUndo ? reversed : waves });
      }
      if (!newest || rollout.end || names.length > 0) return next;
      return withRollout(next, withdrawn(situation, rollout, "Aborted", `Superseded by revision ${newest.revision}.`));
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
  return { ...given, id, generation, startedAtMs: nowMs, events, passed: 0, approved: [] };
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
