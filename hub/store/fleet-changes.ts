import { randomUUID } from "node:crypto";
import { batches } from "../../proto/transport.ts";
import type { Deletion } from "../plan/inputs.ts";
import type { Renames } from "../plan/renames.ts";
import { subjectOf, type Stack } from "../plan/stack.ts";
import {
  changes,
  fleet,
  lastRename,
  ONLY,
  progress,
  sets,
  stagedChunks,
  type Change,
  type ChangeKind,
  type Fleet,
  type SetProgress,
} from "./collections.ts";
import { carryOutRenames } from "./renames.ts";
import { pagesOf, type Store } from "./store.ts";
import { Transaction, type Command, type Stored } from "./transaction.ts";

/** Makes a chunk hold about 2,000 small commands, which Redis runs in a few milliseconds. */
const COMMAND_WEIGHT_BYTES = 500;
/** A large change's log is staged a page at a time, so that the hub never holds all of it. */
const NOTES_PER_PAGE = 1000;

type Note = Omit<Change, "generation">;

/** One change to the planner's inputs, in the making. */
export interface FleetChange {
  /** The generation that it will be. */
  generation: number;
  transaction: Transaction;
  /** Has the sets planned again for this input. Nothing is committed unless something is noted. */
  note: (kind: ChangeKind, name: string, deletion?: Deletion) => void;
  /** Has stacks take new names, before anything else is planned or changed. All earlier changes must have been planned. */
  rename: (renames: Renames) => void;
}

/** Throws unless a change may go ahead. It is called within that, so what it reads still holds at the commit. */
export type Precondition = () => Promise<void>;

/**
 * Changes customers, sets, revisions or clusters, all or none, and returns the fleet's generation after it.
 * `decide` runs again if another change got in first. What it reads of those collections is therefore consistent.
 */
export async function changeFleet<T>(
  store: Store,
  decide: (change: FleetChange) => Promise<T>,
): Promise<{ result: T; generation: number }> {
  const outcome = await store.transact(async (commit) => {
    const before = await settledFleet(store);
    const generation = (before?.value.generation ?? 0) + 1;
    const transaction = new Transaction();
    const notes = new Map<string, Note>();
    const note: FleetChange["note"] = (kind, name, deletion) => notes.set(`${kind}/${name}`, { kind, name, deletion });
    let renames: Renames | undefined;
    const result = await decide({ generation, transaction, note, rename: (ordered) => (renames = ordered) });
    if (notes.size === 0) return { result, generation: generation - 1 };

    const [firstPage = [], ...laterPages] = pagesOf([...notes], NOTES_PER_PAGE);
    await logChanges(store, transaction, firstPage, { generation, renames });
    if (renames) commit.overwrite(lastRename, ONLY, generation);

    const chunks = chunksOf(transaction);
    if (chunks.length > 1 || laterPages.length > 0) {
      const staged = await stage(store, chunks);
      for (const page of laterPages) {
        const log = new Transaction();
        await logChanges(store, log, page, { generation, renames });
        staged.push(...(await stage(store, chunksOf(log))));
      }
      // The write below is the point of no return: from then on, whoever reads the generation finishes the work.
      // No check but this one is needed, as whatever else writes these documents goes through here too.
      commit.write(fleet, ONLY, before, { generation, renames, staged });
    } else {
      commit.checks.push(...transaction.checks);
      commit.add(transaction.commands);
      commit.messages.push(...transaction.messages);
      commit.write(fleet, ONLY, before, { generation, renames });
    }
    return { result, generation };
  });
  await settledFleet(store);
  return outcome;
}

async function logChanges(
  store: Store,
  transaction: Transaction,
  notes: [key: string, Note][],
  { generation, renames }: Fleet,
): Promise<void> {
  const earlier = await store.getMany(
    changes,
    notes.map(([key]) => key),
  );
  const inherited = new Set([
    ...Object.values(renames?.sets ?? {}).map((name) => `set/${name}`),
    ...Object.values(renames?.customers ?? {}).map((name) => `customer/${name}`),
  ]);
  for (const [key, { kind, name, deletion }] of notes) {
    // A deletion stays on record when the name is used again, since the old stacks may not have been told yet.
    // Before a rename they have been, and the deletion would strike the older stacks that now take the name.
    const noted = earlier.get(key);
    const standing = inherited.has(key) ? undefined : noted?.value.deletion;
    transaction.write(changes, key, noted, { kind, name, generation, deletion: deletion ?? standing });
  }
}

function chunksOf({ commands }: Transaction): Command[][] {
  return [...batches(commands, (command) => command.reduce((sum, { length }) => sum + length, COMMAND_WEIGHT_BYTES))];
}

/** Has every set planned again for the customers or clusters of these stacks, in the generation that it returns. */
export async function replanSubjects(store: Store, stacks: Stack[]): Promise<number> {
  const { generation } = await changeFleet(store, ({ note }) => {
    for (const stack of stacks) note(stack.customer === undefined ? "cluster" : "customer", subjectOf(stack));
    return Promise.resolve();
  });
  return generation;
}

/** The fleet's generation, all of whose writes are in place. */
export async function currentGeneration(store: Store): Promise<number> {
  return (await settledFleet(store))?.value.generation ?? 0;
}

/** Whether the stacks show every change up to this generation. Until then, their status is of earlier intents. */
export async function isPlanned(store: Store, generation: number): Promise<boolean> {
  const names = await store.keys(sets);
  const plans = await store.values(progress);
  return [...names, ...plans.keys()].every((name) => isPlannedTo(plans.get(name), generation));
}

export function isPlannedTo(plan: SetProgress | undefined, generation: number): boolean {
  return (plan?.planned ?? 0) >= generation && !plan?.mustReplan;
}

/** The latest rename, once it has been carried out. What is read from then on is whole for as long as this stays the same. */
export async function settledRename(store: Store): Promise<Stored<number>> {
  const found = await store.get(lastRename, ONLY);
  if (found) await settledFleet(store);
  return found ?? { key: ONLY, version: "", value: 0 };
}

async function stage(store: Store, chunks: Command[][]): Promise<string[]> {
  const stagedAt = (await store.now()).toISOString();
  const keys: string[] = [];
  for (const commands of chunks) {
    const key = randomUUID();
    await store.transact((transaction) => transaction.write(stagedChunks, key, undefined, { stagedAt, commands }));
    keys.push(key);
  }
  return keys;
}

/** Reads the fleet's document, having first moved the chunks of a staged change into place and carried out its renames. */
export async function settledFleet(store: Store): Promise<Stored<Fleet> | undefined> {
  for (;;) {
    const settled = await store.transact(async (transaction) => {
      const before = await store.get(fleet, ONLY);
      const [key, ...rest] = before?.value.staged ?? [];
      if (!before || key === undefined) return { before };
      const chunk = await store.get(stagedChunks, key);
      transaction.add(chunk?.value.commands ?? []);
      transaction.write(stagedChunks, key, chunk, undefined);
      transaction.write(fleet, ONLY, before, { ...before.value, staged: rest });
      return undefined;
    });
    if (!settled) continue;
    if (!settled.before?.value.renames) return settled.before;
    await carryOutRenames(store, settled.before, settled.before.value.renames);
  }
}
