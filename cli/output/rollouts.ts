// A rollout and its waves, as people see them.
import { formatDuration } from "../../lib/model/duration.ts";
import { sortedBy } from "../../lib/model/order.ts";
import type { Rollout, RolloutEvent, Wave } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ago, shortCommit, sum } from "./columns.ts";
import { brief, formatTable, paragraphs, stateCell, type Cell } from "./table.ts";
import { paint } from "./terminal.ts";

const BAR_WIDTH = 20;
const MAX_SENTENCE_LENGTH = 1000;
const EVENTS_SHOWN = 6;

export function titleOf(rollout: Rollout): string {
  const { set, revision, isUndo } = rollout;
  return [set, `${isUndo ? "undo of " : ""}revision ${revision}`, scopeOf(rollout)].filter(Boolean).join(" ");
}

export function scopeOf({ regions, customers }: Rollout): string | undefined {
  const listed = (word: string, names: string[]): string[] => (names.length > 0 ? [word, names.join(",")] : []);
  return [...listed("for", customers), ...listed("in", regions)].join(" ") || undefined;
}

export function describeRollout(rollout: Rollout): string {
  return [`${titleOf(rollout)}: ${rollout.state}`, sentenceOf(rollout)].filter(Boolean).join(". ");
}

/** What it is waiting for or, once it has ended, why or with what left. */
export function sentenceOf({ blockedBy, message }: Rollout): string | undefined {
  return brief(blockedBy ?? message ?? "", MAX_SENTENCE_LENGTH) || undefined;
}

export function totalOf({ waves }: Rollout, count: "ready" | "total"): number {
  return sum(waves.map((wave) => wave[count]));
}

/** For comparing two looks at a rollout: the estimate, and the time left of a soak, run down with no news. */
export function withoutCountdowns(rollout: Rollout): Rollout {
  return { ...rollout, secondsLeft: undefined, blockedBy: rollout.blockedBy?.replace(/ (\d+[hms])+\.$/, "") };
}

/** Every kind of stack that the wave has gets a cell, so that one failure in a thousand shows. */
export function progressBar({ total, ready, failed, running, deferred }: Wave): string {
  const rest = total - ready - failed - running - deferred;
  const kinds = Object.entries({ "#": ready, x: failed, ">": running, "~": deferred, ".": rest }).filter(
    ([, count]) => count > 0,
  );
  const counts = kinds.map(([, count]) => count);
  const endOf = (index: number): number =>
    index + Math.round((sum(counts.slice(0, index)) / sum(counts)) * (BAR_WIDTH - kinds.length));
  const cells = kinds.map(([mark], index) => mark.repeat(endOf(index + 1) - endOf(index)));
  return `[${cells.join("").padEnd(BAR_WIDTH)}]`;
}

function describeWave(wave: Wave): string {
  const { total, ready, approvedBy, soakEndsAt } = wave;
  return [
    `${ready}/${total} ready`,
    ...(["running", "failed", "deferred"] as const).flatMap((kind) => (wave[kind] > 0 ? `${wave[kind]} ${kind}` : [])),
    ...(approvedBy === undefined ? [] : [`approved by ${approvedBy}`]),
    ...(soakEndsAt === undefined ? [] : [`soak ends ${soakEndsAt.replace(/\.\d+Z$/, "Z")}`]),
  ].join(", ");
}

function waveLines(stream: NodeJS.WriteStream, { waves, secondsLeft, queuedRevision }: Rollout): string[] {
  const rows = waves.map((wave): Cell[] => [
    wave.name,
    stateCell(wave.state),
    stateCell(wave.state, progressBar(wave)),
    describeWave(wave),
  ]);
  return [
    ...formatTable(stream, rows),
    ...(secondsLeft ? [`About ${formatDuration(secondsLeft * 1000)} of runs and soaks left.`] : []),
    ...(queuedRevision === undefined ? [] : [`Revision ${queuedRevision} is queued, and starts when this has ended.`]),
  ];
}

/** Several rollouts in short, for `status` and for a wait. */
export function rolloutLines(stream: NodeJS.WriteStream, rollouts: Rollout[]): string[] {
  return sortedBy(rollouts, ({ set }) => set).flatMap((rollout) => [
    describeRollout(rollout),
    ...waveLines(stream, rollout).map((line) => `  ${line}`),
  ]);
}

/** One rollout in full. */
export function rolloutStatusLines(stream: NodeJS.WriteStream, rollout: Rollout, isWide: boolean): string[] {
  const { id, state, commit, blockedBy, message, undoneBy, events, finishedAt } = rollout;
  const origin = `(rollout ${id}${commit === undefined ? "" : `, commit ${brief(shortCommit(commit))}`})`;
  const sentences = [blockedBy, message, undoneBy === undefined ? undefined : `Its undo is rollout ${undoneBy}.`];
  const shown = isWide ? events : events.slice(-EVENTS_SHOWN);
  return paragraphs(
    [
      `${paint(stream, "bold", `${titleOf(rollout)}: ${state}`)} ${paint(stream, "dim", origin)}`,
      ...sentences.flatMap((sentence) => (sentence === undefined ? [] : brief(sentence, MAX_SENTENCE_LENGTH))),
    ],
    waveLines(stream, rollout),
    formatTable(stream, [
      ...shown.map((event) => [isWide ? event.at : ago(event.at), describeEvent(event)]),
      ...(finishedAt === undefined ? [] : [[isWide ? finishedAt : ago(finishedAt), "ended"]]),
    ]),
  );
}

function describeEvent({ action, by, wave }: RolloutEvent): string {
  return `${wave === undefined ? "" : `wave ${wave} `}${action} by ${by}`;
}
