// The stored format: every kind of document, but for those that have a file of their own beside this one.
import { blobOf, pinSource, sourceKey, sourcesOf } from "../../lib/model/source.ts";
import type { FirstNames } from "../plan/first-names.ts";
import type { CustomerRecord, Deletion, Placement, Revision, SetRecord } from "../plan/inputs.ts";
import type { Renames } from "../plan/renames.ts";
import type { Freeze } from "../rollout/standing.ts";
import type { PastRollout, ReleaseState } from "../rollout/state.ts";
import { labelIndexOf } from "./labels.ts";
import type { Collection, Command } from "./transaction.ts";

/** Goes up with any change that an older hub would misread. */
export const FORMAT = 4;
/** Stores and backups of the formats from this one on are taken over. */
export const OLDEST_FORMAT = 3;

/** The key of the only document of `stamps`, of `fleet`, of `freezes` and of `lastRename`. */
export const ONLY = "only";

/** Says whose data this is. */
export const stamps: Collection<{ format: number; caFingerprint: string }> = { name: "stamp" };

export interface Fleet {
  generation: number;
  /** What is left to do of that generation's change, in this order. */
  staged?: string[];
  renames?: Renames;
}

/** Every change to the planner's inputs writes this document, so they happen one at a time. */
export const fleet: Collection<Fleet> = { name: "fleet" };

/** The generation that last renamed something. Its version fences the jobs that began before that. */
export const lastRename: Collection<number> = { name: "last-rename" };

/** Parts of a change that is too large for one transaction. */
export const stagedChunks: Collection<{ stagedAt: string; commands: Command[] }> = {
  name: "staged",
  indexes: ({ stagedAt }) => ({ age: stagedAt }),
};

export type ChangeKind = "set" | "customer" | "cluster" | "secret" | "program" | "freeze";

/** The latest change to one input, by `kind/name`. Kept until every set has been planned past it. */
export interface Change {
  kind: ChangeKind;
  name: string;
  generation: number;
  deletion?: Deletion;
}

export const changes: Collection<Change> = {
  name: "change",
  indexes: ({ generation }) => ({ generation: sortable(generation) }),
};

export function sortable(number: number): string {
  return String(number).padStart(10, "0");
}

export const customers: Collection<CustomerRecord> = {
  name: "customer",
  indexes: ({ aliases, labels }) => ({ all: "", alias: aliases, ...labelIndexOf(labels) }),
};

/** By customer. */
export const placements: Collection<Placement> = { name: "placement" };

/** The customers that have had a stack orphaned. */
export const orphanOwners: Collection<true> = { name: "orphan-owner" };

/** By the id that the stack had when it was orphaned. */
export const orphanNames: Collection<FirstNames> = { name: "orphan-names" };

/** By `kind/name`: the name that the object had when a stack that was first deployed under this one was orphaned. */
export const orphanedAs: Collection<string> = { name: "orphaned-as" };

export const sets: Collection<SetRecord> = {
  name: "set",
  indexes: ({ archives, spec, aliases }) => ({
    blob: Object.values(archives),
    needs: spec.dependsOn?.map(({ set }) => set),
    alias: aliases,
  }),
};

/** By `programKey`. The blob holds its Pulumi.yaml. */
export const programs: Collection<{ name: string; digest: string }> = {
  name: "program",
  indexes: ({ digest }) => ({ blob: digest }),
};

export const secrets: Collection<{ sealed: string }> = { name: "secret" };

export const revisions: Collection<Revision> = {
  name: "revision",
  indexes: ({ spec, pins }) => ({
    blob: sourcesOf(spec).flatMap((source) => blobOf(pinSource(source, pins[sourceKey(source)] ?? "")) ?? []),
  }),
};

/** `set` is the name that the set was created under. */
export function revisionKey(set: string, setBorn: number, number: number): string {
  return `${set}/${setBorn}/${number}`;
}

/** How far a set has been planned and released. It outlives a deleted set until the last stack is gone. */
export interface SetProgress extends ReleaseState {
  /** Every change up to this generation has been planned. */
  planned: number;
  setBorn?: number;
  /** The generation that last told its dependents of new outputs. */
  announcedIn?: number;
}

/** A set's job writes this when it starts, and its version fences all that the job then writes. So does a person's order. */
export const progress: Collection<SetProgress> = { name: "progress" };

/** By `pastRolloutsKey`, oldest first: those that have left the set's progress. */
export const pastRollouts: Collection<PastRollout[]> = { name: "past-rollouts" };

export function pastRolloutsKey({ name, bornAs = name, born }: SetRecord): string {
  return `${bornAs}/${born}`;
}

export const freezes: Collection<Freeze> = { name: "freeze" };

export interface BlobRecord {
  /** Names the hash that holds the sealed chunks. */
  upload: string;
  chunks: number;
  storedBytes: number;
  touchedAt: string;
}

export const BLOB_BYTES = ["blobs", "bytes"] as const;

/** By digest. */
export const blobs: Collection<BlobRecord> = {
  name: "blob",
  indexes: ({ touchedAt }) => ({ touched: touchedAt }),
  counters: ({ storedBytes }) => [[...BLOB_BYTES, storedBytes]],
};
