// How a stack's outputs are shown in a Stack's status and kept in its Secret.
import { canonicalJson, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import { SECRET_MASK, type OutputsBlob } from "../../lib/model/report.ts";

/** An object holds 1.5 MiB in all, and each of its watchers gets the whole of it on every change. */
const MAX_STATUS_BYTES = 128 * 1024;
/** A Secret's values may total 1 MiB. A key counts fourfold, so that the list of secret ones fits an annotation. */
const MAX_SECRET_BYTES = 1000 * 1024;
const MAX_KEY_LENGTH = 253;
const NAMES_SHOWN = 10;

export interface LaidOutOutputs {
  status: JsonObject;
  /** Each value as JSON text. */
  secretData: Record<string, string>;
  secretKeys: string[];
  /** Says what was left out, if anything was. */
  warning?: string;
}

interface Output {
  name: string;
  key: string;
  shown: Json;
  text: string;
  isSecret: boolean;
}

export function layOutOutputs({ masked, revealed }: Pick<OutputsBlob, "masked" | "revealed">): LaidOutOutputs {
  const all = Object.entries(masked).map(([name, value]): Output => {
    const real = own(revealed, name) ?? null;
    const isSecret = canonicalJson(value) !== canonicalJson(real);
    return { name, key: keyOf(name), shown: isSecret ? SECRET_MASK : value, text: JSON.stringify(real), isSecret };
  });
  const unique = [...Map.groupBy(all, ({ key }) => key).values()].flatMap(
    (rivals) => rivals.find(({ name, key }) => name === key) ?? rivals[0] ?? [],
  );
  const inStatus = smallestWithin(MAX_STATUS_BYTES, unique, ({ key, shown }) => JSON.stringify([key, shown]));
  const inSecret = smallestWithin(MAX_SECRET_BYTES, unique, ({ key, text }) => `"${key}",`.repeat(4) + text);
  const warnings = [
    missing(all, unique, "Left out, since another output's name maps to the same key"),
    missing(unique, inStatus, "Too large for the status"),
    missing(unique, inSecret, "Too large for the Secret"),
  ].flat();
  return {
    status: Object.fromEntries(inStatus.map(({ key, shown }) => [key, shown])),
    secretData: Object.fromEntries(inSecret.map(({ key, text }) => [key, text])),
    secretKeys: inSecret
      .filter(({ isSecret }) => isSecret)
      .map(({ key }) => key)
      .sort(),
    warning: warnings.length > 0 ? warnings.join(" ") : undefined,
  };
}

/** A Secret's key may also not be empty or ".", or begin with "..". */
function keyOf(name: string): string {
  return name
    .replace(/[^-\w.]/gu, "_")
    .replace(/^\.(?=\.|$)|^$/, "_")
    .slice(0, MAX_KEY_LENGTH);
}

function smallestWithin(maxBytes: number, outputs: Output[], stored: (output: Output) => string): Output[] {
  let total = 0;
  return outputs
    .map((output) => ({ output, bytes: Buffer.byteLength(stored(output)) }))
    .sort((a, b) => a.bytes - b.bytes)
    .filter(({ bytes }) => (total += bytes) <= maxBytes)
    .map(({ output }) => output);
}

function missing(outputs: Output[], kept: Output[], why: string): string[] {
  const names = [...new Set(outputs).difference(new Set(kept))].map(({ name }) => name.slice(0, 60));
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
  return names.length === 0 ? [] : [`${why}: ${names.slice(0, NAMES_SHOWN).join(", ")}${more}.`];
}
