import { backendLocation, type Intent } from "../../lib/model/intent.ts";
import { digestOf, isJsonObject, mergePatch, own, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { Customer, Match, SetSpec } from "../../lib/model/manifests.ts";
import { defaultPulumiStack, PULUMI_STACK } from "../../lib/model/names.ts";
import { fillPlaceholders } from "../../lib/model/placeholders.ts";
import { formatPath, type Path } from "../../lib/model/problem.ts";
import { check, type Checked } from "../../lib/model/schema.ts";
import { matchesRegion, selects } from "../../lib/model/selector.ts";
import { namesSource, pinSource, sourceOf, type Source } from "../../lib/model/source.ts";
import { filledTemplate, runSpec, SOURCE_FIELDS, type FilledTemplate } from "../../lib/model/template.ts";
import type { Cluster, Revision, SetRecord } from "./inputs.ts";
import type { Cause, Stack } from "./stack.ts";

/** Whom and where a stack is for. */
export interface Site {
  id: string;
  set: string;
  customer?: Customer;
  region: string;
  cluster: Pick<Cluster, "name" | "labels">;
}

interface Rendered {
  template: FilledTemplate;
  source: Source;
  pulumiStack: string;
}

export type Rendering =
  { intent: Intent; digest: string; refusal?: undefined } | { refusal: Cause; digest?: undefined };

export function renderIntent(revision: Revision, site: Site): Rendering {
  const { value, problems } = renderTemplate(revision.spec, site);
  if (problems) {
    const causes = problems.map(({ path, message }) => `${formatPath(path)}: ${message}`).join(" ");
    return { refusal: { reason: "TemplateInvalid", message: `Revision ${revision.number}, ${causes}` } };
  }
  const intent: Intent = {
    set: site.set,
    customer: site.customer?.name,
    region: site.region,
    cluster: site.cluster.name,
    pulumiStack: value.pulumiStack,
    source: pinSource(value.source, revision.pins),
    spec: runSpec.parse(value.template),
  };
  return { intent, digest: digestOf(intent) };
}

/**
 * What can be said of a stack before it runs. Only its agent reads Pulumi.yaml, so the program's place stands in for
 * the project in `stateKey`. The binding is the exact check.
 */
export function renderPlanned(
  set: Pick<SetRecord, "spec" | "archives">,
  site: Site,
): Checked<NonNullable<Stack["planned"]>> {
  const { value, problems } = renderTemplate(set.spec, site);
  if (problems) return { problems };
  const { template, source, pulumiStack } = value;
  const program = source.kind === "git" ? source.url : own(set.archives, source.dir);
  const folder = (template.repoDir ?? "").split("/").filter((part) => part !== "" && part !== ".");
  const stateKey = digestOf([backendLocation(template.backend ?? ""), program, folder, pulumiStack]).slice(0, 16);
  return { value: { pulumiStack, stateKey, destroyOnFinalize: template.destroyOnFinalize } };
}

/** Where in the set's manifest the value at `path` of a stack's template was written. */
export function originOf(spec: SetSpec, site: Site, path: Path): Path {
  const holdsPath = (layer: JsonObject): boolean => path.reduce<Json | undefined>(child, layer) !== undefined;
  const index = (spec.overrides ?? []).findLastIndex(
    ({ match, template }) => matches(match, site) && holdsPath(template),
  );
  return index < 0 ? ["spec", "template", ...path] : ["spec", "overrides", index, "template", ...path];
}

function child(value: Json | undefined, step: string | number): Json | undefined {
  if (Array.isArray(value)) return value[Number(step)];
  return isJsonObject(value) ? own(value, String(step)) : undefined;
}

function renderTemplate(spec: SetSpec, site: Site): Checked<Rendered> {
  const overrides = (spec.overrides ?? []).filter(({ match }) => matches(match, site)).map(({ template }) => template);
  const source = sourceOf(spec.template, overrides.findLast(namesSource));
  if (typeof source === "string") throw new Error(`Set ${site.set} was stored with a bad source: ${source}`);

  const withoutSource = Object.fromEntries(SOURCE_FIELDS.map((field) => [field, null]));
  const filled = fillPlaceholders([...overrides, withoutSource].reduce(mergePatch, spec.template), site);
  const { value: template, problems } =
    filled.problems.length > 0 ? { problems: filled.problems } : check(filledTemplate, filled.value);
  if (problems)
    return { problems: problems.map(({ path, message }) => ({ path: originOf(spec, site, path), message })) };

  const pulumiStack = template.stack ?? defaultPulumiStack(site.id);
  if (PULUMI_STACK.test(pulumiStack)) return { value: { template, source, pulumiStack } };
  const message = `"${pulumiStack}" is not a Pulumi stack's name. Use at most 100 letters, digits, '-', '_' and '.'.`;
  return { problems: [{ path: originOf(spec, site, ["stack"]), message }] };
}

function matches({ customers, clusters, regions }: Match, site: Site): boolean {
  return (
    matchesRegion(regions, site.region) &&
    selects(clusters, site.cluster) &&
    (site.customer === undefined || selects(customers, site.customer))
  );
}
