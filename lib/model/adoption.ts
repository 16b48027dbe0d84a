// A Customer's `adopt`: the Pulumi stacks that exist already, and that its stacks take over.
import { z } from "zod";
import { PULUMI_STACK } from "./names.ts";
import { dnsLabel, fields } from "./schema.ts";

export const adoptionSchema = fields({
  set: dnsLabel,
  /** Absent, the home region. */
  region: dnsLabel.optional(),
  stack: z.string().regex(PULUMI_STACK, "expected a Pulumi stack's name, such as acme-prod or my-org/acme-prod."),
  /** Where its objects went by default. It takes the place of the set's `naming.namespace`. */
  namespace: dnsLabel.optional(),
});

export type Adoption = z.infer<typeof adoptionSchema>;

export function adoptionOf(
  customer: { homeRegion: string; adopt?: Adoption[] } | undefined,
  set: string,
  region: string,
): Adoption | undefined {
  return customer?.adopt?.find((entry) => entry.set === set && (entry.region ?? customer.homeRegion) === region);
}
