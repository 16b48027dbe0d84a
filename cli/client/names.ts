import type { FilterFlags } from "../filters.ts";
import { printWarning } from "../output/terminal.ts";
import { withHub, type Hub } from "./hub.ts";

const COMPLETION_TIMEOUT_MS = 2000;

/** For completion, where a hub that does not answer must not hold the shell up. */
export function namesFromHub(kind: string, prefix: string, context: string | undefined): Promise<string[]> {
  return withHub(context || undefined, async ({ fleet }) => {
    return (await fleet.findNames({ kind, prefix }, { timeoutMs: COMPLETION_TIMEOUT_MS })).names;
  });
}

/** What the hub says of those of these names that it does not have. */
export async function absencesOf({ fleet }: Hub, kind: string, expected: string[]): Promise<string[]> {
  return expected.length === 0 ? [] : (await fleet.findNames({ kind, expected })).absences;
}

/** A filter with a slip in it would otherwise read as "nothing is wrong". It is no error, since the name may yet come. */
export async function warnOfUnknownNames(hub: Hub, flags: FilterFlags): Promise<void> {
  const kinds = ["set", "customer", "region", "cluster"] as const;
  const absences = await Promise.all(kinds.map((kind) => absencesOf(hub, kind, flags[kind] ?? [])));
  absences.flat().forEach(printWarning);
}
