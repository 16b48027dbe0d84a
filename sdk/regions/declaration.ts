import type * as pulumi from "@pulumi/pulumi";
import { packageOf } from "./internals.ts";

export interface Region {
  /** The text or the path of the cluster's kubeconfig. A Kubernetes provider is made from it. */
  kubeconfig?: pulumi.Input<string>;
  /** The context to use in place of the current one. With no `kubeconfig`, it is one of the ambient kubeconfig's. */
  context?: pulumi.Input<string>;
  /** Providers of your own, at most one for each package. */
  providers?: pulumi.ProviderResource[];
  /** The ids that this region had before. */
  aliases?: string[];
  /** The `resourcePrefix` that this region's resources were deployed with. Charts keep it in their release names. */
  formerPrefix?: string;
}

export interface RegionsOptions<Id extends string = string> {
  /** The region that owns what the body deployed before it ran in regions, or `null` if there is no such thing. */
  home: Id | null;
  /** Tells several calls in one program apart. By default "regions". */
  name?: string;
}

/** An id becomes part of a type, where `$` and `:` have a meaning. */
const ID = /^[A-Za-z0-9][A-Za-z0-9._-]*$/;
const REGION_FIELDS = ["kubeconfig", "context", "providers", "aliases", "formerPrefix"];

export function refuse(message: string): never {
  throw new Error(`forEachRegion: ${message}`);
}

/** Runs before any resource is made. Callers in JavaScript may have left out anything. */
export function checkDeclaration(regions: Record<string, Region | undefined>, options?: Partial<RegionsOptions>): void {
  const ids = Object.keys(regions);
  if (ids.length === 0) refuse("there are no regions, which would delete everything. Give at least one.");
  // A misspelt `aliases` or `formerPrefix` would recreate the region's objects.
  for (const [id, region] of Object.entries(regions)) {
    const unknown = Object.keys(region ?? {}).find((field) => !REGION_FIELDS.includes(field));
    if (unknown) refuse(`region "${id}" has the unknown field "${unknown}". Use ${REGION_FIELDS.join(", ")}.`);
  }

  const seen = new Set<string>();
  for (const id of [...ids, ...Object.values(regions).flatMap((region) => region?.aliases ?? [])]) {
    if (!ID.test(id))
      refuse(`"${id}" is not a region id. Use letters, digits, ".", "_" and "-", and start with a letter or digit.`);
    if (seen.has(id)) refuse(`the id "${id}" is claimed twice. An alias names a region that is gone, once.`);
    seen.add(id);
  }

  const home = options?.home;
  if (home === undefined)
    refuse("`home` is missing. Name the region that owns what was deployed before, or give null if nothing was.");
  if (home !== null && !ids.includes(home))
    refuse(`home "${home}" is not among the regions (${ids.join(", ")}). Name the one that holds the earlier objects.`);

  const prefixes = Object.values(regions).flatMap((region) => region?.formerPrefix ?? []);
  if (prefixes.includes("")) refuse("a formerPrefix is empty. Leave it out for a region that had none.");
  if (new Set(prefixes).size < prefixes.length) refuse("two regions have the same formerPrefix. Only one can own it.");

  for (const [id, region] of Object.entries(regions)) checkProviders(id, region ?? {});
}

/** Whether a Kubernetes provider is to be made for it. */
export function namesCluster({ kubeconfig, context }: Region): boolean {
  return !!kubeconfig || !!context;
}

function checkProviders(id: string, region: Region): void {
  const packages = (region.providers ?? []).map(packageOf);
  // A kubeconfig that was meant and is missing, as from unset config, must not lead to the ambient or default cluster.
  if ("kubeconfig" in region && !region.kubeconfig && !packages.includes("kubernetes"))
    refuse(`region "${id}" has no kubeconfig: the one given is empty or undefined. Give one, or leave the field out.`);
  if (namesCluster(region)) packages.push("kubernetes");
  if (packages.length === 0) refuse(`region "${id}" has no kubeconfig, context or providers. Give it one of them.`);
  const twice = packages.find((name, index) => packages.indexOf(name) !== index);
  if (twice) refuse(`region "${id}" has two providers for ${twice}. Give one; a kubeconfig or context counts as one.`);
}
