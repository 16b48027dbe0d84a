// The manifests of a command line, for `apply` and `delete`.
import { FleetError } from "../../lib/model/errors.ts";
import type { ObjectFlags } from "../flags.ts";
import { printWarning } from "../output/terminal.ts";
import { isOperatorKind } from "./kubectl.ts";
import { loadManifests, type Loaded } from "./load.ts";
import { formatMistakes } from "./mistake.ts";

/** Warns of each document that is skipped. */
export async function readManifests(names: string[], flags: ObjectFlags, packSources: boolean): Promise<Loaded> {
  const loaded = await loadManifests(names, { stdin: process.stdin, packSources, namespace: flags.namespace });
  formatMistakes(loaded.skipped).forEach(printWarning);
  if (loaded.mistakes.length === 0 && !loaded.manifests.some(({ manifest }) => isOperatorKind(manifest.kind))) {
    refuseObjectFlags(flags);
  }
  return loaded;
}

/** Whoever gives these with a set or a customer expects to touch a part of the fleet, and would touch all of it. */
export function refuseObjectFlags(flags: ObjectFlags): void {
  const flag = (["cluster", "namespace"] as const).find((name) => flags[name] !== undefined);
  if (flag === undefined) return;
  const message = `--${flag} is for Stacks and Programs, and does not limit a set or a customer. Nothing was changed.`;
  throw new FleetError("invalid", message);
}
