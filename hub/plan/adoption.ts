import { adoptionOf, type Adoption } from "../../lib/model/adoption.ts";
import { namesOf } from "../../lib/model/aliases.ts";
import type { SetRecord } from "./inputs.ts";
import type { Target } from "./select.ts";
import type { Stack } from "./stack.ts";

/** The entry that a stack follows. One that has been carried out stays in force when the Customer drops it. */
export function adoptionFor(
  set: Pick<SetRecord, "name" | "aliases">,
  { customer, region }: Pick<Target, "customer" | "region">,
  existing: Stack | undefined,
): Adoption | undefined {
  const [entry] = namesOf(set).flatMap((name) => adoptionOf(customer, name, region) ?? []);
  const { deployed, released, binding, adoption } = existing ?? {};
  const isCarriedOut = deployed && released?.intent.adopts && binding?.stack === adoption?.stack;
  return entry ?? (isCarriedOut ? adoption : undefined);
}
