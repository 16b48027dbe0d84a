import type { Hub } from "../hub.ts";
import { completedRevisions } from "../rollout/completions.ts";
import { ANY_OBJECT, auditLog, positionOf } from "../store/audit.ts";
import { BLOB_GRACE_MS } from "../store/blob-store.ts";
import { joinTokens } from "../store/clusters.ts";
import {
  changes,
  pastRollouts,
  pastRolloutsKey,
  progress,
  revisionKey,
  revisions,
  sets,
  stagedChunks,
} from "../store/collections.ts";
import { currentGeneration, settledRename } from "../store/fleet-changes.ts";
import { deliveries } from "../store/notices.ts";
import { readRecovery } from "../store/recovery.ts";
import { COUNTS, stacks } from "../store/stacks.ts";
import { endedStacks, stateCopies } from "../store/state-copies.ts";
import { pagesOf, type Range, type Store } from "../store/store.ts";
import type { Collection } from "../store/transaction.ts";

/** Besides those that stacks are on. */
const REVISIONS_KEPT = 10;
const REMOVALS_PER_BATCH = 250;
const ABANDONED_AFTER_MS = 3_600_000;
/** A year, and the time to review it. */
const AUDIT_KEPT_MS = 400 * 86_400_000;
/** Longer than a delivery is tried. Those that get this old are for a receiver that no hub has any more. */
const DELIVERIES_KEPT_MS = 2 * 86_400_000;

/** Removes what nothing can need any more. */
export async function collectGarbage({ store, blobs }: Pick<Hub, "store" | "blobs">, now: Date): Promise<void> {
  // What looks unused may belong to a stack that has yet to be heard of.
  if (await readRecovery(store)) return;
  // This also finishes a staged change, so that the chunks that are left belong to none that was committed.
  const generation = await currentGeneration(store);
  const names = await store.keys(sets);
  const plans = await store.values(progress);
  const planned = Math.min(
    generation,
    ...[...new Set([...names, ...plans.keys()])].map((name) => plans.get(name)?.planned ?? 0),
  );
  await removeWhile(store, changes, "generation", (change) => change.generation <= planned);
  await removeWhile(store, joinTokens, "expiry", ({ expiresAt }) => new Date(expiresAt) < now);
  await removeWhile(
    store,
    stagedChunks,
    "age",
    ({ stagedAt }) => now.getTime() - Date.parse(stagedAt) > ABANDONED_AFTER_MS,
  );
  const keptFromMs = now.getTime() - AUDIT_KEPT_MS;
  const older = { from: positionOf(ANY_OBJECT, keptFromMs - 1) };
  await removeWhile(store, auditLog, "newest", ({ atMs }) => atMs < keptFromMs, older);
  await removeWhile(store, deliveries, "age", ({ atMs }) => now.getTime() - atMs > DELIVERIES_KEPT_MS);
  await collectFromSets(store);
  await collectCopies({ store, blobs });
  await blobs.collect(new Date(now.getTime() - BLOB_GRACE_MS));
}

/** Removes documents from the start of a range up to the first that is still needed. */
async function removeWhile<T>(
  store: Store,
  collection: Collection<T>,
  index: string,
  isGarbage: (document: T) => boolean,
  range: Range = { prefix: "" },
): Promise<void> {
  // Most sweeps find nothing, so the first look is at one document.
  for (let limit = 1; ; limit = Math.min(limit * 4, REMOVALS_PER_BATCH)) {
    const removed = await store.transact(async (transaction) => {
      const garbage = (await store.find(collection, index, range, limit)).filter(({ value }) => isGarbage(value));
      for (const before of garbage) transaction.write(collection, before.key, before, undefined);
      return garbage.length;
    });
    if (removed < limit) return;
  }
}

async function collectCopies({ store, blobs }: Pick<Hub, "store" | "blobs">): Promise<void> {
  for (const uids of pagesOf(await store.keys(endedStacks), REMOVALS_PER_BATCH)) {
    const digests = await store.transact(async (transaction) => {
      // A recovery may have brought a stack back.
      const [copies, revived] = await Promise.all([store.getMany(stateCopies, uids), store.getMany(stacks, uids)]);
      const garbage = [...copies.values()].filter(({ key }) => !revived.has(key));
      for (const copy of garbage) transaction.write(stateCopies, copy.key, copy, undefined);
      for (const uid of uids) transaction.discard(endedStacks, uid);
      return garbage.flatMap(({ value }) => value.digest || []);
    });
    await Promise.all(digests.map((digest) => blobs.release(digest)));
  }
}

async function collectFromSets(store: Store): Promise<void> {
  const rename = await settledRename(store);
  // Read before the sets, so that a revision is never judged by a record of its set that is older than it.
  const [keys, histories] = await Promise.all([store.keys(revisions), store.keys(pastRollouts)]);
  const [allSets, plans] = [await store.values(sets), await store.values(progress)];
  const needed = new Set((await store.counters(COUNTS.revisions)).keys());
  for (const { name, born, bornAs = name, revision } of allSets.values()) {
    const { rollouts = [], completions } = plans.get(name) ?? {};
    const recent = Array.from({ length: REVISIONS_KEPT }, (_, age) => (revision?.number ?? 0) - age);
    for (const number of [
      ...recent,
      ...rollouts.map((rollout) => rollout.revision),
      ...completedRevisions(completions),
    ])
      needed.add(revisionKey(bornAs, born, number));
  }
  // A set that was renamed meanwhile may have been seen under neither name.
  if ((await settledRename(store)).version !== rename.version) return;
  await removeAllBut(store, revisions, keys, needed);
  await removeAllBut(store, pastRollouts, histories, new Set([...allSets.values()].map(pastRolloutsKey)));
}

async function removeAllBut<T>(
  store: Store,
  collection: Collection<T>,
  keys: string[],
  needed: Set<string>,
): Promise<void> {
  for (const key of keys.filter((candidate) => !needed.has(candidate))) {
    await store.transact(async (transaction) =>
      transaction.write(collection, key, await store.get(collection, key), undefined),
    );
  }
}
