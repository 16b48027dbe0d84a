import path from "node:path";
import type { Binding, Intent } from "../../lib/model/intent.ts";
import type { Project } from "../build/project.ts";
import type { References } from "../references.ts";
import { StackFailure } from "../schedule/runner.ts";
import { shortStackName } from "./binding.ts";
import { placementOf } from "./environment.ts";
import { parseConfigPath, type ConfigPath, type StackFile } from "./stack-file.ts";

/** One edit of the stack's config. */
export type ConfigEntry = { path: ConfigPath; json: string } | { path: ConfigPath; secret: string };

/** Relative to the source's root. */
export function stackFileOf(project: Project, binding: Binding): string {
  return path.join(project.configDir, `Pulumi.${shortStackName(binding)}${project.extension}`);
}

/** The intent's config with its references read, in the order in which it is applied. */
export async function readConfig(intent: Intent, references: References): Promise<ConfigEntry[]> {
  const { config = {}, configRef = {}, secrets = {}, secretsRef = {}, secretPaths = {} } = intent.spec;
  const entries: ConfigEntry[] = [];
  for (const [key, value] of Object.entries(config)) entries.push({ path: [key], json: JSON.stringify(value) });
  for (const [key, ref] of Object.entries(configRef)) {
    const text = await references.value("ConfigMap", ref.name, ref.key);
    entries.push({ path: [key], json: ref.json ? checkedJson(text, ref) : JSON.stringify(text) });
  }
  for (const [key, secret] of Object.entries(secrets)) entries.push({ path: [key], secret });
  for (const [key, ref] of Object.entries(secretsRef)) {
    entries.push({ path: [key], secret: await references.resolve(ref) });
  }
  // A map has no order, and a list's items must be added in theirs.
  const byPath = new Intl.Collator("en", { numeric: true });
  for (const [text, ref] of Object.entries(secretPaths).sort(([a], [b]) => byPath.compare(a, b))) {
    entries.push({ path: parseConfigPath(text), secret: await references.resolve(ref) });
  }
  for (const [key, value] of placementOf(intent)) {
    entries.push({ path: [`stackfleet:${key}`], json: JSON.stringify(value) });
  }
  const pattern = intent.naming?.pattern;
  if (pattern !== undefined) entries.push({ path: ["pulumi:autonaming", "pattern"], json: JSON.stringify(pattern) });
  return entries;
}

/** Without `ciphertexts`, each secret's place is held by an empty string. */
export function applyConfig(file: StackFile, entries: ConfigEntry[], ciphertexts?: ReadonlyMap<string, string>): void {
  for (const entry of entries) {
    const json =
      "json" in entry ? entry.json : JSON.stringify(ciphertexts ? { secure: ciphertexts.get(entry.secret) } : "");
    file.set(entry.path, json);
  }
}

function checkedJson(text: string, { name, key }: { name: string; key: string }): string {
  // Some editors start a file with a byte order mark.
  const json = text.replace(/^\ufeff/, "");
  try {
    JSON.parse(json);
    return json;
  } catch {
    const message = `The key "${key}" of ConfigMap ${name} is not JSON. Correct it, or remove "json: true" from configRef.`;
    throw new StackFailure("repairable", "SpecInvalid", message);
  }
}
