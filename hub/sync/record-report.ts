import { isSameJson } from "../../lib/model/json.ts";
import type { Report } from "../../lib/model/report.ts";
import type { Hub } from "../hub.ts";
import { setOfObject, stackId } from "../plan/ids.ts";
import type { Stack } from "../plan/stack.ts";
import { proposedBinding, withReport } from "../rollout/reports.ts";
import { clusters, connections, type Connection } from "../store/clusters.ts";
import { slotCountersOf } from "../store/slots.ts";
import { stacks, writeStack } from "../store/stacks.ts";
import { pagesOf, type Store } from "../store/store.ts";
import type { Stored, Transaction } from "../store/transaction.ts";
import { grantBindings } from "./bindings.ts";
import { bequeathNamespaces } from "./ended-namespaces.ts";

const REPORTS_PER_TRANSACTION = 100;

export interface Received {
  report: Report;
  /** Of a Stack object in the cluster. */
  objectId?: string;
}

export interface Recorded {
  uid: string;
  /** The agent may drop its record. */
  isGone: boolean;
  /** The hub has no record of it, though it is a hub's and has not ended. */
  isUnknown?: boolean;
  /** The set whose job has something new to look at. */
  wake?: string;
  /** The stack, if the report is the first to tell how its last run ended. */
  ran?: Stack;
}

/** Of several reports on one stack, the last counts. */
export async function recordReports(
  hub: Hub,
  connection: Stored<Connection>,
  received: Received[],
  receivedAt: string,
): Promise<Recorded[]> {
  const latest = [...new Map(received.map((each) => [each.report.uid, each])).values()];
  // A stack that ends hands its namespaces to documents that others share, so it gets a transaction of its own.
  const { ending = [], others = [] } = Object.groupBy(latest, ({ report }) =>
    report.phase === "Deleted" ? "ending" : "others",
  );
  const batches = [...pagesOf(others, REPORTS_PER_TRANSACTION), ...pagesOf(ending, 1)];
  const recorded = batches.map((batch) =>
    hub.store.transact((transaction) => recordBatch(hub, transaction, connection, batch, receivedAt)),
  );
  return (await Promise.all(recorded)).flat();
}

async function recordBatch(
  { store, sealer }: Hub,
  transaction: Transaction,
  connection: Stored<Connection>,
  batch: Received[],
  receivedAt: string,
): Promise<Recorded[]> {
  const stored = await store.getMany(
    stacks,
    batch.map(({ report }) => report.uid),
  );
  transaction.fence(connections, connection);
  const recorded: Recorded[] = [];
  const changed: { known: Stack; after: Stack }[] = [];
  for (const { report: incoming, objectId } of batch) {
    const { uid, passphrase, ...report } = incoming;
    const before = stored.get(uid);
    const known =
      before?.value ?? (objectId === undefined ? undefined : await newObserved(store, uid, objectId, connection.key));
    // Invariant 6: another cluster's stack is no different from one that does not exist.
    if (known?.cluster !== connection.key || !(known.released ?? known.isObserved)) {
      const isGone = report.phase === "Deleted";
      recorded.push({ uid, isGone, isUnknown: !before && objectId === undefined && !isGone });
      continue;
    }
    if (known.report?.tag === report.tag) {
      recorded.push({ uid, isGone: false });
      continue;
    }

    const after = withReport(known, report, receivedAt);
    if (!after) {
      writeStack(transaction, before, undefined);
      await bequeathNamespaces(store, transaction, { ...known, deployed: known.deployed || report.deployed });
      recorded.push({ uid, isGone: true, ran: ranBy(known, report) });
    } else if (passphrase !== undefined && proposedBinding(after)) {
      const sealedPassphrase = sealer.seal(Buffer.from(passphrase)).toString("base64");
      changed.push({ known, after: { ...after, sealedPassphrase } });
    } else changed.push({ known, after });
  }

  const bound = await grantBindings(
    store,
    changed.map(({ after }) => after),
    Date.parse(receivedAt),
  );
  changed.forEach(({ known }, index) => {
    const { uid, set, isObserved } = known;
    const after = bound[index] ?? known;
    writeStack(transaction, stored.get(uid), after);
    const wake = !isObserved && hasMoved(known, after) ? set : undefined;
    recorded.push({ uid, isGone: false, wake, ran: ranBy(known, after.report) });
  });
  return recorded;
}

function hasMoved(before: Stack, after: Stack): boolean {
  return (
    after.hasNews ??
    (after.succeededAt !== before.succeededAt || !isSameJson(slotCountersOf(before), slotCountersOf(after)))
  );
}

function ranBy(known: Stack, report: Stack["report"]): Stack | undefined {
  const [run, earlier] = [report?.lastRun, known.report?.lastRun];
  const hasEnded = run?.finishedAt !== undefined && (run.id !== earlier?.id || earlier.finishedAt === undefined);
  return hasEnded ? { ...known, report } : undefined;
}

/** The record of a Stack object that its agent reports for the first time. */
async function newObserved(store: Store, uid: string, objectId: string, cluster: string): Promise<Stack | undefined> {
  const region = (await store.get(clusters, cluster))?.value.region;
  // A hub's own uids have no hyphen, so an agent cannot take one that a planned stack will get.
  if (region === undefined || !/^[0-9a-f]+-[-0-9a-f]+$/.test(uid) || !/^[-a-z0-9]+\.[-a-z0-9.]+$/.test(objectId))
    return undefined;
  const set = setOfObject(objectId, cluster);
  const identity = { uid, id: stackId(set, cluster), set, region, cluster, isObserved: true } as const;
  return { ...identity, setBorn: 0, born: 0, touchedIn: 0, lifecycle: "active", slots: {}, deployed: false };
}

/** For a Stack object that its agent no longer holds. */
export async function dropObserved(store: Store, connection: Stored<Connection>, uid: string): Promise<void> {
  await store.transact(async (transaction) => {
    const before = await store.get(stacks, uid);
    transaction.fence(connections, connection);
    if (before?.value.isObserved) writeStack(transaction, before, undefined);
  });
}
