import { unicodeEscape } from "../../lib/model/text.ts";
import { writeData } from "./terminal.ts";

export type DataFormat = "json" | "yaml";
export type Format = DataFormat | "wide";

export function isDataFormat(format: Format | undefined): format is DataFormat {
  return format === "json" || format === "yaml";
}

// What JSON leaves raw and a terminal may obey. The escapes read back as the same characters.
const UNESCAPED = /[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

export function formatJson(value: unknown, indent?: number): string {
  return printableJson(JSON.stringify(value, undefined, indent));
}

export function printableJson(json: string): string {
  return `${json.trimEnd().replace(UNESCAPED, unicodeEscape)}\n`;
}

export async function formatYaml(value: unknown): Promise<string> {
  const { stringify } = await import("yaml");
  // Quoting what YAML 1.1 would misread, such as `no` and times, gives every reader the same values.
  const options = { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false } as const;
  const text = stringify(value, options);
  if (text.search(UNESCAPED) < 0) return text;
  // An escape means something only between double quotes.
  return stringify(value, { ...options, defaultStringType: "QUOTE_DOUBLE" }).replace(UNESCAPED, unicodeEscape);
}

export async function printData(format: DataFormat, value: unknown): Promise<void> {
  await writeData(format === "json" ? formatJson(value, 2) : await formatYaml(value));
}

/** What a command has done: as data if that was asked for, and else as a line. */
export async function printResult(format: DataFormat | undefined, value: unknown, line: string): Promise<void> {
  await (format ? printData(format, value) : writeData(`${line}\n`));
}

/** One of an endless series: a line of JSON, or a YAML document. */
export async function printEvent(format: DataFormat, value: unknown): Promise<void> {
  await writeData(format === "json" ? formatJson(value) : `---\n${await formatYaml(value)}`);
}
