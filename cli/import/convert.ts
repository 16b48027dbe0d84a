// From a cluster's Stacks to manifests and notes. No I/O.
import type { PulumiObject } from "../../lib/kube/pulumi-objects.ts";
import { FleetError } from "../../lib/model/errors.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { configKeysOf, customersOf, type Place } from "./customers.ts";
import { nameStacks, type NameOptions } from "./names.ts";
import { notesOn, warningsOn } from "./notes.ts";
import { setsOf } from "./sets.ts";
import { readStack } from "./stacks.ts";

export interface ConvertOptions extends NameOptions, Place {
  withSets?: boolean;
  /** Absent if no hub was asked. */
  knownCustomers?: ReadonlySet<string>;
}

export interface Conversion {
  manifests: JsonObject[];
  notes: string;
  warnings: string[];
}

export function convert(objects: PulumiObject[], programs: PulumiObject[], options: ConvertOptions): Conversion {
  const read = objects.map((object) => readStack(object, programs));
  const leftOut = read.filter((stack) => typeof stack === "string");
  const stacks = nameStacks(
    read.filter((stack) => typeof stack !== "string"),
    options,
  );
  if (stacks.length === 0) throw new FleetError("invalid", ["No Stack can be adopted.", ...leftOut].join("\n  "));
  const keyOf = configKeysOf(stacks);
  const sets = options.withSets ? setsOf(stacks, keyOf) : undefined;
  return {
    manifests: [...customersOf(stacks, keyOf, options), ...(sets?.manifests ?? [])],
    notes: notesOn(stacks, keyOf, options, sets?.secrets),
    warnings: [...leftOut, ...warningsOn(stacks, options.knownCustomers)],
  };
}
