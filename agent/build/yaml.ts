import { mkdir, symlink } from "node:fs/promises";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { isMap } from "yaml";
import { pathWith } from "../../lib/tools/tools.ts";
import { runCommand, type Job } from "./job.ts";
import type { Language } from "./language.ts";
import { readProjectDocument } from "./project.ts";

export const yaml: Language = {
  runTools: ["pulumi-yaml"],
  // With which the CLI downloads a package that is private.
  settings: /^(GITHUB_TOKEN|GITLAB_TOKEN|PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES)$/,
  downloadsIn: (folder) => ({ XDG_CACHE_HOME: folder }),

  plan(root, project) {
    const packages = readProjectDocument(root, project).get("packages");
    if (!isMap(packages) || packages.items.length === 0) return Promise.resolve(undefined);
    return Promise.resolve({ compile: { run: (root, job) => installPackages(path.join(root, project.dir), job) } });
  },
};

/** Writes the declarations under sdks/ from which the host learns each package's version and parameters. */
async function installPackages(cwd: string, job: Job): Promise<void> {
  job.progress("Installing the program's packages");
  const home = path.join(job.scratch, "pulumi");
  await mkdir(home);
  if (job.pluginsDir !== undefined) {
    await mkdir(job.pluginsDir, { recursive: true });
    await symlink(job.pluginsDir, path.join(home, "plugins"));
  }
  const env = {
    PATH: pathWith([path.dirname(await job.tool("pulumi-yaml"))], job.env.PATH),
    USER: "stackfleet",
    PULUMI_HOME: home,
    PULUMI_BACKEND_URL: pathToFileURL(home).href,
    PULUMI_SKIP_UPDATE_CHECK: "true",
  };
  const args = ["install", "--no-dependencies", "--no-plugins", "--non-interactive", "--color=never"];
  await runCommand(job, { file: "pulumi", args, cwd, env });
}
