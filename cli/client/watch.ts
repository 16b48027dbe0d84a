import type { JsonObject } from "../../lib/model/json.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { isDataFormat, printEvent, type Format } from "../output/data.ts";
import { LiveBlock } from "../output/live-block.ts";
import { brief } from "../output/table.ts";
import { isTerminal, printWarning, writeLines } from "../output/terminal.ts";
import { throughOutages } from "./hub.ts";

const WATCH_INTERVAL_MS = 1000;

/** Yields what `read` gives, again and again, until the process is ended or the hub stays away. */
export async function* watch<T>(read: () => Promise<T>, warn = printWarning): AsyncGenerator<T> {
  const poll = throughOutages(read, false);
  let wasAway = false;
  for (;;) {
    const result = await poll();
    if (result.outage === undefined) yield result.value;
    else if (!wasAway) warn(`${result.outage} Trying again.`);
    wasAway = result.outage !== undefined;
    await pause(WATCH_INTERVAL_MS);
  }
}

export interface Forms<T> {
  view: (item: T) => JsonObject;
  lines: (item: T) => string[];
  /** Without what changes by the clock alone. */
  gist: (item: T) => T;
}

export interface Watcher<T> {
  show: (item: T) => Promise<void> | void;
  warn: (outage: string) => void;
}

/** Shows one thing as it changes: redrawn on a terminal, and elsewhere printed again whenever its gist differs. */
export function createWatcher<T>(format: Format | undefined, { view, lines, gist }: Forms<T>): Watcher<T> {
  if (!isDataFormat(format) && isTerminal(process.stdout)) {
    const block = new LiveBlock(process.stdout);
    return { show: (item) => block.draw(lines(item)), warn: (outage) => block.draw([brief(outage, 500)]) };
  }
  let earlier = "";
  const show = async (item: T): Promise<void> => {
    const state = JSON.stringify(view(gist(item)));
    if (state === earlier) return;
    earlier = state;
    await (isDataFormat(format) ? printEvent(format, view(item)) : writeLines([...lines(item), ""]));
  };
  return { show, warn: printWarning };
}

export async function watchWith<T>({ show, warn }: Watcher<T>, read: () => Promise<T>): Promise<void> {
  for await (const item of watch(read, warn)) await show(item);
}
