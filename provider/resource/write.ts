// A create or an update. The record is in the cluster before the object is written, and is made final after.
import { randomBytes } from "node:crypto";
import { KubeError } from "../../lib/kube/client.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { isSameValue, pathText, type FieldPath } from "../../lib/model/fields.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { CREATOR_ANNOTATION, Ledger, MANAGER_PREFIX } from "../cluster/ledger.ts";
import { hasStatus, metadataOf, nameOf, retrying, type Target, type WriteOptions } from "../cluster/target.ts";
import { applyEdit, contentOf, type Edit } from "../fields/edit.ts";
import { appliedFields, handedBack, withLosses } from "../fields/managers.ts";
import { touching } from "../fields/paths.ts";
import { NOTHING, ownPaths, plans, spanning, type Plan } from "../fields/plan.ts";
import type { Shape } from "../fields/shape.ts";
import type { UndoRecord } from "./state.ts";

export interface WriteOrder {
  target: Target;
  edit: Edit;
  shape: Shape;
  id: string;
  urn: string;
  isSecret: boolean;
  isIgnored: (path: FieldPath) => boolean;
  /** The state's record, for an update. */
  copy?: UndoRecord;
}

export interface Outcome {
  record: UndoRecord;
  before: JsonObject | undefined;
  after: JsonObject;
  leftAlone: FieldPath[];
  /** Whether a value in `before` or `after` may be a secret. */
  isSecret: boolean;
}

interface Rehearsal extends Outcome {
  ledger: Ledger;
  plan: Plan;
  earlier: UndoRecord | undefined;
}

/** Writes nothing. `previewed` has the object's records as this preview's earlier steps would leave them. */
export function previewWrite(order: WriteOrder, previewed: Map<string, UndoRecord>): Promise<Outcome> {
  return retrying(async () => {
    const rehearsal = await rehearse(order, previewed);
    previewed.set(rehearsal.record.manager, rehearsal.record);
    return rehearsal;
  });
}

/** Whether a resource of this URN created the object. If so, it throws unless the edit makes a valid new one. */
export async function canBeMadeAnew({ target, edit, shape, urn }: WriteOrder): Promise<boolean> {
  const manager = (await Ledger.open(target)).records.find((record) => record.urn === urn && record.created)?.manager;
  if (manager === undefined) return false;
  const { object } = applyEdit(blankOf(target, manager), edit, shape);
  await target.write(undefined, object, { manager, isDryRun: true }).catch((error: unknown) => {
    // The API server validates an object before it finds that the name is taken, or that a quota is used up.
    if (!hasStatus(error, 403, 409)) throw error;
  });
  return true;
}

/** `onRecord` is told the record that a failure from then on would leave in force, or that it would leave none. */
export async function write(order: WriteOrder, onRecord: (record?: UndoRecord) => void): Promise<Outcome> {
  const { target } = order;
  const outcome = await retrying(async () => {
    const { ledger, plan, earlier, record, ...rehearsed } = await rehearse(order, new Map());
    const { manager } = record;
    const undo = earlier?.undo ?? NOTHING;
    const announced = { ...record, isSecret: rehearsed.isSecret, undo, pending: record.undo };
    await ledger.save([...ledger.others(manager), announced]);
    onRecord(announced);
    const after = await target.write(ledger.live, plan.desired, { manager }).catch(async (error: unknown) => {
      // Only a refusal proves that nothing was written.
      if (!(error instanceof KubeError) || error.status < 400 || error.status >= 500) throw error;
      await settle(target, manager, earlier);
      onRecord();
      throw error;
    });
    const final = { ...record, uid: metadataOf(after, "uid"), undo: plan.undoFor(contentOf(after)) };
    onRecord(final);
    return { ...rehearsed, after, record: final };
  });
  await settle(target, outcome.record.manager, outcome.record);
  return outcome;
}

/** Tries the plans in turn, until the API server takes one. */
export async function firstAccepted(
  target: Target,
  live: JsonObject | undefined,
  candidates: Plan[],
  options: WriteOptions,
): Promise<{ plan: Plan; after: JsonObject }> {
  const refusals: unknown[] = [];
  for (const plan of candidates) {
    try {
      return { plan, after: await target.write(live, plan.desired, options) };
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      refusals.push(error);
    }
  }
  throw refusals[0];
}

/** Every field that a record holds or is about to. */
export function claimsOf({ undo, pending = NOTHING }: UndoRecord): FieldPath[] {
  return [...ownPaths(undo), ...ownPaths(pending)];
}

async function rehearse(order: WriteOrder, previewed: Map<string, UndoRecord>): Promise<Rehearsal> {
  const { target, edit, shape, id, urn, copy, isIgnored } = order;
  const ledger = await Ledger.open(target);
  const { live } = ledger;
  if (!live && edit.style !== "apply") throw new FleetError("not-found", `${nameOf(target.ref)} has been deleted.`);
  const records = [...previewed.values(), ...ledger.records.filter(({ manager }) => !previewed.has(manager))];
  // By its URN, it is that of a create which crashed before the checkpoint, or of the resource that this one replaces.
  const found =
    records.find(({ manager }) => manager === copy?.manager) ??
    records.find((record) => record.urn === urn) ??
    (copy && ledger.isCurrent(copy) ? copy : undefined);
  const manager = (found ?? copy)?.manager ?? MANAGER_PREFIX + randomBytes(5).toString("hex");
  const earlier = live && found && { ...found, undo: spanning(live, found.undo, found.pending), pending: undefined };

  const base = live ? contentOf(live) : blankOf(target, manager);
  const candidates = plans(base, earlier?.undo ?? NOTHING, { edit, shape, isIgnored, applied: appliedFields(live) });
  const { plan, after } = await firstAccepted(target, live, candidates, { manager, isDryRun: true });
  if (!isSameValue(plan.desired.status, base.status) && isSameValue(after.status, base.status)) {
    throw new FleetError("invalid", `Only its controller writes the status of ${nameOf(target.ref)}. Leave that out.`);
  }
  const record: UndoRecord = {
    manager,
    id,
    urn,
    uid: metadataOf(live, "uid"),
    created: !live || earlier?.created === true,
    isSecret: order.isSecret,
    undo: plan.undoFor(contentOf(after)),
    lost: live ? withLosses(earlier?.lost ?? [], live, after, manager) : [],
  };
  for (const other of records) if (other.manager !== manager) refuseOverlap(target, ledger, record, other);
  const isSecret = order.isSecret || earlier?.isSecret === true;
  return { ledger, plan, earlier, record, before: live, after, leftAlone: plan.leftAlone, isSecret };
}

function blankOf({ ref: { apiVersion, kind, namespace, name } }: Target, manager: string): JsonObject {
  const annotations = { [CREATOR_ANNOTATION]: manager };
  return { apiVersion, kind, metadata: { name, ...(namespace !== undefined && { namespace }), annotations } };
}

function refuseOverlap({ ref }: Target, ledger: Ledger, record: UndoRecord, other: UndoRecord): void {
  const [first, ...more] = claimsOf(record).filter(touching(claimsOf(other)));
  if (!first) return;
  const lines = [
    `Two resources change ${pathText(first)}${more.length > 0 ? ` and ${more.length} more` : ""} of ${nameOf(ref)}:`,
    `  ${other.urn}`,
    `  ${record.urn}`,
    "Leave each field to one of them. If the first was renamed to the second, give that an alias.",
    `If the first is in no stack any more, remove its record: ${ledger.removalOf(other.manager)}`,
  ];
  throw new FleetError("failed", lines.join("\n"));
}

/** Gives the fields that `record` no longer holds back to their managers, and only then stores it. */
function settle(target: Target, manager: string, record: UndoRecord | undefined): Promise<void> {
  return retrying(async () => {
    const ledger = await Ledger.open(target);
    if (record && !record.created && ledger.live && ledger.isCurrent(record)) {
      const kept = record.undo.entries.map(({ path }) => path);
      const managers = handedBack(ledger.live, manager, kept, ledger.heirsAmong(record.lost));
      if (managers) await target.setManagers(ledger.live, managers, manager);
    }
    await ledger.save([...ledger.others(manager), ...(record ? [record] : [])]);
  });
}
