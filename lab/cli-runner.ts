import { execa } from "execa";
import { FleetError } from "../lib/model/errors.ts";
import { entryPoint } from "../lib/platform/installation.ts";
import { clientConfigOf, type Lab } from "./state.ts";
import { inheritedVariables } from "./variables.ts";

const TIMEOUT_MS = 60_000;

/** How to run `stackfleet ARGS` against the lab's hub. The lab has no other way in than a user has. */
export function cliCommand(lab: Lab, args: string[]): { file: string; args: string[]; env: NodeJS.ProcessEnv } {
  return {
    file: process.execPath,
    args: [entryPoint("cli/main"), ...args],
    env: { ...inheritedVariables(), STACKFLEET_CONFIG: clientConfigOf(lab) },
  };
}

/** What `stackfleet ARGS -o json` prints. */
export async function askHub(lab: Lab, args: string[]): Promise<unknown> {
  const { file, args: allArgs, env } = cliCommand(lab, [...args, "-o", "json"]);
  const result = await execa(file, allArgs, { env, extendEnv: false, reject: false, timeout: TIMEOUT_MS });
  if (result.failed) {
    throw new FleetError(
      "failed",
      `"stackfleet ${args.join(" ")}" failed: ${result.stderr || result.shortMessage || ""}`,
    );
  }
  return JSON.parse(result.stdout);
}
