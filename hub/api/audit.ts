// Keeps and reads the record of who did what.
import { randomBytes } from "node:crypto";
import { hasCode } from "../../lib/model/errors.ts";
import type { AuditFilter, AuditPage } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Limit } from "../auth/limit.ts";
import { clusterOfSet, ownerOfId } from "../plan/ids.ts";
import { ANY_OBJECT, auditLog, type AuditRecord, type Deed } from "../store/audit.ts";
import { customers, sortable } from "../store/collections.ts";
import { readPage } from "../store/paging.ts";
import { pagesOf, type Store } from "../store/store.ts";
import { Unanswered } from "../sync/calls.ts";
import { Reach } from "./reach.ts";

const RECORDS_PER_BATCH = 250;
const MAX_DETAIL_LENGTH = 500;

/**
 * Acts, with the attempt on record first: whenever the hub dies, no change is without an entry. What came of it then
 * takes the attempt's place. A refusal has changed nothing, and leaves none.
 */
export async function audited<T>(
  store: Store,
  actor: string,
  attempt: Deed,
  act: () => Promise<T>,
  deedsOf: (result: T) => Deed[] = () => [attempt],
): Promise<T> {
  const key = newCallId();
  await write(store, actor, key, [attempt], true);
  const settle = async (deeds: Deed[]): Promise<void> => {
    await write(store, actor, key, deeds);
    await store.transact(async (transaction) => {
      const attemptKey = keyOf(key, 0, true);
      transaction.write(auditLog, attemptKey, await store.get(auditLog, attemptKey), undefined);
    });
  };
  // Should `settle` fail, the attempt stays on record, and the caller still hears what came of it.
  try {
    const { term } = store;
    const result = await act();
    await store.promise(term);
    await settle(deedsOf(result)).catch(() => undefined);
    return result;
  } catch (error) {
    const isRefusal = hasCode(error, "invalid", "not-found", "failed", "forbidden") && !(error instanceof Unanswered);
    if (isRefusal) await settle([]).catch(() => undefined);
    throw error;
  }
}

/** For a read of something secret, which goes on record before its first byte is sent. */
export async function* auditedRead<T>(
  store: Store,
  actor: string,
  deed: Deed,
  chunks: AsyncIterable<T>,
): AsyncGenerator<T> {
  let isRecorded = false;
  for await (const chunk of chunks) {
    if (!isRecorded) await write(store, actor, newCallId(), [deed]);
    isRecorded = true;
    yield chunk;
  }
}

async function write(store: Store, actor: string, call: string, deeds: Deed[], isAttempt?: true): Promise<void> {
  const atMs = (await store.now()).getTime();
  for (const page of pagesOf([...deeds.entries()], RECORDS_PER_BATCH)) {
    await store.transact((transaction) => {
      for (const [index, deed] of page) {
        const record = { ...deed, detail: deed.detail?.slice(0, MAX_DETAIL_LENGTH), atMs, actor, isAttempt };
        transaction.write(auditLog, keyOf(call, index, isAttempt), undefined, record);
      }
    });
  }
}

/** Short, since every index entry of every deed holds it. */
function newCallId(): string {
  return randomBytes(9).toString("base64url");
}

/** The deeds of one call have one time, and so are listed by key. */
function keyOf(call: string, index: number, isAttempt?: true): string {
  return `${call}/${isAttempt ? "attempt" : sortable(index)}`;
}

/** The newest first. */
export async function* readAudit(store: Store, filter: AuditFilter, limit: Limit): AsyncGenerator<AuditPage> {
  let cursor: string | undefined;
  for (let room = filter.limit ?? Infinity; room > 0; room -= RECORDS_PER_BATCH) {
    const { entries, next } = await readAuditPage(
      store,
      filter,
      { limit: Math.min(room, RECORDS_PER_BATCH), cursor },
      limit,
    );
    yield { entries };
    if (next === undefined) return;
    cursor = next;
  }
}

export async function readAuditPage(
  store: Store,
  { objects, actor, maxAgeSeconds = Infinity }: AuditFilter,
  paging: { limit: number; cursor?: string },
  limit: Limit,
): Promise<AuditPage & { next?: string }> {
  const sinceMs = (await store.now()).getTime() - maxAgeSeconds * 1000;
  const isPast = ({ atMs }: AuditRecord): boolean => atMs < sinceMs;
  const isWanted = (record: AuditRecord): boolean =>
    !isPast(record) && (actor ?? record.actor) === record.actor && objects.every((one) => record.objects.includes(one));
  const reach = await Reach.open(store, limit);
  const { items, next } = await readPage(store, auditLog, {
    ...paging,
    ranges: [{ index: "newest", range: { prefix: `${objects[0] ?? ANY_OBJECT} ` } }],
    async keep(read) {
      const wanted = read.filter(({ value }) => isWanted(value));
      if (limit.isNone) return wanted;
      const verdicts = await Promise.all(wanted.map(({ value }) => isInside(store, reach, value.objects[0])));
      return wanted.filter((_record, index) => verdicts[index]);
    },
    isPast,
  });
  const entries = items.map(({ atMs, isAttempt = false, ...rest }) => ({
    ...rest,
    isAttempt,
    at: new Date(atMs).toISOString(),
  }));
  return { entries, next };
}

/** By the fleet as it is now. What cannot be told any more, such as the regions of a deleted customer, is outside. */
async function isInside(store: Store, reach: Reach, object = ""): Promise<boolean> {
  const [kind, ...parts] = object.split("/");
  const name = parts.join("/");
  switch (kind) {
    case "set":
      return reach.holdsSet(name);
    case "stack": {
      const { set, subject } = ownerOfId(name);
      const isOfCluster = clusterOfSet(set) !== undefined || reach.sets.get(set)?.spec.per === "cluster";
      const region = parts[2] ?? (isOfCluster ? reach.clusters.get(subject)?.region : undefined);
      return region === undefined ? reach.holdsSet(set) : reach.limit.hasStack({ set, region });
    }
    case "customer": {
      const customer = (await store.get(customers, name))?.value;
      return customer !== undefined && reach.seesCustomer(customer) && reach.holdsCustomer(customer);
    }
    case "cluster":
      return reach.holdsCluster(name);
    case "secret":
      return reach.limit.hasSecret(name);
    default:
      return false;
  }
}
