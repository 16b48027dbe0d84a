import { z } from "zod";
import { parseDurationMs } from "./duration.ts";
import { duration, fields, jsonMap } from "./schema.ts";

/** Node fires a timer of 25 days or more at once. */
const MAX_TIMER_HOURS = 24 * 24;

// What the agent hands to git is never read as an option or as a transport that runs a command.
const gitUrl = z
  .string()
  .regex(
    /^((https?|ssh|git|file):\/\/[^\s-]|\/|\w[-\w.]*@\w[-\w.]*:[^\s-])[^\n\0]*$/,
    "expected a Git URL: https://host/path, ssh://host/path or user@host:path.",
  )
  .refine(
    (url) => !/^(\w+:\/\/[^/]*:|https?:\/\/)[^/]*@/.test(url),
    "the URL holds credentials, which would be stored and shown. Give them to git on the hub and the agents instead.",
  );

const gitRef = z
  .string()
  .refine(
    (ref) => /^[^\s~^:?*[\\\p{Cc}-][^\s~^:?*[\\\p{Cc}]*$/u.test(ref) && !ref.includes(".."),
    "expected the name of a branch or a tag, or a commit's full hash.",
  );

/** The fields that say where the program comes from. A revision pins them, so they take no placeholders. */
const sourceShape = {
  projectRepo: gitUrl,
  branch: gitRef,
  commit: gitRef,
  sourceDir: z.string().min(1),
};

/** The fields that reach the agent as they are. */
const runShape = {
  backend: z.string().min(1),
  config: jsonMap,
  repoDir: z
    .string()
    .refine((dir) => !dir.split(/[/\\]/).includes(".."), 'the folder may not leave the source by "..".'),
  timeout: duration.refine(
    (text) => (parseDurationMs(text) ?? 0) <= MAX_TIMER_HOURS * 3_600_000,
    `expected at most ${MAX_TIMER_HOURS}h.`,
  ),
  maxRetries: z.int().min(0),
  retryMaxBackoffDurationSeconds: z
    .int()
    .min(1)
    .max(MAX_TIMER_HOURS * 3600),
};

const templateShape = {
  ...sourceShape,
  ...runShape,
  stack: z.string().min(1),
  destroyOnFinalize: z.boolean(),
  resyncFrequencySeconds: z.int().min(0),
};

export const SOURCE_FIELDS = ["projectRepo", "branch", "commit", "sourceDir"] as const;

/** Parsing a template with this drops the fields that only the hub reads. */
export const runSpec = z.object(runShape).partial();
export type RunSpec = z.infer<typeof runSpec>;

/** A stack's template once its overrides and placeholders are in. */
export const filledTemplate = fields(templateShape).partial();
export type FilledTemplate = z.infer<typeof filledTemplate>;
