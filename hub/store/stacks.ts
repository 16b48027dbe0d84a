// The stored format of stacks: the document, and every index and counter that is derived from it.
import { stateKey, type Binding } from "../../lib/model/intent.ts";
import { entryWeight, type InventoryEntry } from "../../lib/model/inventory.ts";
import { digestOf, isSameJson } from "../../lib/model/json.ts";
import { rememberRecent } from "../../lib/model/remember.ts";
import { fleetSecretsOf } from "../../lib/model/secret-fields.ts";
import { blobOf } from "../../lib/model/source.ts";
import { withTimesNoted } from "../plan/cause.ts";
import { concernOf, isBlocked } from "../plan/condition.ts";
import { assignmentTermsOf, revisionsUsedBy, subjectOf, type Stack } from "../plan/stack.ts";
import { clusterChannel, STACKS_CHANNEL, type ClusterEvent, type StackEvent } from "./bus.ts";
import { orphanOwners, revisionKey } from "./collections.ts";
import { namespaceKeysOf } from "./namespaces.ts";
import { markNews } from "./notices.ts";
import { noteOrphanNames } from "./orphan-names.ts";
import { failureMarks, hasNewFailure, slotCountersOf, slotIndexesOf } from "./slots.ts";
import { stackPacking } from "./stack-layout.ts";
import { endedStacks } from "./state-copies.ts";
import { TALLIES, tallyField, tallyIndexesOf, tallyOf } from "./tallies.ts";
import type { Collection, Count, Stored, Transaction } from "./transaction.ts";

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
    const { set, customer, released, report } = stack;
    const digest = released && blobOf(released.intent.source);
    const archive = digest && `${digest}/${stack.cluster ?? ""}`;
    const namespace = namespaceKeysOf(stack);
    const { cluster, phase, revision, drift, cause } = tallyIndexesOf(stack);
    if (stack.lifecycle === "orphaned") return { cluster, archive, customer, namespace };
    const { slot, due, health, checked } = slotIndexesOf(stack);
    const concern = concernOf(stack);
    const sent = released?.unfilled && fleetSecretsOf(released.unfilled);
    const secrets = sent ? [...new Set([...(stack.secrets ?? []), ...sent])] : stack.secrets;
    return {
      cluster,
      archive,
      customer,
      namespace,
      subject: `${set}/${subjectOf(stack)}`,
      phase,
      revision,
      drift,
      cause,
      concern: concern && `${concern}/${set}/`,
      blocked: isBlocked(stack) ? set : undefined,
      news: stack.hasNews && set,
      needs: stack.needs,
      secrets: secrets?.map((name) => `${name}/${set}`),
      observedState: stack.isObserved && report?.binding && stateClaim(report.binding),
      slot,
      due,
      health,
      checked,
      plannedState: stack.planned?.stateKey,
      outputs: report?.outputsBlob,
    };
  },

  claims: ({ binding, lifecycle }) => ({
    state: binding && lifecycle !== "orphaned" ? stateClaim(binding) : undefined,
  }),

  keepsClaims: (before, after) => before.binding === after.binding && before.lifecycle === after.lifecycle,

  counters(stack) {
    const { set, setBorn, setBornAs = set, cluster } = stack;
    const tag = assignmentTagOf(stack);
    const counts: Count[] = [];
    if (tag !== undefined) counts.push([COUNTS.checksums, cluster ?? "", weightOf(stack.uid, tag, stack.report?.tag)]);
    if (stack.lifecycle === "orphaned") return counts;
    counts.push([TALLIES, tallyField(tallyOf(stack)), 1], ...slotCountersOf(stack));
    if (cluster !== undefined) counts.push([COUNTS.load, cluster, 1]);
    for (const number of revisionsUsedBy(stack))
      counts.push([COUNTS.revisions, keyOfRevision(setBornAs, setBorn, number), 1]);
    return counts;
  },
};

// A write derives everything from the old and the new document, which are mostly alike.
const keyOfRevision = rememberRecent(revisionKey);
const weightOf = rememberRecent((uid: string, assignmentTag: string, reportTag: string | undefined) =>
  entryWeight({ uid, assignmentTag, reportTag: reportTag ?? "" }),
);
export const stateClaim = rememberRecent((binding: Binding): string => digestOf(stateKey(binding)));

function assignmentTagOf(stack: Stack): string | undefined {
  return stack.isObserved ? "" : assignmentTermsOf(stack)?.tag;
}

export function inventoryEntryOf(stack: Stack): InventoryEntry | undefined {
  const assignmentTag = assignmentTagOf(stack);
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
  if (
    after?.cluster !== undefined &&
    assignmentTermsOf(after)?.tag !== (before && assignmentTermsOf(before.value)?.tag)
  ) {
    transaction.publish(clusterChannel(after.cluster), JSON.stringify({ assigned: after.uid } satisfies ClusterEvent));
  }
}

/** Its objects may stay in a namespace that its intent has ceased to name. */
function withNamespaceNoted(stack: Stack): Stack {
  const { namespaces = [], released } = stack;
  const named = released?.intent.naming?.namespace;
  return named === undefined || namespaces.includes(named) ? stack : { ...stack, namespaces: [...namespaces, named] };
}
