import type { Path } from "../../lib/model/problem.ts";
import { withClusters } from "../jobs/cluster-inputs.ts";
import { foreseeSubjects, sitesOf, type ForeseenSubject } from "../jobs/foresee.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import { Placer } from "../plan/place.ts";
import { renamedStack, type Renames } from "../plan/renames.ts";
import { originOf, renderPlanned, type Site } from "../plan/render.ts";
import { subjectOf, type Stack } from "../plan/stack.ts";
import { stacks } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import { candidateSubjects, readClusterLoads } from "../store/subjects.ts";
import type { Stored } from "../store/transaction.ts";

/** The sets and customers that an apply would create or change, by name. */
export interface Edits {
  sets: ReadonlyMap<string, SetRecord>;
  customers: ReadonlyMap<string, CustomerRecord>;
  renames: Renames;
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
  // One placer makes all choices, so that each counts as load for the next.
  let chooser: Placer | undefined;
  const sitesIn = (set: SetRecord, subjects: ForeseenSubject[]): Promise<Site[][]> | Site[][] => {
    const place = (placer: Placer): Site[][] => subjects.map((subject) => sitesOf(set, subject, placer));
    if (chooser) return place(chooser);
    return withClusters(
      store,
      subjects,
      () => readClusterLoads(store),
      ([some, loads]) => place(loads ? (chooser = new Placer(some, loads)) : new Placer(some)),
    );
  };
  for (const set of allSets.values()) {
    const edited = set.spec.per === "cluster" ? [] : [...edits.customers.keys()];
    const names = edits.sets.has(set.name) ? [...(await candidateSubjects(store, set)), ...edited] : edited;
    for await (const subjects of foreseeSubjects(store, set, names, edits)) {
      const sites = await sitesIn(set, subjects);
      const rendered = subjects.flatMap((subject, index) =>
        (sites[index] ?? []).map((site) => {
          const checked = renderPlanned(set, site);
          // It has run on this state, so whoever else is planned to write it is the one at fault.
          const isOwner = subject.stacks.some(
            ({ id, binding, planned }) => id === site.id && binding && planned?.stateKey === checked.value?.stateKey,
          );
          return { site, isOwner, ...checked };
        }),
      );
      const keys = rendered.flatMap(({ value, isOwner }) => (value && !isOwner ? value.stateKey : []));
      const found = await store.findEach(
        stacks,
        "plannedState",
        keys.map((key) => ({ range: { is: key } })),
      );
      const holders = new Map(keys.map((key, index) => [key, found[index]]));
      rendered.forEach(({ site, value, problems, isOwner }) => {
        if (problems) return void faults.push(...problems.map((problem) => ({ site, ...problem })));
        const rival =
          writers.get(value.stateKey) ??
          (isOwner ? undefined : storedOwner(holders.get(value.stateKey) ?? [], site, edits));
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

/** Another stack that has this state and will keep it: one that has run, or that the edits leave as it is. */
function storedOwner(ofState: Stored<Stack>[], site: Site, edits: Edits): string | undefined {
  const holders = ofState.map(({ value }) => renamedStack(value, edits.renames, () => false));
  return holders.find((stack) => {
    const isReplanned = edits.sets.has(stack.set) || edits.customers.has(subjectOf(stack));
    return stack.id !== site.id && (stack.binding !== undefined || !isReplanned);
  })?.id;
}
