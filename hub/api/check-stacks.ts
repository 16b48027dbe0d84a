import type { Path } from "../../lib/model/problem.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import { Placer } from "../plan/place.ts";
import { standInCluster } from "../plan/plan-subject.ts";
import { originOf, renderPlanned, type Site } from "../plan/render.ts";
import { targetsOf } from "../plan/select.ts";
import { subjectOf } from "../plan/stack.ts";

import { stacks } from "../store/stacks.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { candidateSubjects, readClusterLoads, readSubjects } from "../store/subjects.ts";

const SUBJECTS_PER_READ = 500;

/** The sets and customers that an apply would create or change, by name. */
export interface Edits {
  sets: ReadonlyMap<string, SetRecord>;
  customers: ReadonlyMap<string, CustomerRecord>;
}

/** Something wrong with one stack, and the place in its set's manifest that it comes from. */
export interface StackFault {
  site: Site;
  path: Path;
  message: string;
}

/** Renders the stacks that `edits` affect, and finds those that cannot be rendered or would share a Pulumi state. */
export async function checkStacks(
  store: Store,
  allSets: ReadonlyMap<string, SetRecord>,
  edits: Edits,
): Promise<StackFault[]> {
  const faults: StackFault[] = [];
  const writers = new Map<string, string>();
  const placer = new Placer(...(await readClusterLoads(store)));
  for (const set of allSets.values()) {
    const edited = set.spec.per === "cluster" ? [] : [...edits.customers.keys()];
    const names = edits.sets.has(set.name) ? new Set([...(await candidateSubjects(store, set)), ...edited]) : edited;
    for (const page of pagesOf([...names], SUBJECTS_PER_READ)) {
      const rendered = (await sitesOf(store, set, page, edits, placer)).map((site) => ({
        site,
        ...renderPlanned(set, site),
      }));
      const owners = await Promise.all(
        rendered.map(async ({ site, value }) => value && storedOwner(store, value.stateKey, site, edits)),
      );
      rendered.forEach(({ site, value, problems }, index) => {
        if (problems) return void faults.push(...problems.map((problem) => ({ site, ...problem })));
        const rival = writers.get(value.stateKey) ?? owners[index];
        if (rival === undefined) return void writers.set(value.stateKey, site.id);
        const message =
          `it would write the same Pulumi state as ${rival}: stack "${value.pulumiStack}" of one program in one backend. ` +
          'Make "stack" differ, with ${customer} and ${region} for instance, or leave it out.';
        faults.push({ site, path: originOf(set.spec, site, ["stack"]), message });
      });
    }
  }
  return faults;
}

/** Where the planner would put the subjects' stacks, were the edits stored. */
async function sitesOf(store: Store, set: SetRecord, names: string[], edits: Edits, placer: Placer): Promise<Site[]> {
  return (await readSubjects(store, set.name, names)).flatMap((subject) => {
    const customer = edits.customers.get(subject.name) ?? subject.customer;
    return targetsOf(set.name, set.spec, { customer, cluster: placer.cluster(subject.name) }).flatMap((target) => {
      const existing = subject.stacks.find(({ value }) => value.id === target.id && value.lifecycle !== "deleting");
      const place = placer.place(target, set.spec.clusters, subject.placement?.value ?? {}, existing?.value);
      return place ? { ...target, set: set.name, cluster: place.cluster ?? standInCluster(set, target.region) } : [];
    });
  });
}

/** Another stack that has this state and will keep it: one that has run, or that the edits leave as it is. */
async function storedOwner(store: Store, stateKey: string, site: Site, edits: Edits): Promise<string | undefined> {
  const holders = (await store.find(stacks, "plannedState", { is: stateKey })).map(({ value }) => value);
  if (holders.some(({ id, binding }) => id === site.id && binding)) return undefined;
  return holders.find((stack) => {
    const isReplanned = edits.sets.has(stack.set) || edits.customers.has(subjectOf(stack));
    return stack.id !== site.id && (stack.binding !== undefined || !isReplanned);
  })?.id;
}
