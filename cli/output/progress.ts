import { formatDuration } from "../../lib/model/duration.ts";
import { PHASES } from "../../lib/model/report.ts";
import type { Progress, RegionCounts, Rollout, Stack } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { stacksIn } from "../../proto/views/status.ts";
import { ago } from "./columns.ts";
import { LiveBlock } from "./live-block.ts";
import { describeNamespace, namespaceRows } from "./namespaces.ts";
import { describeRollout, rolloutLines, sentenceOf, titleOf } from "./rollouts.ts";
import { attentionRows, regionLines } from "./summary.ts";
import { brief, formatTable, paragraphs } from "./table.ts";
import { isTerminal, paint } from "./terminal.ts";

const COUNT_INTERVAL_MS = 15_000;
/** CI services end a job that is silent for ten minutes. */
const SIGN_OF_LIFE_MS = 5 * 60_000;

export interface Frame {
  headline: string;
  progress: Progress | undefined;
  elapsedMs: number;
  /** Why the hub does not answer, while it does not. */
  outage?: string;
  isDone: boolean;
}

export type ProgressDisplay = (frame: Frame) => void;

export function createProgressDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  return isTerminal(stream) ? liveDisplay(stream) : lineDisplay(stream);
}

function liveDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  const block = new LiveBlock(stream);
  return ({ headline, progress, elapsedMs, outage }) => {
    const { regions = [], rollouts = [], attention = [], errors = [], namespaces = [], state } = progress ?? {};
    // What is wrong comes before the waves, which are the first to be cut on a short terminal.
    block.draw(
      paragraphs(
        [`${paint(stream, "bold", headline)} ${paint(stream, "dim", `(${formatDuration(elapsedMs)})`)}`],
        outage === undefined ? [] : [paint(stream, "yellow", `Trying again. ${brief(outage, 300)}`)],
        state === "waiting" ? errors.map((error) => paint(stream, "yellow", brief(error, 300))) : [],
        regions.every(isAllDeleting) ? regions.map(describeRegion).sort() : regionLines(stream, regions, false),
        formatTable(stream, attentionRows(attention, 300)),
        formatTable(stream, namespaceRows(namespaces, 300)),
        rolloutLines(stream, rollouts),
      ),
    );
  };
}

/** For a log: each wave and each kind of trouble once, and the count at intervals and at the end. */
function lineDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  const told = new Set<string>();
  let count = { headline: "", atMs: 0 };
  let wasAway = false;
  return ({ headline, progress, elapsedMs, outage, isDone }) => {
    const news = (progress ? factsOf(progress) : []).filter(({ key }) => !told.has(key));
    for (const { key } of news) told.add(key);
    const lines = news.map(({ line }) => line);
    // The cause's wording changes from try to try, and one line for an outage is enough.
    if (outage !== undefined && !wasAway) lines.push(`Trying again. ${brief(outage, 500)}`);
    wasAway = outage !== undefined;
    if (isDone || elapsedMs - count.atMs >= (headline === count.headline ? SIGN_OF_LIFE_MS : COUNT_INTERVAL_MS)) {
      const blocked = isDone ? [] : (progress?.rollouts ?? []).filter(({ blockedBy }) => blockedBy !== undefined);
      lines.push([headline, blocked.map(sentenceOf).join(" ")].filter(Boolean).join(". "));
      count = { headline, atMs: elapsedMs };
    }
    for (const line of lines) stream.write(`[${formatDuration(elapsedMs)}] ${line}\n`);
  };
}

/** A wait that has failed explains itself. */
function factsOf({ state, rollouts, attention, errors, namespaces }: Progress): { key: string; line: string }[] {
  if (state !== "waiting") {
    const kept = namespaces.filter((removal) => removal.state === "Kept").map(describeNamespace);
    return kept.map((line) => ({ key: line, line }));
  }
  const troubles = Map.groupBy(attention, ({ set, phase, reason }) => [set, phase, reason].join());
  return [
    ...rollouts.flatMap(rolloutFacts),
    ...errors.map((line) => ({ key: line, line: brief(line, 500) })),
    ...[...troubles].flatMap(([key, [first, ...others]]) => {
      if (!first) return [];
      const more = others.length > 0 ? `, like ${others.length} more` : "";
      return { key, line: `${describeStack(first)}${more}${first.message ? `: ${brief(first.message, 300)}` : ""}` };
    }),
  ];
}

function rolloutFacts(rollout: Rollout): { key: string; line: string }[] {
  const { set, id, state, waves, events } = rollout;
  const begun = waves.flatMap((wave, index) =>
    wave.state === "Progressing" && waves.length > 1
      ? `${titleOf(rollout)}: wave ${wave.name} (${index + 1} of ${waves.length})`
      : [],
  );
  const facts = begun.map((line) => ({ key: `${id} ${line}`, line }));
  if (!["Soaking", "Paused", "Failed"].includes(state)) return facts;
  // A soak that starts again, and a second pause, are news.
  const occasion = state === "Soaking" ? waves.find(({ soakEndsAt }) => soakEndsAt)?.soakEndsAt : events.at(-1)?.at;
  return [...facts, { key: [set, id, state, occasion].join(), line: describeRollout(rollout) }];
}

export function describeRegion(counts: RegionCounts): string {
  if (isAllDeleting(counts)) return `${counts.region}: ${stacksIn(counts)} Deleting`;
  const others = PHASES.filter((phase) => phase !== "Ready" && counts.phases[phase]);
  const parts = others.map((phase) => `, ${counts.phases[phase] ?? 0} ${phase}`);
  return `${counts.region}: ${counts.upToDate}/${stacksIn(counts)} up to date${parts.join("")}`;
}

function isAllDeleting(counts: RegionCounts): boolean {
  return counts.phases.Deleting === stacksIn(counts);
}

export function describeStack({ id, phase, reason, lastRun, queuedRevision, readOnly }: Stack): string {
  const details = [
    reason,
    lastRun?.result === "running" ? `${lastRun.operation}, begun ${ago(lastRun.startedAt) ?? ""}` : undefined,
    phase === "Ready" && queuedRevision !== undefined
      ? `with revision ${queuedRevision} yet to be released`
      : undefined,
    readOnly ? "read-only" : undefined,
  ].filter((detail) => detail !== undefined);
  return `${id} is ${phase}${details.length > 0 ? ` (${details.join(", ")})` : ""}`;
}
