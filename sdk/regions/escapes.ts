// A resource that leaves its region goes to the wrong cluster, where it may overwrite or later delete a live object.
import * as pulumi from "@pulumi/pulumi";
import { currentRegion, type CurrentRegion } from "./current.ts";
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
  if (provider) refuseForeignProvider(escapes, provider, current);
  else if (type.startsWith("kubernetes:") && !(opts.parent ?? current.parent).getProvider(type))
    refuseNoProvider(`${type} "${name}"`);
}

/** The same checks for a patch or an apply. `provider` is ours or a Kubernetes one, given or inherited. */
export function checkClusterChoice(what: string, provider: pulumi.ProviderResource | undefined): void {
  const [current, stack] = [currentRegion(), pulumi.runtime.getStackResource()];
  if (current && provider) refuseForeignProvider(`${what} escapes region "${current.region}"`, provider, current);
  if (!provider && (current || (stack && stacksWithClusters.has(stack)))) refuseNoProvider(what);
}

function refuseForeignProvider(escapes: string, provider: pulumi.ProviderResource, current: CurrentRegion): void {
  const isRegions = provider === current.parent.getProvider(`${packageOf(provider)}:index:Any`);
  if (current.provider && !isRegions && !isWithin(provider, current.parent))
    refuse(`${escapes}: its provider is not the region's. Pass scope.provider, or none.`);
}

/** A callback that is called from outside the body has no current region. All that shows is its lack of a provider. */
function refuseDefaultCluster(args: pulumi.ResourceTransformationArgs): undefined {
  const { type, name, opts } = args;
  if (currentRegion() || opts.urn || !type.startsWith("kubernetes:")) return;
  if (!(kubernetesProviderOf(args) ?? opts.parent?.getProvider(type))) refuseNoProvider(`${type} "${name}"`);
}

function refuseNoProvider(what: string): never {
  const current = currentRegion();
  return refuse(
    current
      ? `${what} escapes region "${current.region}": it would go to the default cluster. ` +
          "Give the region a kubeconfig, or the resource a provider."
      : `${what} is in no region and has no provider, so it would go to the default cluster. ` +
          "If it belongs to a region, pass { parent: scope.parent }. If not, give it a provider or make it before the call.",
  );
}

function kubernetesProviderOf({ opts }: pulumi.ResourceTransformationArgs): pulumi.ProviderResource | undefined {
  const { provider, providers = [] } = opts as pulumi.ComponentResourceOptions;
  return [provider, ...Object.values(providers)].find((given) => given && packageOf(given) === "kubernetes");
}
