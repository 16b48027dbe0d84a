import { own } from "../../lib/model/json.ts";
import type { SetRecord } from "./inputs.ts";
import type { Stack } from "./stack.ts";

/** The renames of one apply: new names, by former name. No name is on both sides, so renaming twice changes nothing. */
export interface Renames {
  sets: Record<string, string>;
  customers: Record<string, string>;
}

export const NO_RENAMES: Renames = { sets: {}, customers: {} };

/** Whether a set has `per: cluster`, by its new name. The ids of its stacks name a cluster, whatever customer has that name. */
export type IsPerCluster = (set: string) => boolean;

/** A `pulumi.com` Stack counts too. Only its id has a dot. */
export function perClusterAmong(sets: ReadonlyMap<string, SetRecord>): IsPerCluster {
  return (set) => set.includes(".") || sets.get(set)?.spec.per === "cluster";
}

export function renamedId(id: string, { sets, customers }: Renames, isPerCluster: IsPerCluster): string {
  const [former = "", subject = "", ...region] = id.split("/");
  const set = own(sets, former) ?? former;
  return [set, isPerCluster(set) ? subject : (own(customers, subject) ?? subject), ...region].join("/");
}

/** A stack under its new id. Its intent stays as it is, until a release brings it one with the new names. */
export function renamedStack(stack: Stack, renames: Renames, isPerCluster: IsPerCluster): Stack {
  const { customer, released } = stack;
  const set = own(renames.sets, stack.set);
  const rename = (ids: string[] | undefined): string[] | undefined =>
    ids && [...new Set(ids.map((id) => renamedId(id, renames, isPerCluster)))];
  return {
    ...stack,
    id: renamedId(stack.id, renames, () => customer === undefined),
    ...(set !== undefined && { set, setBornAs: stack.setBornAs ?? stack.set }),
    customer: customer === undefined ? undefined : (own(renames.customers, customer) ?? customer),
    needs: rename(stack.needs),
    released: released && { ...released, needs: rename(released.needs) },
  };
}

/** Gives the names under which the stacks of a set or a customer are stored until `renamed` has been carried out. */
export function storedNames(renamed: Record<string, string>): (name: string) => string[] {
  const byNewName = Map.groupBy(Object.keys(renamed), (former) => renamed[former]);
  return (name) => [name, ...(byNewName.get(name) ?? [])];
}
