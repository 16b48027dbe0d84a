// A Program is kept for one cluster, as `namespace.name@cluster`, or for the whole fleet, as `namespace.name`. So the
// same file can be applied to staging and leave production alone.
import { objectId } from "../../lib/model/pulumi-objects.ts";
import { sourcesOf } from "../../lib/model/source.ts";
import { clusterOfSet, setOfObject } from "./ids.ts";
import type { SetRecord } from "./inputs.ts";

export function programKey(id: string, cluster: string | undefined): string {
  return cluster === undefined ? id : setOfObject(id, cluster);
}

export function programIdOf(key: string): string {
  return key.split("@")[0] ?? "";
}

/** Where a set looks for a Program, in order. */
export function programKeysFor(set: Pick<SetRecord, "name" | "namespace">, name: string): string[] {
  const id = objectId({ namespace: set.namespace ?? "default", name });
  return [...new Set([programKey(id, clusterOfSet(set.name)), id])];
}

/** `programKeysFor` each Program that a set refers to. */
export function programLookUps(set: Pick<SetRecord, "name" | "namespace" | "spec">): string[][] {
  return sourcesOf(set.spec).flatMap((source) => (source.kind === "program" ? [programKeysFor(set, source.name)] : []));
}
