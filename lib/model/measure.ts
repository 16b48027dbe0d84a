// Whether a value is too deep or too large, told without the work that it would then cause.
import { MAX_DEPTH, MIB } from "./limits.ts";
import type { Problem } from "./problem.ts";

export const TOO_DEEP = `nested more than ${MAX_DEPTH} deep.`;

/** That a character, or a number with the punctuation around it, takes in JSON. */
const MOST_BYTES = 32;

/** Steps that are enough to find the place by. */
const STEPS_SHOWN = 4;

/** Whatever reads a value goes down by recursion, so this comes first. */
export function nestingProblem(value: unknown): Problem | undefined {
  const path = pathPast(value, MAX_DEPTH);
  return path && { path: path.slice(0, STEPS_SHOWN), message: TOO_DEEP };
}

function pathPast(value: unknown, levels: number): string[] | undefined {
  if (levels < 0) return [];
  if (typeof value !== "object" || value === null) return undefined;
  for (const key in value) {
    const rest = pathPast((value as Record<string, unknown>)[key], levels - 1);
    if (rest) return [key, ...rest];
  }
  return undefined;
}

/** As JSON. One text may stand in a value so many times that it could not be written out. */
export function isLargerThan(value: unknown, maxMib: number): boolean {
  const max = maxMib * MIB;
  let least = 0;
  let ofKeys = 0;
  const overflows = (item: unknown): boolean => {
    least += typeof item === "string" ? item.length + 1 : 1;
    if (least > max) return true;
    if (typeof item !== "object" || item === null) return false;
    for (const key in item) {
      ofKeys += key.length;
      if (overflows((item as Record<string, unknown>)[key])) return true;
    }
    return false;
  };
  if (overflows(value)) return true;
  return (least + ofKeys) * MOST_BYTES > max && Buffer.byteLength(JSON.stringify(value)) > max;
}
