import { own } from "../../lib/model/json.ts";
import type { Scope } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { perClusterAmong, renamedId } from "../plan/renames.ts";
import { customers, sets } from "../store/collections.ts";
import type { Store } from "../store/store.ts";
import { readAliases } from "../store/subjects.ts";

/** A wait may have begun before a rename. Under the former names it would find no stack, and so be done. */
export async function underPresentNames(store: Store, scope: Scope): Promise<Scope> {
  const [ofSets, ofCustomers, allSets] = await Promise.all([
    readAliases(store, sets),
    readAliases(store, customers),
    store.values(sets),
  ]);
  const renames = { sets: Object.fromEntries(ofSets), customers: Object.fromEntries(ofCustomers) };
  const isPerCluster = perClusterAmong(allSets);
  // What a delete names is gone, so whatever has that name as an alias is something else.
  const present = (names: string[], renamed: Record<string, string>): string[] =>
    scope.deletion ? names : [...new Set(names.map((name) => own(renamed, name) ?? name))];
  return {
    ...scope,
    sets: present(scope.sets, renames.sets),
    unpinned: present(scope.unpinned, renames.sets),
    filters: scope.filters.map((filter) => ({
      ...filter,
      ids: filter.ids.map((id) => renamedId(id, renames, isPerCluster)),
      sets: present(filter.sets, renames.sets),
      customers: present(filter.customers, renames.customers),
    })),
  };
}
