import { randomUUID } from "node:crypto";
import { FleetError } from "../../lib/model/errors.ts";
import { Scope, type Reconciliation, type StackFilter } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { requestRun } from "../plan/release.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import { pagesOf } from "../store/store.ts";
import { readOnly } from "./stack-details.ts";
import { StackQuery } from "./stack-query.ts";

const STACKS_AT_ONCE = 250;

/** Has stacks run their current intent again. It releases no change, so it goes past no pause. */
export async function reconcile(hub: Hub, filter: StackFilter): Promise<Reconciliation> {
  const { store } = hub;
  const query = await StackQuery.open(store);
  for (const id of filter.ids) if ((await query.one(id)).isObserved) throw readOnly(id);
  const matching = await Array.fromAsync(query.matchingAny([filter]));
  const runnable = matching.filter(({ lifecycle, released }) => lifecycle !== "retired" && released);
  if (runnable.length === 0)
    throw new FleetError("not-found", "No stack matches that has been released and is not Retired.");

  const request = randomUUID();
  for (const page of pagesOf(runnable, STACKS_AT_ONCE)) {
    const requests = page.map(({ uid }) =>
      store.transact(async (transaction) => {
        const before = await store.get(stacks, uid);
        if (before) writeStack(transaction, before, requestRun(before.value, request));
      }),
    );
    await Promise.all(requests);
  }
  await hub.wakeAllSets();
  // By id, since a filter by phase would no longer match them.
  const deletion = runnable.every(({ lifecycle }) => lifecycle === "deleting");
  return {
    stacks: runnable.length,
    scope: Scope.fromPartial({ filters: [{ ids: runnable.map(({ id }) => id) }], deletion }),
  };
}
