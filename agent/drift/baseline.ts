// What a stack's state expects of the cluster, as salted digests.
import { randomBytes } from "node:crypto";
import { isRefusal } from "../../lib/kube/change-feed.ts";
import { pathText, type Field } from "../../lib/model/fields.ts";
import { valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectChangeOutputs, ObjectRef } from "../../lib/model/object-changes.ts";
import { SECRET_MASK } from "../../lib/model/report.ts";
import { isObjectChange } from "../checks/object-changes.ts";
import { describeObject, HELM_RELEASE_TYPE, objectKey } from "../checks/objects.ts";
import { HERE } from "../checks/places.ts";
import { isManaged, knownText, type StateResource } from "../run/resources.ts";
import type { LiveObjects } from "./cluster-objects.ts";
import { expectedField, type Expectation } from "./expectation.ts";
import { manifestsOfRelease } from "./helm-release.ts";
import { coversAll, parsePattern, patternsAt, type Pattern } from "./ignore-changes.ts";
import type { RevealedState } from "./revealed-state.ts";
import { asStored, setFields, type SetField } from "./set-fields.ts";

/** What the Kubernetes provider, and the Helm within it, write as. */
const PROVIDER_MANAGER = /^(pulumi-(resource-)?kubernetes(\.exe)?|helm)$/;

export interface Baseline {
  /** The run that left the state. */
  runId: string;
  salt: string;
  /** Those in the agent's own cluster. */
  objects: Expectation[];
  /** How many resources no watch covers: Kubernetes objects of other clusters, and the rest. */
  elsewhere: number;
  others: number;
  /** The releases whose objects cannot be told. */
  unreadReleases: number;
  /** By URN, for objects elsewhere: how the paths begin that the stack's own patches set. */
  patchedElsewhere: Record<string, string[]>;
  /** The URNs of the objects, here or elsewhere, that Kubernetes itself deletes. */
  temporary?: string[];
}

export interface BaselineSources {
  runId: string;
  state: RevealedState;
  cluster: Pick<LiveObjects, "read">;
  clusterUid: string;
  earlier: Baseline | undefined;
  signal: AbortSignal;
}

type Terms = Omit<Expectation, "urn" | "label" | "fields"> & { fields: SetField[] };

export async function takeBaseline(sources: BaselineSources): Promise<Baseline> {
  const { runId, state, earlier } = sources;
  const salt = earlier?.salt ?? randomBytes(16).toString("hex");
  const [objects, elsewhere]: [Expectation[], Expectation[]] = [[], []];
  let [others, unreadReleases] = [0, 0];
  for (const resource of state.resources.filter((one) => isManaged(one) && !one.delete)) {
    const digested = ({ fields, ...terms }: Terms): Expectation => {
      const hide = (text: string): string => (state.isSecret(text) ? SECRET_MASK : text);
      const { namespace, name } = terms.ref;
      const label = describeObject({ ...terms.ref, namespace: namespace && hide(namespace), name: hide(name) });
      return { urn: resource.urn, label, ...terms, fields: fields.map((field) => expectedField(field, salt)) };
    };
    const terms = isObjectChange(resource) ? termsOfChange(resource) : termsOfObject(resource, state);
    if (terms) ((await isHere(resource, terms.ref, sources)) ? objects : elsewhere).push(digested(terms));
    else others++;
    if (resource.type !== HELM_RELEASE_TYPE) continue;
    const parts = await partsOfRelease(resource, sources, digested).catch(unlessRefused);
    if (parts) objects.push(...parts);
    else unreadReleases++;
  }
  const patchedElsewhere = patchedAmong(elsewhere);
  const temporary = [...objects, ...elsewhere].flatMap((one) => (one.mayVanish && !one.helmRevision ? one.urn : []));
  return { runId, salt, objects, elsewhere: elsewhere.length, others, unreadReleases, patchedElsewhere, temporary };
}

function termsOfObject(resource: StateResource, { isSecret }: RevealedState): Terms | undefined {
  const [manifest, stored] = [resource.inputs ?? {}, resource.outputs ?? {}] as [JsonObject, JsonObject];
  const ref = resource.type.startsWith("kubernetes:") ? refOf(stored) : undefined;
  if (!ref) return undefined;
  const isOwnManager = (manager: string): boolean =>
    manager === stored.__fieldManager || PROVIDER_MANAGER.test(manager);
  // The provider's own notes start with two underscores.
  const given = Object.fromEntries(Object.entries(manifest).filter(([key]) => !key.startsWith("__")));
  const ignored = (resource.ignoreChanges ?? []).map(parsePattern);
  const typed = { ...given, apiVersion: ref.apiVersion, kind: ref.kind };
  return {
    ref,
    ...(resource.type.endsWith(`:${ref.kind}Patch`) && { isPatch: true }),
    ...(mayVanish(stored) && { mayVanish: true }),
    fields: setFields({ manifest: typed, stored, ignored, isOwnManager, isSecret }),
  };
}

function termsOfChange({ outputs, ignoreChanges = [] }: StateResource): Terms | undefined {
  const { target, fields, created } = (outputs ?? {}) as Partial<ObjectChangeOutputs>;
  if (!target || !fields) return undefined;
  const inputs = ignoreChanges.map(parsePattern);
  const ignored = asStored(target, [...patternsAt(inputs, "patch"), ...patternsAt(inputs, "manifest")]);
  const isTemporary = fields.some(({ path }) => pathText(path) === "spec.ttlSecondsAfterFinished");
  return {
    ref: target,
    ...(created ? isTemporary && { mayVanish: true } : { isPatch: true }),
    fields: fields.flatMap((field) => unlessIgnored(field, ignored)),
  };
}

/** These fields know their items by key only, so an index stands for every item. */
function unlessIgnored(field: Field, ignored: Pattern[]): SetField[] {
  const except = field.path.reduce((patterns, step) => {
    if (typeof step === "string") return patternsAt(patterns, step);
    return patterns.map((pattern) => pattern.slice(1));
  }, ignored);
  return coversAll(except) ? [] : [{ ...field, ...(except.length > 0 && { except }) }];
}

async function partsOfRelease(
  resource: StateResource,
  { state, cluster, earlier, signal }: BaselineSources,
  digested: (terms: Terms) => Expectation,
): Promise<Expectation[] | undefined> {
  const { name, namespace, revision } = (resource.outputs?.status ?? {}) as Record<string, unknown>;
  if (typeof name !== "string" || typeof namespace !== "string" || typeof revision !== "number") return undefined;
  // The live objects are only as good as Helm's write right after it.
  const known = earlier?.objects.filter(({ urn, helmRevision }) => urn === resource.urn && helmRevision === revision);
  if (known?.length) return known;
  if (state.placeOf(resource) !== HERE) return undefined;
  const manifests = await manifestsOfRelease({ name, namespace, revision }, cluster, signal);
  if (!manifests) return undefined;
  const parts: Expectation[] = [];
  for (const manifest of manifests) {
    const given = refOf(manifest);
    if (!given) continue;
    const sought = { ...given, namespace: given.namespace ?? namespace };
    const stored = await cluster.read(sought, signal);
    const isOwnManager = (manager: string): boolean => PROVIDER_MANAGER.test(manager);
    const fields = setFields({ manifest, stored, ignored: [], isOwnManager, isSecret: state.isSecret });
    const ref = (stored && refOf(stored)) ?? sought;
    parts.push(digested({ ref, helmRevision: revision, ...(mayVanish(manifest) && { mayVanish: true }), fields }));
  }
  return parts;
}

/** Where a provider's kubeconfig does not tell, the object's uid does. */
async function isHere(resource: StateResource, ref: ObjectRef, sources: BaselineSources): Promise<boolean> {
  const { state, cluster, clusterUid, signal } = sources;
  const place = state.placeOf(resource);
  if (place === HERE || resource.outputs?.clusterUid === clusterUid) return true;
  if (place !== undefined) return false;
  const uid = resource.outputs?.uid ?? resource.outputs?.metadata?.uid;
  const live = await cluster.read(ref, signal).catch(unlessRefused);
  return uid !== undefined && valueAt(live, ["metadata", "uid"]) === uid;
}

/** Any other failure may pass, so the baseline is taken again. */
function unlessRefused(error: unknown): undefined {
  if (!isRefusal(error)) throw error;
}

/** A preview knows list items by index, so a path counts up to its first list. */
function patchedAmong(expectations: Expectation[]): Baseline["patchedElsewhere"] {
  const patches = expectations.filter(({ isPatch }) => isPatch);
  const entries = expectations.flatMap(({ urn, ref, isPatch }): [string, string[]][] => {
    const fields = patches.flatMap((patch) => (objectKey(patch.ref) === objectKey(ref) ? patch.fields : []));
    const starts = fields.map(({ path }) => {
      const list = path.findIndex((step) => typeof step !== "string");
      return pathText(list < 0 ? path : path.slice(0, list));
    });
    return isPatch || starts.length === 0 ? [] : [[urn, starts]];
  });
  return Object.fromEntries(entries);
}

function refOf(object: JsonObject): ObjectRef | undefined {
  const text = (...path: string[]): string | undefined => knownText(valueAt(object, path));
  const [apiVersion, kind, name] = [text("apiVersion"), text("kind"), text("metadata", "name")];
  return apiVersion && kind && name ? { apiVersion, kind, namespace: text("metadata", "namespace"), name } : undefined;
}

function mayVanish(object: Json): boolean {
  return typeof valueAt(object, ["spec", "ttlSecondsAfterFinished"]) === "number";
}
