import * as z from "zod";
import type { Json } from "../json.ts";
import { count, text } from "./fields.ts";
import { runViewSchema, stackViewSchema } from "./objects.ts";

export const descriptionViewSchema = stackViewSchema.extend({
  source: text.nullable(),
  backend: text.nullable(),
  namespace: text.nullable(),
  placement: text.describe("Why it is on its cluster."),
  config: z.array(z.object({ key: text, value: z.unknown() as z.ZodType<Json>, origin: text })),
  conditions: z.array(z.object({ type: text, status: text, message: text.nullable() })),
  resources: z.array(z.object({ urn: text, type: text, name: text, object: text.nullable(), protected: z.boolean() })),
  moreResources: count,
  runs: z.array(runViewSchema),
  gap: text.nullable().describe("Why its resources or runs could not be read from its agent."),
  next: z.object({ text, commands: z.array(text) }),
});
export type DescriptionView = z.infer<typeof descriptionViewSchema>;
