import * as pulumi from "@pulumi/pulumi";
import { refuse } from "./declaration.ts";
import { setReleaseName, typesBetween } from "./internals.ts";
import { placeInRegion } from "./remote.ts";

const CHART_V3 = "kubernetes:helm.sh/v3:Chart";
const LOCAL_COLLECTION = /^kubernetes:(helm\.sh\/v3:Chart|yaml:Config(File|Group)|kustomize:Directory)$/;
const REMOTE_COLLECTION = /^kubernetes:(helm\.sh\/v4:Chart|yaml\/v2:Config(File|Group)|kustomize\/v2:Directory)$/;

/**
 * Options for a region's component, by which its descendants claim the URNs that they had with `resourcePrefix`.
 * Each gets a whole URN: what children inherit from a renamed parent is not the name that the prefix gave them.
 */
export function claimPrefixedUrns(scopeType: string, prefix: string): pulumi.ComponentResourceOptions {
  const claiming = (opts: pulumi.ResourceOptions, types: string[], names: string[]): pulumi.ResourceOptions => {
    const start = `urn:pulumi:${pulumi.getStack()}::${pulumi.getProject()}::${types.join("$")}`;
    // First, since the first match wins, and an unprefixed URN may be another region's.
    return { ...opts, aliases: [...names.map((name) => `${start}::${name}`), ...(opts.aliases ?? [])] };
  };

  const claimLocal: pulumi.ResourceTransformation = ({ resource, type, name, props, opts }) => {
    if (type === scopeType || opts.urn) return undefined;
    if ((LOCAL_COLLECTION.test(type) || REMOTE_COLLECTION.test(type)) && props.resourcePrefix)
      refuse(`${type} "${name}" has a resourcePrefix in a region with a formerPrefix. Remove the resourcePrefix.`);
    // The prefix was part of the release's name, and so of the objects' names and selectors.
    if (type === CHART_V3 && !setReleaseName(resource, `${prefix}-${name}`))
      refuse(`this @pulumi/kubernetes does not let chart "${name}" keep its release name. Use a tested version.`);
    return { props, opts: claiming(opts, [...typesBetween(scopeType, opts.parent), type], [`${prefix}-${name}`]) };
  };

  // These children are named "PREFIX:ID", where the prefix is by default the name of their component.
  const claimRemote: pulumi.ResourceTransform = async ({ custom, type, name, props, opts }) => {
    if (!custom || !opts.parent) return undefined;
    const { types, name: parentName } = await placeInRegion(opts.parent);
    if (!REMOTE_COLLECTION.test(types.at(-1) ?? "") || !name.startsWith(`${parentName}:`)) return undefined;
    const names = [`${prefix}${name.slice(parentName.length)}`, `${prefix}-${name}`];
    return { props, opts: claiming(opts, [...types, type], names) };
  };

  return { transformations: [claimLocal], transforms: [claimRemote] };
}
