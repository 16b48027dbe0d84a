import * as pulumi from "@pulumi/pulumi";

type Alias = pulumi.URN | pulumi.Alias;

const AT_THE_TOP: pulumi.Alias = { parent: pulumi.rootStackResource };

/**
 * Options for the home region's component, by which each of its children claims the URN it had at the top of the
 * stack. The engine passes that on to their descendants.
 */
export function claimFormerUrns(
  scopeType: string,
  isScope: (resource: pulumi.Resource) => boolean,
): pulumi.ComponentResourceOptions {
  const claims = new Map<string, pulumi.Input<Alias>[]>();

  const claim: pulumi.ResourceTransformation = ({ type, name, props, opts }) => {
    if (type === scopeType || opts.urn || (opts.parent && !isScope(opts.parent))) return undefined;
    const own = opts.aliases ?? [];
    // The engine does not combine a resource's aliases with one another.
    const former = [AT_THE_TOP, ...own.map(movedToTheTop)];
    claims.set(`${type}::${name}`, former);
    return { props, opts: { ...opts, aliases: [...own, ...former] } };
  };

  // A remote component is registered again by its provider, and one built before Pulumi 3.217 drops the aliases.
  // The run would then create the objects under new URNs and delete the live ones.
  const claimAgain: pulumi.ResourceTransform = async ({ custom, type, name, props, opts }) => {
    const former = claims.get(`${type}::${name}`);
    if (custom || !former || !opts.parent || opts.aliases?.some(isAtTheTop)) return undefined;
    const parentUrn = await new Promise<string>((resolve) => opts.parent?.urn.apply(resolve));
    if (parentUrn.split("::")[2] !== scopeType) return undefined;
    return { props, opts: { ...opts, aliases: [...(opts.aliases ?? []), ...former] } };
  };

  return { transformations: [claim], transforms: [claimAgain] };
}

function movedToTheTop(alias: pulumi.Input<Alias>): pulumi.Output<Alias> {
  return pulumi
    .output(alias)
    .apply((known): Alias => (typeof known === "string" ? known : { ...AT_THE_TOP, ...known }));
}

function isAtTheTop(alias: pulumi.Input<Alias>): boolean {
  const { parent, name, type, stack, project } = alias as pulumi.Alias;
  return typeof alias !== "string" && !(parent ?? (name || type || stack || project));
}
