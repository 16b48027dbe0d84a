import { isDeepStrictEqual } from "node:util";
import type { RunRequest } from "@pulumi/pulumi/proto/language_pb.js";
import type { ProcessResult } from "../../lib/platform/process.ts";
import { compiledName, findEntryFile } from "./entry.ts";
import {
  runPlainly,
  startsQuickly,
  WaitingProcess,
  type OnOutput,
  type Place,
  type ProgramOptions,
} from "./node-process.ts";
import { findInstalled } from "./packages.ts";
import type { Order } from "./quick-start-hook.ts";

/** The SDK's exit code for a program whose error the engine already has. */
const ERROR_ALREADY_SHOWN = 32;
const QUOTED_OUTPUT_CHARACTERS = 1500;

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
  onOutput: OnOutput;
  /** It runs the program if it fits. */
  spare?: WaitingProcess;
}

/** A process for the usual case, a project with no `nodeargs`. Its caller must end it. */
export function startSpare(programDir: string, options: ProgramOptions): WaitingProcess | undefined {
  const sdk = findInstalled(programDir, "@pulumi/pulumi");
  if (sdk === undefined || !startsQuickly(options)) return undefined;
  return new WaitingProcess({ programDir, sdk, nodeArgs: [] }, options);
}

/** Starts the program's own copy of the Pulumi SDK, which loads the program and talks to the engine. */
export async function runProgram(call: ProgramCall, options: ProgramOptions): Promise<ProgramOutcome> {
  const { isBuilt } = options;
  const { request, engineAddress, signal } = call;
  const info = request.getInfo();
  if (!info) return { error: "This Pulumi CLI is too old for stackfleet's Node host." };
  const programDir = info.getProgramDirectory();
  const sdk = findInstalled(programDir, "@pulumi/pulumi");
  if (sdk === undefined) return { error: "@pulumi/pulumi is not installed. Add it to package.json's dependencies." };

  const { typescript, tsconfig, nodeargs } = info.getOptions()?.toJavaScript() ?? {};
  const entryFile = isBuilt && typescript !== false ? findEntryFile(programDir, info.getEntryPoint()) : undefined;
  const settings = Object.entries({
    monitor: request.getMonitorAddress(),
    engine: engineAddress,
    organization: request.getOrganization(),
    project: request.getProject(),
    stack: request.getStack(),
    "root-directory": info.getRootDirectory(),
    parallel: String(request.getParallel()),
    "dry-run": String(request.getDryrun()),
  });
  const args = [
    ...settings.map(([name, value]) => `--${name}=${value}`),
    `--pwd=${programDir}`,
    entryFile === undefined ? info.getEntryPoint() : compiledName(entryFile),
    ...request.getArgsList(),
  ];
  const env = {
    // The SDK sets these from its arguments, too late for preloaded code that has used it. It would then find no
    // engine, and the program would succeed with nothing declared.
    ...Object.fromEntries(
      settings.map(([name, value]) => [`PULUMI_NODEJS_${name.toUpperCase().replace("-", "_")}`, value]),
    ),
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: String(!isBuilt && typescript !== false),
    PULUMI_NODEJS_TSCONFIG_PATH: !isBuilt && typeof tsconfig === "string" ? tsconfig : undefined,
  };
  const nodeArgs = typeof nodeargs === "string" ? splitArguments(nodeargs) : [];
  const { exitCode, tail } = await runNode({ programDir, sdk, nodeArgs }, { args, env }, options, call);

  // A program that answers an interruption by exiting with 0 has still not declared all its resources.
  if (signal.aborted || exitCode === ERROR_ALREADY_SHOWN) return { bail: true };
  if (exitCode === 0) return {};
  const ending = exitCode === null ? "was killed, perhaps for lack of memory" : `exited with code ${exitCode}`;
  return { error: `The program ${ending}.\n${lastLines(tail)}`.trim() };
}

function runNode(place: Place, order: Order, options: ProgramOptions, call: ProgramCall): Promise<ProcessResult> {
  if (!startsQuickly(options)) return runPlainly(place, order, options, call);
  const { spare } = call;
  const fits = spare?.isWaiting && isDeepStrictEqual(spare.place, place);
  return (fits ? spare : new WaitingProcess(place, options)).run(order, call);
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
