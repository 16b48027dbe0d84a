import type { Stack } from "../plan/stack.ts";
import { orphanedAs, orphanNames } from "./collections.ts";
import type { Transaction } from "./transaction.ts";

/** An orphan's state outlives its record. Only its first names lead there, so those do too. */
export function noteOrphanNames(transaction: Transaction, { id, set, customer, binding, firstNames }: Stack): void {
  if (!binding || !firstNames) return;
  transaction.overwrite(orphanNames, id, firstNames);
  if (firstNames.set !== set) transaction.overwrite(orphanedAs, `set/${firstNames.set}`, set);
  for (const name of [firstNames.customer, firstNames.inNamespace]) {
    if (customer !== undefined && name !== undefined && name !== customer)
      transaction.overwrite(orphanedAs, `customer/${name}`, customer);
  }
}
