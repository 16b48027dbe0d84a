export function sortedByKey<T>(map: Record<string, T>): Record<string, T> {
  return Object.fromEntries(sortedBy(Object.entries(map), ([key]) => key));
}

/** By code unit, so that the order is the same in every locale. */
export function sortedBy<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  return items.toSorted((a, b) => Number(keyOf(a) > keyOf(b)) - Number(keyOf(a) < keyOf(b)));
}
