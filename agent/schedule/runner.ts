import type { Assignment, Binding, Intent } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { Preview } from "../../lib/model/preview.ts";
import type { Changes, Reason, Report, Run } from "../../lib/model/report.ts";

/** What the scheduler needs from whatever runs Pulumi. Each method throws a StackFailure for what it foresees. */
export interface Runner {
  /** Absent if no stack's run depends on the others. */
  readonly ownership?: Roster;
  /** Works out where the intent's state would be, and writes nothing there. */
  propose(intent: Intent, held: Binding | undefined, signal: AbortSignal): Promise<Proposal>;
  /** An update or, if the spec says so, a preview. */
  up(task: Task): Promise<UpResult>;
  /** If the spec only previews, this removes the stack's files and nothing else. */
  destroy(task: Task): Promise<void>;
  /** These two may be called while a run of the stack is under way. They are described in `LinkedStacks`. */
  exportState(target: Target): Promise<Uint8Array>;
  unlock(target: Target, confirmed: string | undefined): Promise<string>;
  /** Of an intent that the stack has not been given. It waits for a run under way, and gives way to one that begins. */
  preview(target: Target): Promise<Preview>;
}

/** Is told which stacks the agent holds. What a stack has claimed ends when it leaves. */
export interface Roster {
  /** All that the agent holds at its start. */
  resume(members: Member[]): void;
  enter(member: Member): void;
  leave(uid: string): void;
  /** True, once, if its last attempt was stopped by another stack's claim that has ended since. */
  takeFreed(uid: string): boolean;
}

/** A live view, which follows a new id or goal. */
export interface Member {
  readonly assignment: Assignment;
  /** Present once no other stack of this agent holds the state. */
  readonly binding?: Binding;
  readonly history: StateHistory;
}

export interface Proposal {
  binding: Binding;
  /** Absent if the agent was given a passphrase, and so made none. */
  passphrase?: string;
}

export interface UpResult {
  /** Absent after a preview, and when no run was needed. The last ones stand. */
  outputs?: Outputs;
  /** Given if the spec skips commits that change nothing: the same for every commit that needs no run after this one. */
  fingerprint?: string;
  /** Of a repair. By URN, what it would have destroyed, and has therefore left as it is. */
  refusals?: Record<string, string>;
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
  /** It has been seen with no pending operation, so any that it has now did not come with it from an earlier owner. */
  wasSettled?: true;
  /** The interrupted creates that it stalled on, and whether a person has since said that they may be forgotten. */
  pendingCreates?: { urns: string[]; isChecked: boolean };
}

export interface Target {
  intent: Intent;
  binding: Binding;
  /** It also aborts when the attempt is over, which lets go of what the attempt has taken from the caches. */
  signal: AbortSignal;
}

export interface Task extends Target, Pick<Assignment, "uid" | "id" | "serial" | "isFromCluster"> {
  history: StateHistory;
  /** Of the last success, unless a run is due whatever has changed. If it is still the same, `up` begins no run. */
  appliedFingerprint?: string;
  /** The `objection` of a stall that a person has overruled. */
  accepted?: string;
  /** If given, the update takes fields back from other managers. It first refreshes these URNs, which have drifted. */
  repair?: string[];
  setProject(project: NonNullable<Report["project"]>): void;
  /** Ends the checks: from here on the attempt is a run, with an id and a log. */
  beginRun(operation: Run["operation"]): ActiveRun;
}

export interface ActiveRun {
  /** As it was when the run began. */
  history: StateHistory;
  log: (text: string) => void;
  setChanges(changes: Changes): void;
  setPermalink(url: string): void;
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
  /** Given if a person may overrule it: a digest of the changes that its message lists, or a word for the risk. */
  readonly objection?: string;

  constructor(kind: FailureKind, reason: Reason, message: string, options?: ErrorOptions & { objection?: string }) {
    super(message, options);
    this.name = "StackFailure";
    this.kind = kind;
    this.reason = reason;
    this.objection = options?.objection;
  }
}
