import { stripVTControlCharacters } from "node:util";

const CLEAR_BELOW = "\u001b[J";
const PLAIN = "\u001b[0m";
// For characters that take two columns, which `cut` counts as one.
const [WRAP_OFF, WRAP_ON] = ["\u001b[?7l", "\u001b[?7h"];

/** Lines at the bottom of a terminal that are redrawn in place. Between draws the terminal is in its usual state. */
export class LiveBlock {
  readonly #stream: NodeJS.WriteStream;
  #shown: string[] = [];

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
  }

  draw(lines: string[]): void {
    // The cursor cannot go back to a line that has scrolled away, nor count lines that wrapped.
    const room = Math.max(2, (this.#stream.rows || 24) - 1);
    const fitted =
      lines.length <= room ? lines : [...lines.slice(0, room - 1), `(${lines.length - room + 1} more lines)`];
    if (fitted.join("\n") === this.#shown.join("\n")) return;
    const up = this.#shown.length > 0 ? `\u001b[${this.#shown.length}F` : "";
    this.#stream.write(
      up +
        CLEAR_BELOW +
        WRAP_OFF +
        fitted.map((line) => `${cut(line, this.#stream.columns || 80)}\n`).join("") +
        WRAP_ON,
    );
    this.#shown = fitted;
  }
}

function cut(line: string, columns: number): string {
  if (stripVTControlCharacters(line).length <= columns) return line;
  // The only control codes in a line are our own colours, which take no room.
  const start = new RegExp(`^(?:(?:\\p{Cc}\\[\\d+m)*.){0,${Math.max(0, columns - 3)}}`, "u").exec(line)?.[0] ?? "";
  return `${start}...${PLAIN}`;
}
