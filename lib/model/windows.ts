// Maintenance windows: the times at which a deployed stack may be changed.
import { Cron } from "croner";
import * as z from "zod";
import { parseDurationMs } from "./duration.ts";
import { duration, fields, regionGlobs } from "./schema.ts";
import { matchesRegion } from "./selector.ts";

/** A customer's windows and a region's may never be open together. The search for a common time then resumes later. */
const MAX_STEPS = 50;

const MAX_WINDOWS = 100;

const windowSchema = fields({
  regions: regionGlobs
    .min(1)
    .optional()
    .describe("Names, with `*` and `?`. A region that no window names is always open. Default: all."),
  schedule: z
    .string()
    .refine(isSchedule, 'expected a cron schedule of five fields that comes round, such as "0 2 * * sat".')
    .describe("When it opens, as cron's five fields."),
  duration: duration.describe("How long it stays open."),
  timeZone: z
    .string()
    .refine(isTimeZone, "expected an IANA time zone, such as Europe/Berlin.")
    .optional()
    .describe("An IANA name. The schedule follows its summer time. Default: `UTC`."),
}).meta({ title: "Window" });

/** They are counted first, since trying a schedule is slow. */
export const windowsSchema = z.preprocess((windows, context) => {
  if (Array.isArray(windows) && windows.length > MAX_WINDOWS)
    context.addIssue({ code: "custom", message: `expected at most ${MAX_WINDOWS} windows.` });
  return windows;
}, z.array(windowSchema));

export type Window = z.infer<typeof windowSchema>;

/**
 * The first time from `nowMs` on at which each list has a window open for the region. A list with none for the region
 * is always open. Any result after `nowMs` must be asked about again when it has come.
 */
export function nextOpening(lists: (Window[] | undefined)[], region: string, nowMs: number): number {
  const binding = lists
    .map((windows = []) => windows.filter(({ regions }) => matchesRegion(regions, region)))
    .filter((windows) => windows.length > 0);
  let at = nowMs;
  for (let step = 0; step < MAX_STEPS; step++) {
    const next = Math.max(at, ...binding.map((windows) => Math.min(...windows.map((each) => opening(each, at)))));
    if (next === at) break;
    at = next;
  }
  return at;
}

function opening(window: Window, atMs: number): number {
  const earliestStart = new Date(atMs - (parseDurationMs(window.duration) ?? 0));
  const start = new Cron(window.schedule, { timezone: window.timeZone ?? "UTC" }).nextRun(earliestStart);
  if (!start) throw new Error(`The schedule "${window.schedule}" was stored, and never comes round.`);
  return Math.max(atMs, start.getTime());
}

function isSchedule(text: string): boolean {
  try {
    return text.trim().split(/\s+/).length === 5 && !text.includes(":") && new Cron(text).nextRun() !== null;
  } catch {
    return false;
  }
}

function isTimeZone(timeZone: string): boolean {
  try {
    return new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone !== "";
  } catch {
    return false;
  }
}
