// A resource that leaves its region goes to the wrong cluster, where it may overwrite or later delete a live object.
import * as pulumi from "@pulumi/pulumi";
import { currentRegion } from "./current.ts";
import { refuse } from "./declaration.ts";
import { isBeingMadeWithin, isWithin, packageOf, transformAllBelow } from "./internals.ts";

const stacksWatched = new WeakSet<pulumi.Resource>();
const stacksWithClusters = new WeakSet<pulumi.Resource>();

export function watchForEscapes(stack: pulumi.Resource, hasClusters: boolean): void {
  if (!stacksWatched.has(stack)) transformAllBelow(stack, refuseForeignOptions);
  stacksWatched.add(stack);
  if (!hasClusters || stacksWithClusters.has(stack)) return;
  stacksWithClusters.add(stack);
  pulumi.runtime.registerStackTransformation(refuseDefaultCluster);
}

function refuseForeignOptions(args: pulumi.ResourceTransformationArgs): undefined {
  const current = currentRegion();
  const { type, name, opts } = args;
  // With `urn`, the SDK only looks up a resource that exists.
  if (!current || opts.urn) return;
  const escapes = `${type} "${name}" escapes region "${current.region}"`;
  if (opts.parent && !isWithin(opts.parent, current.parent))
    refuse(`${escapes}: its parent was made outside the region. Make the parent in the body, or pass none.`);
  if (!opts.parent && !isBeingMadeWithin(args.resource, current.parent))
    refuse(`${escapes}: its package has another copy of @pulumi/pulumi, loaded too late. Import it before the call.`);
  const provider = kubernetesProviderOf(args);
  if (current.provider && provider && provider !== current.provider && !isWithin(provider, current.parent))
    refuse(`${escapes}: its provider is not the region's. Pass scope.provider, or none.`);
  if (type.startsWith("kubernetes:") && !provider && !(opts.parent ?? current.parent).getProvider(type))
    refuse(`${escapes}: it would go to the default cluster. Give the region a kubeconfig, or the resource a provider.`);
}

/** A callback that is called from outside the body has no current region. All that shows is its lack of a provider. */
function refuseDefaultCluster(args: pulumi.ResourceTransformationArgs): undefined {
  const { type, name, opts } = args;
  if (currentRegion() || opts.urn || !type.startsWith("kubernetes:")) return;
  if (kubernetesProviderOf(args) ?? opts.parent?.getProvider(type)) return;
  refuse(
    `${type} "${name}" is in no region and has no provider, so it would go to the default cluster. ` +
      "If it belongs to a region, pass { parent: scope.parent }. If not, give it a provider or make it before the call.",
  );
}

function kubernetesProviderOf({ opts }: pulumi.ResourceTransformationArgs): pulumi.ProviderResource | undefined {
  const { provider, providers = [] } = opts as pulumi.ComponentResourceOptions;
  return [provider, ...Object.values(providers)].find((given) => given && packageOf(given) === "kubernetes");
}
