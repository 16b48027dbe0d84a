// The Stack objects that name a state. One counts unless something shows that its state is another.
import { listPulumiObjects, type PulumiObject } from "../../lib/kube/pulumi-objects.ts";
import { backendLocation, type Binding, type Intent } from "../../lib/model/intent.ts";
import { valueAt } from "../../lib/model/json.ts";
import { folderOf, repositoryOf } from "../../lib/model/repository.ts";
import { check } from "../../lib/model/schema.ts";
import { stackSpec } from "../../lib/model/template.ts";
import type { Session } from "../run/session.ts";
import { readVariables } from "../run/variables.ts";
import { StackFailure } from "../schedule/runner.ts";

export interface RivalStack {
  stack: PulumiObject;
  /** What the Stack does not say, and that could tell its state from this one. */
  unknown?: string;
}

/** Asks the cluster, since the Stack may be the real operator's. Throws a KubeError. */
export async function findStackNaming(binding: Binding, session: Session): Promise<RivalStack | undefined> {
  const { kube, signal } = session.references;
  for (const stack of (await listPulumiObjects(kube, "stacks", { signal })) ?? []) {
    // Secrets are read only for a Stack that nothing else tells apart.
    if (!rivalry(stack, [], binding, session.intent)) continue;
    const rival = rivalry(stack, await backendsOf(stack, session), binding, session.intent);
    if (rival) return rival;
  }
  return undefined;
}

/** `backends` are all that the Stack may use, or none if that is not known. */
export function rivalry(
  stack: PulumiObject,
  backends: string[],
  binding: Binding,
  intent: Pick<Intent, "source" | "spec">,
): RivalStack | undefined {
  const [own, named] = [partsOf(binding.stack), partsOf(textAt(stack, "stack") ?? "")];
  const isProgram = textAt(stack, "projectRepo") === undefined && stack.spec?.fluxSource === undefined;
  const project =
    named.project ?? (isProgram ? textAt(stack, "programRef", "name") : undefined) ?? stack.status?.projectInfo?.name;
  const isOther =
    named.name !== own.name ||
    (named.organization ?? own.organization) !== (own.organization ?? named.organization) ||
    (project === undefined ? isOtherFolder(stack, intent) : project !== binding.project) ||
    (backends.length > 0 && !backends.map(backendLocation).includes(backendLocation(binding.backend)));
  if (isOther) return undefined;
  if (project === undefined) return { stack, unknown: `project (as "stack: organization/PROJECT/${own.name}")` };
  return backends.length === 0 ? { stack, unknown: "backend" } : { stack };
}

/** The operator and the agent differ in whether the field or a variable wins, so both count. */
async function backendsOf(
  { metadata, spec: given }: PulumiObject,
  { context, references }: Session,
): Promise<string[]> {
  const spec = check(stackSpec, given).value;
  if (!spec) return [];
  const { envs, envSecrets, envRefs, workspaceTemplate, backend } = spec;
  const ref = envRefs?.PULUMI_BACKEND_URL;
  const sources = { envs, envSecrets, workspaceTemplate, envRefs: ref && { PULUMI_BACKEND_URL: ref } };
  try {
    const variables = await readVariables(sources, context.referencesFor(metadata.namespace, references.signal));
    return [backend, variables.PULUMI_BACKEND_URL].flatMap((url) => url || []);
  } catch (error) {
    if (error instanceof StackFailure) return [];
    throw error;
  }
}

/** Before version 2, the operator's status does not name the project. Two folders of one repository are two projects. */
function isOtherFolder(stack: PulumiObject, { source, spec }: Pick<Intent, "source" | "spec">): boolean {
  const url = textAt(stack, "projectRepo");
  if (url === undefined || source.kind !== "git" || repositoryOf(url) !== repositoryOf(source.url)) return false;
  return folderOf(textAt(stack, "repoDir")) !== folderOf(spec.repoDir);
}

function partsOf(stackName: string): { organization?: string; project?: string; name?: string } {
  const parts = stackName.split("/");
  const name = parts.pop();
  const [organization, project] = parts;
  return { organization, project, name };
}

function textAt({ spec }: PulumiObject, ...path: string[]): string | undefined {
  const value = valueAt(spec, path);
  return typeof value === "string" && value !== "" ? value : undefined;
}
