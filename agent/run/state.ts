import { mkdtemp, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { AGENT_VOLUME, type Binding } from "../../lib/model/intent.ts";
import { readTextIfPresent } from "../../lib/platform/files.ts";
import { StackFailure } from "../schedule/runner.ts";
import { describeBackend, shortStackName } from "./binding.ts";
import type { PulumiCli } from "./pulumi-cli.ts";

export type StateContent = "absent" | "empty" | "resources";

interface Deployment {
  resources?: unknown[] | null;
}

export async function inspectState(cli: PulumiCli): Promise<StateContent> {
  const { binding, volumeBackend } = cli.workspace;
  if (binding.backend !== AGENT_VOLUME) return inspectWithCli(cli);
  // The usual case costs no process.
  const file = path.join(volumeBackend, ".pulumi", "stacks", binding.project, `${shortStackName(binding)}.json`);
  const text = await readTextIfPresent(file);
  if (text === undefined) return "absent";
  try {
    return contentOf((JSON.parse(text) as { checkpoint: { latest?: Deployment } }).checkpoint.latest);
  } catch {
    throw new StackFailure(
      "repairable",
      "StateMissing",
      `${file} is damaged. Restore it from the .bak file beside it.`,
    );
  }
}

export function stateMissing({ backend, project, stack }: Binding, content: StateContent): StackFailure {
  const message =
    `The stack was deployed, but its state (${project}/${stack} in ${describeBackend(backend)}) is ` +
    `${content === "absent" ? "gone" : "empty"}, so Pulumi no longer knows its resources. ` +
    "Restore the state, or give the stack up with --orphan.";
  return new StackFailure("repairable", "StateMissing", message);
}

/** A Pulumi.yaml that is enough for the commands that run no program. */
export function bareProject({ project }: Binding): { name: string; runtime: string } {
  return { name: project, runtime: "nodejs" };
}

async function inspectWithCli(cli: PulumiCli): Promise<StateContent> {
  const folder = await mkdtemp(path.join(cli.workspace.temporary, "project-"));
  try {
    await writeFile(path.join(folder, "Pulumi.yaml"), JSON.stringify(bareProject(cli.workspace.binding)));
    const { exitCode, stdout, tail } = await cli.query(folder, ["stack", "export"]);
    if (exitCode === 0) return contentOf((JSON.parse(stdout) as { deployment?: Deployment }).deployment);
    if (/^error: no stack named '.*' found/m.test(tail)) return "absent";
    throw cli.backendFailure(tail);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function contentOf(deployment: Deployment | undefined): StateContent {
  return deployment?.resources?.length ? "resources" : "empty";
}
