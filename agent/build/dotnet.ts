import { rm } from "node:fs/promises";
import path from "node:path";
import { COMPILED_FOLDER } from "./copy.ts";
import { filesMatching, isInside, readText } from "./files.ts";
import { runCommand, type Job } from "./job.ts";
import type { Language } from "./language.ts";
import { invalid, setRuntimeOptions, type Project } from "./project.ts";

const PROJECT_FILE = /\.(cs|fs|vb)proj$/;
const QUIET = {
  DOTNET_CLI_TELEMETRY_OPTOUT: "true",
  DOTNET_NOLOGO: "true",
  DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE: "true",
};

/** Packages are kept in NuGet's own cache. The host is given the finished program. */
export const dotnet: Language = {
  runTools: ["dotnet", "pulumi-dotnet"],
  settings: /^(NUGET_\w+|NuGetPackageSourceCredentials_.+|VSS_NUGET_\w+|DOTNET_\w+)$/,

  downloadsIn: (folder) => ({
    NUGET_PACKAGES: path.join(folder, "packages"),
    NUGET_HTTP_CACHE_PATH: path.join(folder, "http"),
  }),

  plan(root, project) {
    if (project.options.binary !== undefined) return Promise.resolve(undefined);
    const programDir = path.join(root, project.programDir);
    const projectFile = findProjectFile(root, programDir, project.entryPoint);
    const settingsTexts: string[] = [];
    for (let dir = programDir; isInside(root, dir); dir = path.dirname(dir)) {
      settingsTexts.push(...["nuget.config", "NuGet.config", "NuGet.Config"].map((name) => readText(dir, name)));
    }
    return Promise.resolve({
      settingsTexts,
      compile: { run: (root, job) => compile(root, project, projectFile, job) },
    });
  },

  // An agent has one runtime, which may be newer than the program's target.
  runEnv: (_project, _root, env) => ({
    ...QUIET,
    DOTNET_ROLL_FORWARD: env.DOTNET_ROLL_FORWARD ?? "Major",
  }),
};

function findProjectFile(root: string, programDir: string, entryPoint: string): string {
  if (PROJECT_FILE.test(entryPoint)) return entryPoint;
  const [file, another] = filesMatching(root, programDir, ["*proj"]).filter((name) => PROJECT_FILE.test(name));
  if (file !== undefined && another === undefined) return file;
  throw invalid(
    `The .NET program's folder has ${file ? "several project files" : "no project file"}. Name one with main in Pulumi.yaml.`,
  );
}

async function compile(root: string, project: Project, projectFile: string, job: Job): Promise<void> {
  const [file, cwd] = [await job.tool("dotnet"), path.join(root, project.programDir)];
  const flags = [`./${projectFile}`, "--verbosity=quiet", "--disable-build-servers", "-property:UseAppHost=false"];
  // MSBuild takes some characters of a path for its own syntax, so it is given only relative ones.
  const build = [
    "build",
    ...flags,
    "--no-restore",
    `-property:OutDir=${COMPILED_FOLDER}/`,
    "-property:GenerateFullPaths=false",
  ];
  job.progress("Compiling the program");
  await rm(path.join(cwd, COMPILED_FOLDER), { recursive: true, force: true });
  await runCommand(job, { file, args: ["restore", ...flags], cwd, env: QUIET });
  await runCommand(job, { file, args: build, cwd, env: QUIET, reason: "CompileFailed" });

  // Only an assembly that can be started has one of these.
  const startable = filesMatching(root, cwd, [`${COMPILED_FOLDER}/*.runtimeconfig.json`]).map((name) =>
    name.replace(/runtimeconfig\.json$/, "dll"),
  );
  const binary = startable.find((name) => path.parse(name).name === path.parse(projectFile).name) ?? startable[0];
  if (binary === undefined) throw invalid(`${projectFile} builds no program. Set its OutputType to Exe.`);
  await setRuntimeOptions(root, project, { binary: `./${binary}` });
}
