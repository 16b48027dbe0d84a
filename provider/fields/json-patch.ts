// RFC 6902, one operation at a time.
import { FleetError } from "../../lib/model/errors.ts";
import { isSameValue } from "../../lib/model/fields.ts";
import { isJsonObject, own, type Json, type JsonObject } from "../../lib/model/json.ts";

export type Operation =
  | { op: "add" | "replace" | "test"; path: string; value: Json }
  | { op: "move" | "copy"; path: string; from: string }
  | { op: "remove"; path: string };

export function tokensOf(pointer: string): string[] {
  return pointer
    .split("/")
    .slice(1)
    .map((token) => token.replaceAll("~1", "/").replaceAll("~0", "~"));
}

export function applyOperation(object: JsonObject, operation: Operation): JsonObject {
  const fail = (cause: string): never => {
    throw new FleetError("failed", `The operation "${operation.op}" at ${operation.path} fails: ${cause}.`);
  };
  const read = (pointer: string): Json => {
    const value = tokensOf(pointer).reduce<Json | undefined>(childOf, object);
    return value === undefined ? fail(`there is no ${pointer}`) : value;
  };
  /** Takes out `removed` items at the place, and puts `added` there. */
  const splice = (holder: Json | undefined, [token = "", ...rest]: string[], removed: number, added: Json[]): Json => {
    if (rest.length > 0) return splice(holder, [token], 1, [splice(childOf(holder, token), rest, removed, added)]);
    if (Array.isArray(holder)) {
      const index = token === "-" ? holder.length : indexOf(token);
      return index <= holder.length ? holder.toSpliced(index, removed, ...added) : fail("the list has no such place");
    }
    if (!isJsonObject(holder)) return fail("its parent does not exist. Add the parent with its content instead");
    const others = Object.entries(holder).filter(([name]) => name !== token);
    return Object.fromEntries([...others, ...added.map((value) => [token, value] as const)]);
  };
  const path = tokensOf(operation.path);
  switch (operation.op) {
    case "test":
      return isSameValue(read(operation.path), operation.value) ? object : fail("the value is another");
    case "add":
      return splice(object, path, 0, [operation.value]) as JsonObject;
    case "copy":
      return splice(object, path, 0, [read(operation.from)]) as JsonObject;
    case "move": {
      const value = read(operation.from);
      return splice(splice(object, tokensOf(operation.from), 1, []), path, 0, [value]) as JsonObject;
    }
    case "remove":
    case "replace":
      read(operation.path);
      return splice(object, path, 1, operation.op === "replace" ? [operation.value] : []) as JsonObject;
  }
}

function childOf(holder: Json | undefined, token: string): Json | undefined {
  if (Array.isArray(holder)) return holder[indexOf(token)];
  return isJsonObject(holder) ? own(holder, token) : undefined;
}

function indexOf(token: string): number {
  return /^(0|[1-9]\d*)$/.test(token) ? Number(token) : NaN;
}
