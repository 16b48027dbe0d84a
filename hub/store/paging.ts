import { sortedBy } from "../../lib/model/order.ts";
import { startOf, type Range, type Store } from "./store.ts";
import { SEPARATOR, type Collection, type Stored } from "./transaction.ts";

/** Few reads for a filter that keeps little, and little waste for a small page. */
const MIN_READ = 100;
const MAX_READ = 500;

export interface PageRequest<T> {
  /** No document may be in two that differ. */
  ranges: { index: string; range: Range }[];
  keep: (read: Stored<T>[]) => Stored<T>[] | Promise<Stored<T>[]>;
  /** The list ends with the first read for which this holds. */
  isPast?: (document: T) => boolean;
  limit: number;
  /** The `next` of the page before. */
  cursor?: string;
}

/** A cursor is a position in the indexes, so a document that stays in its range is on exactly one page. */
export async function readPage<T>(
  store: Store,
  collection: Collection<T>,
  { ranges, keep, isPast, limit, cursor = "" }: PageRequest<T>,
): Promise<{ items: T[]; next?: string }> {
  const positionOf = (index: string, member: string): string => `${index} ${member}`;
  const items: T[] = [];
  let last: string | undefined;
  const byStart = new Map(ranges.map((each) => [positionOf(each.index, startOf(each.range)), each]));
  for (const [start, { index, range }] of sortedBy([...byStart], ([position]) => position)) {
    const holdsCursor = cursor.startsWith(start);
    if (start < cursor && !holdsCursor) continue;
    const after = holdsCursor ? cursor.slice(positionOf(index, "").length) : undefined;
    const size = Math.min(Math.max(limit + 1, MIN_READ), MAX_READ);
    for await (const entries of store.scan(collection, index, range, size, after)) {
      const values = new Map(entries.map(({ key, value }) => [key, value]));
      const read = [...(await store.getMany(collection, [...values.keys()])).values()];
      for (const { key, value } of await keep(read)) {
        if (items.length === limit) return { items, next: last };
        items.push(value);
        last = positionOf(index, (values.get(key) ?? "") + SEPARATOR + key);
      }
      if (read.some(({ value }) => isPast?.(value))) return { items };
    }
  }
  return { items };
}
