// An entry of `adopt` that no stack follows would let a new stack start beside the one that it was to take over.
import type { Adoption } from "../../lib/model/adoption.ts";
import { namesOf } from "../../lib/model/aliases.ts";
import { backendLocation } from "../../lib/model/intent.ts";
import { nearest } from "../../lib/model/suggest.ts";
import type { Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { adoptionFor } from "../plan/adoption.ts";
import { clusterOfSet } from "../plan/ids.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import type { Renames } from "../plan/renames.ts";
import { targetsOf, type Target } from "../plan/select.ts";
import type { Stack } from "../plan/stack.ts";
import { customers } from "../store/collections.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { liveStackReader } from "../store/subjects.ts";
import type { Edit } from "./check-edits.ts";
import { problem } from "./documents.ts";

const CUSTOMERS_PER_READ = 100;

/** One of a customer's stacks, as the apply would leave it. */
interface Planned {
  set: SetRecord;
  target: Target;
  existing: Stack | undefined;
  entry: Adoption | undefined;
}

interface Finding {
  isRefused: boolean;
  /** Absent if it is about an entry that is gone. */
  entry?: Adoption;
  message: string;
  /** The sets that bring it about. */
  sets: (SetRecord | undefined)[];
}

/** Checks the customers that were sent, and the stored ones against the sets that change. */
export async function checkAdoptions(
  store: Store,
  allSets: ReadonlyMap<string, SetRecord>,
  setEdits: Edit<SetRecord>[],
  customerEdits: Edit<CustomerRecord>[],
  renames: Renames,
): Promise<{ problems: Problem[]; warnings: Problem[] }> {
  const sets = [...allSets.values()].filter(({ name }) => clusterOfSet(name) === undefined);
  const sent = new Map(customerEdits.map((edit) => [edit.after.name, edit]));
  const changedSets = setEdits.filter(({ isChanged, after }) => isChanged && sets.includes(after));
  const all = changedSets.length > 0 ? await store.values(customers) : new Map<string, CustomerRecord>();
  for (const [name, { after }] of sent) all.set(name, after);
  for (const name of Object.keys(renames.customers)) all.delete(name);
  const readStack = liveStackReader(store, renames);
  const adopters = [...all.values()].filter(({ name, adopt }) => adopt ?? sent.get(name)?.before?.value.adopt);

  const result = { problems: [] as Problem[], warnings: [] as Problem[] };
  const check = async (customer: CustomerRecord): Promise<void> => {
    const edit = sent.get(customer.name);
    const planned = await plannedStacks(readStack, customer, sets);
    for (const { isRefused, entry, message, sets: causes } of findings(customer, sets, planned)) {
      const list = isRefused ? result.problems : result.warnings;
      const index = entry && customer.adopt?.indexOf(entry);
      const blamed = changedSets.find(({ after }) => causes.includes(after));
      if (edit) list.push(problem(edit.document, index === undefined ? ["spec"] : ["spec", "adopt", index], message));
      else if (blamed && entry)
        list.push(
          problem(blamed.document, ["spec"], `customer ${customer.name} adopts ${entry.stack}, but ${message}`),
        );
    }
  };
  for (const page of pagesOf(adopters, CUSTOMERS_PER_READ)) await Promise.all(page.map(check));
  return result;
}

function plannedStacks(
  readStack: (id: string) => Promise<Stack | undefined>,
  customer: CustomerRecord,
  sets: SetRecord[],
): Promise<Planned[]> {
  return Promise.all(
    sets.flatMap((set) =>
      targetsOf(set, { customer }).map(async (target) => {
        const existing = await readStack(target.id);
        return { set, target, existing, entry: adoptionFor(set, target, undefined) };
      }),
    ),
  );
}

function findings(customer: CustomerRecord, sets: SetRecord[], planned: Planned[]): Finding[] {
  const idle = (customer.adopt ?? []).filter((entry) => !planned.some((stack) => stack.entry === entry));
  return [...planned.flatMap(findingOnStack), ...idle.map((entry) => findingOnIdle(entry, customer, sets, planned))];
}

function findingOnStack({ target: { id }, existing, entry }: Planned): Finding[] {
  const { binding, deployed, adoption: before } = existing ?? {};
  if (!entry && before && !deployed) {
    const message = `${id} has not adopted ${before.stack} yet, and without that entry of spec.adopt it starts from empty state.`;
    return [{ isRefused: false, message, sets: [] }];
  }
  if (!entry || !binding || !deployed) return [];
  const isElsewhere =
    entry.backend !== undefined &&
    ![binding.backend, before?.backend ?? ""].map(backendLocation).includes(backendLocation(entry.backend));
  if (entry.stack === binding.stack && !isElsewhere) return [];
  const message =
    `${id} is deployed already, as Pulumi stack ${binding.stack} in ${backendLocation(binding.backend)}, and cannot take over another state. ` +
    "Remove the entry, or delete that stack first.";
  return [{ isRefused: true, entry, message, sets: [] }];
}

function findingOnIdle(entry: Adoption, customer: CustomerRecord, sets: SetRecord[], planned: Planned[]): Finding {
  const region = entry.region ?? customer.homeRegion;
  const set = sets.find((each) => namesOf(each).includes(entry.set));
  const refuse = (message: string): Finding => ({ isRefused: true, entry, message, sets: [set] });
  if (set?.spec.per === "cluster")
    return refuse(`set ${set.name} is "per: cluster", so it has no stack for a customer. Name another set.`);
  if (set?.spec.per === "customer" && region !== customer.homeRegion) {
    const fix = `Make ${region} the homeRegion, or correct the entry's region.`;
    return refuse(`set ${set.name} is "per: customer", so its one stack is in ${customer.homeRegion}. ${fix}`);
  }
  const inRegion = planned.filter(({ target }) => target.region === region);
  const rival = inRegion.find((stack) => stack.set === set)?.entry;
  if (rival)
    return refuse(`${rival.set} and ${entry.set} are names of one set, and a stack has one state. Remove one entry.`);

  const similar = nearest(
    entry.set,
    sets.map(({ name }) => name),
  );
  const [cause, fix] = set
    ? [`set ${set.name} does not select ${customer.name} in ${region}`, "Make it do so"]
    : [`there is no set ${entry.set}${similar ? ` (did you mean "${similar}"?)` : ""}`, "Apply it in the same command"];
  const fresh = inRegion.find((stack) => !stack.entry && !stack.existing?.deployed);
  if (!fresh) return { isRefused: false, entry, message: `${cause}, so the entry has no effect yet.`, sets: [set] };
  const message = `${cause}, and ${fresh.target.id} would start from empty state beside ${entry.stack}. ${fix}, or correct or remove the entry.`;
  return { isRefused: true, entry, message, sets: [set, fresh.set] };
}
