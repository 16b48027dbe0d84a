/** Why a namespace that is to be removed is still there. */
export interface Lingering {
  /** `Deleting` passes by itself, and `Stalled` once a person has acted. Both are asked about again. `Kept` is final. */
  state: "Deleting" | "Stalled" | "Kept";
  message: string;
}

/** An agent's answer to the order to remove a namespace. `isImminent`: nothing is known to keep it from going any moment. */
export type NamespaceOutcome = { state: "Gone" } | (Lingering & { isImminent?: boolean });

/** A stack that names a namespace or has objects in it. */
export interface NamespaceUser {
  id: string;
  isBeingDestroyed: boolean;
}

/** Undefined if there are no users. One that is on its way out is waited for, or nothing would remove the namespace. */
export function heldBy(users: NamespaceUser[]): Lingering | undefined {
  const staying = users.find(({ isBeingDestroyed }) => !isBeingDestroyed);
  if (staying) return { state: "Kept", message: `Stack ${staying.id} uses it.` };
  return users[0] && { state: "Deleting", message: `It is removed once ${users[0].id} is destroyed.` };
}

export function heldByOrphan(id: string): Lingering {
  return { state: "Kept", message: `It holds the objects of ${id}, which was orphaned.` };
}
