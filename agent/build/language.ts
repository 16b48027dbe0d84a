import type { ToolName } from "../../lib/tools/tools.ts";
import type { Job } from "./job.ts";
import type { Project } from "./project.ts";

/** What the agent knows of one of Pulumi's runtimes. A `root` is a source, or a copy of one. */
export interface Language {
  /** What a run needs on its PATH: the host, and whatever that starts. */
  runTools: readonly ToolName[];
  /** The names of the variables that its package managers read. */
  settings: RegExp;
  /** The variables that move its package managers' downloads into `folder`. */
  downloadsIn(folder: string): NodeJS.ProcessEnv;
  /** Reads and changes nothing else. Undefined if the source runs as it is. */
  plan(root: string, project: Project, context: PlanContext): Promise<Plan | undefined>;
  runEnv?(project: Project, root: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv;
}

export interface PlanContext extends Pick<Job, "tool"> {
  /** All of the spec's. */
  variables: NodeJS.ProcessEnv;
}

export interface Plan {
  /** Whatever else the outcome depends on, besides the files and the variables. */
  identity?: unknown;
  /** The texts in which the project may name a variable for its install, as in `${TOKEN}`. */
  settingsTexts?: string[];
  install?: Install;
  /** Once per commit, after the install. Returns the program's errors, if they would be the same on every try. */
  compile?: { identity?: unknown; run(root: string, job: Job): Promise<string> | Promise<void> };
}

export interface Install {
  /** Where it runs, relative to the root. */
  dir: string;
  /**
   * Relative to `dir`: the only files that it reads, so that every commit with the same ones shares it. Absent if it may
   * read the rest of the source, through a script or a package given by its path.
   */
  inputs?: string[];
  /** Relative to `dir`: the folders that it may make. */
  outputs: string[];
  run(dir: string, job: Job): Promise<void>;
  /** Adds what the agent lends to a copy of the source that has been given the outputs. */
  lend?: (root: string) => Promise<void>;
}
