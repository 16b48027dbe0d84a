import { own } from "../../lib/model/json.ts";
import { slotStateOf } from "./condition.ts";
import { enqueue, type ReleaseState } from "./enqueue.ts";
import type { CustomerRecord, Deletion, Placement, Revision, SetRecord } from "./inputs.ts";
import type { Place, Placer } from "./place.ts";
import { closeReadySlots } from "./release.ts";
import { renderIntent, renderPlanned } from "./render.ts";
import { targetsOf, type Target } from "./select.ts";
import { removalMode, tombstone, type Cause, type Stack } from "./stack.ts";

export interface PlanContext extends ReleaseState {
  generation: number;
  /** Absent once the set has been deleted. */
  set?: SetRecord;
  setDeletion?: Deletion;
  revisions: ReadonlyMap<number, Revision>;
  placer: Placer;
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
}

export interface SubjectPlan {
  /** All the stacks that the subject is to have. One that is left out goes. */
  stacks: Stack[];
  placement: Placement;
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
    for (const target of targetsOf(set.name, spec, {
      customer: subject.customer,
      cluster: placer.cluster(subject.name),
    })) {
      const existing = unclaimed.get(target.id);
      const place = placer.place(target, spec.clusters, placement, existing);
      if (!place) continue;
      unclaimed.delete(target.id);
      if (target.customer && place.cluster && own(placement, target.region) === undefined && !place.obstacle) {
        placement[target.region] = place.cluster.name;
      }
      const obstacle = place.obstacle ?? awaitedPredecessor(target, leaving);
      const stack = existing ?? newStack(context.newUid(), set, target, born);
      selected.push(planSelected(stack, target, { ...place, obstacle }, set, context, subject));
    }
  }
  const retired = [...unclaimed.values()].flatMap((stack) => retire(stack, context, subject) ?? []);
  return { stacks: [...selected, ...retired, ...leaving], placement };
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
    customer: target.customer,
    region,
    cluster: cluster ?? standInCluster(set, region),
  };
  const planned = renderPlanned(set, site).value ?? before.planned;
  const stack: Stack = { ...before, lifecycle: "active", region, cluster: cluster?.name, planned, obstacle };
  if (obstacle) return { ...stack, touchedIn: context.generation, slots: {} };

  // A change that follows one still under way joins it, so that the subject's regions keep their order.
  const open = subject.stacks.find((sibling) => ["pending", "released"].includes(slotStateOf(sibling, "inputs") ?? ""));
  return enqueue(closeReadySlots(stack), {
    ...context,
    inputsRelease: open?.slots.inputs?.release ?? subject.changedIn,
    render: (revision) => renderIntent(revisionOf(context, revision), site),
  });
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
  const canRender = set && cluster && (customer !== undefined || stack.customer === undefined);
  const latest =
    canRender &&
    renderPlanned(set, { ...stack, customer: stack.customer === undefined ? undefined : customer, cluster }).value;
  // It keeps its state, but a prune should follow what the set says now.
  const planned =
    latest && stack.planned ? { ...stack.planned, destroyOnFinalize: latest.destroyOnFinalize } : stack.planned;
  return { ...stack, lifecycle: "retired", planned, obstacle: undefined, slots: {} };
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
  if (!leaving.some((stack) => stack.id === id && stack.lifecycle === "deleting")) return undefined;
  return { reason: "AwaitingPredecessor", message: "An earlier stack with this id is still being destroyed." };
}

function newStack(uid: string, set: SetRecord, { id, customer, region }: Target, born: number): Stack {
  const identity = { uid, id, set: set.name, setBorn: set.born, customer: customer?.name, region, born };
  return { ...identity, touchedIn: born, lifecycle: "active", slots: {}, deployed: false };
}

function revisionOf({ revisions, set }: PlanContext, number: number): Revision {
  const revision = revisions.get(number);
  if (!revision) throw new Error(`Revision ${number} of set ${set?.name ?? ""} is missing.`);
  return revision;
}
