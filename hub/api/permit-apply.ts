// Whether a caller may make an apply, or see its plan.
import { namesOf } from "../../lib/model/aliases.ts";
import { digestOf } from "../../lib/model/json.ts";
import { ANY_SECRET, secretChoicesOf } from "../../lib/model/secret-choices.ts";
import type { ApplyRequest } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { authorize, OPERATE } from "../auth/rules.ts";
import type { Caller } from "../auth/tokens.ts";
import type { Hub } from "../hub.ts";
import { byAnyName } from "../plan/dependencies.ts";
import { displayName } from "../plan/ids.ts";
import type { CustomerRecord, SetRecord } from "../plan/inputs.ts";
import { programIdOf, programLookUps } from "../plan/programs.ts";
import { customers } from "../store/collections.ts";
import type { Store } from "../store/store.ts";
import { hasUploaded } from "../store/uploads.ts";
import { retireAbsentees } from "./absentees.ts";
import { edit } from "./check-edits.ts";
import { readDocuments, type WantedSet } from "./documents.ts";
import { requireHeldCustomers } from "./permit-changes.ts";
import { permitCustomerSecrets } from "./permit-secret-names.ts";
import { Reach } from "./reach.ts";

/** A document that cannot be read is left to the apply, which then stores nothing. */
export async function permitApply(hub: Hub, caller: Caller, request: ApplyRequest): Promise<void> {
  const { store } = hub;
  const { limit } = caller;
  if (limit.isNone && OPERATE.roles.includes(caller.role)) return;
  const wanted = await readDocuments(hub, request);
  if (wanted.sets.length + wanted.programs.length > 0) authorize(caller, OPERATE, "Applying anything but Customers");
  if (request.prune !== undefined) authorize(caller, OPERATE, "--prune");
  const sentSets = wanted.sets.map(({ value }): SetRecord => ({ ...value, born: 0 }));
  const sentCustomers = wanted.customers.map(({ value }): CustomerRecord => ({ ...value, born: 0 }));
  await refuseNewAdoptions(store, caller, sentCustomers);
  if (limit.isNone) return;

  const reach = await Reach.open(store, limit);
  const named = byAnyName([...reach.sets.values(), ...sentSets]);
  for (const set of sentSets) {
    requireHeldSet(reach, set);
    requireOwnSecrets(reach, set);
    requireOwnDependencies(reach, set, named);
    await requireOwnArchives(store, caller, set, reach.sets.get(set.name));
  }
  requireOwnPrograms(
    reach,
    wanted.programs.map(({ value }) => value.name),
    sentSets,
    named,
  );
  await requireOwnCustomers(store, reach, sentCustomers);

  const { setEdits, customerEdits } = await retireAbsentees(store, request, {
    setEdits: sentSets.map((set) => edit(0, undefined, set)),
    customerEdits: sentCustomers.map((customer) => edit(0, undefined, customer)),
  });
  const refusal = limit.refusal("--prune would retire something outside the limit. Give a narrower -l.");
  if (!setEdits.every(({ after }) => reach.holdsSet(after.name))) throw refusal;
  const retired = customerEdits.map(({ after }) => after.name);
  await requireHeldCustomers(store, reach, retired, refusal);
}

/** An entry of `adopt` can name any state in any backend, and takes its resources and outputs. */
async function refuseNewAdoptions(store: Store, caller: Caller, sent: CustomerRecord[]): Promise<void> {
  const adopters = sent.filter(({ adopt = [] }) => adopt.length > 0);
  const stored = await store.getMany(customers, adopters.flatMap(namesOf));
  for (const customer of adopters) {
    const had = namesOf(customer).flatMap((name) => stored.get(name)?.value.adopt ?? []);
    if (customer.adopt?.every((entry) => had.some((each) => digestOf(each) === digestOf(entry)))) continue;
    authorize(caller, { ...OPERATE, isNarrowed: false }, `Adopting a stack, as customer ${customer.name} would,`);
  }
}

/** As it is and as it would be, and so is each set that its aliases would rename. */
function requireHeldSet(reach: Reach, set: WantedSet): void {
  const { limit } = reach;
  for (const name of namesOf(set)) {
    const what = name === set.name ? `Set ${displayName(name)}` : `Set ${name}, an alias of ${set.name},`;
    // An alias that the set has already renames nothing.
    if (name !== set.name && reach.sets.get(set.name)?.aliases?.includes(name)) continue;
    if (!limit.hasSet(name)) throw limit.refusal(`${what} is outside the limit.`);
    if (!reach.holdsSet(name, set) || !reach.holdsSet(name, reach.sets.get(name) ?? set))
      throw limit.refusal(`${what} is not confined to the limit's regions by its spec.regions, now or as applied.`);
  }
}

function requireOwnSecrets({ limit }: Reach, set: WantedSet): void {
  const layers = [set.spec, ...(set.spec.overrides ?? [])];
  const name = layers.flatMap(({ template }) => secretChoicesOf(template)).find((each) => !limit.hasSecret(each));
  if (name === undefined) return;
  const fault =
    name === ANY_SECRET
      ? "has a placeholder that could come to name any fleet secret. Write the reference out"
      : `refers to fleet secret ${name}, which is outside the limit`;
  throw limit.refusal(`Set ${displayName(set.name)} ${fault}.`);
}

function requireOwnDependencies(reach: Reach, set: WantedSet, named: Map<string, SetRecord>): void {
  const { limit } = reach;
  for (const { set: name } of set.spec.dependsOn ?? []) {
    const upstream = named.get(name);
    // Only with `per: customer` can the other stack be in another region. A set that is yet to come may be such a one.
    const isBeside = upstream !== undefined && upstream.spec.per !== "customer";
    if (limit.hasSet(upstream?.name ?? name) && (isBeside || reach.holdsSet(upstream?.name ?? name, upstream)))
      continue;
    throw limit.refusal(`Set ${displayName(set.name)} depends on ${displayName(name)}, which is outside the limit.`);
  }
}

async function requireOwnArchives(store: Store, caller: Caller, set: WantedSet, before?: SetRecord): Promise<void> {
  for (const [folder, digest] of Object.entries(set.archives)) {
    if (Object.values(before?.archives ?? {}).includes(digest)) continue;
    if (!(await hasUploaded(store, caller.key ?? "", digest)))
      throw caller.limit.refusal(`The archive of ${folder} in set ${set.name} was not uploaded with this token.`);
  }
}

/** A Program belongs to the sets that use it. One that is sent becomes their code, with their secrets and the outputs that they take. */
function requireOwnPrograms(reach: Reach, sent: string[], sentSets: SetRecord[], named: Map<string, SetRecord>): void {
  const keysOf = (set: SetRecord | undefined): string[] => (set ? programLookUps(set).flat() : []);
  const usersOf = (key: string, among: Iterable<SetRecord>): SetRecord[] =>
    [...among].filter((set) => keysOf(set).includes(key));
  const refusal = (key: string, fault: string): Error => reach.limit.refusal(`Program ${programIdOf(key)} ${fault}.`);
  const taken = sentSets.flatMap((set) => keysOf(set).filter((key) => !keysOf(reach.sets.get(set.name)).includes(key)));
  for (const key of [...sent, ...taken]) {
    // A Stack that brings its cluster's own copy never gets to the fleet's.
    if (!sent.includes(key) && sent.some((each) => programIdOf(each) === key)) continue;
    const users = usersOf(key, reach.sets.values());
    if (!users.every(({ name }) => reach.holdsSet(name))) throw refusal(key, "is used outside the limit");
    if (users.length + usersOf(key, sentSets).length === 0) throw refusal(key, "is used by no set inside the limit");
    for (const user of sent.includes(key) ? users : []) {
      requireOwnSecrets(reach, user);
      requireOwnDependencies(reach, user, named);
    }
  }
}

async function requireOwnCustomers(store: Store, reach: Reach, sent: CustomerRecord[]): Promise<void> {
  const stored = await store.getMany(customers, sent.flatMap(namesOf));
  for (const customer of sent) {
    if (!reach.holdsCustomer(customer))
      throw reach.limit.refusal(`Customer ${customer.name} would have regions or sets outside the limit.`);
    const before = namesOf(customer).flatMap((name) => stored.get(name)?.value ?? []);
    permitCustomerSecrets(reach, customer, before);
  }
  await requireHeldCustomers(store, reach, sent.flatMap(namesOf));
}
