import { EventEmitter, once } from "node:events";
import { appendFileSync, createReadStream, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { hasCode } from "../../lib/model/errors.ts";

const HEAD_BYTES = 1024 * 1024;
const TAIL_CHARACTERS = 128 * 1024;
const KEPT_LOGS = 10;
const LAST_LINES = 10;
const LAST_CHARACTERS = 3000;

/** The log of a run under way. Past the cap only its end is kept, which is where Pulumi prints errors. */
export class RunLog {
  readonly file: string;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #headBytes = 0;
  #tail = "";
  #latest = "";
  #isCut = false;
  #isClosed = false;
  #writes = 0;

  /** Starts the stack's next log in `folder`, and removes its oldest. */
  constructor(folder: string) {
    mkdirSync(folder, { recursive: true });
    const numbers = logNumbers(folder);
    for (const number of numbers.slice(KEPT_LOGS - 1)) rmSync(logFile(folder, number));
    this.file = logFile(folder, (numbers[0] ?? 0) + 1);
    writeFileSync(this.file, "", { mode: 0o600 });
  }

  write(text: string): void {
    this.#latest = (this.#latest + text).slice(-LAST_CHARACTERS);
    const bytes = Buffer.byteLength(text);
    if (this.#tail === "" && this.#headBytes + bytes <= HEAD_BYTES) {
      this.#headBytes += bytes;
      this.#append(text);
    } else {
      this.#isCut ||= this.#tail.length + text.length > TAIL_CHARACTERS;
      this.#tail = (this.#tail + text).slice(-TAIL_CHARACTERS);
    }
  }

  lastLines(): string {
    const lines = this.#latest.toWellFormed().split("\n");
    return lines
      .filter((line) => line.trim() !== "")
      .slice(-LAST_LINES)
      .join("\n");
  }

  close(): void {
    this.#isClosed = true;
    this.#append(`${this.#isCut ? "\n[The middle of this log was left out.]\n" : ""}${this.#tail}`);
  }

  /** Yields the log from its start until the run ends. */
  async *follow(signal: AbortSignal): AsyncGenerator<Uint8Array> {
    for (let start = 0, writesSeen = -1; writesSeen < this.#writes || !this.#isClosed;) {
      if (writesSeen === this.#writes) await once(this.#events, "write", { signal });
      writesSeen = this.#writes;
      for await (const chunk of createReadStream(this.file, { start, signal }) as AsyncIterable<Buffer>) {
        start += chunk.length;
        yield chunk;
      }
    }
  }

  #append(text: string): void {
    try {
      appendFileSync(this.file, text);
    } catch (error) {
      // This runs in a stream's handler, where a throw would end the agent. A run matters more than its log.
      if (!hasCode(error, "ENOSPC", "EDQUOT", "EIO", "EROFS", "ENOENT", "EMFILE")) throw error;
    }
    this.#writes++;
    this.#events.emit("write");
  }
}

export function latestLogFile(folder: string): string | undefined {
  const [latest] = existsSync(folder) ? logNumbers(folder) : [];
  return latest === undefined ? undefined : logFile(folder, latest);
}

/** Newest first. */
function logNumbers(folder: string): number[] {
  return readdirSync(folder)
    .filter((name) => /^\d+\.log$/.test(name))
    .map((name) => parseInt(name))
    .sort((a, b) => b - a);
}

function logFile(folder: string, number: number): string {
  return path.join(folder, `${number}.log`);
}
