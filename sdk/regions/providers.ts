import * as pulumi from "@pulumi/pulumi";
import { namesCluster, refuse, type Region } from "./declaration.ts";
import { packageOf, programRequire } from "./internals.ts";

interface KubernetesSdk {
  Provider: new (name: string, args: pulumi.Inputs, opts: pulumi.ResourceOptions) => pulumi.ProviderResource;
}

/** The settings of the default provider that say which cluster it reaches. */
const CHOOSE_A_CLUSTER = ["kubeconfig", "context", "cluster", "clusterIdentifier"];

/** The region's own providers, and the one for its kubeconfig or context. */
export function providersOf(callName: string, id: string, region: Region): pulumi.ProviderResource[] {
  const { providers = [], aliases = [] } = region;
  if (!namesCluster(region)) return providers;
  // With an empty one, the provider would use the ambient cluster.
  const [kubeconfig, context] = (["kubeconfig", "context"] as const).map((field) =>
    region[field]
      ? pulumi.output(region[field]).apply((known) => known || refuse(`the ${field} of region "${id}" is empty.`))
      : undefined,
  );
  const nameIn = (regionId: string): string => `${callName}/${regionId}`;
  const opts = { aliases: aliases.map((former) => ({ name: nameIn(former) })) };
  const { Provider } = loadKubernetesSdk();
  return [...providers, new Provider(nameIn(id), { ...defaultProviderSettings(), kubeconfig, context }, opts)];
}

/** An explicit provider reads no config. Without `kubernetes:namespace`, say, every object would move, and be replaced. */
function defaultProviderSettings(): pulumi.Inputs {
  const settings = Object.entries(pulumi.runtime.allConfig()).flatMap(([key, text]): [string, unknown][] => {
    const [, name] = /^kubernetes:(.*)$/.exec(key) ?? [];
    if (name === undefined || CHOOSE_A_CLUSTER.includes(name)) return [];
    const isJson = name !== "namespace" && /^(true$|false$|\{)/.test(text);
    return [[name, isJson ? JSON.parse(text) : text]];
  });
  return Object.fromEntries(settings);
}

/** The program's own copy, so that the provider has the version of the resources. */
function loadKubernetesSdk(): KubernetesSdk {
  const require = programRequire();
  try {
    require.resolve("@pulumi/kubernetes");
  } catch {
    refuse("a region has a kubeconfig or context, but @pulumi/kubernetes is not installed. Add it to package.json.");
  }
  return require("@pulumi/kubernetes") as KubernetesSdk;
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
    if (source || context) this.#add(id, [source, context, undefined, undefined]);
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
