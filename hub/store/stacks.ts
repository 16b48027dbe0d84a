// The stored format of stacks: the document, and every index and counter that is derived from it.
import { stateKey, type Binding } from "../../lib/model/intent.ts";
import { entryWeight, type InventoryEntry } from "../../lib/model/inventory.ts";
import { digestOf, isSameJson } from "../../lib/model/json.ts";
import { fleetSecretsOf } from "../../lib/model/secret-fields.ts";
import { blobOf } from "../../lib/model/source.ts";
import { withTimesNoted } from "../plan/cause.ts";
import { concernOf, isBlocked } from "../plan/condition.ts";
import { assignmentOf, revisionsUsedBy, subjectOf, type Stack } from "../plan/stack.ts";
import { clusterChannel, STACKS_CHANNEL, type ClusterEvent, type StackEvent } from "./bus.ts";
import { orphanOwners, revisionKey } from "./collections.ts";
import { namespaceKeysOf } from "./namespaces.ts";
import { markNews } from "./notices.ts";
import { noteOrphanNames } from "./orphan-names.ts";
import { failureMarks, hasNewFailure, slotCountersOf, slotIndexesOf } from "./slots.ts";
import { stackPacking } from "./stack-layout.ts";
import { endedStacks } from "./state-copies.ts";
import { TALLIES, tallyField, tallyIndexesOf, tallyOf } from "./tallies.ts";
import type { Collection, Stored, Transaction } from "./transaction.ts";

/** Counter tables. */
export const COUNTS = {
  /** Stacks by cluster. */
  load: "load",
  /** The link's checksum, by cluster. */
  checksums: "checksums",
  /** Stacks that have a revision, await it or may return to it, by its key. */
  revisions: "revisions",
};

/** By uid. */
export const stacks: Collection<Stack> = {
  name: "stack",
  packing: stackPacking,

  indexes(stack) {
    const { set, released, report } = stack;
    const archive = released && blobOf(released.intent.source);
    const forTheAgent = {
      cluster: `${stack.cluster ?? ""}/${set}`,
      archive: archive && `${archive}/${stack.cluster ?? ""}`,
      customer: stack.customer,
      namespace: namespaceKeysOf(stack),
    };
    if (stack.lifecycle === "orphaned") return forTheAgent;
    const concern = concernOf(stack);
    const sent = released?.unfilled ? fleetSecretsOf(released.unfilled) : [];
    return {
      ...forTheAgent,
      subject: `${set}/${subjectOf(stack)}`,
      ...tallyIndexesOf(stack),
      concern: concern && `${concern}/${set}/`,
      blocked: isBlocked(stack) ? set : undefined,
      news: stack.hasNews && set,
      needs: stack.needs,
      secrets: [...new Set([...(stack.secrets ?? []), ...sent])].map((name) => `${name}/${set}`),
      observedState: stack.isObserved && report?.binding && stateClaim(report.binding),
      ...slotIndexesOf(stack),
      plannedState: stack.planned?.stateKey,
      outputs: report?.outputsBlob,
    };
  },

  claims: ({ binding, lifecycle }) => ({
    state: binding && lifecycle !== "orphaned" ? stateClaim(binding) : undefined,
  }),

  counters(stack) {
    const { set, setBorn, setBornAs = set, cluster } = stack;
    const entry = inventoryEntryOf(stack);
    const checksum = entry ? [[COUNTS.checksums, cluster ?? "", entryWeight(entry)] as const] : [];
    if (stack.lifecycle === "orphaned") return checksum;
    const used = revisionsUsedBy(stack);
    return [
      ...checksum,
      [TALLIES, tallyField(tallyOf(stack)), 1],
      ...(cluster === undefined ? [] : [[COUNTS.load, cluster, 1] as const]),
      ...used.map((number) => [COUNTS.revisions, revisionKey(setBornAs, setBorn, number), 1] as const),
      ...slotCountersOf(stack),
    ];
  },
};

export function stateClaim(binding: Binding): string {
  return digestOf(stateKey(binding));
}

export function inventoryEntryOf(stack: Stack): InventoryEntry | undefined {
  const assignmentTag = stack.isObserved ? "" : assignmentOf(stack)?.tag;
  return assignmentTag === undefined
    ? undefined
    : { uid: stack.uid, assignmentTag, reportTag: stack.report?.tag ?? "" };
}

/** Writes a stack if it has changed, and tells live views and whichever hub has its cluster's connection. */
export function writeStack(
  transaction: Transaction,
  before: Stored<Stack> | undefined,
  changed: Stack | undefined,
): void {
  const after = changed && withTimesNoted(before?.value, withNamespaceNoted(changed), Date.now());
  const latest = after ?? before?.value;
  if (!latest || isSameJson(before?.value, after)) return;
  transaction.write(stacks, latest.uid, before, after);
  // Whoever watches it under its former name must hear of a rename too.
  for (const { uid, id, set, customer, region, cluster } of before && before.value.id !== latest.id
    ? [before.value, latest]
    : [latest])
    transaction.publish(
      STACKS_CHANNEL,
      JSON.stringify({ uid, id, set, customer, region, cluster } satisfies StackEvent),
    );
  if (!after && latest.binding) transaction.overwrite(endedStacks, latest.uid, true);
  markNews(transaction, before?.value, after);
  if (after && hasNewFailure(before?.value, after)) transaction.overwrite(failureMarks, after.set, true);
  if (after?.lifecycle === "orphaned") noteOrphanNames(transaction, after);
  if (after?.lifecycle === "orphaned" && after.customer !== undefined)
    transaction.overwrite(orphanOwners, after.customer, true);
  if (after?.cluster !== undefined && assignmentOf(after)?.tag !== (before && assignmentOf(before.value)?.tag)) {
    transaction.publish(clusterChannel(after.cluster), JSON.stringify({ assigned: after.uid } satisfies ClusterEvent));
  }
}

/** Its objects may stay in a namespace that its intent has ceased to name. */
function withNamespaceNoted(stack: Stack): Stack {
  const { namespaces = [], released } = stack;
  const named = released?.intent.naming?.namespace;
  return named === undefined || namespaces.includes(named) ? stack : { ...stack, namespaces: [...namespaces, named] };
}
