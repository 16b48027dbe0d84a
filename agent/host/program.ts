import path from "node:path";
import { pathToFileURL } from "node:url";
import type { RunRequest } from "@pulumi/pulumi/proto/language_pb.js";
import { entryPoint } from "../../lib/platform/installation.ts";
import type { runProcess } from "../../lib/platform/process.ts";
import { compiledName, findEntryFile } from "./entry.ts";
import { LIBRARY } from "./library.ts";
import { findInstalled, usesOwnPackage } from "./packages.ts";

/** The SDK's exit code for a program whose error the engine already has. */
const ERROR_ALREADY_SHOWN = 32;
const QUOTED_OUTPUT_CHARACTERS = 1500;

export interface ProgramOptions {
  env: NodeJS.ProcessEnv;
  /** The program is one of the agent's builds: compiled, with its packages behind a link. Otherwise ts-node runs it. */
  isBuilt: boolean;
  start: typeof runProcess;
}

/** Anything but an empty outcome fails the operation. After an empty one the engine deletes what was not declared. */
export interface ProgramOutcome {
  error?: string;
  /** Failed, with nothing more to say. */
  bail?: boolean;
}

export interface ProgramCall {
  request: RunRequest;
  engineAddress: string;
  signal: AbortSignal;
  onOutput: (text: string, stream: "stdout" | "stderr") => void;
}

/** Starts the program's own copy of the Pulumi SDK, which loads the program and talks to the engine. */
export async function runProgram(call: ProgramCall, { env, isBuilt, start }: ProgramOptions): Promise<ProgramOutcome> {
  const { request, engineAddress, signal, onOutput } = call;
  const info = request.getInfo();
  if (!info) return { error: "This Pulumi CLI is too old for stackfleet's Node host." };
  const programDir = info.getProgramDirectory();
  const sdk = findInstalled(programDir, "@pulumi/pulumi");
  if (sdk === undefined) return { error: "@pulumi/pulumi is not installed. Add it to package.json's dependencies." };

  const { typescript, tsconfig, nodeargs } = info.getOptions()?.toJavaScript() ?? {};
  const entryFile = isBuilt && typescript !== false ? findEntryFile(programDir, info.getEntryPoint()) : undefined;
  const args = [
    // A package's __dirname is then under the stack's fixed path, and not under an install that the next lock file replaces.
    ...(isBuilt ? ["--preserve-symlinks", "--preserve-symlinks-main"] : []),
    ...(isBuilt && usesOwnPackage(programDir)
      ? [`--import=${pathToFileURL(entryPoint("agent/host/own-packages-hook")).href}`]
      : []),
    `--require=${entryPoint("agent/host/plain-errors-hook")}`,
    ...(!isBuilt && findInstalled(programDir, LIBRARY) === undefined
      ? [`--require=${entryPoint("agent/host/library-hook")}`]
      : []),
    ...(typeof nodeargs === "string" ? splitArguments(nodeargs) : []),
    path.join(sdk, "cmd", "run", "index.js"),
    `--monitor=${request.getMonitorAddress()}`,
    `--engine=${engineAddress}`,
    `--organization=${request.getOrganization()}`,
    `--project=${request.getProject()}`,
    `--stack=${request.getStack()}`,
    `--root-directory=${info.getRootDirectory()}`,
    `--pwd=${programDir}`,
    `--parallel=${request.getParallel()}`,
    `--dry-run=${String(request.getDryrun())}`,
    entryFile === undefined ? info.getEntryPoint() : compiledName(entryFile),
    ...request.getArgsList(),
  ];
  const programEnv = {
    ...env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: String(!isBuilt && typescript !== false),
    PULUMI_NODEJS_TSCONFIG_PATH: !isBuilt && typeof tsconfig === "string" ? tsconfig : undefined,
  };
  const { exitCode, tail } = await start(process.execPath, args, {
    cwd: programDir,
    env: programEnv,
    signal,
    onOutput,
  });

  // A program that answers an interruption by exiting with 0 has still not declared all its resources.
  if (signal.aborted || exitCode === ERROR_ALREADY_SHOWN) return { bail: true };
  if (exitCode === 0) return {};
  const ending = exitCode === null ? "was killed, perhaps for lack of memory" : `exited with code ${exitCode}`;
  return { error: `The program ${ending}.\n${lastLines(tail)}`.trim() };
}

/** At spaces, but for those in quotes or after a backslash, as a shell does. Nothing is expanded. */
export function splitArguments(line: string): string[] {
  const unescape = (text: string): string => text.replaceAll(/\\(.)/gs, "$1");
  const unquote = (part: string): string =>
    part.startsWith("'") ? part.slice(1, -1) : unescape(part.startsWith('"') ? part.slice(1, -1) : part);
  const words = line.match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+/gs) ?? [];
  return words.map((word) => word.replaceAll(/'[^']*'|"(?:\\.|[^"\\])*"|\\./gs, unquote));
}

/** Whole lines only: the engine hides a secret only if it sees all of it. */
function lastLines(output: string): string {
  if (output.length <= QUOTED_OUTPUT_CHARACTERS) return output;
  return output.slice(-QUOTED_OUTPUT_CHARACTERS).replace(/^.*\n?/, "");
}
