import { own } from "../../lib/model/json.ts";
import { adoptionFor } from "../plan/adoption.ts";
import { firstNamesOf } from "../plan/first-names.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import type { Placer } from "../plan/place.ts";
import { standInCluster, type Subject } from "../plan/plan-subject.ts";
import { renamedStack, storedNames, type Renames } from "../plan/renames.ts";
import type { Site } from "../plan/render.ts";
import { targetsOf } from "../plan/select.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { readSubjects } from "../store/subjects.ts";

const SUBJECTS_PER_READ = 500;

/** What is being applied, and so is not stored yet. */
interface Unstored {
  customers: ReadonlyMap<string, CustomerRecord>;
  renames: Renames;
}

export type ForeseenSubject = Pick<Subject, "name" | "customer" | "placement" | "stacks">;

/** These subjects as the planner would find them, were `set` and `unstored` stored. A page at a time. */
export async function* foreseeSubjects(
  store: Store,
  set: SetRecord,
  subjects: Iterable<string>,
  unstored: Unstored,
): AsyncGenerator<ForeseenSubject[]> {
  const { renames } = unstored;
  const renamed = set.spec.per === "cluster" ? {} : renames.customers;
  const [setNames, subjectNames] = [storedNames(renames.sets)(set.name), storedNames(renamed)];
  const staying = [...new Set(subjects)].filter((name) => own(renamed, name) === undefined);
  for (const names of pagesOf(staying, SUBJECTS_PER_READ)) {
    const read = await Promise.all(setNames.map((name) => readSubjects(store, name, names.flatMap(subjectNames))));
    yield [...Map.groupBy(read.flat(), ({ name }) => own(renamed, name) ?? name)].map(([name, parts]) => ({
      name,
      customer: unstored.customers.get(name) ?? parts[0]?.customer,
      placement: parts.find((part) => part.placement)?.placement?.value ?? {},
      stacks: parts.flatMap((part) => part.stacks).map(({ value }) => renamedStack(value, renames, () => false)),
    }));
  }
}

/** Where the planner would put these subjects' stacks. A page at a time. */
export async function* foreseeSites(
  store: Store,
  set: SetRecord,
  subjects: Iterable<string>,
  unstored: Unstored,
  placer: Placer,
): AsyncGenerator<Site[]> {
  for await (const page of foreseeSubjects(store, set, subjects, unstored))
    yield page.flatMap((subject) => sitesOf(set, subject, placer));
}

export function sitesOf(
  set: SetRecord,
  { name, customer, placement, stacks }: ForeseenSubject,
  placer: Placer,
): Site[] {
  return targetsOf(set, { customer, cluster: placer.cluster(name) }).flatMap((target) => {
    const existing = stacks.find(({ id, lifecycle }) => id === target.id && lifecycle !== "deleting");
    const place = placer.place(target, set.spec.clusters, placement, existing);
    if (!place) return [];
    const firstNames = existing?.released ? existing.firstNames : firstNamesOf(set.name, target.customer);
    const cluster = place.cluster ?? standInCluster(set, target.region);
    return { ...target, set: set.name, firstNames, cluster, adoption: adoptionFor(set, target, existing) };
  });
}
