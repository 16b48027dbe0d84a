// The query parameters that choose stacks, and their fields.
import * as z from "zod";
import { phase } from "../../lib/model/views/fields.ts";
import { stackViewSchema, type StackView } from "../../lib/model/views/objects.ts";
import { StackFilter } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { stackView as asJson } from "../../proto/views/objects.ts";
import type { StackQuery } from "../api/stack-query.ts";
import { stackView } from "../api/stack-views.ts";
import type { Stack } from "../plan/stack.ts";
import { flag, listOf, wholeNumber } from "./route.ts";

const names = listOf(z.string().min(1));

export const selectorShape = { selector: z.string().optional().describe("A label selector, as kubectl's -l.") };

export const placeShape = { set: names, customer: names, region: names, cluster: names };

export const filterShape = {
  ...placeShape,
  ...selectorShape,
  phase: listOf(phase),
  revision: listOf(wholeNumber(1)).describe("As applied."),
  commit: listOf(z.string().min(4)).describe("As applied, or its beginning."),
  cause: names.describe("The id of one of the status's causes."),
  drifted: flag,
};

export const fieldsShape = { fields: listOf(stackViewSchema.keyof()).describe("Only these fields. Default: all.") };

export function filterOf(query: Partial<z.infer<z.ZodObject<typeof filterShape>>>): StackFilter {
  return StackFilter.fromPartial({
    sets: query.set,
    customers: query.customer,
    regions: query.region,
    clusters: query.cluster,
    phases: query.phase,
    revisions: query.revision,
    commits: query.commit,
    causes: query.cause,
    selector: query.selector,
    drifted: query.drifted,
  });
}

export function projected(query: StackQuery, stack: Stack, wanted: (keyof StackView)[]): Partial<StackView> {
  const view = asJson(stackView(query, stack));
  return wanted.length === 0 ? view : Object.fromEntries(wanted.map((field) => [field, view[field]]));
}
