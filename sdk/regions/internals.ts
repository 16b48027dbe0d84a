// Every use of the Pulumi SDKs' private parts is in this file.
import { createRequire } from "node:module";
import path from "node:path";
import * as pulumi from "@pulumi/pulumi";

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

type Invoke = (token: string, args: unknown, opts?: pulumi.InvokeOptions, ...rest: unknown[]) => unknown;

/** Generated functions, such as `aws.getRegion`, call these. */
const INVOKES = ["invoke", "invokeOutput", "invokeSingle", "invokeSingleOutput"];
const redirected = new WeakSet<NodeJS.Module>();

const internalsOf = (resource: pulumi.Resource): ResourceInternals => resource as unknown as ResourceInternals;

/** Finds modules as the program does, since Pulumi runs it in its own folder. */
export function programRequire(): NodeJS.Require {
  return createRequire(path.join(process.cwd(), "index.js"));
}

/** In each copy of the SDK that is loaded, answers first when a resource or a function call has no `parent`. */
export function redirectDefaultParent(currentParent: () => pulumi.Resource | undefined): void {
  for (const state of modulesToRedirect<StateModule>("state.js")) {
    const stack = state.getStackResource;
    Reflect.set(state, "getStackResource", () => currentParent() ?? stack());
  }
  for (const runtime of modulesToRedirect<Record<string, Invoke | undefined>>("index.js")) {
    for (const name of INVOKES) {
      const invoke = runtime[name];
      if (!invoke) continue;
      const inRegion: Invoke = (token, args, opts, ...rest) =>
        invoke(token, args, { ...opts, parent: opts?.parent ?? currentParent() }, ...rest);
      Reflect.set(runtime, name, inRegion);
    }
  }
}

/** Gives each module once. */
function* modulesToRedirect<Exports extends object>(name: string): Generator<Exports> {
  const ending = path.join(path.sep, "@pulumi", "pulumi", "runtime", name);
  for (const [file, loaded] of Object.entries(programRequire().cache)) {
    if (!loaded || !file.endsWith(ending) || redirected.has(loaded)) continue;
    redirected.add(loaded);
    yield loaded.exports as Exports;
  }
}

/** For a resource that is being transformed: its parent is not recorded yet, but what it has inherited from it is. */
export function isBeingMadeWithin(resource: pulumi.Resource, ancestor: pulumi.Resource): boolean {
  const inherited = internalsOf(resource).__transformations ?? [];
  return (internalsOf(ancestor).__transformations ?? []).every((transformation) => inherited.includes(transformation));
}

export function isWithin(resource: pulumi.Resource | undefined, ancestor: pulumi.Resource): boolean {
  return !!resource && (resource === ancestor || isWithin(internalsOf(resource).__parentResource, ancestor));
}

export function parentOf(resource: pulumi.Resource): pulumi.Resource | undefined {
  return internalsOf(resource).__parentResource;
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

export function isConfigSecret(key: string): boolean {
  return (pulumi.runtime as unknown as { isConfigSecret: (key: string) => boolean }).isConfigSecret(key);
}
