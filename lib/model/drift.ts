// What is done about changes made behind Pulumi's back, and what an agent says of them.
import * as z from "zod";
import { parseDurationMs } from "./duration.ts";
import type { Problem } from "./problem.ts";
import { check, fields } from "./schema.ts";

export const DEFAULT_CHECK_INTERVAL = "1h";
export const MAX_REPORTED_FINDINGS = 20;

/** A Stack object has these in the place of a set's `drift`. */
const ANNOTATIONS = { mode: "stackfleet.dev/drift", interval: "stackfleet.dev/drift-interval" };

export const driftSchema = fields({
  mode: z
    .enum(["off", "report", "repair"])
    .optional()
    .describe("Whether drift is ignored, shown, or undone too. Default: `report`."),
  interval: z
    .string()
    .refine(
      (text) => text === "never" || (parseDurationMs(text) ?? 0) >= 60_000,
      'expected "never", or a duration of at least 1m, such as 30m or 6h.',
    )
    .optional()
    .describe("The time between scheduled checks: at least `1m`, or `never`. Default: `1h`."),
});
export type DriftPolicy = z.infer<typeof driftSchema>;

/** One difference. It never holds a value. */
export interface Finding {
  /** Such as `Deployment shop/web`, or a resource's type and name. */
  object: string;
  /** Absent if the whole object is gone, or its provider names no field. */
  field?: string;
  /** `changed`, `removed` (the field) or `deleted` (the object). */
  change: string;
  /** The field manager that wrote it. Kubernetes keeps none for a removal. */
  manager?: string;
  /** When the agent first saw it. */
  since: string;
}

export interface Drift {
  /** The oldest `MAX_REPORTED_FINDINGS`. */
  findings: Finding[];
  /** Of all findings. The stack is drifted if there is one. */
  count: number;
  /** `pending`, `running`, `backing-off` or `impossible`. Absent if no repair is wanted. */
  repair?: string;
  repairMessage?: string;
  /** What only the scheduled check covers, and why. */
  unwatched?: string;
  /** The end of the last scheduled check. */
  checkedAt?: string;
  /** Why the agent cannot tell. That is not drift. */
  error?: string;
}

/** One that is malformed counts as absent, and is among the problems. */
export function driftPolicyIn(annotations: Record<string, string> = {}): { drift?: DriftPolicy; problems: Problem[] } {
  const problems: Problem[] = [];
  let drift: DriftPolicy | undefined;
  for (const [field, annotation] of Object.entries(ANNOTATIONS)) {
    if (annotations[annotation] === undefined) continue;
    const checked = check(driftSchema, { [field]: annotations[annotation] });
    const path = ["metadata", "annotations", annotation];
    if (checked.problems) problems.push(...checked.problems.map(({ message }) => ({ path, message })));
    else drift = { ...drift, ...checked.value };
  }
  return { drift, problems };
}

/** One line: the first few findings, and how their repair stands. */
export function describeDrift({ findings, count, repairMessage }: Drift, shown = 3): string {
  const named = findings.slice(0, shown).map(({ object, field, change, manager }) => {
    return `${object}${field === undefined ? "" : `: ${field}`} was ${change}${manager === undefined ? "" : ` by ${manager}`}`;
  });
  const more = count > named.length ? [`and ${count - named.length} more`] : [];
  return `${[...named, ...more].join("; ")}.${repairMessage === undefined ? "" : ` ${repairMessage}`}`;
}
