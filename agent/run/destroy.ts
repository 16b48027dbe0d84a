import { mkdir } from "node:fs/promises";
import path from "node:path";
import { StackFailure, type Task } from "../schedule/runner.ts";
import { readProject } from "../build/project.ts";
import { shortStackName } from "./binding.ts";
import type { PulumiCli } from "./pulumi-cli.ts";
import { bareProject, inspectState, stateMissing } from "./state.ts";
import { replaceFile } from "./up.ts";

/** Deletes the stack's resources, then its state, then its folder. It fetches nothing and runs no program. */
export async function destroy(task: Task, cli: PulumiCli): Promise<void> {
  const { binding, history } = task;
  const state = await inspectState(cli);
  const isAccountedFor = history.destroy === "emptied" || (history.destroy === "started" && state === "empty");
  if (history.deployed && state !== "resources" && !isAccountedFor) throw stateMissing(binding, state);

  const run = task.beginRun("destroy");
  if (state !== "absent") {
    const projectDir = await layOutBareProject(task, cli);
    if (state === "resources") {
      await run.remember({ touched: true, deployed: true, destroy: "started" });
      await cli.operate(projectDir, "destroy", run);
    }
    await run.remember({ destroy: "emptied" });
    // Without --force, this refuses a state that still holds anything.
    await cli.change(projectDir, ["stack", "rm", "--yes"], run);
  }
  await cli.workspace.remove();
}

/**
 * Providers find the files of the last run where they were. Its project and config are replaced, though: they may be
 * what broke it, no new intent will come to fix them, and all that a delete needs is in the state.
 */
async function layOutBareProject({ intent, binding }: Task, { workspace }: PulumiCli): Promise<string> {
  const projectDir = path.join(workspace.source, lastProjectDir(workspace.source, intent.spec.repoDir));
  await mkdir(projectDir, { recursive: true });
  await replaceFile(path.join(projectDir, "Pulumi.yaml"), JSON.stringify(bareProject(binding)));
  await replaceFile(path.join(projectDir, `Pulumi.${shortStackName(binding)}.yaml`), "config: {}\n");
  return projectDir;
}

function lastProjectDir(source: string, repoDir: string | undefined): string {
  try {
    return readProject(source, repoDir).dir;
  } catch (error) {
    if (error instanceof StackFailure) return "";
    throw error;
  }
}
