// The part of an apply that follows from `spec.aliases`.
import { namesOf } from "../../lib/model/aliases.ts";
import { isSameJson } from "../../lib/model/json.ts";
import type { Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Aliased, CustomerRecord, SetRecord } from "../plan/inputs.ts";
import type { Renames } from "../plan/renames.ts";
import { customers, orphanedAs, orphanOwners, placements, sets } from "../store/collections.ts";
import type { FleetChange } from "../store/fleet-changes.ts";
import { namespaceOrders } from "../store/namespaces.ts";
import { stacks } from "../store/stacks.ts";
import { readRecovery } from "../store/recovery.ts";
import type { Store } from "../store/store.ts";
import { readAliases } from "../store/subjects.ts";
import type { Collection } from "../store/transaction.ts";
import { edit, type Edit } from "./check-edits.ts";
import { problem } from "./documents.ts";
import { droppedAliases, nameProblems, namesAfter, type Claim, type Noun } from "./former-names.ts";
import { customersReferredTo, setsReferredTo } from "./references.ts";
import { namespaceRemovals } from "./removal-namespaces.ts";
import { awaitPlanned } from "./removal.ts";

export interface Renaming {
  setEdits: Edit<SetRecord>[];
  customerEdits: Edit<CustomerRecord>[];
  renames: Renames;
  problems: Problem[];
}

interface Kind<T> {
  noun: Noun;
  collection: Collection<T>;
  referredTo: () => Promise<Set<string>>;
  hasStacks: (name: string) => Promise<boolean>;
  /** Whether a delete has more to remove than stacks. */
  isBeingCleared: (name: string) => Promise<boolean>;
  /** What the new record takes from the one that it carries on from. */
  legacy: (former: T, hasStacks: boolean) => Partial<T>;
}

/** Turns the edits of objects with aliases into what they mean in the light of what is stored. */
export async function resolveRenames(
  store: Store,
  generation: number,
  sentSets: Edit<SetRecord>[],
  sentCustomers: Edit<CustomerRecord>[],
  signal: AbortSignal,
): Promise<Renaming> {
  // Until then stacks may be missing, and an earlier delete of either name may not have reached its own.
  let planned: Promise<void> | undefined;
  // A rename that Redis has lost must be made again during the recovery, whose end plans everything anew.
  const whenPlanned = (): Promise<void> =>
    (planned ??= readRecovery(store).then((recovery) =>
      recovery ? undefined : awaitPlanned(store, generation - 1, signal),
    ));
  const sent = { sets: sentSets.map(({ after }) => after), customers: sentCustomers.map(({ after }) => after) };
  const ofSets = await resolve(store, sentSets, whenPlanned, {
    noun: "set",
    collection: sets,
    referredTo: () => setsReferredTo(store, sent),
    hasStacks: async (name) => (await store.find(stacks, "subject", { prefix: `${name}/` }, 1)).length > 0,
    isBeingCleared: () => Promise.resolve(false),
    legacy: ({ name, born, bornAs = name, revision, starts, heldRevision }) => ({
      born,
      bornAs,
      revision,
      starts,
      heldRevision,
    }),
  });
  const ofCustomers = await resolve(store, sentCustomers, whenPlanned, {
    noun: "customer",
    collection: customers,
    referredTo: () => customersReferredTo(store, sent),
    hasStacks: async (name) =>
      (await store.find(stacks, "customer", { is: name })).some(({ value }) => value.lifecycle !== "orphaned"),
    isBeingCleared: async (name) => (await namespaceRemovals(store, [name])).some(({ state }) => state !== "Kept"),
    legacy: ({ name, born, deployedAs }, hasStacks) => ({
      born,
      deployedAs: deployedAs ?? (hasStacks ? name : undefined),
    }),
  });

  // A customer that was deleted with its stacks orphaned, and comes back under a new name, must find their clusters.
  const orphaned = await store.getMany(orphanOwners, ofCustomers.edits.flatMap(newAliases));
  if (orphaned.size > 0) await whenPlanned();
  const customerPairs = ofCustomers.edits.flatMap((each) =>
    [...(each.replaces ?? []), ...newAliases(each).filter((name) => orphaned.has(name))].map(
      (name) => [name, each.after.name] as const,
    ),
  );
  const setPairs = ofSets.edits.flatMap(({ former, after }) => (former ? [[former.name, after.name] as const] : []));
  return {
    setEdits: ofSets.edits,
    customerEdits: ofCustomers.edits,
    renames: { sets: Object.fromEntries(setPairs), customers: Object.fromEntries(customerPairs) },
    problems: [...ofSets.problems, ...ofCustomers.problems],
  };
}

/** Removes the former records, and has their stacks follow. */
export async function orderRenames(store: Store, change: FleetChange, renaming: Renaming): Promise<void> {
  const { setEdits, customerEdits, renames } = renaming;
  const remove = async <T>(collection: Collection<T>, names: string[], noun?: Noun): Promise<void> => {
    for (const [name, before] of await store.getMany(collection, names)) {
      change.transaction.write(collection, name, before, undefined);
      if (noun) change.note(noun, name);
    }
  };
  const replaced = (edits: Edit<Aliased>[]): string[] => edits.flatMap(({ replaces = [] }) => replaces);
  await remove(sets, replaced(setEdits), "set");
  await remove(customers, replaced(customerEdits), "customer");
  // What is left of the other names must not send new stacks away from the cluster that has the customer's.
  const outranked = customerEdits.flatMap(({ former, replaces = [], after }) =>
    former ? [after.name, ...replaces].filter((name) => name !== former.name) : [],
  );
  await remove(placements, outranked);
  // An order that had nothing left to do must not come to cover the namespaces that move.
  await remove(namespaceOrders, Object.entries(renames.customers).flat());
  if (Object.keys({ ...renames.sets, ...renames.customers }).length > 0) change.rename(renames);
}

async function resolve<T extends Aliased>(
  store: Store,
  edits: Edit<T>[],
  whenPlanned: () => Promise<void>,
  kind: Kind<T>,
): Promise<{ edits: Edit<T>[]; problems: Problem[] }> {
  if (edits.length === 0) return { edits, problems: [] };
  const [records, holders] = await Promise.all([
    store.getMany(kind.collection, edits.flatMap(newAliases)),
    readAliases(store, kind.collection),
  ]);
  const claims = edits.map((sent) => ({
    sent,
    formers: newAliases(sent).flatMap((name) => records.get(name)?.value ?? []),
  }));
  const referredTo = claims.flatMap(droppedAliases).length > 0 ? await kind.referredTo() : new Set<string>();
  const problems = nameProblems(kind.noun, claims, referredTo, holders);
  if (problems.length > 0) return { edits, problems };

  problems.push(...(await orphanProblems(store, kind.noun, claims)));
  if (records.size > 0) await whenPlanned();
  const resolved: Edit<T>[] = [];
  for (const claim of claims) {
    const { document, before, after } = claim.sent;
    const { former, hasStacks = false, fault } = await lineageOf(claim, kind);
    if (fault !== undefined) problems.push(problem(document, ["spec", "aliases"], fault));
    const record = { ...after, ...(former && kind.legacy(former, hasStacks)), ...namesAfter(claim, referredTo) };
    const replaces = claim.formers.map(({ name }) => name);
    // Most objects have no alias, and a large apply should not be held twice.
    const isAsSent = replaces.length === 0 && isSameJson(record, after);
    resolved.push(isAsSent ? claim.sent : { ...edit(document, before, record), former, replaces });
  }
  return { edits: resolved, problems };
}

/** No object has one of its earlier aliases as its name, so only these can rename anything. */
function newAliases({ before, after }: Edit<Aliased>): string[] {
  return [...new Set(after.aliases)].filter((name) => name !== after.name && !before?.value.aliases?.includes(name));
}

/** Which former record an object carries on from: the one with stacks or, if it is new and none has any, the first. */
async function lineageOf<T extends Aliased>(
  { sent, formers }: Claim<T>,
  { noun, hasStacks, isBeingCleared }: Kind<T>,
): Promise<{ former?: T; hasStacks?: boolean; fault?: string }> {
  const names = newAliases(sent);
  if (names.length === 0) return {};
  if (formers.length > 0) names.unshift(sent.after.name);
  const withStacks: string[] = [];
  for (const name of names) {
    const exists = [sent.before?.value, ...formers].some((record) => record?.name === name);
    if (await hasStacks(name)) withStacks.push(name);
    if ((!exists && withStacks.includes(name)) || (await isBeingCleared(name))) {
      const fix = `Apply this again once "stackfleet status" shows that it is gone, or remove the alias.`;
      return { fault: `${noun} ${name} is being deleted, and a rename does not take a delete back. ${fix}` };
    }
  }
  if (withStacks.length > 1) {
    const fix = "Delete the one whose stacks are not wanted, or remove the alias.";
    return { fault: `${noun}s ${withStacks.join(" and ")} each have stacks, which a rename cannot merge. ${fix}` };
  }
  const heir = withStacks[0] ?? sent.before?.key ?? formers[0]?.name;
  return { former: formers.find(({ name }) => name === heir), hasStacks: withStacks.length > 0 };
}

/** The state of a stack that was renamed and then orphaned is still under its first name. */
async function orphanProblems(store: Store, noun: Noun, claims: Claim<Aliased>[]): Promise<Problem[]> {
  const named = claims.filter(
    ({ sent, formers }) => !sent.before && !formers.some((former) => namesOf(former).includes(sent.after.name)),
  );
  const keyOf = ({ sent }: Claim<Aliased>): string => `${noun}/${sent.after.name}`;
  const found = await store.getMany(orphanedAs, named.map(keyOf));
  return named.flatMap((claim) => {
    const { document, after } = claim.sent;
    const owner = found.get(keyOf(claim))?.value;
    if (owner === undefined || namesOf(after).includes(owner)) return [];
    const message =
      `${after.name} is a former name of ${noun} ${owner}, whose orphaned stacks have their state under it. ` +
      `Choose another name or, to take those stacks back, add "aliases: [${owner}]".`;
    return problem(document, ["metadata", "name"], message);
  });
}
