import * as pulumi from "@pulumi/pulumi";

export const PACKAGE = "stackfleet";

export interface ProviderArgs {
  /** The text or the path of the cluster's kubeconfig. By default the ambient one. */
  kubeconfig?: pulumi.Input<string>;
  /** The context to use in place of the current one. */
  context?: pulumi.Input<string>;
  /** Where an object is that names no namespace. By default the context's. */
  namespace?: pulumi.Input<string>;
}

/** Says which cluster an `ObjectPatch` or an `ObjectApply` reaches. */
export class Provider extends pulumi.ProviderResource {
  constructor(name: string, args: ProviderArgs = {}, opts?: pulumi.ResourceOptions) {
    // One that was meant and is missing, as from unset config, must not lead to the ambient cluster.
    const present = (kubeconfig: string | undefined): string => {
      if (kubeconfig) return kubeconfig;
      throw new Error(`The kubeconfig of provider "${name}" is empty or undefined. Give one, or leave the field out.`);
    };
    const given = args.kubeconfig ?? ("kubeconfig" in args ? present(undefined) : undefined);
    const kubeconfig = given === undefined ? undefined : pulumi.output(given).apply(present);
    super(PACKAGE, name, { ...args, kubeconfig }, opts);
  }
}
