// What `describe` prints.
import { printable } from "../../lib/model/text.ts";
import type { Description, Stack } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { age, ago, columnLines, revisionOf, RUN_COLUMNS } from "./columns.ts";
import { brief, formatTable, paragraphs, stateCell, type Cell } from "./table.ts";
import { paint } from "./terminal.ts";

const INDENT = "  ";
const RESOURCES_SHOWN = 30;
const STATUS_COLOURS = { True: "green", False: "red", Unknown: "yellow" } as const;

export function descriptionLines(stream: NodeJS.WriteStream, description: Description, isWide: boolean): string[] {
  const { stack, config, conditions, resources, runs, gap, next } = description;
  const section = (title: string, lines: string[]): string[] =>
    lines.length === 0 ? [] : [paint(stream, "bold", title), ...lines.map((line) => (INDENT + line).trimEnd())];
  const table = (rows: Cell[][]): string[] => formatTable(stream, rows);
  const text = (value: string | undefined): string[] => (value ? printable(value).trim().split("\n") : []);
  const shown = isWide ? resources : resources.slice(0, RESOURCES_SHOWN);
  const unshown = resources.length - shown.length + description.moreResources;
  return paragraphs(
    stack ? table(headerOf(stack, description).filter(([, value]) => value !== undefined)) : [],
    section("Message", text(stack?.message)),
    section(
      "Conditions",
      table(
        conditions.map(({ type, status, message }) => [
          type,
          { text: status, colour: STATUS_COLOURS[status as keyof typeof STATUS_COLOURS] },
          brief(message ?? "", isWide ? Infinity : 200),
        ]),
      ),
    ),
    section("Placement", text(description.placement)),
    section(
      "Config",
      table(
        config.map(({ key, valueJson, origin }) => [
          key,
          valueJson && (isWide ? valueJson : brief(valueJson, 60)),
          origin,
        ]),
      ),
    ),
    section("Resources", [
      ...table(
        shown.map((each) => [
          each.type,
          each.name,
          [each.object, each.protected && "(protected)"].filter(Boolean).join(" "),
        ]),
      ),
      ...(unshown > 0 ? [`and ${unshown} more: ${isWide ? 'see "stackfleet state export"' : "add -o wide"}`] : []),
      ...text(gap && `Not read: ${gap}`),
    ]),
    section("Recent runs", runs.length > 0 ? columnLines(stream, RUN_COLUMNS, runs, isWide) : []),
    section("Next", [...text(next?.text), ...(next?.commands ?? []).flatMap(text).map((command) => INDENT + command)]),
  );
}

function headerOf(stack: Stack, { source, backend, namespace }: Description): [string, Cell][] {
  const { id, phase, reason, since, cluster, region, pulumiStack, reportedAt } = stack;
  const standing = [phase, reason && `(${reason})`, since && `for ${age(since)}`].filter(Boolean).join(" ");
  return [
    ["Stack", id],
    ["Phase", stateCell(phase, standing)],
    ["Revision", revisionOf(stack)],
    ["Cluster", cluster && `${cluster} in ${region}`],
    ["Namespace", namespace],
    ["Source", source],
    ["State", pulumiStack && [pulumiStack, backend].filter(Boolean).join(" in ")],
    ["Reported", ago(reportedAt)],
  ];
}
