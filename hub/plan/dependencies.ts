import { namesOf } from "../../lib/model/aliases.ts";
import { own, type Json } from "../../lib/model/json.ts";
import type { SetSpec } from "../../lib/model/manifests.ts";
import { suggestion } from "../../lib/model/suggest.ts";
import type { RunSpec } from "../../lib/model/template.ts";
import { stackId } from "./ids.ts";
import type { Dependency, SetRecord } from "./inputs.ts";
import type { Site } from "./render.ts";
import type { Cause } from "./stack.ts";

/** An output that is secret, in whole or in part, is its text or its JSON, sealed. */
export type Output = { plain: Json } | { sealed: string };

/** The stack that another depends on, as far as that one is concerned. */
export interface Upstream {
  id: string;
  /** Why the dependent may not run now. */
  unmet?: Cause;
  /** The id of its last run, if all that is wrong is that run's age. */
  staleRun?: string;
  /** Of its last successful run. Absent before the first, and if the dependent takes none. */
  outputs?: Record<string, Output>;
}

/** The id of the other set's stack for the same customer, region or cluster. */
export function upstreamId(set: string, per: SetSpec["per"], { customer, region, cluster }: Site): string {
  if (per === "cluster" || !customer) return stackId(set, cluster.name);
  return stackId(set, customer.name, per === "customer" ? undefined : region);
}

/** `spec` with the outputs that a dependency gives it, or why they cannot be had. */
export function withOutputs(spec: RunSpec, dependency: Dependency, upstream: Upstream): RunSpec | Cause {
  const result = { ...spec };
  for (const [key, name] of Object.entries(dependency.config ?? {})) {
    const output = own(upstream.outputs, name);
    if (!output) {
      const known = Object.keys(upstream.outputs ?? {});
      const hint = known.length > 0 ? suggestion(name, known) : "It has none.";
      return upstream.unmet ?? { reason: "OutputMissing", message: `${upstream.id} has no output "${name}". ${hint}` };
    }
    if ("plain" in output) result.config = { ...result.config, [key]: output.plain };
    else result.secrets = { ...result.secrets, [key]: output.sealed };
  }
  return result;
}

/** Sets by every name that means them. */
export function byAnyName(sets: Iterable<SetRecord>): Map<string, SetRecord> {
  return new Map([...sets].flatMap((set) => namesOf(set).map((name) => [name, set] as const)));
}

/** A chain of dependencies that leads from a set back to it, if there is one. */
export function findCycle(start: string, sets: ReadonlyMap<string, SetRecord>): string[] | undefined {
  const seen = new Set<string>();
  const search = (chain: string[], set: string): string[] | undefined => {
    if (set === start && chain.length > 0) return [...chain, set];
    if (seen.size === seen.add(set).size) return undefined;
    for (const next of sets.get(set)?.spec.dependsOn ?? []) {
      const cycle = search([...chain, set], sets.get(next.set)?.name ?? next.set);
      if (cycle) return cycle;
    }
    return undefined;
  };
  return search([], start);
}
