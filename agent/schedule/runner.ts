import type { Binding, Intent } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { Changes, Reason } from "../../lib/model/report.ts";

/** What the scheduler needs from whatever runs Pulumi. Each method throws a StackFailure for what it foresees. */
export interface Runner {
  /** Works out where the intent's state would be, and writes nothing there. */
  propose(intent: Intent, held: Binding | undefined, signal: AbortSignal): Promise<Proposal>;
  up(task: Task): Promise<Outputs>;
  destroy(task: Task): Promise<void>;
}

export interface Proposal {
  binding: Binding;
  /** Absent if the agent was given a passphrase, and so made none. */
  passphrase?: string;
}

export interface Outputs {
  masked: JsonObject;
  /** Present if any output is secret. */
  revealed?: JsonObject;
}

/** What this stack has done to its state. It tells a state that was lost from one that is rightly empty. */
export interface StateHistory {
  /** An operation has been started on it. */
  touched: boolean;
  /** It has held a resource. */
  deployed: boolean;
  /** `started`: the state may be empty. `emptied`: it was seen empty, and may be gone. */
  destroy?: "started" | "emptied";
}

export interface Task {
  intent: Intent;
  binding: Binding;
  history: StateHistory;
  signal: AbortSignal;
  /** Ends the checks: from here on the attempt is a run, with an id and a log. */
  beginRun(): ActiveRun;
}

export interface ActiveRun {
  log: (text: string) => void;
  setChanges(changes: Changes): void;
  /** Resolves once on disk. It must precede any write to the state, which is then no longer known to match an intent. */
  remember(history: Partial<StateHistory>): Promise<void>;
}

/**
 * - `passing`: the network, a source, a lock, a backend. Retried without end.
 * - `own`: the program's. Retried `maxRetries` times.
 * - `repairable`: stalls at once, but is looked at again now and then, since a person can fix it with no new intent.
 * - `permanent`: stalls until the intent changes.
 */
export type FailureKind = "passing" | "own" | "repairable" | "permanent";

export class StackFailure extends Error {
  readonly kind: FailureKind;
  readonly reason: Reason;

  constructor(kind: FailureKind, reason: Reason, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = "StackFailure";
    this.kind = kind;
    this.reason = reason;
  }
}
