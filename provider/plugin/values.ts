// How Pulumi writes secret and unknown values into plain JSON.
import { isJsonObject, type Json, type JsonObject } from "../../lib/model/json.ts";

const SIGNATURE = "4dabf18193072939515e22adb298388d";
const SECRET = "1b47061264138c4ac30d75fd1eb44270";

export const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
/** For a text, a boolean, a number, a list and a map. */
const UNKNOWNS: Json[] = [
  UNKNOWN,
  "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
  "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
  "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
  "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
];

export function secret(value: Json): JsonObject {
  return { [SIGNATURE]: SECRET, value: revealed(value) };
}

export function isSecret(value: Json | undefined): boolean {
  return isJsonObject(value) && value[SIGNATURE] === SECRET;
}

export function revealed(value: Json): Json {
  if (Array.isArray(value)) return value.map(revealed);
  if (!isJsonObject(value)) return value;
  if (isSecret(value)) return revealed(value.value ?? null);
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, revealed(item)]));
}

export function hasSecret(value: Json | undefined): boolean {
  return isSecret(value) || partsOf(value).some(hasSecret);
}

export function isUnknown(value: Json | undefined): boolean {
  return value !== undefined && UNKNOWNS.includes(value);
}

export function hasUnknown(value: Json | undefined): boolean {
  return isUnknown(value) || partsOf(value).some(hasUnknown);
}

export function textsIn(value: Json | undefined): string[] {
  return typeof value === "string" ? [value] : partsOf(value).flatMap(textsIn);
}

function partsOf(value: Json | undefined): Json[] {
  return typeof value === "object" && value !== null ? Object.values(value) : [];
}
