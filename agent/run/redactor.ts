import { FleetError } from "../../lib/model/errors.ts";
import { SECRET_MASK } from "../../lib/model/report.ts";
import { StackFailure } from "../schedule/runner.ts";

/** Like Pulumi, this leaves alone what is too short or too common to be told from ordinary text. */
const UNTELLING = /^(.{0,2}|true|false)$/is;
/** A long stretch of a value that JSON and Go leave as it is, however often they quote it. */
const NEVER_ESCAPED = /[^"\\<>&\p{Cc}]{8,}/gu;

/** Takes a text in pieces. What it gives back is safe to show, wherever the pieces were cut. */
export interface RedactingStream {
  write(text: string): string;
  end(): string;
}

/** Hides secret values in text. The set may grow while it is in use. */
export class Redactor {
  readonly #secrets: ReadonlySet<string>;
  readonly #spellings = new Map<string, string[]>();

  constructor(secrets: ReadonlySet<string>) {
    this.#secrets = secrets;
  }

  readonly redact = (text: string): string => hide(text, this.#patterns(), 0, text.length).shown;

  stream(): RedactingStream {
    let held = { text: "", hidden: 0 };
    const advance = (text: string, isLast: boolean): string => {
      const [whole, patterns] = [held.text + text, this.#patterns()];
      const cut = isLast ? whole.length : Math.min(...patterns.map((pattern) => unfinishedFrom(whole, pattern)));
      const { shown, hiddenTo } = hide(whole, patterns, held.hidden, cut);
      held = { text: whole.slice(cut), hidden: Math.max(0, hiddenTo - cut) };
      return shown;
    };
    return { write: (text) => advance(text, false), end: () => advance("", true) };
  }

  /** The error itself if it is clean. Otherwise a copy with no `cause`, which would hold the secret too. */
  redactError(error: unknown): unknown {
    if (!(error instanceof Error)) return error;
    const message = this.redact(error.message);
    if (message === error.message) return error;
    if (error instanceof StackFailure)
      return new StackFailure(error.kind, error.reason, message, { objection: error.objection });
    return error instanceof FleetError ? new FleetError(error.code, message) : new Error(message);
  }

  #patterns(): string[] {
    const patterns = [...this.#secrets].flatMap((secret) => {
      const spellings = this.#spellings.get(secret) ?? spellingsOf(secret);
      this.#spellings.set(secret, spellings);
      return spellings;
    });
    // With the mask among them, redacting a text twice changes nothing.
    return [SECRET_MASK, ...patterns];
  }
}

/** Pulumi indents the lines that it shows, and its verbose log escapes what a program has escaped already. */
function spellingsOf(secret: string): string[] {
  const trimmed = secret.trim().toWellFormed();
  if (UNTELLING.test(trimmed)) return [];
  const escape = (text: string): string => JSON.stringify(text).slice(1, -1);
  const all = new Set([
    trimmed,
    escape(trimmed),
    escape(escape(trimmed)),
    encodeURIComponent(trimmed),
    ...[secret, trimmed].map((text) => Buffer.from(text).toString("base64")),
    ...trimmed.split(/[\r\n]+/).map((line) => line.trim()),
    ...(trimmed.match(NEVER_ESCAPED) ?? []).map((part) => part.trim()),
  ]);
  return [...all].filter((spelling) => !UNTELLING.test(spelling));
}

/** Where an occurrence of `pattern` starts that the end of `text` cuts short, or else that end. */
function unfinishedFrom(text: string, pattern: string): number {
  const first = pattern.charAt(0);
  let start = text.indexOf(first, text.length - pattern.length + 1);
  while (start >= 0 && !pattern.startsWith(text.slice(start))) start = text.indexOf(first, start + 1);
  return start < 0 ? text.length : start;
}

/** Shows `text` up to `cut`, with one mask for occurrences that overlap. Its first `hidden` characters have had theirs. */
function hide(text: string, patterns: string[], hidden: number, cut: number): { shown: string; hiddenTo: number } {
  const found: [start: number, end: number][] = [];
  for (const pattern of patterns) {
    for (let start = text.indexOf(pattern); start >= 0 && start < cut; start = text.indexOf(pattern, start + 1)) {
      found.push([start, start + pattern.length]);
    }
  }
  let [shown, hiddenTo] = ["", hidden];
  for (const [start, end] of found.sort(([a], [b]) => a - b)) {
    if (start >= hiddenTo) shown += text.slice(hiddenTo, start) + SECRET_MASK;
    hiddenTo = Math.max(hiddenTo, end);
  }
  return { shown: shown + text.slice(hiddenTo, cut), hiddenTo };
}
