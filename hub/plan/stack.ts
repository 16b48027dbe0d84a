import type { Assignment, Binding, Intent } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Reason, Report } from "../../lib/model/report.ts";

export interface Cause {
  reason: Reason;
  message: string;
}

/**
 * Changes reach stacks in two lanes. The set's `rollout` carries its newest revision. Each change to a customer or a
 * cluster is a release of its own in the `inputs` lane, so that a failure holds up only the change that caused it.
 */
export const LANES = ["rollout", "inputs"] as const;
export type Lane = (typeof LANES)[number];

/** A stack's place in a release. */
export interface Slot {
  /** The generation at which the release was planned. */
  release: number;
  wave: string;
  revision: number;
  /** `ready` is final, so that a later failure does not reopen a wave. An inputs slot is dropped instead. */
  state: "pending" | "released" | "ready";
  /** Why its turn came and the hub sent nothing. */
  refusal?: Cause;
}

/** The hub's record of one stack. */
export interface Stack {
  uid: string;
  id: string;
  set: string;
  setBorn: number;
  customer?: string;
  region: string;
  cluster?: string;
  /** The later of its set's and its customer's `born`. */
  born: number;
  /** The last generation that asked something of it. */
  touchedIn: number;
  /** An `orphaned` stack is gone for people. Its record lasts until the agent has heard. */
  lifecycle: "active" | "retired" | "deleting" | "orphaned";
  /** The generation of the delete that it is obeying. A pruned stack has none. */
  deletedIn?: number;
  /** From the set as last applied, whatever revision the stack is on. */
  planned?: { pulumiStack: string; stateKey: string; destroyOnFinalize?: boolean };
  /** Why it can take part in no release. */
  obstacle?: Cause;
  slots: Partial<Record<Lane, Slot>>;
  /** What its agent has been told. From then on the stack stays on its cluster, and only a person removes it. */
  released?: { revision: number; serial: number; digest: string; intent: Intent };
  binding?: Binding;
  /** Why the binding that its agent proposes has not been granted. */
  bindingDenied?: Cause;
  sealedPassphrase?: string;
  deployed: boolean;
  appliedRevision?: number;
  report?: Omit<Report, "uid" | "passphrase">;
  reportedAt?: string;
}

/** The customer or, in a set with `per: cluster`, the cluster. A set is planned one subject at a time. */
export function subjectOf(stack: Stack): string {
  return stack.customer ?? stack.cluster ?? "";
}

/** Invariant 4: nothing is concluded from a report on any other intent. */
export function currentReport({ released, report }: Stack): Stack["report"] {
  return released && report?.serial === released.serial && report.digest === released.digest ? report : undefined;
}

const GOALS = { active: "up", retired: "up", deleting: "destroy", orphaned: "orphan" } as const;

export function assignmentOf({ uid, id, lifecycle, released, binding, deployed }: Stack): Assignment | undefined {
  if (!released) return undefined;
  const terms = { goal: GOALS[lifecycle], serial: released.serial, digest: released.digest, binding, deployed };
  return { uid, id, tag: digestOf(terms).slice(0, 16), intent: released.intent, ...terms };
}

/** The only way to a goal other than `up` (invariant 1). A stack that no agent knows of simply goes. */
export function tombstone(stack: Stack, mode: "destroy" | "orphan", deletedIn?: number): Stack | undefined {
  if (!stack.released) return undefined;
  return {
    ...stack,
    lifecycle: mode === "destroy" ? "deleting" : "orphaned",
    deletedIn,
    obstacle: undefined,
    bindingDenied: undefined,
    slots: {},
    released: { ...stack.released, serial: stack.released.serial + 1 },
  };
}

export function removalMode(stack: Stack, asked: "destroy" | "orphan" | undefined): "destroy" | "orphan" | undefined {
  if (asked !== undefined) return asked;
  if (stack.lifecycle === "deleting") return "destroy";
  const destroyOnFinalize = stack.planned?.destroyOnFinalize;
  return destroyOnFinalize === undefined ? undefined : destroyOnFinalize ? "destroy" : "orphan";
}
