import { adoptionOf, type Adoption } from "../../lib/model/adoption.ts";
import { backendLocation, type Intent } from "../../lib/model/intent.ts";
import { digestOf, mergePatch, own, valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import { MAX_TEMPLATE_MIB } from "../../lib/model/limits.ts";
import type { Customer, Match } from "../../lib/model/manifests.ts";
import { isLargerThan } from "../../lib/model/measure.ts";
import { defaultPulumiStack, PULUMI_STACK } from "../../lib/model/names.ts";
import { fillNaming, type Naming } from "../../lib/model/naming.ts";
import { fillPlaceholders } from "../../lib/model/placeholders.ts";
import { formatPath, type Path, type Problem } from "../../lib/model/problem.ts";
import { rememberRecent } from "../../lib/model/remember.ts";
import { checkPresent, type Checked } from "../../lib/model/schema.ts";
import { fillFleetSecrets, fleetSecretsOf } from "../../lib/model/secret-fields.ts";
import { matchesRegion, selects } from "../../lib/model/selector.ts";
import {
  folderOf,
  namesSource,
  pinSource,
  runSpecOf,
  sourceKey,
  sourceOf,
  type Source,
} from "../../lib/model/source.ts";
import { filledTemplate, SOURCE_FIELDS, type FilledTemplate, type RunSpec } from "../../lib/model/template.ts";
import { withOutputs, type Upstream } from "./dependencies.ts";
import { firstSite, lastingPart, only, type FirstNames } from "./first-names.ts";
import { clusterOfSet } from "./ids.ts";
import type { Cluster, Dependency, Revision, SetRecord, StoredSpec } from "./inputs.ts";
import type { Cause, Stack } from "./stack.ts";

/** An intent travels in one message, and one that the agent refused would cut off its whole cluster. */
const TOO_LARGE = `the template comes to more than ${MAX_TEMPLATE_MIB} MiB. Put large values in the program's source, or in a ConfigMap.`;

/** Whom and where a stack is for. */
export interface Site {
  id: string;
  set: string;
  firstNames?: FirstNames;
  customer?: Customer;
  region: string;
  cluster: Pick<Cluster, "name" | "labels">;
  /** What `adoptionFor` gave. It counts where the customer has no entry under the set's present name. */
  adoption?: Adoption;
}

type Planned = Pick<SetRecord, "spec" | "archives" | "namespace">;

/** How much of a template is filled and checked: all of it, or only what says where the state is. */
type Scope = "whole" | "state";

interface Rendered {
  template: FilledTemplate;
  source: Source;
  pulumiStack: string;
  naming?: Naming;
  adopts?: Intent["adopts"];
}

/** What an intent is made from, besides its revision and its site. */
export interface RenderInputs {
  /** A fleet secret's sealed value. */
  secret: (name: string) => string | undefined;
  upstream(dependency: Dependency, site: Site): Upstream;
}

export type Rendering = {
  /** The fleet secrets that it refers to, whether they exist or not. */
  secrets: string[];
} & (
  | { refusal: Cause; digest?: undefined }
  /** `needs` are the ids of the stacks that it depends on. While `unmet`, it may not be run. */
  | { intent: Intent; digest: string; needs: string[]; unfilled?: RunSpec; unmet?: Cause; refusal?: undefined }
);

export function renderIntent(revision: Revision, site: Site, inputs: RenderInputs): Rendering {
  const { value, problems } = renderTemplate(revision.spec, site);
  if (problems) {
    const causes = problems.map(({ path, message }) => `${formatPath(path)}: ${message}`).join(" ");
    return { secrets: [], refusal: { reason: "TemplateInvalid", message: `Revision ${revision.number}, ${causes}` } };
  }
  const { template, source, ...identity } = value;
  const unfilled = runSpecOf(template, source);
  const secrets = fleetSecretsOf(unfilled);
  const [missing] = secrets.filter((name) => inputs.secret(name) === undefined);
  if (missing !== undefined) {
    const message = `There is no fleet secret ${missing}. Give it with "stackfleet secret set ${missing} --from-file FILE".`;
    return { secrets, refusal: { reason: "SecretMissing", message } };
  }

  let spec = fillFleetSecrets(unfilled, (name) => inputs.secret(name) ?? "");
  const upstreams = (revision.spec.dependsOn ?? []).map((dependency) => ({
    dependency,
    ...inputs.upstream(dependency, site),
  }));
  for (const upstream of upstreams) {
    const result = withOutputs(spec, upstream.dependency, upstream);
    if ("reason" in result) return { secrets, refusal: result };
    spec = result;
  }
  if (isLargerThan(spec, MAX_TEMPLATE_MIB))
    return { secrets, refusal: { reason: "TemplateInvalid", message: `With its secrets and outputs, ${TOO_LARGE}` } };
  const intent: Intent = {
    set: site.set,
    customer: site.customer?.name,
    region: site.region,
    cluster: site.cluster.name,
    namespace: revision.namespace,
    ...identity,
    source: pinSource(source, revision.pins[sourceKey(source)] ?? ""),
    spec,
    ...revision.spec.guard,
  };
  const causes = upstreams.flatMap((upstream) => upstream.unmet ?? []);
  const unmet = causes.find(({ holdsOnlyRollouts }) => !holdsOnlyRollouts) ?? causes[0];
  const needs = upstreams.map(({ id }) => id);
  const naming = secrets.length > 0 ? fieldsNamingSecrets(unfilled) : undefined;
  return { secrets, intent, digest: digestOf(intent), needs, unfilled: naming, unmet };
}

function fieldsNamingSecrets(spec: RunSpec): RunSpec {
  return Object.fromEntries(
    Object.entries(spec).filter(([field, value]) => fleetSecretsOf({ [field]: value }).length > 0),
  );
}

/**
 * What can be said of a stack before it runs. Only its agent reads Pulumi.yaml, so the program's place stands in for
 * the project in `stateKey`. The binding is the exact check.
 */
export function renderPlanned(
  set: Planned,
  site: Site,
  scope: Scope = "whole",
): Checked<NonNullable<Stack["planned"]>> {
  const { value, problems } = renderTemplate(set.spec, site, scope);
  if (problems) return { problems };
  const { template, source, pulumiStack } = value;
  const program =
    source.kind === "git"
      ? source.url
      : source.kind === "folder"
        ? own(set.archives, source.dir)
        : [set.namespace, sourceKey(source)];
  const folder = (folderOf(template, source) ?? "").split("/").filter((part) => part !== "" && part !== ".");
  // One Stack manifest with no backend is rightly applied to several clusters, and a variable may name any backend.
  const isKnown =
    template.backend !== undefined || !(clusterOfSet(site.set) ?? template.envRefs?.PULUMI_BACKEND_URL ?? value.adopts);
  const backend = isKnown ? backendLocation(template.backend ?? "") : site.id;
  const stateKey = digestOf([backend, program, folder, pulumiStack]).slice(0, 16);
  return { value: { pulumiStack, stateKey } };
}

/** Read by itself, so that a fault elsewhere in the template never leaves an earlier answer standing. */
export function destroyOnFinalizeOf(spec: StoredSpec, site: Site): boolean | undefined {
  const { destroyOnFinalize = null } = layered(spec.template, ...overridesFor(spec, site)).whole;
  const { value, problems } = fillPlaceholders(destroyOnFinalize, site);
  return problems.length === 0 && typeof value === "boolean" ? value : undefined;
}

/** Where in the set's manifest the value at `path` of a stack's template was written. */
export function originOf(spec: StoredSpec, site: Site, path: Path): Path {
  const holdsPath = (layer: JsonObject): boolean => valueAt(layer, path) !== undefined;
  const index = (spec.overrides ?? []).findLastIndex(
    ({ match, template }) => matches(match, site) && holdsPath(template),
  );
  return index < 0 ? ["spec", "template", ...path] : ["spec", "overrides", index, "template", ...path];
}

const WITHOUT_SOURCE = Object.fromEntries(SOURCE_FIELDS.map((field) => [field, null]));

/** What the stacks with the same overrides have in common. */
const layered = rememberRecent((template: JsonObject, ...overrides: JsonObject[]) => {
  const whole = [...overrides, WITHOUT_SOURCE].reduce(mergePatch, template);
  const lasting = lastingPart(whole);
  // All of `envRefs`, since a placeholder may stand for the variable that names the backend.
  const state = { ...lasting, ...only(whole, ["repoDir", "envRefs"]) };
  return { source: sourceOf(template, overrides.findLast(namesSource)), whole, state, lasting };
});

function renderTemplate(spec: StoredSpec, site: Site, scope: Scope = "whole"): Checked<Rendered> {
  const layers = layered(spec.template, ...overridesFor(spec, site));
  const { source } = layers;
  if (typeof source === "string") throw new Error(`Set ${site.set} was stored with a bad source: ${source}`);

  const filled = fillTemplate(layers[scope], layers.lasting, site);
  const { value: template, problems } =
    filled.problems.length > 0 ? { problems: filled.problems } : checkPresent(filledTemplate, filled.value);
  if (problems)
    return { problems: problems.map(({ path, message }) => ({ path: originOf(spec, site, path), message })) };

  if (isLargerThan(template, MAX_TEMPLATE_MIB))
    return { problems: [{ path: originOf(spec, site, ["config"]), message: TOO_LARGE }] };
  const adoption = adoptionOf(site.customer, site.set, site.region) ?? site.adoption;
  if (adoption?.backend !== undefined) template.backend = adoption.backend;
  const wanted = adoption?.namespace === undefined ? spec.naming : { ...spec.naming, namespace: adoption.namespace };
  const naming = wanted && scope === "whole" ? renderNaming(wanted, site) : undefined;
  if (naming?.problems) return { problems: naming.problems };

  const pulumiStack = adoption?.stack ?? template.stack ?? defaultPulumiStack(firstSite(site, "state").id);
  const adopts: Intent["adopts"] = spec.per === "customer" ? "whole" : true;
  const more = { ...(naming && { naming: naming.value }), ...(adoption && { adopts }) };
  if (PULUMI_STACK.test(pulumiStack)) return { value: { template, source, pulumiStack, ...more } };
  const message = `"${pulumiStack}" is not a Pulumi stack's name. Use at most 100 letters, digits, '-', '_' and '.'.`;
  return { problems: [{ path: originOf(spec, site, ["stack"]), message }] };
}

function fillTemplate(template: JsonObject, lasting: JsonObject, site: Site): { value: Json; problems: Problem[] } {
  const filled = fillPlaceholders(template, site);
  if (filled.problems.length > 0 || Object.keys(lasting).length === 0) return filled;
  const { value, problems } = fillPlaceholders(lasting, firstSite(site, "state"));
  return { value: mergePatch(filled.value, value as JsonObject), problems };
}

function renderNaming({ namespace, pattern }: Naming, site: Site): Checked<Naming> {
  const parts = [fillNaming({ namespace }, firstSite(site, "namespace")), fillNaming({ pattern }, site)] as const;
  const problems = parts.flatMap((part) => part.problems ?? []);
  return problems.length > 0 ? { problems } : { value: { ...parts[0].value, ...parts[1].value } };
}

function overridesFor(spec: StoredSpec, site: Site): JsonObject[] {
  return (spec.overrides ?? []).filter(({ match }) => matches(match, site)).map(({ template }) => template);
}

export function matches({ customers, clusters, regions }: Match, site: Site): boolean {
  return (
    matchesRegion(regions, site.region) &&
    selects(clusters, site.cluster) &&
    (site.customer === undefined || selects(customers, site.customer))
  );
}
