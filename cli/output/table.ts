import { clip, printable } from "../../lib/model/text.ts";
import { paint, type Colour } from "./terminal.ts";

type Plain = string | number | null | undefined;
export type Cell = Plain | { text: Plain; colour: Colour | undefined };

const STATE_COLOURS: Record<string, Colour> = {
  Ready: "green",
  Succeeded: "green",
  healthy: "green",
  Running: "cyan",
  Soaking: "cyan",
  checking: "cyan",
  Progressing: "cyan",
  Deleting: "cyan",
  Retrying: "yellow",
  Unknown: "yellow",
  Paused: "yellow",
  AwaitingApproval: "yellow",
  Deferred: "yellow",
  Aborted: "yellow",
  RolledBack: "yellow",
  unhealthy: "red",
  Stalled: "red",
  Failed: "red",
  Retired: "dim",
};

/** A phase, a health, or the state of a rollout or a wave, in its colour. */
export function stateCell(state: string, text: Plain = state): Cell {
  return { text, colour: STATE_COLOURS[state] };
}

/** Lines with aligned columns, coloured if `stream` is a terminal. An absent value shows as a dash. */
export function formatTable(stream: NodeJS.WriteStream, rows: Cell[][], indent = ""): string[] {
  const cells = rows.map((row) =>
    row.map((cell) => {
      const { text, colour } = typeof cell === "object" && cell !== null ? cell : { text: cell, colour: undefined };
      return { text: printable(String(text ?? "-")).replace(/[\n\t]/g, " "), colour };
    }),
  );
  const widths: number[] = [];
  for (const row of cells) row.forEach(({ text }, at) => (widths[at] = Math.max(widths[at] ?? 0, text.length)));
  return cells.map((row) => {
    const padded = row.map(({ text, colour }, at) => {
      const padding = at === row.length - 1 ? "" : " ".repeat((widths[at] ?? 0) - text.length + 2);
      return paint(stream, colour, text) + padding;
    });
    return (indent + padded.join("")).trimEnd();
  });
}

export function heading(...titles: string[]): Cell[] {
  return titles.map((text) => ({ text, colour: "bold" }));
}

/** A message on one line, cut to `maxLength`. */
export function brief(message: string, maxLength = 100): string {
  return clip(printable(message).replace(/\s+/g, " ").trim(), maxLength);
}

/** Joins blocks of lines, with an empty line between those that have any. */
export function paragraphs(...blocks: string[][]): string[] {
  return blocks.filter((block) => block.length > 0).flatMap((block, index) => (index === 0 ? block : ["", ...block]));
}
