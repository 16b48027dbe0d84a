import { digestOf, own } from "../../lib/model/json.ts";
import {
  customerOf,
  parseManifest,
  type CustomerManifest,
  type Manifest,
  type SetManifest,
} from "../../lib/model/manifests.ts";
import type { Path } from "../../lib/model/problem.ts";
import { sourcesOf } from "../../lib/model/source.ts";
import {
  Scope,
  type Applied,
  type ApplyResponse,
  type Document,
  type Problem,
} from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Hub } from "../hub.ts";
import { Pinner, writeSet, type Pinning } from "../jobs/sources.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import { customers, sets } from "../store/collections.ts";
import { changeFleet, type FleetChange } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import type { Stored } from "../store/transaction.ts";
import { checkStacks, type StackFault } from "./check-stacks.ts";

const MAX_PROBLEMS = 1000;

/** A document that is valid by itself, with its place among those sent. */
interface Parsed<M extends Manifest = Manifest> {
  document: number;
  manifest: M;
  archives: Record<string, string>;
}

/** A document as the record that it would become. */
interface Edit<T> {
  document: number;
  before: Stored<T> | undefined;
  after: T;
  isChanged: boolean;
}

/** Checks all of the documents, then stores all of them or none. */
export async function apply(hub: Hub, documents: Document[], isDryRun: boolean): Promise<ApplyResponse> {
  const { store } = hub;
  const { parsed, problems: malformed } = parseAll(documents);
  if (!isDryRun) malformed.push(...(await missingArchives(hub, parsed)));
  const pinners = new Map<string, Pinner>();

  const { result, generation } = await changeFleet(store, async (change): Promise<Omit<ApplyResponse, "scope">> => {
    const [customerEdits, setEdits] = await Promise.all([
      editsOfCustomers(store, parsed, change),
      editsOfSets(store, parsed, change),
    ]);
    const faults = await checkStacks(store, { customers: changedByName(customerEdits), sets: changedByName(setEdits) });
    const problems = [...malformed, ...setEdits.flatMap(changedPer), ...locate(faults, setEdits, customerEdits)];
    if (problems.length > 0 || isDryRun) return { problems: problems.slice(0, MAX_PROBLEMS), applied: [] };

    // A listing serves a second attempt only if no poll has stored a later commit in between.
    const versions = setEdits.map(({ before }) => before?.version).join();
    const pinner = pinners.get(versions) ?? new Pinner();
    pinners.set(versions, pinner);
    const applied: Applied[] = [];
    for (const edit of customerEdits) applied[edit.document] = applyCustomer(change, edit);
    await Promise.all(
      setEdits.map(
        async (edit) => (applied[edit.document] = await applySet(store, change, edit, await pinner.pin(edit.after))),
      ),
    );
    return { problems: [], applied };
  });
  if (result.applied.length === 0) return { ...result, scope: undefined };
  await hub.wakeAllSets();
  return { ...result, scope: scopeOf(result.applied, generation) };
}

function parseAll(documents: Document[]): { parsed: Parsed[]; problems: Problem[] } {
  const parsed = new Map<string, Parsed>();
  const problems = documents.flatMap(({ manifestJson, archives }, document) => {
    const { value: manifest, problems } = parseManifest(parseJson(manifestJson));
    if (problems) return problems.map(({ path, message }) => problem(document, path, message));
    const key = `${manifest.kind} ${manifest.metadata.name}`;
    if (parsed.has(key)) return problem(document, ["metadata", "name"], `${key} is given twice. Remove or rename one.`);
    parsed.set(key, { document, manifest, archives });
    return [];
  });
  return { parsed: [...parsed.values()], problems };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function missingArchives({ blobs }: Hub, parsed: Parsed[]): Promise<Problem[]> {
  const problems: Problem[] = [];
  for (const { document, manifest, archives } of parsed) {
    for (const source of manifest.kind === "StackSet" ? sourcesOf(manifest.spec) : []) {
      if (source.kind !== "folder" || (await blobs.touch(own(archives, source.dir) ?? ""))) continue;
      problems.push(
        problem(document, ["spec", "template", "sourceDir"], `the archive of ${source.dir} has not been uploaded.`),
      );
    }
  }
  return problems;
}

async function editsOfCustomers(
  store: Store,
  parsed: Parsed[],
  { generation }: FleetChange,
): Promise<Edit<CustomerRecord>[]> {
  const wanted = parsed.filter((item): item is Parsed<CustomerManifest> => item.manifest.kind === "Customer");
  const stored = await store.getMany(
    customers,
    wanted.map(({ manifest }) => manifest.metadata.name),
  );
  return wanted.map(({ document, manifest }) => {
    const before = stored.get(manifest.metadata.name);
    return edit(document, before, { ...customerOf(manifest), born: before?.value.born ?? generation });
  });
}

async function editsOfSets(store: Store, parsed: Parsed[], { generation }: FleetChange): Promise<Edit<SetRecord>[]> {
  const wanted = parsed.filter((item): item is Parsed<SetManifest> => item.manifest.kind === "StackSet");
  const stored = await store.getMany(
    sets,
    wanted.map(({ manifest }) => manifest.metadata.name),
  );
  return wanted.map(({ document, manifest: { metadata, spec }, archives }) => {
    const { name, labels = {}, namespace } = metadata;
    const before = stored.get(name);
    return edit(document, before, { born: generation, ...before?.value, name, labels, namespace, spec, archives });
  });
}

function edit<T>(document: number, before: Stored<T> | undefined, after: T): Edit<T> {
  return { document, before, after, isChanged: !before || digestOf(before.value) !== digestOf(after) };
}

function changedByName<T extends { name: string }>(edits: Edit<T>[]): Map<string, T> {
  return new Map(edits.filter(({ isChanged }) => isChanged).map(({ after }) => [after.name, after]));
}

function changedPer({ document, before, after }: Edit<SetRecord>): Problem[] {
  if (!before || before.value.spec.per === after.spec.per) return [];
  const message = `it is "${before.value.spec.per}" and cannot change, since every stack would be a new one. Create another set.`;
  return [problem(document, ["spec", "per"], message)];
}

/** Blames the set if it was sent, else the customer, and says once what is wrong with many stacks in the same way. */
function locate(faults: StackFault[], setEdits: Edit<SetRecord>[], customerEdits: Edit<CustomerRecord>[]): Problem[] {
  const documentsOf = (edits: Edit<{ name: string }>[]): Map<string | undefined, number> =>
    new Map(edits.map(({ after, document }) => [after.name, document]));
  const [setDocuments, customerDocuments] = [documentsOf(setEdits), documentsOf(customerEdits)];
  const located = faults.map(({ site, path, message }) => {
    const inSet = setDocuments.get(site.set);
    const place =
      inSet === undefined
        ? { document: customerDocuments.get(site.customer?.name) ?? 0, path: ["spec"] }
        : { document: inSet, path };
    return { ...place, message, id: site.id };
  });
  const groups = Map.groupBy(located, ({ document, path, message }) => JSON.stringify([document, path, message]));
  return [...groups.values()].flatMap(([first, ...others]) => {
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    return first ? problem(first.document, first.path, `for stack ${first.id}${more}, ${first.message}`) : [];
  });
}

function applyCustomer(
  { transaction, note }: FleetChange,
  { before, after, isChanged }: Edit<CustomerRecord>,
): Applied {
  if (isChanged) {
    transaction.write(customers, after.name, before, after);
    note("customer", after.name);
  }
  return { kind: "Customer", name: after.name, action: actionOf(before, isChanged) };
}

async function applySet(
  store: Store,
  change: FleetChange,
  { before, after }: Edit<SetRecord>,
  pinning: Pinning,
): Promise<Applied> {
  const stored = writeSet(change, before, await readNewestRevision(store, before?.value), after, pinning);
  const revision = stored.revision?.generation === change.generation ? stored.revision.number : undefined;
  return {
    kind: "StackSet",
    name: after.name,
    action: actionOf(before, stored !== before?.value),
    revision,
    sourceError: stored.sourceError,
  };
}

function actionOf(before: object | undefined, isChanged: boolean): string {
  return !before ? "created" : isChanged ? "changed" : "unchanged";
}

/** An apply that changes nothing is most likely one that is being repeated, so its wait takes up the earlier one's. */
function scopeOf(applied: Applied[], generation: number): Scope {
  const changed = applied.filter(({ action }) => action !== "unchanged");
  const awaited = changed.length > 0 ? [...changed, ...applied.filter(({ sourceError }) => sourceError)] : applied;
  const names = (kind: string): string[] => [
    ...new Set(awaited.filter((item) => item.kind === kind).map(({ name }) => name)),
  ];
  return Scope.fromPartial({
    sets: names("StackSet"),
    filters: names("Customer").length > 0 ? [{ customers: names("Customer") }] : [],
    touchedSince: changed.length > 0 ? generation : 0,
  });
}

function problem(document: number, path: Path, message: string): Problem {
  return { document, path: path.map(String), message };
}
