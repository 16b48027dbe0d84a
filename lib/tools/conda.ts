import { symlink } from "node:fs/promises";
import path from "node:path";
import { runInstaller } from "./installer.ts";
import { findExecutable, findExecutables, foldersOnPath } from "./locate.ts";
import type { Source } from "./tool.ts";

/** Installs the conda-forge package `name`, at the tool's version, into an environment of its own. */
export function condaPackage(name: string): Source {
  return {
    remedy: "install micromamba (https://mamba.readthedocs.io), which takes it from conda-forge",
    async install(attempt) {
      const { tool, folder, env } = attempt;
      const conda = await findExecutable(["micromamba", "mamba", "conda"], foldersOnPath(env));
      if (conda === undefined) throw new Error("none of micromamba, mamba and conda is on PATH");
      attempt.announce("from conda-forge", "under a minute");
      const prefix = path.join(folder, "conda");
      const channel = ["--override-channels", "--channel", "conda-forge"];
      await runInstaller(
        conda,
        ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, `${name}=${tool.version}`],
        attempt,
      );
      // The environment's own bin/ also has its dependencies' programs, such as openssl, which must not reach PATH.
      for (const file of Object.values((await findExecutables(tool, [path.join(prefix, "bin")])) ?? {})) {
        await symlink(file, path.join(folder, "bin", path.basename(file)));
      }
    },
  };
}
