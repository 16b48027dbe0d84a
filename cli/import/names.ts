// Which set and which customer each Stack becomes. The names do not depend on the order of the Stacks.
import { FleetError } from "../../lib/model/errors.ts";
import { digestOf, own } from "../../lib/model/json.ts";
import { DEDICATED_LABEL, DNS_LABEL } from "../../lib/model/names.ts";
import { nameOf, type FoundStack } from "./stacks.ts";

const CUSTOMER_LABELS = [DEDICATED_LABEL, "customer", "tenant"];
const MAX_NAME_LENGTH = 63;
const HASH_LENGTH = 6;

export interface NameOptions {
  set?: string;
  customerLabel?: string;
  customerFrom?: "name" | "namespace";
}

export interface NamedStack extends FoundStack {
  set: string;
  customer: string;
  /** The customer that it would have had, were that one's stack in the set not wanted by another Stack too. */
  sharedCustomer?: string;
}

export function nameStacks(found: FoundStack[], options: NameOptions): NamedStack[] {
  const stacks = found.toSorted((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  checkLabelled(stacks, options.customerLabel);
  const setNames = distinctNames(new Map(stacks.toReversed().map(({ program }) => [program.key, program.names])));
  const hasNamesakes = new Set(stacks.map(({ metadata }) => metadata.name)).size < stacks.length;
  const wishing = stacks.map((stack) => {
    const set = options.set ?? setNames.get(stack.program.key) ?? "";
    return { stack, set, wish: customerOf(stack, set, options, hasNamesakes) };
  });

  // A customer has one stack in a set and a region, so Stacks that would share it become a customer each.
  const sharing = Map.groupBy(wishing, ({ set, wish }) => `${set} ${wish}`);
  const keyed = wishing.map(({ stack, set, wish }) => {
    const isShared = (sharing.get(`${set} ${wish}`)?.length ?? 0) > 1;
    const { name } = stack.metadata;
    const names = isShared ? [name.includes(wish) ? name : `${wish}/${name}`, nameOf(stack)] : [wish];
    return { stack, set, key: isShared ? nameOf(stack) : wish, names, sharedCustomer: isShared ? wish : undefined };
  });
  const customers = distinctNames(new Map(keyed.map(({ key, names }) => [key, names])));
  return keyed.map(({ stack, set, key, sharedCustomer }) => ({
    ...stack,
    set,
    customer: customers.get(key) ?? "",
    sharedCustomer,
  }));
}

function checkLabelled(stacks: FoundStack[], label: string | undefined): void {
  const lacking = label === undefined ? [] : stacks.filter(({ metadata }) => !own(metadata.labels, label));
  if (label === undefined || lacking.length === 0) return;
  const names =
    lacking.slice(0, 5).map(nameOf).join(", ") + (lacking.length > 5 ? ` and ${lacking.length - 5} more` : "");
  throw new FleetError("invalid", `These Stacks have no label ${label}: ${names}. Label them, or add -l ${label}.`);
}

/** Stacks of one name in several namespaces show that the namespaces are what tells customers apart. */
function customerOf({ metadata }: FoundStack, set: string, options: NameOptions, hasNamesakes: boolean): string {
  const { name, namespace, labels } = metadata;
  const { customerLabel, customerFrom } = options;
  const keys = customerLabel === undefined ? CUSTOMER_LABELS : [customerLabel];
  const labelled = customerFrom ? undefined : keys.map((key) => own(labels, key)).find(Boolean);
  if (labelled !== undefined) return labelled;
  const isByNamespace = hasNamesakes || (name === set && namespace !== "default");
  if (customerFrom ? customerFrom === "namespace" : isByNamespace) return namespace;
  return name.replace(new RegExp(`^${set}[-.]|[-.]${set}$`), "");
}

/**
 * A DNS label for each key: the first of its wishes that is its alone, or else the first with a hash. Of wishes that
 * come to one label, one that is spelt so already keeps it.
 */
export function distinctNames(wishes: ReadonlyMap<string, string[]>): Map<string, string> {
  const names = new Map<string, string>();
  const taken = new Set<string>();
  const give = (key: string, name: string): void => void (names.set(key, name), taken.add(name));
  for (let round = 0; [...wishes].some(([key, list]) => !names.has(key) && round < list.length); round++) {
    const open = [...wishes].flatMap(([key, { [round]: wish }]) => (names.has(key) || !wish ? [] : { key, wish }));
    for (const [label, rivals] of Map.groupBy(open, ({ wish }) => slugOf(wish))) {
      const [winner, second] = rivals.length === 1 ? rivals : rivals.filter(({ wish }) => wish === label);
      if (winner && !second && DNS_LABEL.test(label) && !taken.has(label)) give(winner.key, label);
    }
  }
  for (const [key, [wish = ""]] of [...wishes].sort(([a], [b]) => (a < b ? -1 : 1))) {
    for (let attempt = 0; !names.has(key); attempt++) {
      const stem = slugOf(wish).slice(0, MAX_NAME_LENGTH - HASH_LENGTH - 1);
      const name = slugOf(`${stem}-${digestOf([key, attempt]).slice(0, HASH_LENGTH)}`);
      if (!taken.has(name)) give(key, name);
    }
  }
  return names;
}

/** A DNS label, unless it is empty or too long. */
function slugOf(text: string): string {
  return DNS_LABEL.test(text)
    ? text
    : text
        .toLowerCase()
        .replaceAll(/[^a-z0-9]+/g, "-")
        .replaceAll(/^-|-$/g, "");
}
