// What an import needs to know of one Stack.
import type { PulumiObject } from "../../lib/kube/pulumi-objects.ts";
import { adoptionSchema } from "../../lib/model/adoption.ts";
import { withoutIneffective } from "../../lib/model/ineffective.ts";
import { digestOf, own, type JsonObject } from "../../lib/model/json.ts";
import { PULUMI_STACK } from "../../lib/model/names.ts";
import { formatPath } from "../../lib/model/problem.ts";
import { folderOf, repositoryOf } from "../../lib/model/repository.ts";
import { check } from "../../lib/model/schema.ts";
import { sourceOf, type Source } from "../../lib/model/source.ts";
import { stackSpec, type StackSpec } from "../../lib/model/template.ts";

/** A folder of such a name says less about its program than the repository's name does. */
const GENERIC_FOLDERS = ["", "deploy", "deployment", "iac", "k8s", "kubernetes", "pulumi", "src"];
const CREDENTIALS_IN_URL = /^(?!ssh:)(\w+:\/\/)[^/]*@|^(ssh:\/\/)[^/]*:[^/]*@/;
const SECRET_IN_QUERY = /[?&](password|sslpassword|sig)=/i;

export interface FoundStack {
  metadata: PulumiObject["metadata"];
  /** It may hold secrets, but no URL in it does. */
  spec: StackSpec;
  program: {
    /** Equal for the Stacks that run one program, on whichever branch. */
    key: string;
    /** For its set, the best first. */
    names: string[];
    description: string;
  };
  /** Absent unless the spec has its URL in clear, with no credentials. */
  backend?: string;
  /** The plain config that no other field overrides. */
  config: JsonObject;
  /** The fields whose URL held credentials, which were dropped. */
  censored: string[];
}

export function nameOf({ metadata }: Pick<FoundStack, "metadata">): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** The Stack, or a sentence that says why it is left out. */
export function readStack(object: PulumiObject, programs: PulumiObject[]): FoundStack | string {
  const leaveOut = (cause: string): string => `Stack ${nameOf(object)} is left out: ${cause}`;
  const { metadata } = object;
  if (metadata.deletionTimestamp !== undefined) return leaveOut("it is being deleted.");
  const { spec: given, censored } = withoutCredentials(object.spec ?? {});
  const { value, problems } = check(stackSpec, given);
  if (problems)
    return leaveOut(problems.map(({ path, message }) => `${formatPath(["spec", ...path])}: ${message}`).join(" "));
  const spec = withoutIneffective(value).template;
  if (spec.preview) return leaveOut("it only previews.");
  if (!PULUMI_STACK.test(spec.stack)) return leaveOut(`"${spec.stack}" is not a Pulumi stack's name.`);
  const source = sourceOf(spec as JsonObject);
  if (typeof source === "string") return leaveOut(source);

  const isOverridden = (key: string): boolean =>
    [spec.configRef, spec.secrets, spec.secretsRef].some((later) => own<unknown>(later, key) !== undefined);
  const config = Object.fromEntries(Object.entries(spec.config ?? {}).filter(([key]) => !isOverridden(key)));
  const program = programOf(source, spec, metadata.namespace, programs);
  return { metadata, spec, program, backend: backendOf(spec), config, censored };
}

function withoutCredentials(given: JsonObject): { spec: JsonObject; censored: string[] } {
  const { projectRepo, backend, ...spec } = given;
  const censored: string[] = [];
  if (projectRepo !== undefined) {
    spec.projectRepo = typeof projectRepo === "string" ? projectRepo.replace(CREDENTIALS_IN_URL, "$1$2") : projectRepo;
    if (spec.projectRepo !== projectRepo) censored.push("projectRepo");
  }
  if (typeof backend === "string" && !isPrintable(backend)) censored.push("backend");
  else if (backend !== undefined) spec.backend = backend;
  return { spec, censored };
}

/** As in the operator, the workspace's variable wins over `envRefs`, and that over the field. */
function backendOf({ backend, envRefs, workspaceTemplate }: StackSpec): string | undefined {
  const ref = envRefs?.PULUMI_BACKEND_URL;
  const variable = workspaceTemplate?.spec?.env?.findLast(({ name }) => name === "PULUMI_BACKEND_URL");
  const literal = ref?.type === "Literal" ? ref.literal : undefined;
  const url = (variable ?? ref) ? (variable ?? literal)?.value : backend;
  return url !== undefined && /^\w+:\/\//.test(url) && isPrintable(url) ? url.trim() : undefined;
}

function isPrintable(backend: string): boolean {
  return !SECRET_IN_QUERY.test(backend) && (backend === "" || adoptionSchema.shape.backend.safeParse(backend).success);
}

function programOf(
  source: Source,
  spec: StackSpec,
  namespace: string,
  programs: PulumiObject[],
): FoundStack["program"] {
  const inFolder = (key: string, name: string, dir: string | undefined, place: string): FoundStack["program"] => {
    const folder = folderOf(dir);
    const last = lastPartOf(folder);
    const names = [GENERIC_FOLDERS.includes(last) ? name : last, `${name}/${folder}`];
    return { key: `${key} ${folder}`, names, description: folder === "" ? place : `${place}, folder ${folder}` };
  };
  switch (source.kind) {
    case "git": {
      const repository = repositoryOf(source.url);
      return inFolder(repository, lastPartOf(repository), spec.repoDir, source.url);
    }
    case "flux": {
      const place = `${source.ref.kind} ${namespace}/${source.ref.name}`;
      return inFolder(place, source.ref.name, source.dir, place);
    }
    case "program": {
      // Copies in several namespaces are one program only if they are the same.
      const { name } = source;
      const body = programs.find(({ metadata }) => metadata.namespace === namespace && metadata.name === name)?.program;
      const key = `Program ${name} ${body ? digestOf(body) : namespace}`;
      return { key, names: [name, `${name}/${namespace}`], description: `Program ${name}` };
    }
    case "local":
    case "folder":
      return inFolder("local", "program", source.dir, "the agent's disk");
  }
}

function lastPartOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}
