import path from "node:path";
import { isMap, isScalar, parseDocument, visit, YAMLMap, type Document } from "yaml";
import type { Binding, Intent } from "../../lib/model/intent.ts";
import type { Json } from "../../lib/model/json.ts";
import { StackFailure } from "../schedule/runner.ts";
import type { Project } from "../build/project.ts";
import { shortStackName } from "./binding.ts";
import { placementOf } from "./environment.ts";

// With this schema no scalar is interpreted, so each reaches Pulumi as it was written: `1.10` is not made `1.1`.
const VERBATIM = { schema: "failsafe", logLevel: "error", prettyErrors: false } as const;

/** Relative to the source's root. */
export function stackFileOf(project: Project, binding: Binding): string {
  return path.join(project.configDir, `Pulumi.${shortStackName(binding)}${project.extension}`);
}

export interface StackFileInput {
  /** The file as it is in the source, or empty. */
  checkedIn: string;
  fileName: string;
  project: string;
  intent: Intent;
  /** The passphrase is the agent's, so a salt that came with the source cannot go with it. */
  hasOwnPassphrase: boolean;
}

/** The stack's file: the intent's config over the checked-in one, key by key. With no salt, Pulumi uses the state's. */
export function renderStackFile({ checkedIn, fileName, project, intent, hasOwnPassphrase }: StackFileInput): string {
  const document: Document = parseDocument(checkedIn, VERBATIM);
  if (document.contents === null || (isScalar(document.contents) && !document.contents.value)) {
    document.contents = new YAMLMap();
  }
  const problem = document.errors[0]?.message ?? (isMap(document.contents) ? undefined : "it is not a map");
  if (problem !== undefined) throw invalid(`${fileName} cannot be read: ${problem}.`);

  const existing = document.get("config");
  const config = isMap(existing) ? existing : new YAMLMap();
  const placement = placementOf(intent).map(([key, value]): [string, Json] => [`stackfleet:${key}`, value]);
  for (const [key, value] of [...Object.entries(intent.spec.config ?? {}), ...placement]) {
    const name = fullKey(key, project);
    if (!/^[^:]+:[^:]+$/.test(name))
      throw invalid(`The config key "${key}" is not of the form name or namespace:name.`);
    config.items = config.items.filter((item) => fullKey(String(item.key), project) !== name);
    if (value !== null) config.set(name, parseDocument(JSON.stringify(value), VERBATIM).contents);
  }
  document.set("config", config);

  if (hasOwnPassphrase && document.delete("encryptionsalt") && holdsCiphertext(config)) {
    throw invalid(
      `${fileName} holds secrets that were encrypted with a passphrase that the agent lacks. ` +
        "Give the agent PULUMI_CONFIG_PASSPHRASE, name it in --pass-env, and create the stack again.",
    );
  }
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}

function fullKey(key: string, project: string): string {
  return key.includes(":") ? key.replace(/^([^:]+):config:/, "$1:") : `${project}:${key}`;
}

function holdsCiphertext(config: YAMLMap): boolean {
  let found = false;
  visit(config, { Map: (_key, map) => void (found ||= map.items.length === 1 && map.has("secure")) });
  return found;
}

function invalid(message: string): StackFailure {
  return new StackFailure("permanent", "ProjectInvalid", message);
}
