// Pulumi ignores a provider of another package, so a patch would go to the ambient cluster while the Kubernetes
// resources beside it go to theirs. Here it is given a provider for the cluster that they reach.
import * as pulumi from "@pulumi/pulumi";
import { outsideRegions } from "../regions/current.ts";
import { checkClusterChoice } from "../regions/escapes.ts";
import { isConfigSecret, packageOf, parentOf } from "../regions/internals.ts";
import { PACKAGE, Provider } from "./provider.ts";

const KUBERNETES = "kubernetes";
const SHARED_SETTINGS = ["kubeconfig", "context", "namespace"];
/** They change where a Kubernetes provider writes, and ours has nothing like them. */
const FOREIGN_SETTINGS = ["cluster", "renderYamlToDirectory"];

const declarations = new WeakMap<pulumi.Resource, { name: string; props: pulumi.Inputs }>();
/** By their Kubernetes provider or, for the one made from config, by the stack. Each is made when first needed. */
const twins = new WeakMap<pulumi.Resource, Provider>();
const allTwins = new WeakSet<pulumi.Resource>();

// A provider's outputs will not do: in a preview, a setting that it lacks is as unknown as one that is still to come.
if (pulumi.runtime.getStackResource()) {
  pulumi.runtime.registerStackTransformation(({ resource, type, name, props, opts }) => {
    if (type === `pulumi:providers:${KUBERNETES}` && !opts.urn) declarations.set(resource, { name, props });
    return undefined;
  });
}

/** The options of the resource that is being made, with the provider that it needs. */
export function withProvider(
  type: string,
  name: string,
  opts: pulumi.CustomResourceOptions = {},
): pulumi.CustomResourceOptions {
  if (opts.urn) return opts;
  const what = `${type} "${name}"`;
  const given = givenProviders(opts);
  const chosen = providerInForce(given, opts.parent ?? pulumi.runtime.getStackResource());
  checkClusterChoice(what, chosen);
  const { providers, ...rest } = opts as pulumi.ComponentResourceOptions;
  const provider = !chosen ? twinOfConfig(what) : packageOf(chosen) === PACKAGE ? chosen : twinOf(what, chosen);
  return { ...rest, provider, transformations: [handingDown(given), ...(opts.transformations ?? [])] };
}

/**
 * Lets a resource's children inherit the providers that it was given, as they would from any other. A custom resource
 * refuses `providers`, but not from a transformation. Its children inherit that too, so it acts only once.
 */
function handingDown(providers: pulumi.ProviderResource[]): pulumi.ResourceTransformation {
  let owner: pulumi.Resource | undefined;
  return ({ resource, props, opts }) =>
    resource === (owner ??= resource) ? { props, opts: { ...opts, providers } } : undefined;
}

/** Of two for one package, the later counts. `providers` comes with the options of a component that passes its own on. */
function givenProviders({ provider, providers = [] }: pulumi.ComponentResourceOptions): pulumi.ProviderResource[] {
  return [...Object.values(providers), provider].filter((given) => given !== undefined);
}

function providerInForce(
  given: pulumi.ProviderResource[],
  parent: pulumi.Resource | undefined,
): pulumi.ProviderResource | undefined {
  const latestFirst = [...given].reverse();
  const [own, theirs] = [PACKAGE, KUBERNETES].map((name) => latestFirst.find((it) => packageOf(it) === name));
  return own ?? (theirs && theirs !== inherited(parent, KUBERNETES) ? theirs : nearestProvider(parent));
}

/** Of two that one ancestor brings, ours counts. A twin only stands for another, which is found in its place. */
function nearestProvider(resource: pulumi.Resource | undefined): pulumi.ProviderResource | undefined {
  if (!resource) return undefined;
  const above = parentOf(resource);
  const brought = [PACKAGE, KUBERNETES]
    .map((name) => inherited(resource, name))
    .find((provider) => provider && provider !== inherited(above, packageOf(provider)) && !allTwins.has(provider));
  return brought ?? nearestProvider(above);
}

function inherited(from: pulumi.Resource | undefined, packageName: string): pulumi.ProviderResource | undefined {
  return from?.getProvider(`${packageName}:index:Any`);
}

/** As a child of the same name, it has a URN of its own, and follows the Kubernetes provider's aliases. */
function twinOf(what: string, provider: pulumi.ProviderResource): Provider {
  const { name, props } =
    declarations.get(provider) ??
    refuse(what, "its Kubernetes provider was made before @stackfleet/sdk was loaded, or in another program");
  // The Kubernetes SDK fills the variable in. It may list several files, which a `kubeconfig` cannot.
  const settings = { ...props, ...(props.kubeconfig === process.env.KUBECONFIG && { kubeconfig: undefined }) };
  return twinFor(provider, what, name, settings, { parent: provider });
}

/** Undefined if the default provider will do. */
function twinOfConfig(what: string): Provider | undefined {
  const settingsOf = (packageName: string, settings: string[]): pulumi.Inputs => {
    const given = settings.flatMap((setting): [string, unknown][] => {
      const key = `${packageName}:${setting}`;
      const value = pulumi.runtime.getConfig(key);
      return value ? [[setting, isConfigSecret(key) ? pulumi.secret(value) : value]] : [];
    });
    return Object.fromEntries(given);
  };
  // `stackfleet:cluster` is no setting of a provider: the agent gives it to every program.
  const own = settingsOf(PACKAGE, SHARED_SETTINGS);
  const theirs = settingsOf(KUBERNETES, [...SHARED_SETTINGS, ...FOREIGN_SETTINGS]);
  const stack = outsideRegions(() => pulumi.runtime.getStackResource());
  if (!stack || own.kubeconfig || own.context || Object.keys(theirs).length === 0) return undefined;
  return twinFor(stack, what, "from-kubernetes-config", { ...theirs, ...own }, {});
}

function twinFor(
  source: pulumi.Resource,
  what: string,
  name: string,
  settings: pulumi.Inputs,
  opts: pulumi.ResourceOptions,
): Provider {
  const foreign = FOREIGN_SETTINGS.find((setting) => settings[setting]);
  if (foreign) refuse(what, `its Kubernetes provider has the setting "${foreign}"`);
  const args = Object.fromEntries(
    Object.entries(settings).filter(([setting, value]) => SHARED_SETTINGS.includes(setting) && value),
  );
  const twin = twins.get(source) ?? outsideRegions(() => new Provider(name, args, opts));
  twins.set(source, twin);
  allTwins.add(twin);
  return twin;
}

function refuse(what: string, cause: string): never {
  throw new Error(`${what} cannot tell which cluster to change: ${cause}. Give it a Provider of @stackfleet/sdk.`);
}
