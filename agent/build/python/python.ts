import { existsSync, globSync } from "node:fs";
import { mkdir, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { toolsFolder } from "../../../lib/tools/cache.ts";
import { pathWith } from "../../../lib/tools/tools.ts";
import { isInside, readText } from "../files.ts";
import { runCommand, type Job } from "../job.ts";
import type { Language } from "../language.ts";
import { setRuntimeOptions, type Project } from "../project.ts";
import { installFoldersPlainly, makeRelocatable } from "./relocate.ts";
import { findDependencies, type Dependencies } from "./sources.ts";

const PIP_INSTALL = ["-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"];

export const python: Language = {
  runTools: ["pulumi-python"],
  settings: /^(PIP|UV|POETRY)_\w+$/,

  downloadsIn: (folder) => ({
    PIP_CACHE_DIR: path.join(folder, "pip"),
    UV_CACHE_DIR: path.join(folder, "uv"),
    POETRY_CACHE_DIR: path.join(folder, "poetry"),
  }),

  async plan(root, project, { tool }) {
    if (isProvided(project)) return undefined;
    const programDir = path.join(root, project.programDir);
    const dependencies = findDependencies(root, programDir, project.options.installedWith ?? project.options.toolchain);
    const { toolchain, dir, files, readsSource } = dependencies;
    const venv = path.relative(dir, venvOf(root, project));
    // An environment links to its interpreter, and is of no use once that has been replaced.
    const interpreters = [await tool("python"), ...(toolchain === "uv" ? [await uvInterpreters()] : [])];
    const identities = await Promise.all(
      interpreters.map(async (file) => [await realpath(file), (await stat(file)).birthtimeMs]),
    );
    return {
      identity: { toolchain, identities },
      settingsTexts: files.filter((file) => !file.endsWith(".lock")).map((file) => readText(dir, file)),
      install: {
        dir: path.relative(root, dir),
        inputs: readsSource || venv.startsWith("..") ? undefined : files,
        outputs: [venv],
        run: (cwd, job) =>
          install(dependencies, cwd, path.join(cwd, venv), path.join(cwd, path.relative(dir, programDir)), job),
      },
      // Told of uv or Poetry, the host would sync the environment before every run, under the other stacks' feet.
      compile: {
        run: (root) =>
          setRuntimeOptions(root, project, {
            toolchain: "pip",
            installedWith: toolchain,
            virtualenv: path.relative(path.join(root, project.dir), venvOf(root, project)),
          }),
      },
    };
  },

  // A dynamic provider takes the python3 on PATH when a destroy has only a bare project.
  runEnv: (project, root, env) => ({
    PATH: pathWith([path.join(venvOf(root, project), "bin")], env.PATH),
    PYTHONDONTWRITEBYTECODE: "1",
  }),
};

/** The `virtualenv` option names an environment that the agent's image brings. */
function isProvided({ options: { virtualenv = "" } }: Project): boolean {
  return path.isAbsolute(virtualenv) && existsSync(path.join(virtualenv, "pyvenv.cfg"));
}

/** Where the `virtualenv` option says, if that is a folder of its own within the source. */
function venvOf(root: string, project: Project): string {
  const [projectDir, programDir] = [path.join(root, project.dir), path.join(root, project.programDir)];
  const named = path.resolve(projectDir, project.options.virtualenv ?? ".venv");
  const isUsable = isInside(root, named) && !isInside(named, projectDir) && !isInside(named, programDir);
  return isUsable || isProvided(project) ? named : path.join(projectDir, ".venv");
}

/** Where uv keeps the versions of Python that it downloads. */
async function uvInterpreters(): Promise<string> {
  const folder = path.join(toolsFolder(process.env), "uv-python");
  await mkdir(folder, { recursive: true });
  return folder;
}

async function install(
  { toolchain, listedIn, files }: Dependencies,
  cwd: string,
  venv: string,
  programDir: string,
  job: Job,
): Promise<void> {
  job.progress(`Installing the program's dependencies with ${toolchain}`);
  const python = await realpath(await job.tool("python"));
  const env = { VIRTUAL_ENV: venv, PATH: pathWith([path.dirname(python)], job.env.PATH) };
  const hasList = listedIn === "requirements.txt";
  if (hasList) for (const file of files) await installFoldersPlainly(path.join(cwd, file));

  if (toolchain === "uv") {
    const uvEnv = {
      ...env,
      UV_PROJECT_ENVIRONMENT: venv,
      UV_LINK_MODE: "copy",
      UV_COMPILE_BYTECODE: "true",
      UV_PYTHON_INSTALL_DIR: await uvInterpreters(),
    };
    const file = await job.tool("uv");
    // In a workspace, uv installs the member in whose folder it runs.
    const uv = (args: string[], dir = cwd): Promise<void> =>
      runCommand(job, { file, args: [...args, "--quiet"], cwd: dir, env: uvEnv });
    if (hasList) await uv(["venv", venv]).then(() => uv(["pip", "install", "--requirement", listedIn]));
    else await uv(["sync", "--no-editable"], existsSync(programDir) ? programDir : cwd);
    // The host asks pip which packages there are.
    if (globSync("lib/*/site-packages/pip", { cwd: venv }).length === 0) await uv(["pip", "install", "pip"]);
  } else {
    await runCommand(job, { file: python, args: ["-m", "venv", venv], cwd, title: "python3 -m venv" });
    const command =
      toolchain === "pip"
        ? {
            file: path.join(venv, "bin", "python"),
            args: [...PIP_INSTALL, ...(hasList ? ["--requirement", listedIn] : ["."])],
            title: "pip install",
          }
        : { file: await job.tool("poetry"), args: ["install", "--compile", "--no-interaction", "--no-ansi"] };
    // Poetry installs into the environment that is active, unless the project tells it to make none.
    await runCommand(job, {
      ...command,
      cwd,
      env: { ...env, POETRY_VIRTUALENVS_CREATE: "true", POETRY_KEYRING_ENABLED: "false" },
    });
  }
  await makeRelocatable(venv, path.dirname(job.scratch));
}
