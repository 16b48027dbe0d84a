import { adoptionOf, type Adoption } from "../../lib/model/adoption.ts";
import type { SetRecord } from "./inputs.ts";
import type { Target } from "./select.ts";
import type { Stack } from "./stack.ts";

/** The names by which an entry of `adopt` can mean this set, the present one first. */
export function namesOfSet({ name, spec }: Pick<SetRecord, "name" | "spec">): string[] {
  return [name, ...(spec.aliases ?? [])];
}

/** The entry that a stack follows. One that has been carried out stays in force when the Customer drops it. */
export function adoptionFor(
  set: Pick<SetRecord, "name" | "spec">,
  { customer, region }: Pick<Target, "customer" | "region">,
  existing: Stack | undefined,
): Adoption | undefined {
  const [entry] = namesOfSet(set).flatMap((name) => adoptionOf(customer, name, region) ?? []);
  return entry ?? (existing?.deployed && existing.released?.intent.adopts ? existing.adoption : undefined);
}
