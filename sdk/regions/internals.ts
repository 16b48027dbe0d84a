// Every use of the Pulumi SDKs' private parts is in this file.
import { createRequire } from "node:module";
import path from "node:path";
import type * as pulumi from "@pulumi/pulumi";

interface StateModule {
  getStackResource: () => pulumi.Resource | undefined;
}

interface ResourceInternals {
  __pulumiType: string;
  __parentResource?: pulumi.Resource;
  __childResources?: Set<pulumi.Resource>;
  __transformations?: pulumi.ResourceTransformation[];
  getPackage: () => string;
  parseChart?: (config: unknown, releaseName: string, opts: unknown) => unknown;
}

const STATE_MODULE = path.join(path.sep, "@pulumi", "pulumi", "runtime", "state.js");
const redirected = new WeakSet<StateModule>();

const internalsOf = (resource: pulumi.Resource): ResourceInternals => resource as unknown as ResourceInternals;

/** Finds modules as the program does, since Pulumi runs it in its own folder. */
export function programRequire(): NodeJS.Require {
  return createRequire(path.join(process.cwd(), "index.js"));
}

/** A resource with no `parent` asks for the stack. This answers first, in each copy of the SDK that is loaded. */
export function redirectDefaultParent(currentParent: () => pulumi.Resource | undefined): void {
  for (const [file, loaded] of Object.entries(programRequire().cache)) {
    if (!loaded || !file.endsWith(STATE_MODULE)) continue;
    const state = loaded.exports as StateModule;
    if (redirected.has(state)) continue;
    redirected.add(state);
    const stack = state.getStackResource;
    Reflect.set(state, "getStackResource", () => currentParent() ?? stack());
  }
}

export function isWithin(resource: pulumi.Resource | undefined, ancestor: pulumi.Resource): boolean {
  return !!resource && (resource === ancestor || isWithin(internalsOf(resource).__parentResource, ancestor));
}

/** The types from below the ancestor of that type down to the resource's own. */
export function typesBetween(ancestorType: string, resource: pulumi.Resource | undefined): string[] {
  if (!resource) return [];
  const { __pulumiType: type, __parentResource: parent } = internalsOf(resource);
  return type === ancestorType ? [] : [...typesBetween(ancestorType, parent), type];
}

/** Parts a `helm.v3.Chart`'s release name from its logical name, while it is constructed. False if it cannot. */
export function setReleaseName(chart: pulumi.Resource, releaseName: string): boolean {
  const internals = internalsOf(chart);
  const parse = internals.parseChart?.bind(chart);
  if (parse) internals.parseChart = (config, _name, opts) => parse(config, releaseName, opts);
  return !!parse;
}

/** Unlike a stack transformation, this also reaches the later children of resources that exist already. */
export function transformAllBelow(resource: pulumi.Resource, transformation: pulumi.ResourceTransformation): void {
  const internals = internalsOf(resource);
  internals.__transformations = [...(internals.__transformations ?? []), transformation];
  for (const child of internals.__childResources ?? []) transformAllBelow(child, transformation);
}

export function packageOf(provider: pulumi.ProviderResource): string {
  return internalsOf(provider).getPackage();
}
