// The shapes of the JSON that scripts read. The OpenAPI document is made from them.
import * as z from "zod";
import { count, data, phase, text, textMap, time } from "./fields.ts";

export const runViewSchema = z.object({
  id: text,
  operation: text,
  result: text,
  reason: text.nullable(),
  commit: text.nullable(),
  permalink: text.nullable(),
  startedAt: time,
  finishedAt: time.nullable(),
  changes: z.object({ create: count, update: count, replace: count, delete: count, same: count }).nullable(),
});
export type RunView = z.infer<typeof runViewSchema>;

const driftViewSchema = z.object({
  count,
  findings: z.array(
    z.object({ object: text, field: text.nullable(), change: text, manager: text.nullable(), since: time }),
  ),
  repair: text.nullable(),
  repairMessage: text.nullable(),
  unwatched: text.nullable(),
  checkedAt: time.nullable(),
  error: text.nullable(),
});

export const stackViewSchema = z.object({
  id: text,
  uid: text,
  set: text,
  customer: text.nullable(),
  region: text,
  cluster: text.nullable(),
  pulumiStack: text.nullable(),
  phase,
  reason: text.nullable(),
  message: text.nullable(),
  since: time.nullable().describe("When it came into its phase, or for a failure when the failing began."),
  connected: z.boolean().nullable().describe("Whether its cluster's agent is connected."),
  desiredRevision: count.nullable(),
  appliedRevision: count.nullable(),
  queuedRevision: count.nullable(),
  pinnedRevision: count.nullable(),
  health: text.nullable(),
  upToDate: z.boolean(),
  commit: text.nullable(),
  drifted: z.boolean(),
  drift: driftViewSchema.nullable(),
  outputs: data.nullable().describe("With secrets masked."),
  lastRun: runViewSchema.nullable(),
  permalink: text.nullable(),
  reportedAt: time.nullable(),
  readOnly: z.boolean().describe("It is a Stack object in its cluster, and is changed there."),
});
export type StackView = z.infer<typeof stackViewSchema>;

const retired = z.boolean().describe('"apply --prune" has left it out.');

export const setViewSchema = z.object({
  name: text,
  labels: textMap,
  per: text,
  revision: count.nullable(),
  commit: text.nullable(),
  sourceError: text.nullable(),
  stacks: count,
  upToDate: count,
  spec: data,
  retired,
});
export type SetView = z.infer<typeof setViewSchema>;

export const customerViewSchema = z.object({
  name: text,
  labels: textMap,
  regions: z.array(text),
  homeRegion: text,
  config: data,
  clusters: textMap,
  adopt: z.array(data),
  windows: z.array(data),
  aliases: z.array(text),
  retired,
});
export type CustomerView = z.infer<typeof customerViewSchema>;

export const clusterViewSchema = z.object({
  name: text,
  region: text,
  labels: textMap,
  cordoned: z.boolean(),
  deleting: z.boolean(),
  connected: z.boolean(),
  revoked: z.boolean(),
  twin: text.nullable(),
  rebuiltUid: text.nullable(),
  lastSeenAt: time.nullable(),
  agentVersion: text.nullable(),
  certificateExpiresAt: time.nullable(),
  stacks: count,
  unknownStacks: count,
});
export type ClusterView = z.infer<typeof clusterViewSchema>;

const waveViewSchema = z.object({
  name: text,
  state: text,
  total: count,
  ready: count,
  failed: count,
  deferred: count,
  running: count,
  approvedBy: text.nullable(),
  soakEndsAt: time.nullable(),
});

export const rolloutViewSchema = z.object({
  set: text,
  id: count,
  revision: count,
  commit: text.nullable(),
  isUndo: z.boolean(),
  regions: z.array(text),
  customers: z.array(text),
  state: text,
  blockedBy: text.nullable().describe("What it is waiting for, while it is under way."),
  message: text.nullable(),
  isOverBudget: z.boolean(),
  undoneBy: count.nullable(),
  queuedRevision: count.nullable(),
  secondsLeft: count.nullable(),
  waves: z.array(waveViewSchema),
  events: z.array(z.object({ at: time, action: text, by: text, wave: text.nullable() })),
  startedAt: time,
  finishedAt: time.nullable(),
});
export type RolloutView = z.infer<typeof rolloutViewSchema>;

export const auditViewSchema = z.object({
  at: time,
  actor: text,
  action: text,
  object: text.nullable(),
  detail: text.nullable(),
  outcome: z.enum(["done", "unknown"]),
});
export type AuditView = z.infer<typeof auditViewSchema>;
