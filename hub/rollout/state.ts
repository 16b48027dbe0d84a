// What is stored about a set's rollouts. Times are milliseconds on Redis's clock, the only one that is compared.
import type { Customer } from "../../lib/model/manifests.ts";
import type { RolloutPolicy } from "../../lib/model/rollout-policy.ts";
import { matchesRegion, selects } from "../../lib/model/selector.ts";
import type { Completions } from "./completions.ts";

/** An absent list means all. */
export interface RolloutScope {
  regions?: string[];
  customers?: string[];
}

export interface RolloutEvent {
  atMs: number;
  action: "started" | "paused" | "resumed" | "approved" | "aborted";
  by: string;
  wave?: string;
}

export interface WaveSummary {
  name: string;
  state: string;
  total: number;
  ready: number;
  failed: number;
  deferred: number;
  running: number;
}

export interface RolloutEnd {
  state: "Succeeded" | "Failed" | "Aborted" | "RolledBack";
  atMs: number;
  /** Its slots pass to later rollouts, so the counts are kept here. */
  waves: WaveSummary[];
}

/** What is kept of a rollout for its set's history. */
export interface PastRollout {
  id: number;
  revision: number;
  commit?: string;
  /** It takes `revision` back. */
  isUndo?: true;
  scope: RolloutScope;
  startedAtMs: number;
  events: RolloutEvent[];
  /** Why an undo began, or why a rollout ended early. */
  cause?: string;
  undoneBy?: number;
  end?: RolloutEnd;
}

/** The stacks that an undo takes back. */
export interface Undoing {
  revisions: number[];
  /** Only those that this rollout or a later one has moved. */
  movedSince?: number;
}

export interface Rollout extends PastRollout {
  /** The first of the unfinished rollouts of the same content that it carries on from, and their revisions with its own. */
  lineage: Required<Undoing>;
  undoes?: Undoing;
  /** The fleet's, when it started. */
  generation: number;
  /** The revision's `contentDigest`. */
  digest: string;
  /** As it was at the start. */
  policy: RolloutPolicy;
  /** In the order of their turns. Absent while the stacks are being given their slots, which must end before any is released. */
  waves?: string[];
  /** How many of the waves have passed. */
  passed: number;
  /** A wave has passed with a stack healthy on this revision. */
  isProved?: true;
  approved: string[];
  isPaused?: true;
  /** By wave: failed stacks that have left the rollout. That mends nothing, so they still count. */
  dropouts?: Record<string, number>;
  /** By wave: failures that are allowed beyond its budget. */
  tolerated?: Record<string, number>;
  /** It releases nothing more, not even to deferred stacks. */
  isWithdrawn?: true;
}

/** Where a set's rollouts stand. */
export interface ReleaseState {
  /** Oldest first: those that have something left to do, the latest, and the latest that is no undo. */
  rollouts: Rollout[];
  /** A rollout has been started or withdrawn, and the stacks' slots do not show it yet. */
  mustReplan?: true;
  /** The generation of the last of the set's `starts` that has been dealt with. */
  startedUpTo?: number;
  completions?: Completions;
  /** What the undos took back. Only a person starts a revision with one of these digests again. */
  rolledBack?: (Pick<Rollout, "id" | "digest" | "scope"> & Undoing)[];
}

export function covers({ regions, customers }: RolloutScope, region: string, customer: Customer | undefined): boolean {
  return matchesRegion(regions, region) && (customers === undefined || (!!customer && selects(customers, customer)));
}

export function withRollout<State extends ReleaseState>(state: State, changed: Rollout): State {
  return { ...state, rollouts: state.rollouts.map((each) => (each.id === changed.id ? changed : each)) };
}

export function isRolledBack({ rolledBack = [] }: ReleaseState, digest: string): boolean {
  return rolledBack.some((each) => each.digest === digest);
}

/** The one that `undo` takes back. */
export function lastStarted({ rollouts }: ReleaseState): Rollout | undefined {
  return rollouts.findLast(({ isUndo }) => !isUndo);
}
