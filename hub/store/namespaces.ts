// What the hub remembers of namespaces once the stacks that named them are gone. Until then, each stack has its own list.
import type { Lingering } from "../../lib/model/namespace-outcome.ts";
import type { Stack } from "../plan/stack.ts";
import type { Collection } from "./transaction.ts";

/** A namespace that a stack of a customer has named. Only its agent can tell whether stackfleet created it. */
export interface NamedNamespace {
  cluster: string;
  namespace: string;
  /** What has come of the order of that generation so far. */
  outcome?: Lingering & { orderedIn: number };
}

/** By customer. It outlives the customer, until the namespaces are removed. A rename moves it as it is. */
export const customerNamespaces: Collection<NamedNamespace[]> = {
  name: "customer-namespaces",
  // A customer whose own delete has had to keep a namespace wants it no more.
  indexes: (named) => ({ wanted: named.filter(({ outcome }) => outcome?.state !== "Kept").map(namespaceKey) }),
};

/**
 * By customer: the generation of the `delete --destroy` that has ordered its namespaces removed. Nothing is derived
 * from it, since a staged change writes it unchecked.
 */
export const namespaceOrders: Collection<number> = { name: "namespace-order" };

/** A stack that was let go of with its objects in place. */
export interface Orphan {
  id: string;
  cluster: string;
  namespaces: string[];
}

/** By `stateClaim`, which is what a later stack takes the objects over by. */
export const orphans: Collection<Orphan> = {
  name: "orphan",
  indexes: ({ cluster, namespaces }) => ({
    namespace: namespaces.map((namespace) => namespaceKey({ cluster, namespace })),
  }),
};

export function namespaceKey({ cluster, namespace }: NamedNamespace): string {
  return `${cluster}/${namespace}`;
}

export function namespaceKeysOf({ cluster = "", namespaces = [] }: Stack): string[] {
  return namespaces.map((namespace) => namespaceKey({ cluster, namespace }));
}

/** For an orphaned stack. Only its agent's last report tells whether it has left objects. */
export function awaitingAgent({ id, cluster = "" }: Stack): Lingering {
  return { state: "Deleting", message: `The agent of cluster ${cluster} has not let go of ${id} yet.` };
}

/** The order of this generation asks nothing more for it. */
export function isSettled({ outcome }: NamedNamespace, orderedIn: number): boolean {
  return outcome?.state === "Kept" && outcome.orderedIn === orderedIn;
}
