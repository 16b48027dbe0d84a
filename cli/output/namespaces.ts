// The namespaces of deleted customers, in `status` and in a wait.
import type { NamespaceRemoval } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { brief, stateCell, type Cell } from "./table.ts";
import { sortedBy } from "./views.ts";

export function namespaceName({ namespace, cluster, customer }: NamespaceRemoval): string {
  return `namespace/${namespace} of customer/${customer} on ${cluster}`;
}

export function describeNamespace(removal: NamespaceRemoval): string {
  return `${namespaceName(removal)} is ${removal.state}: ${brief(removal.message, Infinity)}`;
}

export function namespaceRows(removals: NamespaceRemoval[], maxMessageLength?: number): Cell[][] {
  return sortedBy(removals, namespaceName).map((removal) => [
    namespaceName(removal),
    stateCell(removal.state),
    brief(removal.message, maxMessageLength),
  ]);
}
