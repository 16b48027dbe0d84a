// An index of labels, so that a selector need not read every document.
import type { Labels } from "../../lib/model/names.ts";
import type { LabelSelector, Requirement } from "../../lib/model/selector.ts";
import type { Range, Store } from "./store.ts";
import type { Collection } from "./transaction.ts";

export function labelIndexOf(labels: Labels): { label: string[] } {
  return { label: Object.entries(labels).map(([key, value]) => `${key}=${value}`) };
}

/** A label without which nothing matches the selector. One that only excludes has none. */
export function neededLabelOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement | undefined {
  const all: Requirement[] = [
    ...Object.entries(matchLabels).map(([key, value]): Requirement => ({ key, operator: "In", values: [value] })),
    ...matchExpressions,
  ];
  return all.find(({ operator }) => operator === "In") ?? all.find(({ operator }) => operator === "Exists");
}

export function labelRanges({ key, operator, values = [] }: Requirement): Range[] {
  return operator === "In" ? values.map((value) => ({ is: `${key}=${value}` })) : [{ prefix: `${key}=` }];
}

/** In order. The collection must have `labelIndexOf` among its indexes. */
export async function keysWithLabel<T>(store: Store, collection: Collection<T>, label: Requirement): Promise<string[]> {
  const found = await Promise.all(
    labelRanges(label).map((range) => Array.fromAsync(store.scan(collection, "label", range))),
  );
  return [...new Set(found.flat(2).map((entry) => entry.key))].sort();
}
