// A rename's records are changed like any others. Its stacks cannot be, since reports write them at any time. So the
// fleet's document holds the renames until they are carried out, and whoever reads the generation first does that.
// No job plans and no other change commits meanwhile.
import type { Placement } from "../plan/inputs.ts";
import { perClusterAmong, renamedStack, type Renames } from "../plan/renames.ts";
import { fleet, ONLY, orphanOwners, placements, progress, sets, type Fleet } from "./collections.ts";
import { customerNamespaces, namespaceKey, type NamedNamespace } from "./namespaces.ts";
import { stacks, writeStack } from "./stacks.ts";
import { Fenced, pagesOf, type Store } from "./store.ts";
import type { Collection, Stored, Transaction } from "./transaction.ts";

const STACKS_PER_BATCH = 100;
const CUSTOMERS_AT_ONCE = 200;

/** Every step may be done twice, and by several hubs at once. */
export async function carryOutRenames(store: Store, pending: Stored<Fleet>, renames: Renames): Promise<void> {
  // One that is slow must not go on once another has finished: the names may have been changed back since.
  const step = (decide: (transaction: Transaction) => Promise<void>): Promise<void> =>
    store.transact(async (transaction) => {
      transaction.fence(fleet, pending);
      await decide(transaction);
    });
  const isPerCluster = perClusterAmong(await store.values(sets));
  try {
    for await (const uids of affectedStacks(store, renames)) {
      await step(async (transaction) => {
        for (const before of (await store.getMany(stacks, uids)).values())
          writeStack(transaction, before, renamedStack(before.value, renames, isPerCluster));
      });
    }
    for (const [from, to] of Object.entries(renames.customers)) {
      await step(async (transaction) => {
        const move = mover(store, transaction, from, to);
        await Promise.all([
          move<Placement>(placements, (moved, there) => ({ ...moved, ...there })),
          move(orphanOwners, (moved) => moved),
          move(customerNamespaces, mergeNamespaces),
        ]);
      });
    }
    // In the last step, and so only once: a late job for a former name makes a new, empty progress.
    await step(async (transaction) => {
      for (const [from, to] of Object.entries(renames.sets))
        await mover(store, transaction, from, to)(progress, (moved) => moved);
      transaction.write(fleet, ONLY, pending, { generation: pending.value.generation });
    });
  } catch (error) {
    if (!(error instanceof Fenced)) throw error;
  }
}

/** The uids of the stacks that are renamed or need one that is. A customer's stacks are needed only by its own. */
async function* affectedStacks(store: Store, renames: Renames): AsyncGenerator<string[]> {
  for (const set of Object.keys(renames.sets)) {
    for (const index of ["subject", "needs"]) {
      for await (const entries of store.scan(stacks, index, { prefix: `${set}/` }, STACKS_PER_BATCH))
        yield entries.map(({ key }) => key);
    }
  }
  for (const names of pagesOf(Object.keys(renames.customers), CUSTOMERS_AT_ONCE)) {
    const found = await Promise.all(names.map((is) => Array.fromAsync(store.scan(stacks, "customer", { is }))));
    yield* pagesOf(
      found.flat(2).map(({ key }) => key),
      STACKS_PER_BATCH,
    );
  }
}

function mover(store: Store, transaction: Transaction, from: string, to: string) {
  return async <T>(collection: Collection<T>, merge: (moved: T, there: T | undefined) => T): Promise<void> => {
    const found = await store.getMany(collection, [from, to]);
    const [moved, there] = [found.get(from), found.get(to)];
    if (!moved) return;
    transaction.write(collection, from, moved, undefined);
    transaction.write(collection, to, there, merge(moved.value, there?.value));
  };
}

function mergeNamespaces(moved: NamedNamespace[], there: NamedNamespace[] = []): NamedNamespace[] {
  return [...new Map([...there, ...moved].map((named) => [namespaceKey(named), named])).values()];
}
