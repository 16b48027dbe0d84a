import { once } from "node:events";
import { styleText } from "node:util";

export type Colour = "red" | "green" | "yellow" | "cyan" | "dim" | "bold";

// Control characters, and the marks that reorder the text around them.
const UNPRINTABLE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
// eslint-disable-next-line no-control-regex -- the escape character is what it looks for.
const COLOUR_CODE = /\u001b\[[\d;]*m/g;

/** Text from a program or a user, in a form that a terminal shows and does not obey. Its colours are dropped. */
export function printable(text: string): string {
  return text.replace(COLOUR_CODE, "").replaceAll("\r\n", "\n").replace(UNPRINTABLE, unicodeEscape);
}

export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== "dumb";
}

export function paint(stream: NodeJS.WriteStream, colour: Colour | undefined, text: string): string {
  if (colour === undefined || !isTerminal(stream) || process.env.NO_COLOR) return text;
  return styleText(colour, text, { validateStream: false });
}

/** Writes to standard output, at the pace of its reader. */
export async function writeData(text: string): Promise<void> {
  await new Promise((written) => process.stdout.write(text, written));
}

export async function writeLines(lines: string[]): Promise<void> {
  await writeData(lines.map((line) => `${line}\n`).join(""));
}

export function printNote(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export function printWarning(text: string): void {
  process.stderr.write(`${paint(process.stderr, "yellow", "warning:")} ${printable(text)}\n`);
}

export function printError(text: string): void {
  process.stderr.write(`${paint(process.stderr, "red", "error:")} ${printable(text)}\n`);
}

export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !process.stdin.readableEnded;
}

/** Asks a person at a terminal. A script has nobody to ask, and means what it says. */
export async function confirm(question: string): Promise<boolean> {
  if (!canAsk()) return true;
  process.stderr.write(`${question} [y/N] `);
  const { createInterface } = await import("node:readline");
  const lines = createInterface({ input: process.stdin });
  const [answer] = (await Promise.race([once(lines, "line"), once(lines, "close")])) as [string?];
  lines.close();
  return /^y(es)?$/i.test(answer?.trim() ?? "");
}
