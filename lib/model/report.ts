import type { Binding } from "./intent.ts";
import type { JsonObject } from "./json.ts";

export const PHASES = ["Waiting", "Running", "Ready", "Retrying", "Stalled", "Deleting", "Retired", "Unknown"] as const;
export type Phase = (typeof PHASES)[number];

/** An agent reports `Running` during a destroy too, and `Deleted` once a destroy or an orphaning is done. */
export const REPORTED_PHASES = ["Waiting", "Running", "Ready", "Retrying", "Stalled", "Deleted"] as const;
export type ReportedPhase = (typeof REPORTED_PHASES)[number];

/** The closed list of reasons; docs/stacks.md explains each. */
export const REASONS = [
  // From the hub.
  "NoCluster",
  "AwaitingRelease",
  "AwaitingAgent",
  "NotSelected",
  "ClusterSilent",
  "TemplateInvalid",
  "PlacementChanged",
  // From either.
  "AwaitingPredecessor",
  "BindingChanged",
  "StateConflict",
  // From the agent.
  "Queued",
  "AwaitingHub",
  "SourceUnavailable",
  "ProjectInvalid",
  "InstallFailed",
  "CompileFailed",
  "BackendUnavailable",
  "StateMissing",
  "StackLocked",
  "UpdateFailed",
  "DestroyFailed",
  "TimedOut",
  "Interrupted",
  "AgentError",
] as const;
export type Reason = (typeof REASONS)[number];

export const SECRET_MASK = "[secret]";
export const MAX_MESSAGE_LENGTH = 4000;
export const MAX_INLINE_OUTPUTS_BYTES = 32 * 1024;

export interface Changes {
  create: number;
  update: number;
  replace: number;
  delete: number;
  same: number;
}

export interface Run {
  id: string;
  operation: "up" | "destroy";
  result: "running" | "succeeded" | "failed";
  startedAt: string;
  finishedAt?: string;
  changes?: Changes;
}

/** What an agent tells the hub about one stack. Each report replaces the one before. */
export interface Report {
  uid: string;
  /** Changes whenever any other field does. */
  tag: string;
  /** The serial and the digest of the assignment that `phase` speaks of. */
  serial: number;
  digest: string;
  phase: ReportedPhase;
  reason?: Reason;
  message?: string;
  /** The binding in force or, while the assignment has none, the one that the agent proposes. */
  binding?: Binding;
  /** The passphrase that the agent made for this stack. Sent only with a proposed binding. */
  passphrase?: string;
  /** Whether the state has ever held a resource. */
  deployed: boolean;
  /** Of the last successful `up`, as are the outputs. */
  commit?: string;
  /** Secrets masked. Absent when over `MAX_INLINE_OUTPUTS_BYTES`. */
  outputs?: JsonObject;
  /** The digest of an `OutputsBlob`. Present when an output is secret or they are too large to go inline. */
  outputsBlob?: string;
  lastRun?: Run;
}

export interface OutputsBlob {
  /** Random, so that the blob's digest tells nothing about a secret that could be guessed. */
  salt: string;
  masked: JsonObject;
  revealed: JsonObject;
}
