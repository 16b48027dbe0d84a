// The namespaces of deleted customers, in `status` and in a wait.
import { sortedBy } from "../../lib/model/order.ts";
import type { NamespaceRemoval } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { namespaceName } from "../../proto/views/status.ts";
import { brief, stateCell, type Cell } from "./table.ts";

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
