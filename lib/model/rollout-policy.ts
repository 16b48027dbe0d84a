// A set's `rollout`: how changes reach its stacks.
import * as z from "zod";
import { parseDurationMs } from "./duration.ts";
import { checkSchema } from "./health.ts";
import { dnsLabel, duration, fields, regionGlobs, selector } from "./schema.ts";
import { windowsSchema } from "./windows.ts";

/** The last wave, of the stacks that match no other. */
export const UNMATCHED_WAVE = "unmatched";

const PERCENTAGE = /^(100|\d{1,2}(\.\d+)?)%$/;

function amount(least: number): z.ZodType<Amount> {
  const error = `expected a whole number from ${least} up, or a percentage such as 25%.`;
  return z
    .custom<Amount>((value) => {
      if (typeof value === "number") return Number.isInteger(value) && value >= least;
      return typeof value === "string" && PERCENTAGE.test(value) && (least === 0 || parseFloat(value) > 0);
    }, error)
    .meta({ type: ["integer", "string"] });
}

/** A count, or a percentage of a wave's stacks. */
export type Amount = number | `${number}%`;

const limit = {
  maxConcurrent: amount(1).optional(),
  maxFailures: amount(0).optional(),
  soak: z
    .custom<string | 0>(
      (value) => value === 0 || (typeof value === "string" && parseDurationMs(value) !== undefined),
      "expected a duration such as 90s or 1h30m.",
    )
    .meta({ title: "duration" })
    .optional(),
  deadline: duration.optional(),
  checks: z.array(checkSchema).optional(),
};

/** A wave takes from the set's `rollout` those of these that it does not give. */
function limitsShape(isOfWave: boolean): typeof limit {
  const withDefault = (text: string, fallback: string): string =>
    `${text} Default: ${isOfWave ? "the rollout's" : fallback}.`;
  return {
    maxConcurrent: limit.maxConcurrent.describe(
      withDefault("How many of a wave's stacks are released at a time: a count, or a percentage such as `25%`.", "all"),
    ),
    maxFailures: limit.maxFailures.describe(
      withDefault("How many of a wave's stacks may fail: a count or a percentage.", "0"),
    ),
    soak: limit.soak.describe(
      withDefault("How long a wave must stay healthy before it passes. See docs/gates.md#soak.", "none"),
    ),
    deadline: limit.deadline.describe(
      withDefault("How long a released stack has to turn healthy.", "the template's `timeout` plus 10 minutes"),
    ),
    checks: limit.checks.describe(
      withDefault("What each stack must pass to be healthy, besides its workloads. See docs/health.md#checks.", "none"),
    ),
  };
}

const waveSchema = fields({
  name: dnsLabel
    .refine((name) => name !== UNMATCHED_WAVE, "this name is kept for the stacks that match no wave.")
    .describe("Its name, which no other wave has. `unmatched` is kept for the stacks that match none."),
  regions: regionGlobs.optional().describe("Only the stacks in these regions: names, with `*` and `?`."),
  customers: selector.optional().describe("Only the stacks of these customers."),
  clusters: selector.optional().describe("Only the stacks on these clusters."),
  percent: z
    .custom<Amount>(
      (value) => /^(number|string)$/.test(typeof value) && PERCENTAGE.test(String(value).replace(/%?$/, "%")),
      "expected a number from 0 to 100.",
    )
    .meta({ type: ["number", "string"] })
    .optional()
    .describe(
      "Only about this share of the customers, or with `per: cluster` of the clusters. Give 10, 50 and 100 for three steps.",
    ),
  approval: z
    .boolean()
    .optional()
    .describe("It begins only after `stackfleet rollout approve`. See docs/gates.md#approval."),
  ...limitsShape(true),
}).meta({ title: "Wave" });

export const rolloutSchema = fields({
  trigger: z
    .enum(["auto", "manual"])
    .optional()
    .describe("With `manual`, a new revision waits for `stackfleet rollout start`. Default: `auto`."),
  waves: z
    .array(waveSchema)
    .superRefine((waves, context) => {
      const names = new Set<string>();
      waves.forEach(({ name }, index) => {
        if (names.size === names.add(name).size)
          context.addIssue({ code: "custom", path: [index, "name"], message: "two waves have this name. Rename one." });
      });
    })
    .optional()
    .describe(
      "The waves, in order. A stack joins the first that it matches. Default: one for each region, in name order.",
    ),
  ...limitsShape(false),
  onFailure: z
    .enum(["pause", "rollback"])
    .optional()
    .describe(
      "What happens when a wave has more failures than `maxFailures`. Default: `pause`. See docs/rollouts.md#failures.",
    ),
  whenOffline: z
    .enum(["defer", "wait"])
    .optional()
    .describe(
      "Whether a wave may pass without its offline stacks. Default: `defer`. See docs/rollouts.md#deferred-stacks.",
    ),
  windows: windowsSchema
    .optional()
    .describe("When the set's stacks may be changed. Default: always. See docs/gates.md#maintenance-windows."),
}).meta({ title: "Rollout" });

export type RolloutPolicy = z.infer<typeof rolloutSchema>;
export type WavePolicy = z.infer<typeof waveSchema>;
