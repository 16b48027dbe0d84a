import { isSameJson } from "../../lib/model/json.ts";
import type { Path } from "../../lib/model/problem.ts";
import { fleetSecretsOf } from "../../lib/model/secret-fields.ts";
import type { Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { byAnyName, findCycle } from "../plan/dependencies.ts";
import { clusterOfSet, displayName } from "../plan/ids.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import { programIdOf } from "../plan/programs.ts";
import type { Renames } from "../plan/renames.ts";
import { programs, secrets, sets } from "../store/collections.ts";
import type { Store } from "../store/store.ts";
import type { Stored } from "../store/transaction.ts";
import { checkAdoptions } from "./check-adoptions.ts";
import { checkStacks, type StackFault } from "./check-stacks.ts";
import { problem } from "./documents.ts";

/** A document as the record that it would become. */
export interface Edit<T> {
  document: number;
  before: Stored<T> | undefined;
  /** The record that it carries on from, where that has another name. */
  former?: T;
  /** The names that it takes over, of records that go. */
  replaces?: string[];
  after: T;
  isChanged: boolean;
}

export function edit<T>(document: number, before: Stored<T> | undefined, after: T): Edit<T> {
  return { document, before, after, isChanged: !before || !isSameJson(before.value, after) };
}

/** What is wrong with an apply in the light of what is stored. */
export async function checkEdits(
  store: Store,
  setEdits: Edit<SetRecord>[],
  customerEdits: Edit<CustomerRecord>[],
  programEdits: Edit<{ name: string }>[],
  renames: Renames,
): Promise<{ problems: Problem[]; warnings: Problem[] }> {
  const all = new Map([...(await store.values(sets)), ...changedByName(setEdits)]);
  for (const name of setEdits.flatMap(({ replaces = [] }) => replaces)) all.delete(name);
  const named = byAnyName(all.values());
  const faults = await checkStacks(store, all, {
    renames,
    customers: changedByName(customerEdits),
    sets: changedByName(setEdits),
  });
  const problems = [
    ...setEdits.flatMap((each) => setProblems(each, named)),
    ...locate(faults, setEdits, customerEdits),
  ];
  const warnings = await Promise.all([
    ...setEdits.map((each) => absences(store, each, named)),
    untouchedCopies(store, programEdits),
  ]);
  const adoptions = await checkAdoptions(store, all, setEdits, customerEdits, renames);
  return { problems: [...problems, ...adoptions.problems], warnings: [...warnings.flat(), ...adoptions.warnings] };
}

/** A Program for the whole fleet does not reach a Stack whose cluster has its own. */
async function untouchedCopies(store: Store, edits: Edit<{ name: string }>[]): Promise<Problem[]> {
  const sent = new Set(edits.map(({ after }) => after.name));
  const untouched = sent.size === 0 ? [] : (await store.keys(programs)).filter((key) => !sent.has(key));
  return edits.flatMap(({ document, after }) => {
    const clusters = untouched.filter((key) => programIdOf(key) === after.name).map(clusterOfSet);
    const message = `Stacks on ${clusters.join(", ")} keep their cluster's own copy of it. Give --cluster to change that.`;
    return clusters.length > 0 ? problem(document, ["metadata", "name"], message) : [];
  });
}

function changedByName<T extends { name: string }>(edits: Edit<T>[]): Map<string, T> {
  return new Map(edits.filter(({ isChanged }) => isChanged).map(({ after }) => [after.name, after]));
}

/** `all` has the sets by every name that means them. */
function setProblems({ document, before, former, after }: Edit<SetRecord>, all: Map<string, SetRecord>): Problem[] {
  const problems: Problem[] = [];
  const earlier = former ?? before?.value;
  if (earlier && earlier.spec.per !== after.spec.per) {
    const message = `it is "${earlier.spec.per}"${former ? ` in set ${former.name}` : ""} and cannot change, since every stack would be a new one. Create another set.`;
    problems.push(problem(document, ["spec", "per"], message));
  }
  const cycle = findCycle(after.name, all);
  if (cycle)
    problems.push(
      problem(document, dependenciesPath(after), `these wait for each other: ${cycle.map(displayName).join(" -> ")}.`),
    );

  // Either of the two may be the one that is being applied.
  for (const dependent of new Set(all.values())) {
    for (const dependency of dependent.spec.per === "cluster" ? (dependent.spec.dependsOn ?? []) : []) {
      const { name: set = dependency.set, spec } = all.get(dependency.set) ?? {};
      const per = spec?.per ?? "cluster";
      if (per === "cluster" || (after.name !== dependent.name && after.name !== set)) continue;
      const message = `set ${dependent.name} has no customers, so it cannot depend on ${set}, which is "per: ${per}".`;
      problems.push(problem(document, after.name === set ? ["spec", "per"] : dependenciesPath(after), message));
    }
  }
  return problems;
}

/** These may come later, and until then the stacks wait. */
async function absences(
  store: Store,
  { document, after }: Edit<SetRecord>,
  all: Map<string, SetRecord>,
): Promise<Problem[]> {
  const { template, overrides = [], dependsOn = [] } = after.spec;
  const named = [template, ...overrides.map((override) => override.template)]
    .flatMap(fleetSecretsOf)
    .filter((name) => !name.includes("${"));
  const stored = await store.getMany(secrets, named);
  return [
    ...dependsOn
      .filter(({ set }) => !all.has(set))
      .map(({ set }) =>
        problem(document, dependenciesPath(after), `${displayName(set)} has not been applied, so this waits for it.`),
      ),
    ...[...new Set(named)]
      .filter((name) => !stored.has(name))
      .map((name) => problem(document, ["spec"], `there is no fleet secret ${name} yet.`)),
  ];
}

function dependenciesPath({ name }: SetRecord): Path {
  return ["spec", clusterOfSet(name) === undefined ? "dependsOn" : "prerequisites"];
}

/** Blames the set if it was sent, else the customer, and says once what is wrong with many stacks in the same way. */
function locate(faults: StackFault[], setEdits: Edit<SetRecord>[], customerEdits: Edit<CustomerRecord>[]): Problem[] {
  const documentsOf = (edits: Edit<{ name: string }>[]): Map<string | undefined, number> =>
    new Map(edits.map(({ after, document }) => [after.name, document]));
  const [setDocuments, customerDocuments] = [documentsOf(setEdits), documentsOf(customerEdits)];
  const located = faults.map(({ site, path, message }) => {
    const document = setDocuments.get(site.set);
    if (document === undefined)
      return { document: customerDocuments.get(site.customer?.name) ?? 0, path: ["spec"], message, id: site.id };
    // A Stack's spec is its set's template.
    return { document, path: clusterOfSet(site.set) === undefined ? path : path.toSpliced(1, 1), message, id: site.id };
  });
  const groups = Map.groupBy(located, ({ document, path, message }) => JSON.stringify([document, path, message]));
  return [...groups.values()].flatMap(([first, ...others]) => {
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    return first ? problem(first.document, first.path, `for stack ${first.id}${more}, ${first.message}`) : [];
  });
}
