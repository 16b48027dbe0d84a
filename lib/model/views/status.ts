import * as z from "zod";
import { count, phase, text, time } from "./fields.ts";
import { clusterViewSchema, rolloutViewSchema, setViewSchema, stackViewSchema } from "./objects.ts";

const causeViewSchema = z.object({
  id: text.describe("As a filter, it lists these stacks."),
  phase,
  reason: text.nullable(),
  message: text.nullable(),
  stacks: count,
  sets: z.array(text),
  regions: z.array(text),
  since: time.nullable(),
  examples: z.array(text),
});

export const statusViewSchema = z.object({
  recovery: z.object({ since: time, cause: text }).nullable(),
  freeze: z.object({ by: text, at: time, reason: text.nullable() }).nullable(),
  regions: z.array(z.object({ region: text, stacks: count, upToDate: count, phases: z.record(phase, count) })),
  rollouts: z.array(rolloutViewSchema),
  causes: z.array(causeViewSchema),
  moreCauses: count,
  versions: z.array(
    z.object({ set: text, region: text, revision: count.nullable(), commit: text.nullable(), stacks: count }),
  ),
  attention: z.array(stackViewSchema),
  drifted: count,
  drift: z.array(stackViewSchema),
  silentClusters: z.array(clusterViewSchema),
  setsWithSourceErrors: z.array(setViewSchema),
  namespaces: z.array(z.object({ customer: text, cluster: text, namespace: text, state: text, message: text })),
});
export type StatusView = z.infer<typeof statusViewSchema>;
