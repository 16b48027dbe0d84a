// For tests of installs and compiles: the agent's builds by themselves, and runs whose failure shows at once.
import assert from "node:assert/strict";
import path from "node:path";
import { Builds } from "../../agent/build/builds.ts";
import { readProject } from "../../agent/build/project.ts";
import { inheritedEnv } from "../../agent/run/environment.ts";
import { FolderCache } from "../../agent/source/folder-cache.ts";
import { runProcess } from "../../lib/platform/process.ts";
import type { AssignedStack } from "./agent-hub.ts";
import { writeFiles, type Files } from "./git.ts";

export interface BuildCall {
  repoDir?: string;
  variables?: NodeJS.ProcessEnv;
  /** Takes the lines of progress. */
  said?: string[];
}

/** Gives a function that builds a new commit of these files, and returns the build's folder. */
export async function openBuilds(folder: string, agentEnv: NodeJS.ProcessEnv = process.env) {
  const cache = await FolderCache.open(path.join(folder, "cache"));
  const builds = new Builds(cache, {
    env: inheritedEnv(agentEnv, []),
    agentEnv,
    pluginsDir: path.join(folder, "plugins"),
    start: runProcess,
  });
  const { signal } = new AbortController();
  let commits = 0;
  return (files: Files, { repoDir, variables, said = [] }: BuildCall = {}): Promise<string> => {
    const tree = path.join(folder, `commit-${++commits}`);
    writeFiles(tree, files);
    return builds.build(tree, readProject(tree, repoDir), (line) => said.push(line), signal, variables);
  };
}

/** Waits for the stack's attempt to end, so that a failure shows at once, and gives the outputs of a success. */
export async function outputsOf(stack: AssignedStack) {
  const { phase, message, outputs } = await stack.reports(
    ({ serial, phase }) => serial === stack.assignment.serial && ["Ready", "Retrying", "Stalled"].includes(phase),
  );
  assert.equal(phase, "Ready", message);
  return outputs!;
}

export async function deploy(stack: AssignedStack) {
  await stack.bind();
  return outputsOf(stack);
}
