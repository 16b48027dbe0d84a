import type { Applied } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { printNote } from "./terminal.ts";

/** As `delete` takes it. */
export function nameOf({ kind, name }: Applied): string {
  return `${kind === "StackSet" ? "set" : kind.toLowerCase()}/${name}`;
}

export function describeApplied(applied: Applied): string {
  return `${nameOf(applied)} ${applied.action}${applied.revision === undefined ? "" : ` (revision ${applied.revision})`}`;
}

export function noteNotStarted(applied: Applied[]): void {
  for (const each of applied) if (each.notStarted !== undefined) printNote(`${nameOf(each)}: ${each.notStarted}`);
}
