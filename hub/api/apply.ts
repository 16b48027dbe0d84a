import { Scope, type Applied, type ApplyRequest, type ApplyResponse } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ANY_NUMBER } from "../../proto/transport.ts";
import type { Hub } from "../hub.ts";
import { progress, sets } from "../store/collections.ts";
import { changeFleet, type Precondition } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import { requireConfirmation } from "./confirmation.ts";
import { openDrafter } from "./draft.ts";
import { retiredBy } from "./retirements.ts";

/** Checks all of the documents, then stores all of them or none. */
export async function apply(
  hub: Hub,
  request: ApplyRequest,
  signal: AbortSignal,
  precondition?: Precondition,
): Promise<ApplyResponse> {
  const draftInto = await openDrafter(hub, request, signal);
  // Counting waits for the planner and may read every stack.
  const mustCount = request.confirmed !== ANY_NUMBER;
  const { result, generation } = await changeFleet(hub.store, async (change) => {
    await precondition?.();
    const { outcome, ...response } = await draftInto(change);
    if (outcome && mustCount)
      requireConfirmation(hub, "retire", await retiredBy(hub.store, outcome, signal), request.confirmed);
    return response;
  });
  if (result.applied.length === 0) return { ...result, scope: undefined };
  await hub.wakeAllSets();
  return { ...result, scope: await scopeOf(hub.store, result.applied, generation) };
}

/** An apply that changes nothing is most likely one that is being repeated, so its wait takes up the earlier one's. */
async function scopeOf(store: Store, applied: Applied[], generation: number): Promise<Scope> {
  const changed = applied.filter(({ action }) => action !== "unchanged");
  const unpinned = applied.flatMap(({ set, sourceError }) => (sourceError === undefined ? [] : (set ?? [])));
  const awaited = changed.length > 0 ? changed : applied;
  const names = awaited.filter(({ kind }) => kind === "Customer").map(({ name }) => name);
  const startedSets = names.length > 0 ? await withoutUnstarted(store, applied) : undefined;
  return Scope.fromPartial({
    sets: [...new Set([...awaited.flatMap(({ set, isHeld }) => (isHeld ? [] : (set ?? []))), ...unpinned])],
    unpinned,
    filters: names.length > 0 && startedSets?.length !== 0 ? [{ customers: names, sets: startedSets }] : [],
    touchedSince: changed.length > 0 ? generation : 0,
  });
}

/** The fleet's sets but those that are held before their first rollout, and so deploy nothing. Undefined if none is. */
async function withoutUnstarted(store: Store, applied: Applied[]): Promise<string[] | undefined> {
  const held = applied.flatMap(({ set, isHeld }) => (isHeld ? (set ?? []) : []));
  const [records, states] = await Promise.all([store.getMany(sets, held), store.getMany(progress, held)]);
  const unstarted = [...records.values()].flatMap(({ value: { name, born, starts } }) => {
    const state = states.get(name)?.value;
    const hasHadRollout = state?.setBorn === born && state.rollouts.length > 0;
    return hasHadRollout || (starts?.apply ?? starts?.poll) ? [] : name;
  });
  return unstarted.length > 0 ? (await store.keys(sets)).filter((name) => !unstarted.includes(name)) : undefined;
}
