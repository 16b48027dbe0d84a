import path from "node:path";
import { stripVTControlCharacters } from "node:util";
import { FleetError } from "../../lib/model/errors.ts";
import type { runProcess } from "../../lib/platform/process.ts";
import type { ToolName } from "../../lib/tools/tools.ts";
import { StackFailure } from "../schedule/runner.ts";
import type { FolderCache } from "../source/folder-cache.ts";
import { hideVariables, pick } from "./variables.ts";

const QUOTED_CHARACTERS = 3000;
/** How npm, pnpm, Yarn, pip, uv, Poetry, Go and NuGet say that the fault is not the project's. */
const PASSING_FAULT =
  /\b(ENOTFOUND|EAI_AGAIN|ECONN[A-Z]+|E[A-Z_]*TIME[A-Z]*OUT|E[A-Z]+UNREACH|ENOSPC|(E|ERR_PNPM_FETCH_)(429|5\d\d))\b|\b(429 Too Many|50[0234] (Internal|Bad Gateway|Service|Gateway))|(Response Code:|status code does not indicate success:) (429|5\d\d)|too many 5\d\d error|[Cc]onnection (refused|reset|timed out)|i\/o timeout|TLS handshake timeout|Read timed out|no such host|dns error|failure in name resolution|Name or service not known|[Nn]etwork is unreachable|All attempts to connect to|trouble with your network|[Nn]o space left on device/;
/** Among the agent's own settings. */
const CREDENTIAL = /token|password|secret|auth|credential/i;
const NOISE = /^(npm (error|ERR!) ?|➤ |go: downloading .*|warning: using \S+ from \$PATH .*)/gm;
const NPM_USAGE = /^(Clean install a project|A complete log of this run).*/ms;

export type Progress = (line: string) => void;

/** What an install or a compile has to work with. */
export interface Job {
  env: NodeJS.ProcessEnv;
  /** The part of `env` that comes from the spec. */
  variables: NodeJS.ProcessEnv;
  /** An empty folder that goes when the job ends. */
  scratch: string;
  pluginsDir: string;
  cache: FolderCache;
  signal: AbortSignal;
  start: typeof runProcess;
  progress: Progress;
  /** The path of a tool's first executable, installed first if need be. */
  tool(name: ToolName): Promise<string>;
}

export interface Command {
  file: string;
  args: string[];
  cwd: string;
  env?: NodeJS.ProcessEnv;
  /** How a message names it. By default, by its file and first argument. */
  title?: string;
  reason?: "InstallFailed" | "CompileFailed";
}

export function killed(title: string, reason: NonNullable<Command["reason"]>): StackFailure {
  return new StackFailure("passing", reason, `${title} was killed, perhaps for lack of memory.`);
}

/** Runs a package manager or a compiler, and throws what it said if it fails. */
export async function runCommand(job: Job, command: Command): Promise<void> {
  const { file, args, cwd, title = `${path.basename(file)} ${args[0] ?? ""}`, reason = "InstallFailed" } = command;
  const options = { cwd, env: { ...job.env, ...command.env }, signal: job.signal, onOutput: () => undefined };
  const { exitCode, tail } = await job.start(file, args, options).catch((cause: unknown) => {
    throw cause instanceof FleetError ? new StackFailure("repairable", reason, cause.message, { cause }) : cause;
  });
  if (exitCode === 0) return;
  if (exitCode === null) throw killed(title, reason);
  const hidden = { ...pick(job.env, (name) => CREDENTIAL.test(name)), ...job.variables };
  const output = hideVariables(stripVTControlCharacters(tail), hidden);
  const lines = output.replaceAll(NOISE, "").replace(NPM_USAGE, "").replaceAll(`${cwd}/`, "").split("\n");
  const said = [...new Set(lines.filter((line) => line.trim() !== ""))].join("\n").trim();
  const message = `${title} failed: ${said.slice(-QUOTED_CHARACTERS) || `it exited with code ${exitCode}.`}`;
  throw new StackFailure(PASSING_FAULT.test(tail) ? "passing" : "own", reason, message);
}
