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
  const claim: pulumi.ResourceTransformation = ({ type, props, opts }) => {
    if (type === scopeType || opts.urn || (opts.parent && !isScope(opts.parent))) return undefined;
    const own = opts.aliases ?? [];
    // The engine does not combine a resource's aliases with one another.
    return { props, opts: { ...opts, aliases: [...own, AT_THE_TOP, ...own.map(movedToTheTop)] } };
  };
  return { transformations: [claim] };
}

function movedToTheTop(alias: pulumi.Input<Alias>): pulumi.Output<Alias> {
  return pulumi
    .output(alias)
    .apply((known): Alias => (typeof known === "string" ? known : { ...AT_THE_TOP, ...known }));
}
