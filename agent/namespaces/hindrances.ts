import { heldBy, heldByOrphan, type Lingering } from "../../lib/model/namespace-outcome.ts";
import type { Ownership } from "../ownership/ownership.ts";
import type { Scheduler } from "../schedule/scheduler.ts";
import type { Orphans } from "./orphans.ts";

export interface Occupants {
  /** The agent's namespace, and that of its Lease. */
  own: string[];
  stacks: Pick<Scheduler, "uids" | "assignment" | "report">;
  ownership: Pick<Ownership, "survey" | "claimantsIn">;
  orphans: Pick<Orphans, "oneIn">;
  isLeading: () => boolean;
}

/** What the agent knows that speaks against removing a namespace. In doubt it stays (invariant 1). */
export async function findHindrance(occupants: Occupants, name: string): Promise<Lingering | undefined> {
  const { own, stacks, ownership, orphans, isLeading } = occupants;
  if (own.includes(name)) return { state: "Kept", message: "It is the agent's own." };
  const [unreadable] = await ownership.survey();
  if (!isLeading()) return { state: "Deleting", message: "The agent does not hold the cluster's Lease." };

  const claimants = ownership.claimantsIn(name);
  const users = [...stacks.uids()]
    .flatMap((uid) => (stacks.report(uid)?.phase === "Deleted" ? [] : (stacks.assignment(uid) ?? [])))
    .filter(({ id, intent }) => claimants.includes(id) || [intent.naming?.namespace, intent.namespace].includes(name));
  const held = heldBy(users.map(({ id, goal }) => ({ id, isBeingDestroyed: goal === "destroy" })));
  if (held) return held;

  const orphan = orphans.oneIn(name);
  if (orphan !== undefined) return heldByOrphan(orphan);
  if (unreadable === undefined) return undefined;
  const message = `The state of ${unreadable} cannot be read, and may have objects in it. Repair or delete that stack.`;
  return { state: "Deleting", message };
}
