import type { Check } from "../../lib/model/diagnosis.ts";
import type { Assignment, Intent } from "../../lib/model/intent.ts";
import type { InventoryEntry } from "../../lib/model/inventory.ts";
import type { NamespaceOutcome } from "../../lib/model/namespace-outcome.ts";
import type { Preview } from "../../lib/model/preview.ts";
import type { Report, Run } from "../../lib/model/report.ts";
import type { Source } from "../../lib/model/source.ts";

/** What the link needs from the part of the agent that holds the stacks. */
export interface LinkedStacks {
  /** Resolves once they are on disk. One that is held already, with the same tag, changes nothing. */
  assign(assignments: Assignment[]): Promise<void>;
  /** Drops those of these stacks whose report says Deleted, and ignores the others. */
  forget(uids: string[]): Promise<void>;
  /** An entry is the same object for as long as its stack does not change. */
  inventory(): Iterable<InventoryEntry>;
  assignment(uid: string): Assignment | undefined;
  /** The latest report. The blob that it names, if any, is what `outputsBlob` gives. */
  report(uid: string): Report | undefined;
  outputsBlob(uid: string): Promise<Uint8Array | undefined>;
  /** Calls `listener` after each change of a stack's report, until the returned function is called. */
  onReport(listener: (uid: string, report: Report) => void): () => void;
  /** The log of the latest run, capped; with `follow`, until that run ends. Throws a FleetError if there is none. */
  readLog(uid: string, follow: boolean, signal: AbortSignal): AsyncIterable<Uint8Array>;
  /** The id of a stack whose assignment `isFromCluster`. */
  objectIdOf(uid: string): string | undefined;
  /** Newest first. */
  history(uid: string): Promise<Run[]>;
  exportState(uid: string, signal: AbortSignal): Promise<Uint8Array>;
  /** What `intent` would do to the stack, whose record, status and log stay as they are. */
  preview(uid: string, intent: Intent, signal: AbortSignal): Promise<Preview>;
  /** Resolves when the run under way has ended. Throws a FleetError if there is none. */
  cancel(uid: string): Promise<void>;
  /** Describes the state's locks, or gives "" if it has none. Removes them if `confirmed` is that description. */
  unlock(uid: string, confirmed: string | undefined, signal: AbortSignal): Promise<string>;
}

/** Looks up a source's commit or Flux revision with what the cluster holds. Throws a FleetError that says why not. */
export type PinSource = (source: Source, namespace: string | undefined, signal: AbortSignal) => Promise<string>;

/** Takes the next step in removing a namespace, unless it must be kept. */
export type RemoveNamespace = (name: string, signal: AbortSignal) => Promise<NamespaceOutcome>;

/** What the link needs of the agent's cluster. */
export interface LinkedCluster {
  /** Of its kube-system namespace. */
  uid: string;
  pinSource: PinSource;
  removeNamespace: RemoveNamespace;
  diagnose: (signal: AbortSignal) => Promise<Check[]>;
}
