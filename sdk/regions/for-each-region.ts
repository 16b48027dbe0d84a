import * as pulumi from "@pulumi/pulumi";
import { regionalName, type NameOptions } from "../naming/index.ts";
import { placement } from "../placement.ts";
import { currentRegion, runInRegion } from "./current.ts";
import { checkDeclaration, namesCluster, refuse, type Region, type RegionsOptions } from "./declaration.ts";
import { watchForEscapes } from "./escapes.ts";
import { claimPrefixedUrns } from "./former-prefix.ts";
import { claimFormerUrns } from "./home.ts";
import { ClusterClaims, kubernetesAmong, providersOf } from "./providers.ts";
import { keepRemoteAliases } from "./remote.ts";
import { watchForSharedObjects } from "./shared-objects.ts";

export interface RegionScope<Id extends string = string> {
  region: Id;
  /** The region's Kubernetes provider, if it has one. */
  provider: pulumi.ProviderResource | undefined;
  /** The default parent in the body. It carries all of the region's providers. */
  parent: pulumi.ComponentResource;
  /** `regionalName` for this region and the stack's customer: for what is named outside the cluster. */
  name: (base: string, options?: NameOptions) => string;
}

/** `NoInfer`, for the compilers before 5.4. */
type NotInferred<Type> = [Type][Type extends unknown ? 0 : never];

/** A URN holds the types of a resource's ancestors, and not their names. So the type is what tells regions apart. */
const scopeTypeOf = (id: string): string => `stackfleet:region/${id}:Scope`;

/** Runs single-cluster code once for each region, and returns what it returned, by region. */
export function forEachRegion<Id extends string, Result>(
  regions: Record<Id, Region>,
  options: RegionsOptions<NotInferred<Id>>,
  body: (scope: RegionScope<Id>) => Result,
): Record<Id, Result> {
  checkDeclaration(regions, options);
  if (currentRegion()) refuse("it was called in the body of another. Call them one after the other.");
  const stack = pulumi.runtime.getStackResource() ?? refuse("it must be called in a Pulumi program.");
  const { home, name: callName = "regions" } = options;
  const declared = Object.entries(regions) as [Id, Region][];
  const { customer } = placement();

  const clusters = new ClusterClaims();
  for (const [id, region] of declared) clusters.addDeclared(id, region);
  const hasClusters = declared.some(([, region]) => namesCluster(region) || !!kubernetesAmong(region.providers));
  watchForEscapes(stack, hasClusters);
  const watchObjects = watchForSharedObjects();

  const results = declared.map(([id, region]) => {
    const type = scopeTypeOf(id);
    const providers = providersOf(callName, id, region);
    const claims = [
      id === home ? claimFormerUrns(type, (resource) => resource === parent) : {},
      region.formerPrefix ? claimPrefixedUrns(type, region.formerPrefix) : {},
      // Last, so that it sees the aliases of the others.
      keepRemoteAliases(type),
    ];
    const opts: pulumi.ComponentResourceOptions = {
      providers,
      aliases: region.aliases?.map((former) => ({ type: scopeTypeOf(former) })),
      transformations: [
        clusters.watchBody(id),
        watchObjects(id),
        ...claims.flatMap(({ transformations = [] }) => transformations),
      ],
      transforms: claims.flatMap(({ transforms = [] }) => transforms),
    };
    // The name is the same in every region: under a renamed parent, the engine would look for renamed children.
    const parent: pulumi.ComponentResource = new pulumi.ComponentResource(type, callName, {}, opts);
    const current = { region: id, parent, provider: kubernetesAmong(providers) };
    const name: RegionScope["name"] = (base, rules) => regionalName(base, { customer, region: id }, rules);
    return [id, runInRegion(current, () => body({ ...current, name }))];
  });
  return Object.fromEntries(results) as Record<Id, Result>;
}
