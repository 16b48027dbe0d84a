// Reads all that the decisions about a set's releases depend on.
import type { SetRecord } from "../plan/inputs.ts";
import { queuedRevision } from "../rollout/advance.ts";
import { hasGates } from "../rollout/policy.ts";
import { presenceOf } from "../rollout/presence.ts";
import type { Situation } from "../rollout/standing.ts";
import { isConnected } from "../sync/connections.ts";
import { connections } from "./clusters.ts";
import { fleet, freezes, ONLY, progress, sets, type SetProgress } from "./collections.ts";
import { settledFleet } from "./fleet-changes.ts";
import { failureMarks, healthRange, readSlotCounts } from "./slots.ts";
import { stacks } from "./stacks.ts";
import type { Store } from "./store.ts";
import { readTallies } from "./tallies.ts";
import type { Transaction } from "./transaction.ts";

export type SetSituation = Situation<SetProgress>;

/** A `transaction` that is given commits only if no stack of the set fails meanwhile, and the fleet's inputs stay the same. */
export async function readSituation(
  store: Store,
  set: SetRecord,
  state: SetProgress,
  transaction?: Transaction,
): Promise<SetSituation> {
  // Before what they vouch for.
  const [inputs, mark] = await Promise.all([settledFleet(store), transaction && store.get(failureMarks, set.name)]);
  transaction?.require(fleet, ONLY, inputs);
  transaction?.require(failureMarks, set.name, mark);
  const mayHoldPoll = set.heldRevision !== undefined && queuedRevision({ set, state }) !== undefined;
  const [counts, regions, freeze, now] = await Promise.all([
    readSlotCounts(store, set.name),
    mayHoldPoll ? readRegions(store, set.name) : undefined,
    store.get(freezes, ONLY),
    store.now(),
  ]);
  const underWay = new Set(state.rollouts.filter(({ end }) => !end).map(({ id }) => id));
  const active = counts.groups.filter((group) => group.state !== "ready" || underWay.has(group.release));
  const gated = state.rollouts.filter(({ end, policy }) => !end && hasGates(policy));
  const [links, changes] = await Promise.all([
    store.getMany(connections, [...new Set(active.map(({ cluster }) => cluster))]),
    Promise.all(gated.map(({ id }) => store.find(stacks, "health", healthRange(set.name, id), 1))),
  ]);
  const slots = changes.flat().flatMap(({ value }) => value.slots.rollout ?? []);
  const nowMs = now.getTime();
  return {
    ...{ set, state, counts, regions, nowMs, freeze: freeze?.value, generation: inputs?.value.generation ?? 0 },
    healthChangedAtMs: new Map(slots.map((slot) => [slot.release, slot.healthChangedAtMs ?? nowMs])),
    presenceOf(cluster) {
      const link = links.get(cluster)?.value;
      const contact = link && {
        isConnected: isConnected(link, now),
        openedAtMs: Date.parse(link.openedAt),
        lastSeenAtMs: Date.parse(link.lastSeenAt),
      };
      return presenceOf(contact, store.reachableSinceMs ?? nowMs, nowMs);
    },
  };
}

async function readRegions(store: Store, name: string): Promise<string[]> {
  const tallies = (await readTallies(store)).filter(({ set, phase }) => set === name && phase !== "Deleting");
  return [...new Set(tallies.map(({ region }) => region))];
}

/** Undefined for a set that does not exist, or has not been planned yet. */
export async function readSituationOf(store: Store, name: string): Promise<SetSituation | undefined> {
  const [set, state] = await Promise.all([store.get(sets, name), store.get(progress, name)]);
  return set && state?.value.setBorn === set.value.born ? readSituation(store, set.value, state.value) : undefined;
}
