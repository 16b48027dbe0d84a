import { Scope, type Applied, type ApplyRequest, type ApplyResponse } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ANY_NUMBER } from "../../proto/transport.ts";
import type { Hub } from "../hub.ts";
import { changeFleet } from "../store/fleet-changes.ts";
import { requireConfirmation } from "./confirmation.ts";
import { openDrafter } from "./draft.ts";
import { retiredBy } from "./retirements.ts";

/** Checks all of the documents, then stores all of them or none. */
export async function apply(hub: Hub, request: ApplyRequest, signal: AbortSignal): Promise<ApplyResponse> {
  const draftInto = await openDrafter(hub, request, signal);
  // Counting waits for the planner and may read every stack.
  const mustCount = request.confirmed !== ANY_NUMBER;
  const { result, generation } = await changeFleet(hub.store, async (change) => {
    const { outcome, ...response } = await draftInto(change);
    if (outcome && mustCount)
      requireConfirmation(hub, "retire", await retiredBy(hub.store, outcome, signal), request.confirmed);
    return response;
  });
  if (result.applied.length === 0) return { ...result, scope: undefined };
  await hub.wakeAllSets();
  return { ...result, scope: scopeOf(result.applied, generation) };
}

/** An apply that changes nothing is most likely one that is being repeated, so its wait takes up the earlier one's. */
function scopeOf(applied: Applied[], generation: number): Scope {
  const changed = applied.filter(({ action }) => action !== "unchanged");
  const unpinned = applied.flatMap(({ set, sourceError }) => (sourceError === undefined ? [] : (set ?? [])));
  const awaited = changed.length > 0 ? changed : applied;
  const names = awaited.filter(({ kind }) => kind === "Customer").map(({ name }) => name);
  return Scope.fromPartial({
    sets: [...new Set([...awaited.flatMap(({ set, isHeld }) => (isHeld ? [] : (set ?? []))), ...unpinned])],
    unpinned,
    filters: names.length > 0 ? [{ customers: names }] : [],
    touchedSince: changed.length > 0 ? generation : 0,
  });
}
