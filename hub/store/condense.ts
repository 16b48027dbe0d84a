// Redis spends more on a command than on its arguments, so a transaction's are merged before they are sent.
import type { Command } from "./transaction.ts";

/** These take any number of members or fields. */
const VARIADIC = new Set(["HSET", "HDEL", "ZADD", "ZREM"]);
/** Lua passes on no more than 8,000. */
const MAX_ARGUMENTS = 2000;

/**
 * Fewer commands with the same effect. Each acts on one key, so only their order within a key matters. The first
 * stays first, since it decides whether a full Redis takes the transaction.
 */
export function condense(commands: readonly Command[]): Command[] {
  return [...Map.groupBy(commands, ([, key]) => key)].flatMap(([, onKey]) => {
    if (!onKey.every(([name]) => name === "ZADD" || name === "ZREM")) return merged(onKey);
    // A member belongs to one document, which is written once, so none is both added and removed.
    return [...Map.groupBy(onKey, ([name]) => name).values()].flatMap(merged);
  });
}

function merged(commands: Command[]): Command[] {
  const runs: Command[] = [];
  let run: Command | undefined;
  for (const command of commands) {
    if (run?.[0] !== command[0] || !VARIADIC.has(command[0]) || run.length > MAX_ARGUMENTS)
      runs.push((run = [...command]));
    else for (let index = 2; index < command.length; index++) run.push(command[index] ?? "");
  }
  return runs;
}
