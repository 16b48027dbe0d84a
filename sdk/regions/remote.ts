// Remote components, such as `helm.v4.Chart`, and their children are registered by the provider. Only transforms see that.
import type * as pulumi from "@pulumi/pulumi";
import { typesBetween } from "./internals.ts";

/** A resource's name, and the types from below its region's down to its own. */
export async function placeInRegion(resource: pulumi.Resource): Promise<{ types: string[]; name: string }> {
  const urn = await new Promise<string>((resolve) => resource.urn.apply(resolve));
  const [, , chain = "", ...name] = urn.split("::");
  return { types: chain.split("$").slice(1), name: name.join("::") };
}

/**
 * Options for a region's component. A provider built before Pulumi 3.217 drops a remote component's aliases, the user's
 * as well as ours. The run would then create the objects under new URNs and delete the live ones.
 */
export function keepRemoteAliases(scopeType: string): pulumi.ComponentResourceOptions {
  const given = new Map<string, NonNullable<pulumi.ResourceOptions["aliases"]>>();
  const keyOf = (parentTypes: string[], type: string, name: string): string =>
    `${[...parentTypes, type].join("$")}::${name}`;

  const note: pulumi.ResourceTransformation = ({ type, name, opts }) => {
    if (type !== scopeType && opts.aliases?.length)
      given.set(keyOf(typesBetween(scopeType, opts.parent), type, name), opts.aliases);
    return undefined;
  };

  const giveAgain: pulumi.ResourceTransform = async ({ custom, type, name, props, opts }) => {
    if (custom || !opts.parent) return undefined;
    const aliases = given.get(keyOf((await placeInRegion(opts.parent)).types, type, name)) ?? [];
    const kept = opts.aliases ?? [];
    return kept.length >= aliases.length ? undefined : { props, opts: { ...opts, aliases: [...aliases, ...kept] } };
  };

  return { transformations: [note], transforms: [giveAgain] };
}
