// `spec.aliases`: the former names of a set or a customer.
import { z } from "zod";
import { dnsLabel } from "./schema.ts";

export const aliasesSchema = z.array(dnsLabel);
