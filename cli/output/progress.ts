import { formatDuration } from "../../lib/model/duration.ts";
import { PHASES } from "../../lib/model/report.ts";
import type { Progress, RegionCounts, Stack } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { LiveBlock } from "./live-block.ts";
import {
  attentionRows,
  describeRollout,
  describeWave,
  paragraphs,
  regionLines,
  rolloutLines,
  stacksIn,
} from "./summary.ts";
import { brief, formatTable } from "./table.ts";
import { isTerminal, paint } from "./terminal.ts";
import { sortedBy } from "./views.ts";

export interface Frame {
  headline: string;
  progress: Progress | undefined;
  elapsedMs: number;
  /** Why the hub does not answer, while it does not. */
  outage?: string;
}

export type ProgressDisplay = (frame: Frame) => void;

export function createProgressDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  return isTerminal(stream) ? liveDisplay(stream) : lineDisplay(stream);
}

function liveDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  const block = new LiveBlock(stream);
  return ({ headline, progress, elapsedMs, outage }) => {
    const { regions = [], rollouts = [], attention = [] } = progress ?? {};
    // What is wrong comes before the waves, which are the first to be cut on a short terminal.
    block.draw(
      paragraphs(
        [`${paint(stream, "bold", headline)} ${paint(stream, "dim", `(${formatDuration(elapsedMs)})`)}`],
        outage === undefined ? [] : [paint(stream, "yellow", `Trying again. ${brief(outage, 300)}`)],
        regions.every(isAllDeleting) ? regions.map(describeRegion).sort() : regionLines(stream, regions, false),
        formatTable(stream, attentionRows(attention, 300)),
        rolloutLines(stream, rollouts),
      ),
    );
  };
}

/** For a log: a line for each fact that was not so in the frame before. */
function lineDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  let earlier = new Set<string>();
  return ({ headline, progress, elapsedMs, outage }) => {
    const facts = [...(progress ? factsOf(progress) : []), headline];
    const news = facts.filter((fact) => !earlier.has(fact));
    // The cause's wording changes from try to try, and one line for an outage is enough.
    if (outage !== undefined && !earlier.has("outage")) news.push(`Trying again. ${brief(outage, 500)}`);
    for (const line of news) stream.write(`[${formatDuration(elapsedMs)}] ${line}\n`);
    earlier = new Set(outage === undefined ? facts : [...facts, "outage"]);
  };
}

function factsOf({ regions, rollouts, attention }: Progress): string[] {
  return [
    ...rollouts.flatMap((rollout) => [
      describeRollout(rollout),
      ...rollout.waves
        .filter(({ state }) => state !== "Pending")
        .map((wave) => `${rollout.set} wave ${wave.name}: ${wave.state}, ${describeWave(wave)}`),
    ]),
    ...sortedBy(regions, ({ region }) => region).map(describeRegion),
    ...attention.map((stack) => `${describeStack(stack)}${stack.message ? `: ${brief(stack.message, 300)}` : ""}`),
  ];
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

export function describeStack({ id, phase, reason }: Stack): string {
  return `${id} is ${phase}${reason === undefined ? "" : ` (${reason})`}`;
}
