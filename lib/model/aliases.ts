// `spec.aliases`: the former names of a set or a customer.
import * as z from "zod";
import { dnsLabel } from "./schema.ts";

export const aliasesSchema = z.array(dnsLabel).describe("Its former names. See docs/renaming.md.");

/** Every name that means this set or customer, its own first. */
export function namesOf({ name, aliases = [] }: { name: string; aliases?: string[] }): string[] {
  return [name, ...aliases];
}
