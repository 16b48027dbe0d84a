import type { Stack } from "../plan/stack.ts";
import { customerNamespaces, orphans } from "../store/namespaces.ts";
import { stateClaim } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import type { Transaction } from "../store/transaction.ts";

/** For the transaction that drops a stack's record, so that its namespaces are on some record at every moment. */
export async function bequeathNamespaces(store: Store, transaction: Transaction, stack: Stack): Promise<void> {
  const { id, customer, cluster, binding, namespaces = [] } = stack;
  // With no binding it has never run.
  if (!binding || cluster === undefined) return;

  if (customer !== undefined && namespaces.length > 0) {
    const before = await store.get(customerNamespaces, customer);
    const others = before?.value.filter((named) => named.cluster !== cluster || !namespaces.includes(named.namespace));
    const own = namespaces.map((namespace) => ({ cluster, namespace }));
    transaction.write(customerNamespaces, customer, before, [...(others ?? []), ...own]);
  }

  // One that never got as far as an update has left nothing, and has not taken an earlier orphan's objects over.
  if (!stack.deployed) return;
  const state = stateClaim(binding);
  const before = await store.get(orphans, state);
  // A destroy leaves objects too if the stack only previews, or has targets.
  const { preview, updateTemplate } = stack.released?.intent.spec ?? {};
  const isOrphan = stack.lifecycle === "orphaned" || preview === true || !!updateTemplate?.spec?.target?.length;
  const held = isOrphan ? [...new Set([...(before?.value.namespaces ?? []), ...namespaces])] : [];
  if (held.length > 0) transaction.write(orphans, state, before, { id, cluster, namespaces: held });
  else if (before) transaction.write(orphans, state, before, undefined);
}
