import { describeDrift } from "../../lib/model/drift.ts";
import type { Status } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Drift } from "../../proto/gen/stackfleet/v1/link.ts";
import { brief, formatTable, type Cell } from "./table.ts";

export function driftCell(drift: Drift | undefined): Cell {
  if (drift?.count) return { text: drift.repair ? `drifted (repair ${drift.repair})` : "drifted", colour: "yellow" };
  return drift?.error === undefined ? undefined : { text: "unchecked", colour: "yellow" };
}

export function driftDetails(drift: Drift | undefined, maxLength?: number): string | undefined {
  const text = drift?.count ? describeDrift(drift, 1) : drift?.error;
  return text && brief(text, maxLength);
}

export function driftLines(stream: NodeJS.WriteStream, status: Status, maxLength: number): string[] {
  const rows = status.drift.map(({ id, drift }) => [id, driftCell(drift), driftDetails(drift, maxLength)]);
  const unlisted = status.drifted - status.drift.filter(({ drift }) => drift?.count).length;
  const more = unlisted > 0 ? [`and ${unlisted} more: see "stackfleet get stacks --drifted"`] : [];
  return [...formatTable(stream, rows), ...more];
}
