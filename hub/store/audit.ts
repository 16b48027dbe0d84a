// The stored format of the audit log.
import type { Collection } from "./transaction.ts";

/** One thing that someone did. */
export interface Deed {
  action: string;
  /** As `kind/name`. The first is what it was done to, and the others are what that belongs to. */
  objects: string[];
  /** Never a secret's value (invariant 7). */
  detail?: string;
}

export interface AuditRecord extends Deed {
  atMs: number;
  actor: string;
  /** Written before the deed, and not replaced by its result since. */
  isAttempt?: true;
}

/** In the index `newest`, this stands for every object. */
export const ANY_OBJECT = "*";

export const auditLog: Collection<AuditRecord> = {
  name: "audit",
  indexes: ({ atMs, objects }) => ({
    newest: [ANY_OBJECT, ...objects].map((object) => positionOf(object, atMs)),
  }),
};

/** In the index `newest`, where an object's later entries come before this and its earlier ones after. */
export function positionOf(object: string, atMs: number): string {
  return `${object} ${Number.MAX_SAFE_INTEGER - atMs}`;
}
