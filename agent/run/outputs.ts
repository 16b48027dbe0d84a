import { isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import { SECRET_MASK } from "../../lib/model/report.ts";
import type { PulumiCli } from "./pulumi-cli.ts";

/** A whole object is often secret for one of its fields, so its short ones, such as a port, are left out. */
const [SHORTEST_SECRET, LONGEST_SECRET, MOST_SECRETS] = [8, 16 * 1024, 100];

export async function revealOutputs(projectDir: string, cli: PulumiCli): Promise<JsonObject> {
  const { exitCode, stdout, tail } = await cli.query(projectDir, ["stack", "output", "--json", "--show-secrets"]);
  if (exitCode !== 0) throw cli.backendFailure(tail);
  try {
    return JSON.parse(stdout) as JsonObject;
  } catch {
    // The parser's message would quote the secrets.
    throw new Error("Pulumi did not print the stack's outputs as JSON.");
  }
}

/** The strings of `revealed` that `masked` hides, for keeping them out of later logs. */
export function secretsIn(masked: JsonObject, revealed: JsonObject): string[] {
  const walk = (shown: Json | undefined, value: Json): string[] => {
    if (typeof value === "string") return shown === SECRET_MASK ? [value] : [];
    if (!isJsonObject(value) && !Array.isArray(value)) return [];
    return Object.entries(value).flatMap(([key, item]) =>
      walk(typeof shown === "object" && shown !== null ? own(shown as JsonObject, key) : shown, item),
    );
  };
  const telling = walk(masked, revealed).filter(({ length }) => length >= SHORTEST_SECRET && length <= LONGEST_SECRET);
  return [...new Set(telling)].slice(0, MOST_SECRETS);
}
