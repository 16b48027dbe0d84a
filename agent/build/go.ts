import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import path from "node:path";
import { findUp } from "../host/entry.ts";
import { COMPILED_FOLDER } from "./copy.ts";
import { runCommand, type Job } from "./job.ts";
import type { Language } from "./language.ts";
import { invalid, setRuntimeOptions, type Project } from "./project.ts";

/** Modules and compiled packages are kept in Go's own caches. The host is given the finished program. */
export const go: Language = {
  // The host refuses to work without the toolchain, even on a finished program.
  runTools: ["go", "pulumi-go"],
  settings:
    /^(GO(PROXY|NOPROXY|PRIVATE|SUMDB|NOSUMDB|INSECURE|AUTH|VCS|FLAGS|TOOLCHAIN|EXPERIMENT|PATH|MODCACHE|CACHE)|CGO_\w+)$/,

  // The build cache stays shared: it gives a compiled package only to one who has its source.
  downloadsIn: (folder) => ({ GOMODCACHE: folder }),

  plan(root, project) {
    if (project.options.binary !== undefined) return Promise.resolve(undefined);
    const moduleDir = findUp(path.join(root, project.programDir), "go.mod", root);
    if (moduleDir === undefined) throw invalid('The Go program has no go.mod. Make one with "go mod init".');
    const isVendored = existsSync(path.join(moduleDir, "vendor", "modules.txt"));
    return Promise.resolve({ compile: { run: (root, job) => compile(root, project, isVendored, job) } });
  },

  // To list the program's plugins, the host would download every module into the stack's HOME. Without that list, the
  // engine gets each plugin when a resource first asks for it.
  runEnv: (_project, _root, { GOPROXY = "off", GOTOOLCHAIN = "local" }) => ({ GOPROXY, GOTOOLCHAIN }),
};

async function compile(root: string, project: Project, isVendored: boolean, job: Job): Promise<void> {
  const [file, cwd] = [await job.tool("go"), path.join(root, project.programDir)];
  const binary = `./${COMPILED_FOLDER}/program`;
  // Go otherwise makes the folders of its modules read-only, and a private cache could not be removed.
  const env = { CGO_ENABLED: job.env.CGO_ENABLED ?? "0", GOFLAGS: `${job.env.GOFLAGS ?? ""} -modcacherw`.trim() };
  job.progress("Compiling the program");
  await rm(path.join(cwd, COMPILED_FOLDER), { recursive: true, force: true });
  if (!isVendored) await runCommand(job, { file, args: ["mod", "download"], cwd, env, title: "go mod download" });
  // With no paths in them, the packages of one commit serve the next.
  const args = ["build", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", binary];
  await runCommand(job, { file, args, cwd, env, reason: "CompileFailed" });
  await setRuntimeOptions(root, project, { binary, buildTarget: undefined });
}
