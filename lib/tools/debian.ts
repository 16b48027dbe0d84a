import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { quote } from "../platform/quote.ts";
import { runInstaller } from "./installer.ts";
import { findExecutable, foldersOnPath } from "./locate.ts";
import type { Source } from "./tool.ts";

/**
 * Unpacks a Debian package, with those of its dependencies that the machine lacks, for its one program at `file`.
 * It needs no root and changes nothing outside the tool's folder. The version is the one that the machine's release has.
 */
export function debianPackage(name: string, file: string): Source {
  return {
    remedy: `install the package ${name}`,
    async install(attempt) {
      const { folder, env } = attempt;
      const apt = await findExecutable(["apt-get"], foldersOnPath(env));
      if (apt === undefined) throw new Error("apt-get is not on PATH");
      attempt.announce("from Debian's packages", "under a minute");
      const [work, root] = [path.join(folder, "apt"), path.join(folder, "root")];
      const archives = path.join(work, "archives");
      for (const each of ["lists", "archives"]) await mkdir(path.join(work, each, "partial"), { recursive: true });
      const settings = [`Dir::State::Lists=${work}/lists`, `Dir::Cache=${work}`, "Debug::NoLocking=1"];
      const options = settings.flatMap((setting) => ["--option", setting]);
      await runInstaller(apt, ["update", ...options], attempt);
      const download = ["--download-only", "--reinstall", "--no-install-recommends", "--yes"];
      await runInstaller(apt, ["install", ...options, ...download, name], attempt);
      for (const archive of (await readdir(archives)).filter((each) => each.endsWith(".deb")))
        await runInstaller("dpkg-deb", ["--extract", path.join(archives, archive), root], attempt);
      await rm(work, { recursive: true });

      const found = await readdir(root, { recursive: true });
      const libraries = found.filter((each) => /^(usr\/)?lib\/[^/]+-linux-gnu(\/pulseaudio)?$/.test(each));
      const libraryPath = libraries.map((each) => path.join(root, each)).join(":");
      const script = `#!/bin/sh\nLD_LIBRARY_PATH=${quote(libraryPath)} exec ${quote(path.join(root, file))} "$@"\n`;
      await writeFile(path.join(folder, "bin", path.basename(file)), script, { mode: 0o755 });
    },
  };
}
