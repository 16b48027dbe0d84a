// The flags that several commands share, and the readers of flags' values.
import { InvalidArgumentError, Option } from "commander";
import { parseDurationMs } from "../lib/model/duration.ts";
import { DNS_LABEL, DNS_LABEL_RULE } from "../lib/model/names.ts";

export interface HubFlags {
  context?: string;
}

export function contextOption(): Option {
  return new Option("--context <name>", "the hub to use, among those in STACKFLEET_CONFIG").env("STACKFLEET_CONTEXT");
}

export function outputOption(...formats: string[]): Option {
  return new Option("-o, --output <format>", "how to print the result").choices(formats);
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

export function readName(text: string): string {
  if (!DNS_LABEL.test(text)) throw new InvalidArgumentError(`A name has ${DNS_LABEL_RULE}.`);
  return text;
}

export function readDurationMs(text: string): number {
  const ms = parseDurationMs(text);
  if (ms === undefined) throw new InvalidArgumentError("Expected a duration with its unit, such as 90s or 1h30m.");
  return ms;
}

export function wholeNumberReader(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`);
  };
}

/** For a flag that may be repeated, and may hold several values with commas between them. */
export function listReader<T>(read: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, ...text.split(",").map((item) => read(item.trim()))];
}
