import { symlink } from "node:fs/promises";
import path from "node:path";
import { runInstaller } from "./installer.ts";
import { findExecutable, findExecutables, foldersOnPath } from "./locate.ts";
import type { Source } from "./tool.ts";

export interface CondaPackage {
  /** Where the package keeps its programs. */
  binFolder?: string;
  /** For one that needs nothing of what it depends on. */
  isAlone?: boolean;
}

/** Installs the conda-forge package `name`, at the tool's version, into an environment of its own. */
export function condaPackage(name: string, { binFolder = "bin", isAlone = false }: CondaPackage = {}): Source {
  return {
    remedy: "install micromamba (https://mamba.readthedocs.io), which takes it from conda-forge",
    async install(attempt) {
      const { tool, folder, env } = attempt;
      const conda = await findExecutable(["micromamba", "mamba", "conda"], foldersOnPath(env));
      if (conda === undefined) throw new Error("none of micromamba, mamba and conda is on PATH");
      attempt.announce("from conda-forge", "under a minute");
      const prefix = path.join(folder, "conda");
      const flags = ["--override-channels", "--channel", "conda-forge", ...(isAlone ? ["--no-deps"] : [])];
      await runInstaller(
        conda,
        ["create", "--yes", "--quiet", "--prefix", prefix, ...flags, `${name}=${tool.version}`],
        attempt,
      );
      // The environment's own bin/ also has its dependencies' programs, such as openssl, which must not reach PATH.
      for (const file of Object.values((await findExecutables(tool, [path.join(prefix, binFolder)])) ?? {})) {
        await symlink(file, path.join(folder, "bin", path.basename(file)));
      }
    },
  };
}
