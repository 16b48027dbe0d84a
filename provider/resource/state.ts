// What a resource keeps in its stack's state.
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import { canonicalJson, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectChangeOutputs, ObjectRef } from "../../lib/model/object-changes.ts";
import type { Holding } from "../fields/managers.ts";
import type { Undo } from "../fields/plan.ts";
import { revealed, secret } from "../plugin/values.ts";

/** What one resource has done to one object. The one in the cluster counts, and the state has a copy. */
export interface UndoRecord {
  /** Its field manager, which also tells it from the object's other records. A replacement inherits it. */
  manager: string;
  /** The resource that it belongs to now. */
  id: string;
  urn: string;
  /** Absent until the object is known to have been created. */
  uid?: string;
  created: boolean;
  isSecret: boolean;
  undo: Undo;
  /** That of a write which may or may not have taken place. */
  pending?: Undo;
  /** The fields that its writes took from other managers. */
  lost: Holding[];
}

export interface State extends ObjectChangeOutputs {
  record: UndoRecord;
  /** From a refresh: the live value of each field that differs, by its path. Null for one that is absent. */
  drift?: JsonObject;
  /** The last operation failed after it had begun to write. Unlike the engine's own mark, this outlasts a refresh. */
  unfinished?: boolean;
}

/** A failure after which the resource must stay in the state, so that an update finishes it or a destroy undoes it. */
export class Unfinished extends Error {
  readonly id: string;
  readonly outputs: object;

  constructor(cause: unknown, id: string, outputs: object) {
    super(messageOf(cause), { cause });
    this.id = id;
    this.outputs = { ...outputs, unfinished: true };
  }
}

export function outputsOf(target: ObjectRef, clusterUid: string | undefined, record: UndoRecord): object {
  const fields = (record.pending ?? record.undo).entries
    .filter((entry) => !entry.isSideEffect)
    .map(({ path, after }) => ({ path, value: record.isSecret && after !== undefined ? secret(after) : after }));
  const shown: ObjectChangeOutputs = { target, uid: record.uid ?? "", clusterUid, fields, created: record.created };
  return { ...shown, record: secret(JSON.stringify(record)) };
}

export function stateOf(outputs: JsonObject): State {
  const { record, ...rest } = revealed(outputs) as JsonObject;
  if (typeof record !== "string") {
    const fix = "Declare it in the program: an ObjectApply takes over an object that exists.";
    throw new FleetError("invalid", `This resource cannot be imported or read by its id. ${fix}`);
  }
  return { ...(rest as unknown as ObjectChangeOutputs), record: JSON.parse(record) as UndoRecord };
}

/** Whether `stored` is this resource's record, as a run left it that never reached its checkpoint. */
export function isAhead(stored: UndoRecord, copy: UndoRecord): boolean {
  const writesOf = ({ id, undo, pending }: UndoRecord): string => canonicalJson([id, undo.entries, pending?.entries]);
  return stored.manager === copy.manager && writesOf(stored) !== writesOf(copy);
}

export function groupOf({ apiVersion }: ObjectRef): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}
