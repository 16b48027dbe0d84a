import { namesOf } from "../../lib/model/aliases.ts";
import { own } from "../../lib/model/json.ts";
import { sourcesOf } from "../../lib/model/source.ts";
import { blobDigest, deflate } from "../../proto/blob-transfer.ts";
import {
  Scope,
  type Applied,
  type ApplyRequest,
  type ApplyResponse,
  type Problem,
} from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { Pinner } from "../jobs/pinner.ts";
import { writeSet } from "../jobs/sources.ts";
import { clusterOfSet, displayName } from "../plan/ids.ts";
import { contentDigest, type SetRecord } from "../plan/inputs.ts";
import { programIdOf, programLookUps } from "../plan/programs.ts";
import { clusters, customers, programs, progress, sets } from "../store/collections.ts";
import { changeFleet, type FleetChange } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import type { Collection } from "../store/transaction.ts";
import { checkEdits, edit, type Edit } from "./check-edits.ts";
import { problem, readDocuments, type Wanted } from "./documents.ts";
import { whyNotStarted } from "./not-started.ts";
import { orderRenames, resolveRenames } from "./renames.ts";

const MAX_PROBLEMS = 1000;

/** Checks all of the documents, then stores all of them or none. */
export async function apply(
  hub: Hub,
  { documents, dryRun, cluster, noRollout }: ApplyRequest,
  signal: AbortSignal,
): Promise<ApplyResponse> {
  const { store, sealer } = hub;
  const wanted = readDocuments(documents, { sealer, cluster, clusters: await store.keys(clusters) });
  if (!dryRun) wanted.problems.push(...(await storeBlobs(hub, wanted)));
  const newPrograms = new Map(wanted.programs.map(({ value }) => [value.name, blobDigest(Buffer.from(value.text))]));
  const pinners = new Map<string, Pinner>();

  const { result, generation } = await changeFleet(store, async (change) => {
    const born = (before?: { born: number }): number => before?.born ?? change.generation;
    const [sentCustomers, sentSets, programEdits] = await Promise.all([
      editsOf(store, customers, wanted.customers, (customer, before) => ({
        ...customer,
        born: born(before),
        deployedAs: before?.deployedAs,
      })),
      editsOf(store, sets, wanted.sets, (set, before) => ({ ...before, ...set, born: born(before) })),
      editsOf(store, programs, wanted.programs, ({ name }) => ({ name, digest: newPrograms.get(name) ?? "" })),
    ]);
    const renaming = await resolveRenames(store, change.generation, sentSets, sentCustomers, signal);
    const { setEdits, customerEdits, renames } = renaming;
    const checked = await checkEdits(store, setEdits, customerEdits, programEdits, renames);
    // What else is wrong with an object that cannot have its names most likely follows from that.
    const faults = renaming.problems.length > 0 ? renaming.problems : checked.problems;
    const problems = [...wanted.problems, ...faults].slice(0, MAX_PROBLEMS);
    const warnings = [...wanted.warnings, ...checked.warnings].slice(0, MAX_PROBLEMS);
    if (problems.length > 0 || dryRun) return { problems, warnings, applied: [] };

    await orderRenames(store, change, renaming);
    const allSetEdits = [...setEdits, ...(await followersOf(store, programEdits, setEdits, documents.length))];
    // A listing serves a second attempt only if no poll has stored a later commit in between.
    const versions = allSetEdits.map(({ before, former }) => before?.version ?? former?.revision?.number).join();
    const newCustomers = new Map(customerEdits.map(({ after }) => [after.name, after]));
    const pinner =
      pinners.get(versions) ?? new Pinner(hub, { programs: newPrograms, customers: newCustomers, renames });
    pinners.set(versions, pinner);
    const applied: Applied[] = [];
    for (const each of customerEdits) applied[each.document] = applyRecord(change, customers, "Customer", each);
    // Of a document's several copies, one that changes is reported.
    for (const each of programEdits.toSorted((a, b) => Number(a.isChanged) - Number(b.isChanged)))
      applied[each.document] = {
        ...applyRecord(change, programs, "Program", each),
        name: programIdOf(each.after.name),
      };
    await Promise.all(
      allSetEdits.map(
        async (each) => (applied[each.document] = await applySet(store, change, each, pinner, noRollout)),
      ),
    );
    return { problems, warnings, applied };
  });
  if (result.applied.length === 0) return { ...result, scope: undefined };
  await hub.wakeAllSets();
  return { ...result, scope: scopeOf(result.applied, generation) };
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
    .filter(({ value }) => programLookUps(value).some((keys) => keys.some((key) => ids.has(key))))
    .map((before, index) => edit(documents + index, before, before.value));
}

function applyRecord<T extends { name: string }>(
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

async function applySet(
  store: Store,
  change: FleetChange,
  { before, former, after, replaces }: Edit<SetRecord>,
  pinner: Pinner,
  noRollout: boolean,
): Promise<Applied> {
  const newest = await readNewestRevision(store, former ?? before?.value);
  const pinning = await pinner.pin(after);
  const stored = writeSet(change, before, newest, after, pinning, noRollout ? "held" : "applied");
  const state = (await store.get(progress, former?.name ?? after.name))?.value;
  const digest = pinning.error === undefined ? contentDigest({ ...after, pins: pinning.pins }) : undefined;
  return {
    kind: clusterOfSet(after.name) === undefined ? "StackSet" : "Stack",
    name: displayName(after.name),
    set: after.name,
    action: actionOf(before, stored !== before?.value, replaces),
    revision: stored.revision?.generation === change.generation ? stored.revision.number : undefined,
    sourceError: stored.sourceError,
    notStarted: digest && whyNotStarted(stored, digest, state?.setBorn === after.born ? state : undefined)?.message,
  };
}

function actionOf(before: object | undefined, isChanged: boolean, replaces: string[] = []): string {
  if (replaces.length > 0) return `renamed from ${replaces.join(", ")}`;
  return !before ? "created" : isChanged ? "changed" : "unchanged";
}

/** An apply that changes nothing is most likely one that is being repeated, so its wait takes up the earlier one's. */
function scopeOf(applied: Applied[], generation: number): Scope {
  const changed = applied.filter(({ action }) => action !== "unchanged");
  const unpinned = applied.flatMap(({ set, sourceError }) => (sourceError === undefined ? [] : (set ?? [])));
  const awaited = changed.length > 0 ? changed : applied;
  const names = awaited.filter(({ kind }) => kind === "Customer").map(({ name }) => name);
  return Scope.fromPartial({
    sets: [...new Set([...awaited.flatMap(({ set }) => set ?? []), ...unpinned])],
    unpinned,
    filters: names.length > 0 ? [{ customers: names }] : [],
    touchedSince: changed.length > 0 ? generation : 0,
  });
}
