import type { Report } from "../../lib/model/report.ts";
import type { Hub } from "../hub.ts";
import { slotStateOf } from "../plan/condition.ts";
import { LANES, type Stack } from "../plan/stack.ts";
import { proposedBinding, withBinding, withReport } from "../rollout/reports.ts";
import { connections, type Connection } from "../store/collections.ts";
import { stacks, stateClaim, writeStack } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import type { Stored } from "../store/transaction.ts";

export interface Recorded {
  /** The agent may drop its record. */
  isGone: boolean;
  /** The set whose job has something new to look at. */
  wake?: string;
}

export function recordReport(
  { store, sealer }: Hub,
  connection: Stored<Connection>,
  incoming: Report,
  receivedAt: string,
): Promise<Recorded> {
  const { uid, passphrase, ...report } = incoming;
  return store.transact(async (transaction) => {
    const before = await store.get(stacks, uid);
    // Invariant 6: another cluster's stack is no different from one that does not exist.
    if (before?.value.cluster !== connection.key || !before.value.released)
      return { isGone: report.phase === "Deleted" };
    if (before.value.report?.tag === report.tag) return { isGone: false };

    let after = withReport(before.value, report, receivedAt);
    if (after && passphrase !== undefined && proposedBinding(after)) {
      after = { ...after, sealedPassphrase: sealer.seal(Buffer.from(passphrase)).toString("base64") };
    }
    after &&= await grantBinding(store, after);
    transaction.fence(connections, connection);
    writeStack(transaction, before, after);
    const hasMoved = !after || LANES.some((lane) => slotStateOf(before.value, lane) !== slotStateOf(after, lane));
    return { isGone: !after, wake: hasMoved ? before.value.set : undefined };
  });
}

/** If two stacks ask for one state at once, the store's claim on it fails the second, which then finds the owner. */
export async function grantBinding(store: Store, stack: Stack): Promise<Stack> {
  const binding = proposedBinding(stack);
  if (!binding) return stack;
  return withBinding(stack, binding, (await store.claimant(stacks, "state", stateClaim(binding)))?.value);
}
