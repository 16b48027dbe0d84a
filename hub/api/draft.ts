// An apply, short of its commit. A plan makes the same draft and drops it, so the two cannot disagree.
import { namesOf } from "../../lib/model/aliases.ts";
import { own } from "../../lib/model/json.ts";
import { MAX_PROBLEMS } from "../../lib/model/limits.ts";
import { sourcesOf } from "../../lib/model/source.ts";
import { blobDigest, deflate } from "../../proto/blob-transfer.ts";
import type { Applied, ApplyRequest, ApplyResponse, Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { Pinner } from "../jobs/pinner.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import { programIdOf, programLookUps } from "../plan/programs.ts";
import type { Renames } from "../plan/renames.ts";
import { customers, programs, sets } from "../store/collections.ts";
import type { FleetChange } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import type { Collection } from "../store/transaction.ts";
import { retireAbsentees } from "./absentees.ts";
import { checkEdits, edit, type Edit } from "./check-edits.ts";
import { problem, readDocuments, type Wanted } from "./documents.ts";
import { orderRenames, resolveRenames, type Renaming } from "./renames.ts";
import { writeRecord, writeRetiredSet, writeSetEdit, type WrittenSet } from "./write-edits.ts";

/** The fleet as an apply would leave it. */
export interface Outcome {
  generation: number;
  /** Every set, by name. */
  sets: ReadonlyMap<string, SetRecord>;
  /** The sets and the customers that change. */
  writtenSets: ReadonlyMap<string, WrittenSet>;
  customers: ReadonlyMap<string, CustomerRecord>;
  /** What each of those customers was, under whichever name. */
  earlierCustomers: ReadonlyMap<string, CustomerRecord | undefined>;
  renames: Renames;
}

/** It has no `outcome` if nothing would change. */
export type Draft = Omit<ApplyResponse, "scope"> & { outcome?: Outcome };

/** The function that it gives may be called again, with a later change. */
export async function openDrafter(
  hub: Hub,
  { documents, dryRun, cluster, noRollout, prune }: ApplyRequest,
  signal: AbortSignal,
): Promise<(change: FleetChange) => Promise<Draft>> {
  const { store } = hub;
  const wanted = await readDocuments(hub, { documents, cluster });
  const unsent = dryRun ? [] : await storeBlobs(hub, wanted);
  const newPrograms = new Map(wanted.programs.map(({ value }) => [value.name, blobDigest(Buffer.from(value.text))]));
  const pinners = new Map<string, Pinner>();

  return async (change) => {
    const born = (before?: { born: number }): number => before?.born ?? change.generation;
    const [sentCustomers, sentSets, programEdits] = await Promise.all([
      editsOf(store, customers, wanted.customers, (customer, before) => ({
        ...customer,
        born: born(before),
        deployedAs: before?.deployedAs,
      })),
      editsOf(store, sets, wanted.sets, (set, before) => ({
        ...before,
        ...set,
        born: born(before),
        isRetired: undefined,
      })),
      editsOf(store, programs, wanted.programs, ({ name }) => ({ name, digest: newPrograms.get(name) ?? "" })),
    ]);
    const renaming = await resolveRenames(store, change.generation, sentSets, sentCustomers, signal);
    const { setEdits, customerEdits, renames } = renaming;
    const checked = await checkEdits(store, setEdits, customerEdits, programEdits, renames);
    // What else is wrong with an object that cannot have its names most likely follows from that.
    const faults = renaming.problems.length > 0 ? renaming.problems : checked.problems;
    const problems = [...wanted.problems, ...unsent, ...faults].slice(0, MAX_PROBLEMS);
    const warnings = [...wanted.warnings, ...checked.warnings].slice(0, MAX_PROBLEMS);
    if (problems.length > 0 || dryRun) return { problems, warnings, applied: [] };

    await orderRenames(store, change, renaming);
    const absent = await retireAbsentees(store, { prune, cluster }, renaming);
    const followers = await followersOf(store, programEdits, [...setEdits, ...absent.setEdits], documents.length);
    const allSetEdits = [...setEdits, ...followers];
    // A listing serves a second attempt only if no poll has stored a later commit in between.
    const versions = allSetEdits.map(({ before, former }) => before?.version ?? former?.revision?.number).join();
    const newCustomers = new Map(customerEdits.map(({ after }) => [after.name, after]));
    const pinner =
      pinners.get(versions) ?? new Pinner(hub, { programs: newPrograms, customers: newCustomers, renames });
    pinners.set(versions, pinner);
    const applied: Applied[] = [];
    for (const each of customerEdits) applied[each.document] = writeRecord(change, customers, "Customer", each);
    // Of a document's several copies, one that changes is reported.
    for (const each of programEdits.toSorted((a, b) => Number(a.isChanged) - Number(b.isChanged)))
      applied[each.document] = {
        ...writeRecord(change, programs, "Program", each),
        name: programIdOf(each.after.name),
      };
    const written = await Promise.all(
      allSetEdits.map(async (each) => {
        const set = await writeSetEdit(store, change, each, pinner, noRollout);
        applied[each.document] = set.applied;
        return set;
      }),
    );
    for (const each of absent.customerEdits)
      applied.push({ ...writeRecord(change, customers, "Customer", each), action: "retired" });
    const retired = absent.setEdits.map((each) => writeRetiredSet(change, each));
    applied.push(...retired.map((set) => set.applied));
    const isChange = applied.some(({ action }) => action !== "unchanged");
    const edits = { ...renaming, customerEdits: [...customerEdits, ...absent.customerEdits] };
    const outcome = isChange ? await outcomeOf(store, change.generation, [...written, ...retired], edits) : undefined;
    return { problems, warnings, applied, outcome };
  };
}

async function outcomeOf(
  store: Store,
  generation: number,
  written: WrittenSet[],
  { setEdits, customerEdits, renames }: Renaming,
): Promise<Outcome> {
  const changedSets = written.filter(({ applied }) => applied.action !== "unchanged");
  const changedCustomers = customerEdits.filter(({ isChanged }) => isChanged);
  const allSets = await store.values(sets);
  for (const name of setEdits.flatMap(({ replaces = [] }) => replaces)) allSets.delete(name);
  for (const { stored } of changedSets) allSets.set(stored.name, stored);
  return {
    generation,
    sets: allSets,
    writtenSets: new Map(changedSets.map((set) => [set.stored.name, set])),
    customers: new Map(changedCustomers.map(({ after }) => [after.name, after])),
    earlierCustomers: new Map(
      changedCustomers.map(({ before, former, after }) => [after.name, former ?? before?.value]),
    ),
    renames,
  };
}

/** Stores the Programs' texts, and finds the archives that have not been uploaded. */
async function storeBlobs({ blobs }: Hub, wanted: Wanted): Promise<Problem[]> {
  for (const text of wanted.programs.map(({ value }) => Buffer.from(value.text))) {
    if (!(await blobs.touch(blobDigest(text)))) await blobs.put(deflate(text));
  }
  const problems: Problem[] = [];
  for (const { document, value } of wanted.sets) {
    for (const source of sourcesOf(value.spec)) {
      if (source.kind !== "folder" || (await blobs.touch(own(value.archives, source.dir) ?? ""))) continue;
      problems.push(
        problem(document, ["spec", "template", "sourceDir"], `the archive of ${source.dir} has not been uploaded.`),
      );
    }
  }
  return problems;
}

async function editsOf<W extends { name: string }, T>(
  store: Store,
  collection: Collection<T>,
  wanted: { document: number; value: W }[],
  recordOf: (value: W, before: T | undefined) => T,
): Promise<Edit<T>[]> {
  const stored = await store.getMany(
    collection,
    wanted.map(({ value }) => value.name),
  );
  return wanted.map(({ document, value }) =>
    edit(document, stored.get(value.name), recordOf(value, stored.get(value.name)?.value)),
  );
}

/** The sets that were not sent but use a Program that was. They are listed after the documents. */
async function followersOf(
  store: Store,
  programEdits: Edit<{ name: string }>[],
  setEdits: Edit<SetRecord>[],
  documents: number,
): Promise<Edit<SetRecord>[]> {
  if (programEdits.length === 0) return [];
  const ids = new Set(programEdits.map(({ after }) => after.name));
  const sent = new Set(setEdits.flatMap(({ after }) => namesOf(after)));
  const others = await store.getMany(
    sets,
    (await store.keys(sets)).filter((name) => !sent.has(name)),
  );
  return [...others.values()]
    .filter(({ value }) => !value.isRetired && programLookUps(value).some((keys) => keys.some((key) => ids.has(key))))
    .map((before, index) => edit(documents + index, before, before.value));
}
