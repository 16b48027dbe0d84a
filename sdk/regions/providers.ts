import * as pulumi from "@pulumi/pulumi";
import { refuse, type Region } from "./declaration.ts";
import { packageOf, programRequire } from "./internals.ts";

interface KubernetesSdk {
  Provider: new (name: string, args: pulumi.Inputs, opts: pulumi.ResourceOptions) => pulumi.ProviderResource;
}

/** The region's own providers, and the one for its kubeconfig. */
export function providersOf(callName: string, id: string, region: Region): pulumi.ProviderResource[] {
  const { context, providers = [], aliases = [] } = region;
  if (!region.kubeconfig) return providers;
  // With an empty one, the provider would use the ambient cluster.
  const kubeconfig = pulumi
    .output(region.kubeconfig)
    .apply((known) => known || refuse(`the kubeconfig of region "${id}" turned out empty.`));
  const nameIn = (regionId: string): string => `${callName}/${regionId}`;
  const opts = { aliases: aliases.map((former) => ({ name: nameIn(former) })) };
  // The program's own copy, so that the provider has the version of the resources.
  const { Provider } = programRequire()("@pulumi/kubernetes") as KubernetesSdk;
  return [...providers, new Provider(nameIn(id), { kubeconfig, context }, opts)];
}

export function kubernetesAmong(providers: pulumi.ProviderResource[] = []): pulumi.ProviderResource | undefined {
  return providers.find((provider) => packageOf(provider) === "kubernetes");
}

/** Two regions in one cluster would own the same objects, and removing either would delete them. */
export class ClusterClaims {
  readonly #claims: { region: string; way: unknown[] }[] = [];

  /** What a region declares. Only the very same values are recognised, not two kubeconfigs of one cluster. */
  addDeclared(id: string, { kubeconfig, context, providers }: Region): void {
    const source = kubeconfig || kubernetesAmong(providers);
    if (source) this.#add(id, [source, context, undefined, undefined]);
  }

  /** Code that makes its own provider would, unchanged, reach the same cluster from every region. */
  watchBody(id: string): pulumi.ResourceTransformation {
    return ({ type, props, opts }) => {
      if (type !== "pulumi:providers:kubernetes" || opts.urn || props.renderYamlToDirectory) return undefined;
      this.#add(id, [props.kubeconfig, props.context, props.cluster, props.namespace]);
      return undefined;
    };
  }

  #add(region: string, way: unknown[]): void {
    const other = this.#claims.find(
      (claim) => claim.region !== region && claim.way.every((part, i) => part === way[i]),
    );
    if (other)
      refuse(
        `regions "${other.region}" and "${region}" have the same kubeconfig or Kubernetes provider, so both would ` +
          "own the same objects. Give each its own, and in the body use scope.provider instead of making one.",
      );
    this.#claims.push({ region, way });
  }
}
