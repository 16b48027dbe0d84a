// What stacks are planned from. Each change to any of it takes the fleet to its next *generation*.
import { digestOf } from "../../lib/model/json.ts";
import type { Customer, SetSpec } from "../../lib/model/manifests.ts";
import type { Labels } from "../../lib/model/names.ts";
import { commitOf, pinSource, sourceKey, sourcesOf, type Pins } from "../../lib/model/source.ts";

export interface Cluster {
  name: string;
  region: string;
  labels: Labels;
  /** Takes no new customers. */
  cordoned: boolean;
  /** Its delete has begun, so nothing selects it. */
  isLeaving?: true;
}

export interface Retirable {
  /** `apply --prune` has left it out, so it asks for no stack. The record stays, for the stacks to be taken up again. */
  isRetired?: true;
}

/** What a set or a customer keeps of its former names. */
export interface Aliased {
  name: string;
  /** The other names that mean it: those in its manifest, and `formerNames`. */
  aliases?: string[];
  /** The aliases that stay when its manifest drops them, since stacks or other manifests may rest on them. */
  formerNames?: string[];
}

export interface CustomerRecord extends Customer, Aliased, Retirable {
  /** The name that it had when it was first renamed with stacks. Its namespaces go on being named by that. */
  deployedAs?: string;
  /** The generation that created it, which tells it from an earlier customer of the same name. */
  born: number;
}

/** Another set whose stack must be Ready first. */
export interface Dependency {
  set: string;
  /** Config keys, with the outputs that they take. */
  config?: Record<string, string>;
  /** Its last success may be at most this old, or it is run again first. */
  withinMs?: number;
}

/** As the hub keeps it: with its secrets sealed, and its template's prerequisites among the dependencies. */
export type StoredSpec = Omit<SetSpec, "dependsOn" | "aliases"> & { dependsOn?: Dependency[] };

/** A StackSet or, under the name `namespace.name@cluster`, a `pulumi.com` Stack. */
export interface SetRecord extends Aliased, Retirable {
  labels: Labels;
  namespace?: string;
  /** As last applied. It is ahead of the newest revision while `sourceError` says that it cannot be pinned. */
  spec: StoredSpec;
  /** The blob of each `sourceDir` in `spec`. */
  archives: Record<string, string>;
  born: number;
  /** The name that it was created under, if it has been renamed. Its revisions stay under that. */
  bornAs?: string;
  /** The newest revision, and the generation that made it. */
  revision?: { number: number; generation: number };
  /** The latest revisions whose rollouts start by themselves, by what made them. */
  starts?: Partial<Record<"apply" | "poll", Start & { generation: number }>>;
  /** `spec` was applied with no rollout. This is the number of the first revision that has it, or will. */
  heldRevision?: number;
  sourceError?: string;
  /** `sourceError` may pass by itself, so it fails nothing that waits for the set. */
  isSourcePending?: true;
}

/** What a rollout keeps of its revision. */
export interface Start {
  revision: number;
  digest: string;
  commit?: string;
}

export interface Revision {
  set: string;
  setBorn: number;
  number: number;
  namespace?: string;
  spec: StoredSpec;
  pins: Pins;
}

export function startOf(revision: Revision): Start {
  return { revision: revision.number, digest: contentDigest(revision), commit: commitOfRevision(revision) };
}

/** Of its template, if that has a Git source. */
export function commitOfRevision({ spec, pins }: Revision): string | undefined {
  const [source] = sourcesOf(spec);
  return source && commitOf(pinSource(source, pins[sourceKey(source)] ?? ""));
}

/** Equal for revisions that deploy the same, however they are rolled out and watched. */
export function contentDigest({ namespace, spec, pins }: Pick<Revision, "namespace" | "spec" | "pins">): string {
  return digestOf([namespace, { ...spec, rollout: undefined, drift: undefined }, pins]).slice(0, 16);
}

/** A person's order to remove the stacks of a set or a customer that were born before it. */
export interface Deletion {
  generation: number;
  /** Absent, each stack's `destroyOnFinalize` decides. */
  mode?: "destroy" | "orphan";
}

/** A customer's cluster in each region. It outlives single stacks, so that all of the customer's sets share it. */
export type Placement = Record<string, string>;
