import { adoptionFor } from "../plan/adoption.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import type { Placer } from "../plan/place.ts";
import { standInCluster } from "../plan/plan-subject.ts";
import type { Site } from "../plan/render.ts";
import { targetsOf } from "../plan/select.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { readSubjects } from "../store/subjects.ts";

const SUBJECTS_PER_READ = 500;

/** Where the planner would put these subjects' stacks, were `set` and `newCustomers` stored. A page at a time. */
export async function* foreseeSites(
  store: Store,
  set: SetRecord,
  subjects: Iterable<string>,
  newCustomers: ReadonlyMap<string, CustomerRecord>,
  placer: Placer,
): AsyncGenerator<Site[]> {
  for (const names of pagesOf([...new Set(subjects)], SUBJECTS_PER_READ)) {
    yield (await readSubjects(store, set.name, names)).flatMap((subject) => {
      const customer = newCustomers.get(subject.name) ?? subject.customer;
      return targetsOf(set.name, set.spec, { customer, cluster: placer.cluster(subject.name) }).flatMap((target) => {
        const existing = subject.stacks.find(({ value }) => value.id === target.id && value.lifecycle !== "deleting");
        const place = placer.place(target, set.spec.clusters, subject.placement?.value ?? {}, existing?.value);
        const site = { ...target, set: set.name, adoption: adoptionFor(set, target, existing?.value) };
        return place ? { ...site, cluster: place.cluster ?? standInCluster(set, target.region) } : [];
      });
    });
  }
}
