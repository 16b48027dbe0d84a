import { rm, writeFile } from "node:fs/promises";
import path from "node:path";
import type { JsonObject } from "../../lib/model/json.ts";
import type { PinnedSource } from "../../lib/model/source.ts";
import { readTextIfPresent } from "../../lib/platform/files.ts";
import type { Outputs, Task } from "../schedule/runner.ts";
import { copyBuild } from "../build/copy.ts";
import type { Project } from "../build/project.ts";
import type { Builds } from "../build/builds.ts";
import type { PulumiCli } from "./pulumi-cli.ts";
import { renderStackFile, stackFileOf } from "./stack-config.ts";
import { inspectState, stateMissing } from "./state.ts";

export interface FetchedProgram {
  tree: string;
  project: Project;
}

export async function up(task: Task, program: FetchedProgram, builds: Builds, cli: PulumiCli): Promise<Outputs> {
  const { intent, binding, history, signal } = task;
  const state = await inspectState(cli);
  if (history.deployed && state !== "resources") throw stateMissing(binding, state);

  const run = task.beginRun("up");
  run.log(`Source: ${describeSource(intent.source)}\n`);
  const build = await builds.build(program.tree, program.project, (line) => run.log(`${line}\n`), signal);
  const projectDir = await layOut(task, build, program.project, cli);

  await run.remember({ touched: true, ...(state === "resources" && { deployed: true }), destroy: undefined });
  if (state === "absent") await cli.change(projectDir, ["stack", "init", "--no-select"], run);
  const { outputs, hasSecretOutput } = await cli.operate(projectDir, "up", run).catch(async (error: unknown) => {
    // A first run that failed may have created resources. If that cannot be seen now, the next attempt sees it.
    const stateLeft = state === "resources" ? undefined : await inspectState(cli).catch(() => undefined);
    if (stateLeft === "resources") await run.remember({ deployed: true });
    throw error;
  });
  if (state !== "resources") await run.remember({ deployed: true });
  return { masked: outputs, revealed: hasSecretOutput ? await revealOutputs(projectDir, cli) : undefined };
}

/** Gives the stack a fresh copy of the build with its config in it, and returns the project's folder there. */
async function layOut({ intent, binding }: Task, build: string, project: Project, cli: PulumiCli): Promise<string> {
  const { workspace, hasOwnPassphrase } = cli;
  const fileName = stackFileOf(project, binding);
  const checkedIn = (await readTextIfPresent(path.join(build, fileName))) ?? "";
  const text = renderStackFile({ checkedIn, fileName, project: project.name, intent, hasOwnPassphrase });
  await copyBuild(build, workspace.source);
  await replaceFile(path.join(workspace.source, fileName), text);
  return path.join(workspace.source, project.dir);
}

/** What is there may be a link, which must not be written through. */
export async function replaceFile(file: string, text: string): Promise<void> {
  await rm(file, { force: true });
  await writeFile(file, text, { mode: 0o600 });
}

async function revealOutputs(projectDir: string, cli: PulumiCli): Promise<JsonObject> {
  const { exitCode, stdout, tail } = await cli.query(projectDir, ["stack", "output", "--json", "--show-secrets"]);
  if (exitCode !== 0) throw cli.backendFailure(tail);
  try {
    return JSON.parse(stdout) as JsonObject;
  } catch {
    // The parser's message would quote the secrets.
    throw new Error("Pulumi did not print the stack's outputs as JSON.");
  }
}

function describeSource(source: PinnedSource): string {
  return source.kind === "git" ? `${source.url} at ${source.commit}` : `archive ${source.digest}`;
}
