import { pause } from "../../lib/platform/backoff.ts";
import { printWarning } from "../output/terminal.ts";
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
