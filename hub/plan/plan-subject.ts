import { own } from "../../lib/model/json.ts";
import { adoptionFor } from "./adoption.ts";
import type { ReleaseState } from "../rollout/state.ts";
import { concernOf, conditionOf } from "./condition.ts";
import { enqueue } from "./enqueue.ts";
import { firstNamesOf, formerIds, type FirstNames } from "./first-names.ts";
import { identify } from "./identify.ts";
import type { CustomerRecord, Deletion, Placement, Revision, SetRecord } from "./inputs.ts";
import type { Place, Placer } from "./place.ts";
import { leaveRollout, withStandingTurn } from "./join-rollouts.ts";
import { destroyOnFinalizeOf, renderIntent, renderPlanned, type Rendering, type RenderInputs } from "./render.ts";
import { targetsOf, type Target } from "./select.ts";
import { settleSlots } from "./slots.ts";
import { removalMode, tombstone, withCurrentSecrets, type Cause, type Slot, type Stack } from "./stack.ts";

export interface PlanContext extends ReleaseState {
  generation: number;
  nowMs: number;
  /** Absent once the set has been deleted. */
  set?: SetRecord;
  setDeletion?: Deletion;
  revisions: ReadonlyMap<number, Revision>;
  placer: Placer;
  inputs: RenderInputs;
  newUid: () => string;
}

/** A customer or a cluster, with its stacks in one set. */
export interface Subject {
  name: string;
  customer?: CustomerRecord;
  customerDeletion?: Deletion;
  /** The generation of the change that is the reason to look at it. */
  changedIn: number;
  placement: Placement;
  stacks: Stack[];
  /** Of its stacks that were orphaned, by the id that each had then. */
  orphanNames?: ReadonlyMap<string, FirstNames>;
}

export interface SubjectPlan {
  /** All the stacks that the subject is to have. One that is left out goes. */
  stacks: Stack[];
  placement: Placement;
  /** The slots of the stacks that have failed in a rollout, and that this takes out of it. */
  dropouts: Slot[];
}

/** Decides which stacks a subject has in a set, where they are, and what each is waiting to be given. */
export function planSubject(context: PlanContext, subject: Subject): SubjectPlan {
  const stacks = subject.stacks.flatMap((stack) => obeyDeletions(stack, context, subject) ?? []);
  const leaving = stacks.filter(({ lifecycle }) => lifecycle === "deleting" || lifecycle === "orphaned");
  const unclaimed = new Map(stacks.filter((stack) => !leaving.includes(stack)).map((stack) => [stack.id, stack]));
  const placement = { ...subject.placement };
  const selected: Stack[] = [];

  const { set, placer } = context;
  const spec = set?.revision && revisionOf(context, set.revision.number).spec;
  const born = Math.max(set?.born ?? 0, spec?.per === "cluster" ? 0 : (subject.customer?.born ?? 0));
  // The records were read one after another, so the set or the customer may be one whose deletion is known already.
  const isDeleted = deletionOf(
    { born, customer: spec?.per === "cluster" ? undefined : subject.name },
    context,
    subject,
  );
  if (set && spec && !isDeleted) {
    const described = { customer: subject.customer, cluster: placer.cluster(subject.name) };
    for (const target of targetsOf({ ...set, spec }, described)) {
      const existing = unclaimed.get(target.id);
      const place = placer.place(target, spec.clusters, placement, existing);
      if (!place) continue;
      unclaimed.delete(target.id);
      // The cluster that the customer had may have been deleted, and its name given to one elsewhere.
      const isPlaced = placer.cluster(own(placement, target.region))?.region === target.region;
      if (target.customer && place.cluster && !isPlaced && !place.obstacle) {
        placement[target.region] = place.cluster.name;
      }
      const obstacle = place.obstacle ?? awaitedPredecessor(target, leaving);
      const stack = existing ?? newStack(context.newUid(), set, target, born);
      const firstNames = stack.released ? stack.firstNames : namesToDeployUnder(target, set, subject, leaving);
      selected.push(planSelected({ ...stack, firstNames }, target, { ...place, obstacle }, set, context, subject));
    }
  }
  const retired = [...unclaimed.values()].flatMap((stack) => retire(stack, context, subject) ?? []);
  const dropouts = subject.stacks.flatMap(({ uid, slots: { rollout } }) =>
    rollout?.hasFailed && selected.find((stack) => stack.uid === uid)?.slots.rollout?.release !== rollout.release
      ? rollout
      : [],
  );
  const refilled = leaving.map((stack) => withCurrentSecrets(stack, context.inputs.secret));
  return { stacks: [...selected, ...retired, ...refilled], placement, dropouts };
}

function planSelected(
  before: Stack,
  target: Target,
  place: Place,
  set: SetRecord,
  context: PlanContext,
  subject: Subject,
): Stack {
  const { cluster, obstacle } = place;
  const region = before.released ? before.region : target.region;
  const site = {
    id: target.id,
    set: set.name,
    firstNames: before.firstNames,
    customer: target.customer,
    region,
    cluster: cluster ?? standInCluster(set, region),
    adoption: adoptionFor(set, target, before),
  };
  const planned = renderPlanned(set, site, "state").value ?? before.planned;
  const isAsBefore = before.lifecycle === "active" && before.obstacle?.reason === obstacle?.reason;
  const touchedIn = isAsBefore ? before.touchedIn : context.generation;
  const destroyOnFinalize = destroyOnFinalizeOf(set.spec, site);
  const stack: Stack = {
    ...before,
    lifecycle: "active",
    region,
    cluster: cluster?.name,
    planned,
    adoption: site.adoption,
    destroyOnFinalize,
    drift: set.spec.drift,
    obstacle,
    touchedIn,
  };
  // One that only waits for its predecessor keeps its place in the waves.
  if (obstacle?.reason === "NoCluster" || obstacle?.reason === "PlacementChanged") {
    return { ...withStandingTurn(stack, context), touchedIn: context.generation };
  }

  // A change that follows one still under way joins it, so that the subject's regions keep their order.
  const open = subject.stacks.find(
    ({ slots: { inputs } }) =>
      inputs && inputs.release > 0 && !inputs.isUrgent && (inputs.state === "pending" || !inputs.hasFailed),
  );
  const render = (revision: number): Rendering => renderIntent(revisionOf(context, revision), site, context.inputs);
  return enqueue(settleSlots(identify(stack, { ...context, set, render }), context.nowMs), {
    ...context,
    site,
    policy: set.spec.rollout ?? {},
    inputsRelease: open?.slots.inputs?.release ?? subject.changedIn,
    render,
  });
}

/** Invariant 8: a stack in an orphan's place must find that one's state, whatever has been renamed since. */
function namesToDeployUnder(target: Target, set: SetRecord, subject: Subject, leaving: Stack[]): FirstNames {
  const customer = target.customer && subject.customer;
  const orphan = leaving.find(({ id, lifecycle, binding }) => id === target.id && lifecycle === "orphaned" && binding);
  const [earlier] = formerIds(target.id, set, customer).flatMap((id) => subject.orphanNames?.get(id) ?? []);
  return orphan?.firstNames ?? earlier ?? firstNamesOf(set.name, customer);
}

/** Lets a template be checked before its stack has a cluster. */
export function standInCluster(
  set: Pick<SetRecord, "spec">,
  region: string,
): { name: string; labels: Record<string, string> } {
  const keys = JSON.stringify(set.spec).matchAll(/\$\{\s*cluster\.labels\.([^:}\s]+)\s*\}/g);
  return { name: `cluster-in-${region}`, labels: Object.fromEntries([...keys].map(([, key = ""]) => [key, region])) };
}

/** Invariant 1: a stack that is no longer selected stays deployed. */
function retire(stack: Stack, { set, placer }: PlanContext, { customer }: Subject): Stack | undefined {
  if (!stack.released) return undefined;
  const cluster = placer.cluster(stack.cluster);
  const owner = stack.customer === undefined ? undefined : customer;
  // A prune follows what the set says now. If the set or the customer is gone, that deletion follows what it said last.
  const isDescribed = set && cluster && owner?.name === stack.customer;
  const destroyOnFinalize = isDescribed
    ? destroyOnFinalizeOf(set.spec, { ...stack, customer: owner, cluster })
    : stack.destroyOnFinalize;
  return {
    ...leaveRollout(stack),
    lifecycle: "retired",
    destroyOnFinalize,
    drift: set ? set.spec.drift : stack.drift,
    obstacle: undefined,
    hasNews: undefined,
    slots: {},
  };
}

function deletionOf(
  stack: Pick<Stack, "born" | "customer">,
  context: PlanContext,
  subject: Subject,
): Deletion | undefined {
  const deletions = [context.setDeletion, stack.customer === undefined ? undefined : subject.customerDeletion];
  const applicable = deletions
    .filter((deletion) => deletion !== undefined)
    .filter(({ generation }) => generation > stack.born);
  return applicable.sort((a, b) => a.generation - b.generation).at(-1);
}

function obeyDeletions(stack: Stack, context: PlanContext, subject: Subject): Stack | undefined {
  const deletion = deletionOf(stack, context, subject);
  if (!deletion || stack.lifecycle === "orphaned" || deletion.generation <= (stack.deletedIn ?? 0)) return stack;
  // The request was checked, so only a race leaves the mode open. Then the stack is kept.
  const mode = removalMode(stack, deletion.mode);
  return mode ? tombstone(stack, mode, deletion.generation) : stack;
}

function awaitedPredecessor({ id }: Target, leaving: Stack[]): Cause | undefined {
  const predecessor = leaving.find((stack) => stack.id === id && stack.lifecycle === "deleting");
  if (!predecessor) return undefined;
  if (concernOf(predecessor) !== "stalled")
    return { reason: "AwaitingPredecessor", message: "An earlier stack with this id is still being destroyed." };
  const fix = `Mend that, or give it up with "stackfleet prune --orphan --phase Deleting --set ${predecessor.set}".`;
  return {
    reason: "DestroyFailed",
    message: `An earlier stack with this id cannot be destroyed. ${fix}\n${conditionOf(predecessor).message ?? ""}`,
  };
}

function newStack(uid: string, set: SetRecord, { id, customer, region }: Target, born: number): Stack {
  const identity = { uid, id, set: set.name, setBorn: set.born, customer: customer?.name, region, born };
  return { ...identity, setBornAs: set.bornAs, touchedIn: born, lifecycle: "active", slots: {}, deployed: false };
}

function revisionOf({ revisions, set }: PlanContext, number: number): Revision {
  const revision = revisions.get(number);
  if (!revision) throw new Error(`Revision ${number} of set ${set?.name ?? ""} is missing.`);
  return revision;
}
