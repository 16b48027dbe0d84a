// Puts an apply's edits into its change, and says what became of each.
import type { Applied } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Pinner } from "../jobs/pinner.ts";
import { writeSet } from "../jobs/sources.ts";
import { clusterOfSet, displayName } from "../plan/ids.ts";
import { contentDigest, type Revision, type SetRecord } from "../plan/inputs.ts";
import { progress, sets } from "../store/collections.ts";
import type { FleetChange } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import type { Collection } from "../store/transaction.ts";
import type { Edit } from "./check-edits.ts";
import { whyNotStarted } from "./not-started.ts";

export interface WrittenSet {
  applied: Applied;
  /** The record that it carries on from, under whichever name. */
  earlier?: SetRecord;
  stored: SetRecord;
  /** The one that this change makes. */
  revision?: Revision;
}

export function writeRecord<T extends { name: string }>(
  { transaction, note }: FleetChange,
  collection: Collection<T>,
  kind: "Customer" | "Program",
  { before, after, isChanged, replaces }: Edit<T>,
): Applied {
  if (isChanged) {
    transaction.write(collection, after.name, before, after);
    note(kind === "Customer" ? "customer" : "program", after.name);
  }
  return { kind, name: after.name, action: actionOf(before, isChanged, replaces) };
}

export async function writeSetEdit(
  store: Store,
  change: FleetChange,
  { before, former, after, replaces }: Edit<SetRecord>,
  pinner: Pinner,
  noRollout: boolean,
): Promise<WrittenSet> {
  const newest = await readNewestRevision(store, former ?? before?.value);
  const pinning = await pinner.pin(after);
  const stored = writeSet(change, before, newest, after, pinning, noRollout ? "held" : "applied");
  const state = (await store.get(progress, former?.name ?? after.name))?.value;
  const digest = pinning.error === undefined ? contentDigest({ ...after, pins: pinning.pins }) : undefined;
  const notStarted =
    digest === undefined ? undefined : whyNotStarted(stored, digest, state?.setBorn === after.born ? state : undefined);
  const applied = {
    ...identityOf(after),
    action: actionOf(before, stored !== before?.value, replaces),
    revision: stored.revision?.generation === change.generation ? stored.revision.number : undefined,
    sourceError: stored.sourceError,
    notStarted: notStarted?.message,
    isHeld: notStarted && !notStarted.hasFailed,
  };
  const { name: set, born: setBorn, namespace, spec } = after;
  const revision =
    applied.revision === undefined || pinning.error !== undefined
      ? undefined
      : { set, setBorn, number: applied.revision, namespace, spec, pins: pinning.pins };
  return { applied, earlier: former ?? before?.value, stored, revision };
}

/** It makes no revision, so it needs no source, which may well be gone. */
export function writeRetiredSet({ transaction, note }: FleetChange, { before, after }: Edit<SetRecord>): WrittenSet {
  transaction.write(sets, after.name, before, after);
  note("set", after.name);
  return { applied: { ...identityOf(after), action: "retired" }, earlier: before?.value, stored: after };
}

function identityOf({ name }: SetRecord): Pick<Applied, "kind" | "name" | "set"> {
  return { kind: clusterOfSet(name) === undefined ? "StackSet" : "Stack", name: displayName(name), set: name };
}

function actionOf(before: object | undefined, isChanged: boolean, replaces: string[] = []): string {
  if (replaces.length > 0) return `renamed from ${replaces.join(", ")}`;
  return !before ? "created" : isChanged ? "changed" : "unchanged";
}
