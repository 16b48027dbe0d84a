// What lets a person's shell work with a lab.
import path from "node:path";
import { readHubContext } from "../lib/platform/client-config.ts";
import { writeFileDurably } from "../lib/platform/files.ts";
import { launcherOf } from "../lib/platform/installation.ts";
import { ensureTools } from "../lib/tools/tools.ts";
import { hubHttpOf, RUN_TOOLS } from "./parts/fleet.ts";
import { quote } from "../lib/platform/quote.ts";
import { clientConfigOf, type Lab } from "./state.ts";
import { pulumiVariables } from "./variables.ts";

export const SHELL_TOOLS = [...RUN_TOOLS, "kubectl", "helm"] as const;

/** Pulumi's own Node host comes only with the makers' download, so plain `pulumi up` is given the agent's. */
const SHIMS = {
  stackfleet: "cli/main",
  "pulumi-language-nodejs": "agent/host/main",
  "pulumi-resource-stackfleet": "provider/main",
};

export async function writeShims(lab: Lab): Promise<void> {
  for (const [name, module] of Object.entries(SHIMS)) {
    await writeFileDurably(path.join(lab.dir, "bin", name), launcherOf(module), 0o755);
  }
}

/** Lines for `eval` in a POSIX shell. */
export async function shellExports(lab: Lab): Promise<string> {
  const { token } = await readHubContext(clientConfigOf(lab));
  const { folders } = await ensureTools(SHELL_TOOLS);
  const variables = {
    STACKFLEET_CONFIG: clientConfigOf(lab),
    STACKFLEET_HTTP: hubHttpOf(lab),
    STACKFLEET_TOKEN: token,
    STACKFLEET_LAB_DIR: lab.dir,
    ...pulumiVariables(),
  };
  return [
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}\n`),
    `export PATH=${quote([path.join(lab.dir, "bin"), ...folders].join(path.delimiter))}:"$PATH"\n`,
  ].join("");
}
