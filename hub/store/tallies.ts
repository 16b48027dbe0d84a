// The counters that answer for many stacks at once, and the index ranges that hold the stacks of each.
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

export function tallyOf(stack: Stack): Tally {
  const { set, region, cluster, appliedRevision, report } = stack;
  return {
    set,
    region,
    cluster,
    phase: conditionOf(stack).phase,
    isQueued: isUnsettled(stack),
    isDrifted: isDrifted(stack) || undefined,
    revision: appliedRevision,
    commit: report?.commit,
    cause: causeOf(stack),
    count: 1,
  };
}

export function tallyField({ count, ...alike }: Tally): string {
  return JSON.stringify(alike);
}

export async function readTallies(store: Store): Promise<Tally[]> {
  return [...(await store.counters(TALLIES))].map(([field, count]) => ({ ...(JSON.parse(field) as Tally), count }));
}

export function total(tallies: readonly Tally[]): number {
  return tallies.reduce((sum, { count }) => sum + count, 0);
}

/** The indexes that hold the stacks of a tally, with those that differ only in other respects. */
export const TALLY_INDEXES = ["cluster", "phase", "revision", "drift", "cause"] as const;
export type TallyIndex = (typeof TALLY_INDEXES)[number];

/** The value of its stacks in an index. In `cause` that is only the beginning. */
export function valueIn(index: TallyIndex, tally: Tally): string | undefined {
  const { set, cluster = "", phase, revision, isDrifted, cause } = tally;
  if (index === "cluster") return `${cluster}/${set}`;
  const head = { phase, revision, drift: isDrifted && "drifted", cause }[index];
  return head === undefined ? undefined : `${head}/${set}/${cluster}/`;
}

export function tallyIndexesOf(stack: Stack): Record<TallyIndex, string | undefined> {
  const tally = tallyOf(stack);
  const cause = valueIn("cause", tally);
  return {
    cluster: valueIn("cluster", tally),
    phase: valueIn("phase", tally),
    revision: valueIn("revision", tally),
    drift: valueIn("drift", tally) ?? (stack.report?.drift?.error && `unchecked/${tally.set}/${tally.cluster ?? ""}/`),
    // The stacks that have had it longest come first.
    cause: cause && cause + new Date(sinceMsOf(stack) ?? 0).toISOString(),
  };
}
