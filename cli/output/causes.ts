// The parts of `status` that group stacks: by what is wrong with them, and by version.
import { countOf } from "../../lib/model/text.ts";
import type { Cause, Status } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { age, shortCommit } from "./columns.ts";
import { brief, formatTable, heading, stateCell, type Cell } from "./table.ts";
import { paint } from "./terminal.ts";

export function causeLines(stream: NodeJS.WriteStream, status: Status, maxLength: number | undefined): string[] {
  const readOnly = new Set(status.attention.filter((stack) => stack.readOnly).map(({ id }) => id));
  const rows = status.causes.map((cause): Cell[] => [
    whoOf(cause, readOnly),
    stateCell(cause.phase),
    cause.reason,
    cause.since && `for ${age(cause.since)}`,
    brief(cause.message ?? "", maxLength),
  ]);
  const lines = formatTable(stream, rows).flatMap((line, at) => {
    const { stacks = 0, id = "", sets = [], regions = [] } = status.causes[at] ?? {};
    const hint = `${few(sets)} in ${few(regions)}: stackfleet get stacks --cause ${id}`;
    return stacks > 1 ? [line, `  ${paint(stream, "dim", brief(hint, Infinity))}`] : [line];
  });
  const more = `and ${countOf(status.moreCauses, "more cause")}: narrow it with --set, --region or --phase`;
  return status.moreCauses > 0 ? [...lines, more] : lines;
}

function whoOf({ stacks, examples: [first = ""] }: Cause, readOnly: ReadonlySet<string>): string {
  const name = readOnly.has(first) ? `${first} (read-only)` : first;
  return stacks > 1 ? `${name} and ${stacks - 1} more` : name;
}

function few(names: string[]): string {
  return names.length > 4 ? `${names.slice(0, 3).join(", ")} and ${names.length - 3} more` : names.join(", ");
}

/** Unless `isWide`, only for the sets whose stacks are not all on one revision. */
export function versionLines(stream: NodeJS.WriteStream, { versions }: Status, isWide: boolean): string[] {
  const shown = [...Map.groupBy(versions, ({ set }) => set).values()].filter(
    (counts) => isWide || new Set(counts.flatMap(({ revision }) => revision ?? [])).size > 1,
  );
  const rows = shown.flat().map(({ set, region, revision, commit, stacks }): Cell[] => {
    return [set, region, revision ?? "none", commit && shortCommit(commit), stacks];
  });
  return rows.length > 0
    ? formatTable(stream, [heading("SET", "REGION", "REVISION", "COMMIT", "STACKS"), ...rows])
    : [];
}
