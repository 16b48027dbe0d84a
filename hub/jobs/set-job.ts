import type { Sealer } from "../auth/sealer.ts";
import type { Hub } from "../hub.ts";
import type { SetRecord } from "../plan/inputs.ts";
import type { Stack } from "../plan/stack.ts";
import type { BlobStore } from "../store/blob-store.ts";
import { lastRename, ONLY, progress, sets, type SetProgress } from "../store/collections.ts";
import { currentGeneration, settledRename } from "../store/fleet-changes.ts";
import { recoveries } from "../store/recovery.ts";
import { failureMarks } from "../store/slots.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import type { Stored, Transaction } from "../store/transaction.ts";

const NO_RECOVERY = { key: ONLY, version: "" };

/**
 * One run of a set's job. BullMQ can start a second while the first still works, so each run takes the set's progress
 * document over, and a run that has lost it can write nothing more. Nor can one that began before a rename: it
 * would find stacks without their customer and retire them, or a customer without its stacks and make them again.
 * Nor can any during a recovery.
 */
export class SetJob {
  readonly store: Store;
  readonly blobs: BlobStore;
  readonly sealer: Sealer;
  readonly name: string;
  readonly generation: number;
  /** Absent once the set has been deleted. */
  readonly set: SetRecord | undefined;
  readonly #rename: Stored<number>;
  readonly #written = new WeakMap<Transaction, Stored<SetProgress>>();
  #progress: Stored<SetProgress>;

  static async takeOver(hub: Hub, name: string): Promise<SetJob> {
    const { store } = hub;
    const rename = await settledRename(store);
    const taken = await store.transact(async (transaction) => {
      const before = await store.get(progress, name);
      const value = before?.value ?? { planned: 0, rollouts: [] };
      transaction.write(progress, name, before, value);
      // Or a former name would be left with an empty progress, which holds up every wait until the next sweep.
      transaction.fence(lastRename, rename);
      transaction.fence(recoveries, NO_RECOVERY);
      return { key: name, version: transaction.version, value };
    });
    // In this order, so that all that the run reads is at least as new as the generation that it plans.
    const generation = await currentGeneration(store);
    return new SetJob(hub, taken, rename, generation, (await store.get(sets, name))?.value);
  }

  private constructor(
    { store, blobs, sealer }: Hub,
    taken: Stored<SetProgress>,
    rename: Stored<number>,
    generation: number,
    set: SetRecord | undefined,
  ) {
    this.store = store;
    this.blobs = blobs;
    this.sealer = sealer;
    this.name = taken.key;
    this.generation = generation;
    this.set = set;
    this.#rename = rename;
    this.#progress = taken;
  }

  get progress(): SetProgress {
    return this.#progress.value;
  }

  async transact<T>(decide: (transaction: Transaction) => Promise<T> | T): Promise<T> {
    const { result, written } = await this.store.transact(async (transaction) => {
      transaction.fence(progress, this.#progress);
      transaction.fence(lastRename, this.#rename);
      transaction.fence(recoveries, NO_RECOVERY);
      return { result: await decide(transaction), written: this.#written.get(transaction) };
    });
    this.#progress = written ?? this.#progress;
    return result;
  }

  /** Within one of this job's transactions. `progress` shows it once that has committed. */
  writeProgress(transaction: Transaction, value: SetProgress): void {
    transaction.write(progress, this.name, this.#progress, value);
    this.#written.set(transaction, { key: this.name, version: transaction.version, value });
  }

  /** In one transaction. `change` gives the same stacks, in the same order. */
  async updateStacks(uids: string[], change: (found: Stack[]) => Stack[] | Promise<Stack[]>): Promise<void> {
    if (uids.length === 0) return;
    await this.transact(async (transaction) => {
      const before = [...(await this.store.getMany(stacks, uids)).values()];
      const after = await change(before.map(({ value }) => value));
      after.forEach((stack, index) => writeStack(transaction, before[index], stack));
    });
  }

  async saveProgress(value: SetProgress): Promise<void> {
    await this.transact((transaction) => this.writeProgress(transaction, value));
  }

  /** Ends the last run of a deleted set. */
  async dropProgress(): Promise<void> {
    await this.transact(async (transaction) => {
      transaction.write(progress, this.name, this.#progress, undefined);
      transaction.write(failureMarks, this.name, await this.store.get(failureMarks, this.name), undefined);
    });
  }
}
