import { readFile, rm } from "node:fs/promises";
import path from "node:path";
import { entryPoint, packageRoot } from "../../lib/platform/installation.ts";
import type { runProcess } from "../../lib/platform/process.ts";
import { pathWith } from "../../lib/tools/tools.ts";
import { pick } from "../build/variables.ts";
import type { Launch } from "../host/server.ts";
import type { FolderCache } from "../source/folder-cache.ts";
import { isService } from "./backend.ts";
import type { Workspace } from "./workspace.ts";

export interface NodeHostOptions {
  workspace: Workspace;
  programEnv: NodeJS.ProcessEnv;
  cliEnv: NodeJS.ProcessEnv;
  start: typeof runProcess;
  cache: FolderCache;
  /** Whether the operation is sure to run the program. */
  runsProgram: boolean;
}

export interface NodeHost {
  /** The CLI's environment, with what leads it to this host. */
  cliEnv: NodeJS.ProcessEnv;
  stop(): Promise<void>;
}

/**
 * The agent's host for one operation. The CLI attaches to it, except on Pulumi Cloud: the variables of ESC environments
 * reach only what the CLI starts itself, so there it starts a front that passes them on.
 */
export async function startNodeHost(options: NodeHostOptions, signal: AbortSignal): Promise<NodeHost> {
  const { workspace, programEnv: env, start, cache } = options;
  // Its stubs take some megabytes, which an agent that has run nothing need not hold.
  const { startLanguageHost } = await import("../host/server.ts");
  if (!isService(workspace.binding.backend)) {
    // Only a Node project has the variable.
    const expected = options.runsProgram ? env.STACKFLEET_PROGRAM_DIR : undefined;
    const host = await startLanguageHost({ env, isBuilt: true, start, cache, expected }, signal);
    return { cliEnv: { ...options.cliEnv, PULUMI_DEBUG_LANGUAGES: `nodejs:${host.port}` }, stop: () => host.stop() };
  }

  const file = path.join(workspace.temporary, "host-launch.json");
  const launch = async (): Promise<Launch> => {
    const { engineAddress, env: seen } = JSON.parse(await readFile(file, "utf8")) as Launch;
    // Only what the CLI has set. The rest of its environment is not the program's to see.
    return { engineAddress, env: pick(seen, (name) => seen[name] !== cliEnv[name]) };
  };
  const host = await startLanguageHost({ env, isBuilt: true, start, cache, launch }, signal);
  const cliEnv: NodeJS.ProcessEnv = {
    ...options.cliEnv,
    PATH: pathWith([path.join(packageRoot, "tools", "bin", "front")], options.cliEnv.PATH),
    STACKFLEET_NODE: process.execPath,
    STACKFLEET_HOST_FRONT: entryPoint("agent/host/front-main"),
    STACKFLEET_HOST_PORT: String(host.port),
    STACKFLEET_HOST_LAUNCH: file,
  };
  return { cliEnv, stop: () => host.stop().finally(() => rm(file, { force: true })) };
}
