import { countOf, printable } from "../../lib/model/text.ts";
import type { Difference, PreviewGroup, StackGroup } from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Plan, WithIds } from "../client/read-plan.ts";
import { describeApplied } from "./applied.ts";
import { paint, type Colour } from "./terminal.ts";

/** Text is for a person, who has `-o wide` for the rest. */
const BRIEF = { objects: 20, groups: 10, ids: 3 };
const WHOLE = { objects: Infinity, groups: Infinity, ids: Infinity };
type Limits = typeof BRIEF;

const ACTION_COLOURS: Record<string, Colour> = { add: "green", change: "yellow", hold: "dim", retire: "red" };

export function planData({ objects, stacks, caveats, previews }: Plan): object {
  return {
    objects: objects.map(({ kind, name, action, revision = null, sourceError = null, notStarted = null }) => ({
      ...{ kind, name, action, revision, sourceError, notStarted },
    })),
    summary: summaryOf(stacks),
    stacks: stacks.map(({ set, wave = null, action, revision = null, note = null, differences, ...rest }) => ({
      ...{ set, wave, action, revision, note },
      differences: differences.map(({ path, before = null, after = null }) => ({ path, before, after })),
      ...rest,
    })),
    caveats,
    previews: previews.map(({ outcome, message = null, ...rest }) => ({ outcome, message, ...rest })),
  };
}

export function formatPlan({ objects, stacks, caveats, previews }: Plan, isWide: boolean): string[] {
  const limits = isWide ? WHOLE : BRIEF;
  // Sets first, so that a thousand customers do not hide them.
  const changed = objects
    .filter(({ action }) => action !== "unchanged")
    .sort((a, b) => Number(a.set === undefined) - Number(b.set === undefined));
  if (changed.length === 0) return ["No changes."];
  const more = changed.length - limits.objects;
  const { add, change, retire, hold } = summaryOf(stacks);
  const sections = [
    [...changed.slice(0, limits.objects).map(describeApplied), ...(more > 0 ? [`and ${more} more`] : [])],
    ...[...Map.groupBy(stacks, ({ set }) => set)].map(([set, groups]) => formatSet(set, groups, limits)),
    previews.length > 0 ? [bold("Preview"), ...formatGroups(previews, limits, formatPreview).map(indent)] : [],
    caveats.map(printable),
    [`Plan: ${add} to add, ${change} to change, ${retire} to retire${hold > 0 ? `, ${hold} held back` : ""}.`],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ["", ...lines] : lines));
}

function summaryOf(stacks: Plan["stacks"]): Record<"add" | "change" | "retire" | "hold", number> {
  const count = (wanted: string): number => sizeOf(stacks.filter(({ action }) => action === wanted));
  return { add: count("add"), change: count("change"), retire: count("retire"), hold: count("hold") };
}

function formatSet(set: string, groups: Plan["stacks"], limits: Limits): string[] {
  const waves = [...Map.groupBy(groups, ({ wave }) => wave)].flatMap(([wave, inWave]) => [
    wave === undefined ? "In no wave" : `Wave ${printable(wave)}`,
    // By action, so that many kinds of change do not hide a retirement.
    ...[...Map.groupBy(inWave, ({ action }) => action).values()]
      .flatMap((alike) => formatGroups(alike, limits, formatStacks))
      .map(indent),
  ]);
  return [bold(`Set ${set}`), ...waves.map(indent)];
}

function formatGroups<Group>(
  groups: WithIds<Group>[],
  limits: Limits,
  format: (group: WithIds<Group>, listed: string) => string[],
): string[] {
  const rest = groups.slice(limits.groups);
  const lines = groups.slice(0, limits.groups).flatMap((group) => {
    const more = group.ids.length - limits.ids;
    return format(group, group.ids.slice(0, limits.ids).join(", ") + (more > 0 ? ` and ${more} more` : ""));
  });
  if (rest.length === 0) return lines;
  return [
    ...lines,
    `and ${countOf(sizeOf(rest), "stack")} in ${countOf(rest.length, "more group")}; -o wide shows all`,
  ];
}

function formatStacks(group: WithIds<StackGroup>, listed: string): string[] {
  const { action, revision, note, differences, moreDifferences, ids } = group;
  const head = paint(process.stdout, ACTION_COLOURS[action], `${action} ${countOf(ids.length, "stack")}`);
  const details = [
    ...(note?.split("\n") ?? []),
    ...differences.map(formatDifference),
    ...(moreDifferences > 0 ? [`and ${moreDifferences} more`] : []),
  ];
  return [
    `${head}${revision === undefined ? "" : ` (revision ${revision})`}: ${listed}`,
    ...details.map(printable).map(indent),
  ];
}

function formatDifference({ path, before, after }: Difference): string {
  if (before === undefined) return `+ ${path}: ${after ?? ""}`;
  if (after === undefined) return `- ${path}: ${before}`;
  return before === after ? `~ ${path}: a secret changes` : `~ ${path}: ${before} -> ${after}`;
}

function formatPreview(
  { outcome, changes, moreChanges, message, ids }: WithIds<PreviewGroup>,
  listed: string,
): string[] {
  const count = changes.length + moreChanges;
  const verdicts: Record<string, string> = {
    same: "no changes",
    skipped: "not previewed",
    failed: "the preview failed",
  };
  const verdict = verdicts[outcome] ?? (count === 1 ? changes.join() : countOf(count, "change"));
  const details = [
    ...(count > 1 ? changes : []),
    ...(moreChanges > 0 ? [`and ${moreChanges} more`] : []),
    ...(message?.split("\n") ?? []),
    `in ${listed}`,
  ];
  const head = printable(`${countOf(ids.length, "stack")}: ${verdict}`);
  return [paint(process.stdout, outcome === "failed" ? "red" : undefined, head), ...details.map(printable).map(indent)];
}

function sizeOf(groups: { ids: string[] }[]): number {
  return groups.reduce((sum, { ids }) => sum + ids.length, 0);
}

function bold(text: string): string {
  return paint(process.stdout, "bold", text);
}

function indent(line: string): string {
  return `  ${line}`;
}
