import { mkdir, realpath, rm, symlink } from "node:fs/promises";
import path from "node:path";
import { pathToFileURL } from "node:url";
import * as z from "zod";
import { pathWith } from "../../lib/tools/tools.ts";
import { isInside } from "./files.ts";
import { runCommand, type Job } from "./job.ts";
import type { Language } from "./language.ts";
import { invalid, readProjectDocument } from "./project.ts";

const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const packageSpec = z.preprocess(
  (spec) => (typeof spec === "string" ? { source: spec } : spec),
  z.object({
    source: z.string(),
    version: scalar.nullish(),
    parameters: z.array(scalar).nullish(),
    pluginDownloadURL: z.string().nullish(),
    checksums: z.unknown().optional(),
    extensions: z.unknown().optional(),
  }),
);
const projectFile = z.object({ packages: z.record(z.string().min(1), packageSpec).nullish() });

type Package = z.infer<typeof packageSpec>;

export const yaml: Language = {
  runTools: ["pulumi-yaml"],
  // With which the CLI downloads a package that is private.
  settings: /^(GITHUB_TOKEN|GITLAB_TOKEN|PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES)$/,
  downloadsIn: (folder) => ({ XDG_CACHE_HOME: folder }),

  plan(root, project) {
    const parsed = projectFile.safeParse(readProjectDocument(root, project).toJS());
    if (!parsed.success) throw invalid("Each of Pulumi.yaml's packages must be a source, or a map with a source.");
    const packages = Object.entries(parsed.data.packages ?? {});
    const run = (root: string, job: Job): Promise<void> => installPackages(packages, path.join(root, project.dir), job);
    return Promise.resolve(packages.length === 0 ? undefined : { compile: { run } });
  },
};

/** Writes the declarations under sdks/ from which the host learns each package's version and parameters. */
async function installPackages(packages: [string, Package][], cwd: string, job: Job): Promise<void> {
  job.progress("Installing the program's packages");
  const home = path.join(job.scratch, "pulumi");
  await mkdir(home);
  await mkdir(job.pluginsDir, { recursive: true });
  await symlink(job.pluginsDir, path.join(home, "plugins"));
  const env = {
    PATH: pathWith([path.dirname(await job.tool("pulumi-yaml"))], job.env.PATH),
    USER: "stackfleet",
    PULUMI_HOME: home,
    PULUMI_BACKEND_URL: pathToFileURL(home).href,
    PULUMI_SKIP_UPDATE_CHECK: "true",
  };
  const plain = ["--non-interactive", "--color=never"];
  // Only `install` knows these two fields. It is not used for all, since it needs a newer host than the pinned one.
  if (packages.some(([, { checksums, extensions }]) => checksums ?? extensions)) {
    return runCommand(job, {
      file: "pulumi",
      args: ["install", "--no-dependencies", "--no-plugins", ...plain],
      cwd,
      env,
    });
  }
  await mkdir(path.join(cwd, "sdks"), { recursive: true });
  if (!isInside(await realpath(cwd), await realpath(path.join(cwd, "sdks"))))
    throw invalid("sdks must be a folder of the project.");
  for (const [name, { source, version, parameters, pluginDownloadURL }] of packages) {
    const out = path.join("sdks", encodeURIComponent(name).replaceAll(".", "%2E"));
    const flags = ["--language=yaml", `--out=${out}`, ...(pluginDownloadURL ? [`--server=${pluginDownloadURL}`] : [])];
    const versioned = version && !source.endsWith(`@${version}`) ? `${source}@${version}` : source;
    const args = ["package", "gen-sdk", ...flags, ...plain, "--", versioned, ...(parameters ?? [])];
    await rm(path.join(cwd, out), { recursive: true, force: true });
    await runCommand(job, { file: "pulumi", args, cwd, env, title: `Installing the package ${name}` });
  }
}
