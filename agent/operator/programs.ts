import type { KubeClient } from "../../lib/kube/client.ts";
import { formatPath } from "../../lib/model/problem.ts";
import { programBody, projectFileOf } from "../../lib/model/pulumi-objects.ts";
import { rememberEach } from "../../lib/model/remember.ts";
import { check } from "../../lib/model/schema.ts";
import { blobDigest } from "../../proto/blob-transfer.ts";
import { pathOf, toSecond, type ProgramObject } from "./objects.ts";

/** The text of a Pulumi.yaml, as the runner downloads it. */
export interface ProjectFile {
  digest: string;
  content: Buffer;
}

/** A Program's project file, or the sentences that say what is wrong with it. */
export const renderProgram = rememberEach(render);

/** A project with nothing in it, which is enough to find a state. */
export function emptyProject(name: string): ProjectFile {
  return projectFile(projectFileOf(name, {}));
}

export async function writeProgramStatus(kube: KubeClient, object: ProgramObject, signal: AbortSignal): Promise<void> {
  const { namespace, name, generation } = object.metadata;
  const file = renderProgram(object);
  const artifact =
    typeof file === "string"
      ? undefined
      : {
          path: `programs/${namespace}/${name}/${generation}`,
          url: pathOf(object, "programs"),
          revision: String(generation),
          digest: `sha256:${file.digest}`,
          size: file.content.length,
          lastUpdateTime: toSecond(new Date().toISOString()),
        };
  if (object.status?.observedGeneration === generation && object.status.artifact?.digest === artifact?.digest) return;
  const body = { ...object, status: { observedGeneration: generation, artifact } };
  await kube.request("PUT", `${pathOf(object, "programs")}/status`, { body, signal });
}

function render({ metadata: { name }, program }: ProgramObject): ProjectFile | string {
  // Run as it is, a Program whose body was put under "spec" and pruned would delete all that its stacks have.
  if (program === undefined) return `Program ${name} is empty. Its body goes under the top-level key "program".`;
  const { value, problems } = check(programBody, program);
  if (!problems) return projectFile(projectFileOf(name, value));
  return problems
    .map(({ path, message }) => `Program ${name}, ${formatPath(["program", ...path])}: ${message}`)
    .join("\n");
}

function projectFile(text: string): ProjectFile {
  const content = Buffer.from(text);
  return { digest: blobDigest(content), content };
}
