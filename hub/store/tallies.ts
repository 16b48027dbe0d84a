// The counters that answer for many stacks at once, and the index ranges that hold the stacks of each.
import { rememberRecent } from "../../lib/model/remember.ts";
import type { Phase } from "../../lib/model/report.ts";
import { causeOf, sinceMsOf } from "../plan/cause.ts";
import { conditionOf, isDrifted, isUnsettled } from "../plan/condition.ts";
import type { Stack } from "../plan/stack.ts";
import type { Store } from "./store.ts";

export const TALLIES = "tallies";

/** A number of stacks that are alike. */
export interface Tally {
  set: string;
  region: string;
  cluster?: string;
  phase: Phase;
  /** The hub has more to do for them, such as a change to release. */
  isQueued: boolean;
  isDrifted?: true;
  /** These two are what they have applied. */
  revision?: number;
  commit?: string;
  cause?: string;
  count: number;
}

export const tallyOf = rememberRecent((stack: Stack): Readonly<Tally> => {
  const { set, region, cluster, appliedRevision, report } = stack;
  const { phase } = conditionOf(stack);
  const drifted = isDrifted(stack) || undefined;
  return oneOf(
    set,
    region,
    cluster,
    phase,
    isUnsettled(stack),
    drifted,
    appliedRevision,
    report?.commit,
    causeOf(stack),
  );
});

/** The stacks of a batch are much alike. They get the same object, and so share what is derived from it. */
const oneOf = rememberRecent(
  (
    set: string,
    region: string,
    cluster: string | undefined,
    phase: Phase,
    isQueued: boolean,
    isDrifted: true | undefined,
    revision: number | undefined,
    commit: string | undefined,
    cause: string | undefined,
  ): Tally => ({ set, region, cluster, phase, isQueued, isDrifted, revision, commit, cause, count: 1 }),
);

export const tallyField = rememberRecent((tally: Tally): string => JSON.stringify({ ...tally, count: undefined }));

export async function readTallies(store: Store): Promise<Tally[]> {
  return [...(await store.counters(TALLIES))].map(([field, count]) =>
    Object.assign(JSON.parse(field) as Tally, { count }),
  );
}

export function total(tallies: readonly Tally[]): number {
  return tallies.reduce((sum, { count }) => sum + count, 0);
}

/** The indexes that hold the stacks of a tally, with those that differ only in other respects. */
export const TALLY_INDEXES = ["cluster", "phase", "revision", "drift", "cause"] as const;
export type TallyIndex = (typeof TALLY_INDEXES)[number];

/** Nearly every stack is in this phase, so an index of them would take room and narrow nothing down. */
export const UNINDEXED_PHASE: Phase = "Ready";

/** The value of its stacks in an index. In `cause` that is only the beginning. */
export function valueIn(index: TallyIndex, tally: Tally): string | undefined {
  return valuesOf(tally)[index];
}

const valuesOf = rememberRecent((tally: Tally): Record<TallyIndex, string | undefined> => {
  const { set, cluster = "", phase, revision, isDrifted, cause } = tally;
  const under = (head?: string | number): string | undefined =>
    head === undefined ? undefined : `${head}/${set}/${cluster}/`;
  return {
    cluster: `${cluster}/${set}`,
    phase: phase === UNINDEXED_PHASE ? undefined : under(phase),
    revision: under(revision),
    drift: under(isDrifted && "drifted"),
    cause: under(cause),
  };
});

export function tallyIndexesOf(stack: Stack): Record<TallyIndex, string | undefined> {
  const { cluster, phase, revision, drift, cause } = valuesOf(tallyOf(stack));
  return {
    cluster,
    phase,
    revision,
    drift: drift ?? (stack.report?.drift?.error && `unchecked/${stack.set}/${stack.cluster ?? ""}/`),
    // The stacks that have had it longest come first.
    cause: cause && cause + new Date(sinceMsOf(stack) ?? 0).toISOString(),
  };
}
