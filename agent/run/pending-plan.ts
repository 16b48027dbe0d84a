import { isObjectChange, targetOf } from "../checks/object-changes.ts";
import type { StateResource } from "./resources.ts";

/** The parts of Pulumi's state that settling reads. The rest passes through untouched. */
export interface Deployment {
  resources?: StateResource[] | null;
  pending_operations?: { type: string; resource: StateResource }[] | null;
}

// These three marks are kept in the state, where they outlive the agent.
/** In `initErrors`, which a refresh clears. */
const UNREAD = "stackfleet has yet to look up this object, whose run was interrupted";
/** As the field manager, until the object has told which one created it. */
const ADOPTED = "stackfleet-adopted";
/** Ends the URN of a half-made replacement. Nothing uses it yet, so it is deleted and the next run starts over. */
const SPARE = "-stackfleet-interrupted";

/** Any init error makes the next `up` apply the object again, and wait for it to be ready. */
const UNFINISHED = "its create was interrupted";

export const isUnread = ({ initErrors }: StateResource): boolean => initErrors?.includes(UNREAD) === true;
export const isAdopted = ({ outputs }: StateResource): boolean => outputs?.__fieldManager === ADOPTED;
export const isSpare = ({ urn }: StateResource): boolean => urn.endsWith(SPARE);

export interface Settlement {
  /** With the Kubernetes objects that may have been created or patched. */
  resources: StateResource[];
  /** The URNs of the creates that cannot be looked up. */
  unknown: string[];
}

/** `areOwn`: the pending operations are this stack's, and did not come with a state that it took over. */
export function planSettlement(deployment: Deployment, areOwn: boolean): Settlement {
  const resources = [...(deployment.resources ?? [])];
  const unknown = new Set<string>();
  for (const { type, resource } of deployment.pending_operations ?? []) {
    if (type !== "creating" || createsNothing(resource)) continue;
    // Our provider finds what a create has written by its URN, which a spare would not otherwise tell.
    const id = isObjectChange(resource) ? resource.urn : objectIdOf(resource.type, resource.inputs);
    if (id === undefined || !hasItsPlace(resource, resources)) unknown.add(resource.urn);
    else if (mayAdopt(resource, resources, areOwn)) resources.push(adopt(resource, id, resources));
  }
  return { resources, unknown: [...unknown] };
}

/**
 * Gives each adopted object, now that it has been read, the field manager that created it: under any other, its next
 * update would conflict. One that Pulumi has never applied is someone else's, which the create did not get to.
 */
export function finishAdoptions(resources: StateResource[]): StateResource[] {
  return resources.flatMap((resource) => {
    if (!isAdopted(resource)) return [resource];
    const { type, id, outputs } = resource;
    const [creator] = (outputs?.metadata?.managedFields ?? [])
      .filter(({ manager, operation }) => operation === "Apply" && manager?.startsWith("pulumi-kubernetes"))
      // A patch from elsewhere has a manager too, but owns less.
      .sort((a, b) => JSON.stringify(b).length - JSON.stringify(a).length);
    if (!creator) return [];
    const settled = { ...resource, id: objectIdOf(type, outputs) ?? id, initErrors: [UNFINISHED] };
    return [{ ...settled, outputs: { ...outputs, __fieldManager: creator.manager } }];
  });
}

/** A provider exists only in the state, and a Kubernetes `Patch` changes an object that is there anyway. */
function createsNothing({ type, inputs }: StateResource): boolean {
  const isPatch =
    type.startsWith("kubernetes:") && typeof inputs?.kind === "string" && type.endsWith(`:${inputs.kind}Patch`);
  return isPatch || type.startsWith("pulumi:providers:");
}

function objectIdOf(type: string, fields: StateResource["outputs"]): string | undefined {
  const { name, namespace = "" } = fields?.metadata ?? {};
  if (!type.startsWith("kubernetes:") || typeof name !== "string" || typeof namespace !== "string") return undefined;
  return namespace === "" ? name : `${namespace}/${name}`;
}

function hasItsPlace({ parent, provider }: StateResource, resources: StateResource[]): boolean {
  const hasParent = parent === undefined || resources.some(({ urn }) => urn === parent);
  return hasParent && resources.some(({ urn, id = "" }) => `${urn}::${id}` === provider);
}

/** What is not adopted has a fixed name, so that creating it again cannot duplicate it. */
function mayAdopt(resource: StateResource, resources: StateResource[], areOwn: boolean): boolean {
  if (isObjectChange(resource)) return !resources.some((other) => mayShareRecord(resource, other));
  const key = objectKeyOf(resource);
  // With two entries for one object, deleting either would delete the other's.
  if (resources.some((other) => !other.pendingReplacement && objectKeyOf(other) === key)) return false;
  // Since an old interruption, another stack may have taken the name.
  return areOwn || resource.inputs?.metadata?.annotations?.["pulumi.com/autonamed"] === "true";
}

/** A replacement on the same object takes its predecessor's record over, so deleting it would undo both. */
function mayShareRecord(resource: StateResource, other: StateResource): boolean {
  if (other.urn !== resource.urn || other.pendingReplacement) return false;
  const [ours, theirs] = [resource, other].map(targetOf);
  if (!ours || !theirs) return true;
  const namespace = ours.namespace ?? theirs.namespace;
  return ours.kind === theirs.kind && ours.name === theirs.name && namespace === (theirs.namespace ?? namespace);
}

function objectKeyOf({ type, inputs }: StateResource): string {
  return JSON.stringify([inputs?.kind, objectIdOf(type, inputs)?.replace(/^default\//, "")]);
}

function adopt(resource: StateResource, id: string, resources: StateResource[]): StateResource {
  const urns = new Set(resources.map(({ urn }) => urn));
  const present = (list: string[] | null = []): string[] => list?.filter((urn) => urns.has(urn)) ?? [];
  const byProperty = Object.entries(resource.propertyDependencies ?? {});
  let { urn } = resource;
  while (urns.has(urn)) urn += SPARE;
  return {
    ...resource,
    ...(urn !== resource.urn && { urn, protect: false }),
    id,
    dependencies: present(resource.dependencies),
    propertyDependencies: Object.fromEntries(byProperty.map(([property, list]) => [property, present(list)])),
    initErrors: [UNREAD],
    outputs: isObjectChange(resource) ? {} : { __fieldManager: ADOPTED },
  };
}
