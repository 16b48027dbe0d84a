// A destroy. The record goes last, so one that is cut short can be run again.
import type { FieldPath } from "../../lib/model/fields.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { Ledger } from "../cluster/ledger.ts";
import { hasStatus, metadataOf, retrying, type Target } from "../cluster/target.ts";
import { contentOf } from "../fields/edit.ts";
import { appliedFields, handedBack, withLosses } from "../fields/managers.ts";
import { apartFrom, distinct, isItemPath, touching } from "../fields/paths.ts";
import { plans, spanning } from "../fields/plan.ts";
import { isApplyUrn } from "../inputs/inputs.ts";
import type { UndoRecord } from "./state.ts";
import { claimsOf, firstAccepted } from "./write.ts";

export type Restoration =
  | { outcome: "restored"; leftAlone: FieldPath[] }
  /** It created the object, which the apply `holder` has taken over since. */
  | { outcome: "shared"; holder: string }
  /** `replaced`: the resource that replaces this one has taken its record over. */
  | { outcome: "deleted" | "gone" | "recreated" | "replaced" };

/** `awaitGone` ends when the object of that UID has been deleted. */
export function restore(
  cluster: Cluster,
  target: Target,
  copy: UndoRecord,
  awaitGone: (uid: string) => Promise<void>,
): Promise<Restoration> {
  const { manager } = copy;
  const forget = (bequeath = (other: UndoRecord) => other): Promise<void> =>
    retrying(async () => {
      const ledger = await Ledger.open(target);
      await ledger.save(ledger.others(manager).map(bequeath));
    });

  return retrying(async () => {
    const ledger = await Ledger.open(target);
    const { live } = ledger;
    const stored = ledger.records.find((record) => record.manager === manager);
    const isReplaced = stored ? stored.id !== copy.id : ledger.records.some(({ urn }) => urn === copy.urn);
    if (isReplaced) return { outcome: "replaced" };
    const record = stored ?? copy;
    const uid = metadataOf(live, "uid");
    if (!live || uid === undefined || !ledger.isCurrent(record)) {
      await forget();
      return { outcome: live ? "recreated" : "gone" };
    }
    if (record.created) {
      // Such as a namespace that two stacks need, or this very resource after a rename with no alias.
      const holder = ledger.others(manager).find(({ urn }) => isApplyUrn(urn));
      if (holder) {
        await ledger.save(ledger.others(manager));
        return { outcome: "shared", holder: holder.urn };
      }
      await target.remove(uid).catch((error: unknown) => {
        if (!hasStatus(error, 404)) throw error;
      });
      await awaitGone(uid);
      await forget();
      return { outcome: "deleted" };
    }

    const { entries, parents } = spanning(live, record.undo, record.pending);
    // While the cluster had no record of them, another resource may have claimed the fields.
    const isFree = apartFrom(stored ? [] : ledger.records.flatMap(claimsOf));
    const undo = { entries: entries.filter(({ path }) => isFree(path)), parents };
    const { shape } = await cluster.schemaOf(target.ref);
    const candidates = plans(contentOf(live), undo, { shape, applied: appliedFields(live) });
    const { plan, after } = await firstAccepted(target, live, candidates, { manager });
    const managers = handedBack(after, manager, [], ledger.heirsAmong(withLosses(record.lost, live, after, manager)));
    if (managers) await target.setManagers(after, managers, manager);
    // A map that this one added, and another has added to, is now that one's to remove.
    await forget((other) => {
      const inherited = parents.filter((path) => !isItemPath(path)).filter(touching(claimsOf(other)));
      return { ...other, undo: { ...other.undo, parents: distinct([...inherited, ...other.undo.parents]) } };
    });
    return { outcome: "restored", leftAlone: plan.leftAlone };
  });
}
