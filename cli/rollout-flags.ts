// The arguments and flags that the commands about a set's rollouts share.
import { Argument, InvalidArgumentError, Option } from "commander";
import { listReader, readName, wholeNumberReader } from "./flags.ts";

/** The wire's numbers have 32 bits. */
export const readCounter = wholeNumberReader(1, 2 ** 32 - 1);

export function setArgument(): Argument {
  return new Argument("<set>", "the set, or the id of a pulumi.com Stack");
}

export function revisionOption(description: string): Option {
  return new Option("--revision <number>", description).argParser(readCounter);
}

/** Between reading a status and giving an order, another revision may have started. */
export function guardOption(): Option {
  return revisionOption("refuse unless the rollout is of this revision");
}

export function namesOption(kind: "customer" | "region" | "cluster"): Option {
  return new Option(`--${kind} <name>`, `only this ${kind}; repeatable`).argParser(listReader(readName));
}

export function regionGlobsOption(): Option {
  return new Option("--region <name>", "only this region, or those that a glob matches; repeatable").argParser(
    listReader(readRegionGlob),
  );
}

function readRegionGlob(text: string): string {
  if (/^[-a-z0-9*?]{1,63}$/.test(text)) return text;
  throw new InvalidArgumentError("Expected a region's name, with * or ? as wildcards.");
}
