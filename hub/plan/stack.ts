import type { Adoption } from "../../lib/model/adoption.ts";
import type { DriftPolicy } from "../../lib/model/drift.ts";
import type { HealthCheck } from "../../lib/model/health.ts";
import type { Assignment, Binding, Goal, Intent } from "../../lib/model/intent.ts";
import { digestOf } from "../../lib/model/json.ts";
import { rememberRecent } from "../../lib/model/remember.ts";
import type { Reason, Report } from "../../lib/model/report.ts";
import { fillFleetSecrets } from "../../lib/model/secret-fields.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import type { FirstNames } from "./first-names.ts";

export interface Cause {
  reason: Reason;
  message: string;
  /** The id of the stack that it waits for. */
  awaited?: string;
  /** It depends on that one itself, and not through another, which could cease to. */
  isDirect?: true;
  /** That stack is Ready, and only has a revision coming that may take days. */
  holdsOnlyRollouts?: true;
}

/**
 * Changes reach stacks in two lanes. The `rollout` lane carries revisions. Each change to a customer or a cluster is a
 * release of its own in the `inputs` lane, so that a failure holds up only the change that caused it.
 */
export const LANES = ["rollout", "inputs"] as const;
export type Lane = (typeof LANES)[number];

/** A stack's place in a release. */
export interface Slot {
  /** A rollout's id, or the generation of a change of inputs, which is negated for a failure that has been set aside. */
  release: number;
  wave: string;
  revision: number;
  /** `ready` is final, so that a relapse gives a stack no second turn. An inputs slot is dropped instead. */
  state: "pending" | "released" | "ready";
  /** Why its turn came and the hub sent nothing. */
  refusal?: Cause;
  /** It is pending again, since its refusal no longer holds. */
  wasRefused?: true;
  /** It has failed or relapsed, and has not been healthy since. */
  hasFailed?: true;
  /** Of an undo or a hot-fix, which waits for no window and no dependency. */
  isUrgent?: true;
  /** It joined a rollout under way. Sign-ups must not keep the last soak from ending. */
  isLate?: true;
  /** Its rollout has no soak, so nothing asks when it turned healthy, or where. */
  isUngated?: true;
  /** Its turn came outside its windows. */
  closedUntilMs?: number;
  checks?: HealthCheck[];
  /** When it last turned healthy or relapsed. A soak counts from the latest such time in its rollout. */
  healthChangedAtMs?: number;
  /** From its release until it was healthy. */
  tookMs?: number;
  /** Its deadline's length, which holds again if its health becomes unknown. */
  allowedMs?: number;
}

/** How long a stack has to turn healthy on the intent with this serial. */
export interface Deadline {
  serial: number;
  fromMs: number;
  allowedMs: number;
  isMissed?: true;
}

/** The hub's record of one stack. */
export interface Stack {
  uid: string;
  id: string;
  set: string;
  setBorn: number;
  setBornAs?: string;
  customer?: string;
  region: string;
  cluster?: string;
  /** The later of its set's and its customer's `born`. */
  born: number;
  /** Fixed from its first release on, whatever its set and its customer are renamed to. */
  firstNames?: FirstNames;
  /** The last generation that asked something of it. */
  touchedIn: number;
  /** An `orphaned` stack is gone for people. Its record lasts until the agent has heard. */
  lifecycle: "active" | "retired" | "deleting" | "orphaned";
  /** The generation of the delete that it is obeying. A pruned stack has none. */
  deletedIn?: number;
  /** These three are from the set as last applied, whatever revision the stack is on. */
  planned?: { pulumiStack: string; stateKey: string };
  destroyOnFinalize?: boolean;
  drift?: DriftPolicy;
  /** The entry of its customer's `adopt` that it follows. */
  adoption?: Adoption;
  /** Why it can be given no intent or, if it is being deleted, why its agent has not been told yet. */
  obstacle?: Cause;
  slots: Partial<Record<Lane, Slot>>;
  /** Its wave in the set as last applied. */
  wave?: string;
  /** The revision that rollouts have brought it to or an undo is taking it back to, and the id of the rollout that did. */
  revision?: number;
  movedIn?: number;
  /** The last on which it was healthy, and those before `revision` that an undo can return to, oldest first. */
  healthyRevision?: number;
  earlierRevisions?: number[];
  /** It is held at this one, whatever `revision` says. */
  pinnedRevision?: number;
  /** The id of the last rollout that has dealt with it. Absent until it first has a cluster. */
  lastRollout?: number;
  deadline?: Deadline;
  /** What its agent has been told. From then on the stack stays on its cluster, and only a person removes it. */
  released?: {
    /** Absent for one that a recovery has taken back, until a revision is found that renders the same. */
    revision?: number;
    serial: number;
    digest: string;
    /** With its secrets sealed. */
    intent: Intent;
    request?: string;
    /** The ids of the stacks that this intent depends on. */
    needs?: string[];
    /** The fields of the intent's spec that name fleet secrets, as they were before those were filled in. */
    unfilled?: RunSpec;
  };
  /** The stacks that are not destroyed before it: those of every intent since it was last Ready. */
  needs?: string[];
  /** A request for a run, which is passed on once its dependencies are met. */
  heldRequest?: string;
  /** The `naming.namespace` of every intent that was released to it. The store keeps this up. */
  namespaces?: string[];
  /** The fleet secrets that it referred to at its last turn. */
  secrets?: string[];
  /** It is a Stack object in its cluster. The hub has only its reports, and never plans, releases or deletes it. */
  isObserved?: true;
  binding?: Binding;
  /** Why the binding that its agent proposes has not been granted. */
  bindingDenied?: Cause;
  sealedPassphrase?: string;
  deployed: boolean;
  appliedRevision?: number;
  report?: Omit<Report, "uid" | "passphrase">;
  reportedAt?: string;
  /** The store keeps these two up, by its hub's clock. They are shown, and decide nothing. */
  phaseSinceMs?: number;
  failingSinceMs?: number;
  /** The cause of its last stall since then, so that one that it comes back to after each retry is news only once. */
  stalledBy?: string;
  /** When the hub heard of its last successful run. */
  succeededAt?: string;
  /** Its outputs have changed, and its dependents have not been planned again yet. */
  hasNews?: true;
}

/** The customer or, in a set with `per: cluster`, the cluster. A set is planned one subject at a time. */
export function subjectOf(stack: Stack): string {
  return stack.customer ?? stack.cluster ?? "";
}

/** The rollout's first. */
export function slotsOf({ slots }: Stack): Slot[] {
  return [slots.rollout, slots.inputs].filter((slot) => slot !== undefined);
}

export function revisionsUsedBy(stack: Stack): number[] {
  const { released, slots, revision, healthyRevision, earlierRevisions = [], pinnedRevision } = stack;
  const ofIntents = [released?.revision, slots.rollout?.revision, slots.inputs?.revision];
  const used = [...ofIntents, revision, healthyRevision, ...earlierRevisions, pinnedRevision];
  return used.filter((number, index): number is number => number !== undefined && used.indexOf(number) === index);
}

/** Invariant 4: nothing is concluded from a report on any other intent. */
export function currentReport({ released, report, isObserved }: Stack): Stack["report"] {
  if (isObserved) return report;
  return released && report?.serial === released.serial && report.digest === released.digest ? report : undefined;
}

const GOALS: Record<Stack["lifecycle"], Goal> = {
  active: "up",
  retired: "up",
  deleting: "destroy",
  orphaned: "orphan",
};

export function assignmentOf(stack: Stack): Assignment | undefined {
  const { uid, released, firstNames } = stack;
  const terms = assignmentTermsOf(stack);
  return (
    released && terms && { uid, ...terms, intent: released.intent, keepsake: { firstNames, needs: released.needs } }
  );
}

/** An assignment's tag, and all that it stands for. */
export function assignmentTermsOf(stack: Stack): Omit<Assignment, "uid" | "intent"> | undefined {
  const { id, lifecycle, obstacle, released, binding, deployed, slots, drift } = stack;
  if (!released) return undefined;
  const policy = drift && driftPolicyFor(lifecycle, drift);
  return termsOf(id, obstacle ? "up" : GOALS[lifecycle], released, binding, deployed, slots.rollout?.checks, policy);
}

const termsOf = rememberRecent(
  (
    id: string,
    goal: Goal,
    { serial, digest, request }: NonNullable<Stack["released"]>,
    binding: Binding | undefined,
    deployed: boolean,
    checks: HealthCheck[] | undefined,
    drift: DriftPolicy | undefined,
  ) => {
    const terms = { id, goal, serial, digest, request, binding, deployed, checks, drift };
    return { tag: digestOf(terms).slice(0, 16), ...terms };
  },
);

/** Only an active stack is repaired: whoever takes a retired one apart by hand must not see it come back. */
function driftPolicyFor(lifecycle: Stack["lifecycle"], policy: DriftPolicy): DriftPolicy {
  if (lifecycle === "deleting") return { mode: "off" };
  return lifecycle !== "active" && policy.mode === "repair" ? { ...policy, mode: "report" } : policy;
}

/** The only way to a goal other than `up` (invariant 1). A stack that no agent knows of simply goes. */
export function tombstone(stack: Stack, mode: "destroy" | "orphan", deletedIn?: number): Stack | undefined {
  if (!stack.released) return undefined;
  const lifecycle = mode === "destroy" ? "deleting" : "orphaned";
  const marked: Stack = { ...stack, lifecycle, deletedIn, bindingDenied: undefined, hasNews: undefined, slots: {} };
  // A destroy waits until the stack is known to have no dependents. One that is ordered again is tried again.
  const hasBegun = stack.lifecycle === "deleting" && !stack.obstacle;
  return mode === "destroy" && !hasBegun ? awaitingDependent(marked) : passOnRemoval(marked);
}

export function awaitingDependent(stack: Stack, dependent?: string): Stack {
  const message = `It is destroyed after ${dependent === undefined ? "any stack that depends" : `${dependent}, which depends`} on it.`;
  return { ...stack, obstacle: { reason: "AwaitingDependents", message } };
}

export function passOnRemoval({ released, ...stack }: Stack): Stack {
  return { ...stack, obstacle: undefined, released: released && { ...released, serial: released.serial + 1 } };
}

/** A stack that is being deleted takes no change but this one, since its destroy needs credentials that still work. */
export function withCurrentSecrets(stack: Stack, secretOf: (name: string) => string | undefined): Stack {
  const { released } = stack;
  if (stack.lifecycle !== "deleting" || stack.obstacle || !released?.unfilled) return stack;
  const spec = { ...released.intent.spec, ...fillFleetSecrets(released.unfilled, (name) => secretOf(name) ?? "") };
  if (digestOf(spec) === digestOf(released.intent.spec)) return stack;
  const intent = { ...released.intent, spec };
  return { ...stack, released: { ...released, intent, digest: digestOf(intent), serial: released.serial + 1 } };
}

export function removalMode(stack: Stack, asked: "destroy" | "orphan" | undefined): "destroy" | "orphan" | undefined {
  if (asked !== undefined) return asked;
  if (stack.lifecycle === "deleting") return "destroy";
  const { destroyOnFinalize } = stack;
  return destroyOnFinalize === undefined ? undefined : destroyOnFinalize ? "destroy" : "orphan";
}
