import path from "node:path";
import { entryPoint, packageRoot } from "../../../lib/platform/installation.ts";
import { pathWith } from "../../../lib/tools/tools.ts";
import type { CompileRequest } from "../../host/compile.ts";
import { lendLibrary } from "../../host/library.ts";
import { agentSdk } from "../../host/packages.ts";
import { StackFailure } from "../../schedule/runner.ts";
import { shareFolder } from "../copy.ts";
import { killed, type Job } from "../job.ts";
import type { Install, Language, Plan } from "../language.ts";
import type { Project } from "../project.ts";
import { chooseManager, installPackages } from "./managers.ts";
import { findWorkspace, hasDependencies, inputsOf, settingsOf } from "./workspace.ts";

export const node: Language = {
  runTools: [],
  // `npm run` sets the local prefix to the package from which it started the agent.
  settings: /^(p?npm_config_(?!local_prefix$).*|YARN_(?!WRAP_OUTPUT$)\w+|NPM_TOKEN|NODE_AUTH_TOKEN)$/i,

  downloadsIn: (folder) => ({
    npm_config_cache: path.join(folder, "npm"),
    NPM_CONFIG_CACHE: undefined,
    npm_config_store_dir: path.join(folder, "pnpm"),
    pnpm_config_store_dir: path.join(folder, "pnpm"),
    YARN_CACHE_FOLDER: path.join(folder, "yarn"),
    YARN_GLOBAL_FOLDER: path.join(folder, "yarn-global"),
    XDG_CACHE_HOME: folder,
  }),

  plan(root, project, { variables }) {
    const isUnchecked = variables.PULUMI_NODEJS_TRANSPILE_ONLY === "true";
    const run = (root: string, job: Job): Promise<string> => compile(root, project, isUnchecked, job);
    return Promise.resolve({
      ...planInstall(root, project),
      compile: project.options.typescript === false ? undefined : { identity: { isUnchecked }, run },
    });
  },

  // For tools/bin/pulumi-resource-pulumi-nodejs, which the CLI starts for dynamic providers.
  runEnv: (project, root, env) => ({
    PATH: pathWith([path.join(packageRoot, "tools", "bin")], env.PATH),
    STACKFLEET_NODE: process.execPath,
    STACKFLEET_DYNAMIC_PROVIDER: entryPoint("agent/host/dynamic-provider-main"),
    STACKFLEET_PROGRAM_DIR: path.join(root, project.programDir),
  }),
};

function planInstall(root: string, project: Project): Plan {
  const workspace = findWorkspace(root, path.join(root, project.programDir));
  const dir = path.relative(root, workspace?.dir ?? root);
  const lend = (copy: string): Promise<void> => lendLibrary(copy, path.join(copy, project.programDir));
  if (!workspace || !hasDependencies(workspace)) return { install: { ...lendAgentPackages(dir), lend } };
  const manager = chooseManager(workspace, project.options.packagemanager);
  return {
    // Native packages are built for one version of Node's interface.
    identity: { manager, nodeInterface: process.versions.modules },
    settingsTexts: settingsOf(workspace),
    install: {
      dir,
      inputs: inputsOf(root, workspace),
      outputs: [...workspace.manifests.keys()].map((folder) => path.join(folder, "node_modules")),
      run: (cwd, job) => installPackages(manager, cwd, job),
      lend,
    },
  };
}

/** A program that declares no dependencies still needs Pulumi's SDK. */
function lendAgentPackages(dir: string): Install {
  const run = (cwd: string): Promise<void> =>
    shareFolder(path.resolve(agentSdk(), "../.."), path.join(cwd, "node_modules"));
  return { dir, outputs: ["node_modules"], run };
}

async function compile(root: string, project: Project, isUnchecked: boolean, job: Job): Promise<string> {
  job.progress("Compiling the program");
  const programDir = path.join(root, project.programDir);
  const request: CompileRequest = {
    root,
    programDir,
    entryPoint: project.entryPoint,
    tsconfig: project.options.tsconfig,
    isUnchecked,
  };
  const args = [entryPoint("agent/host/compile-main"), JSON.stringify(request)];
  const { exitCode, stdout, tail } = await job.start(process.execPath, args, {
    cwd: root,
    env: {},
    signal: job.signal,
  });
  if (exitCode === 0) return stdout.replaceAll(`${root}/`, "");
  if (exitCode === null) throw killed("The compiler", "CompileFailed");
  throw new StackFailure("own", "CompileFailed", `The compiler stopped: ${tail.trim()}`);
}
