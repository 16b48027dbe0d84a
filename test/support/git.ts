import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";

/** Content by path. Null removes the file. */
export type Files = Record<string, string | null>;

export function writeFiles(folder: string, files: Files): void {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(folder, name);
    mkdirSync(path.dirname(file), { recursive: true });
    if (content === null) rmSync(file);
    else writeFileSync(file, content);
  }
}

/** A repository on disk whose branch is `main`, untouched by the user's Git settings. */
export class TestRepository {
  readonly folder: string;
  readonly url: string;

  constructor(folder: string, url = pathToFileURL(folder).href) {
    this.folder = folder;
    this.url = url;
    mkdirSync(folder, { recursive: true });
    this.git("-c", "init.defaultBranch=main", "init", "--quiet");
  }

  git(...args: string[]): string {
    const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
    const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    return execFileSync("git", [...identity, ...args], { cwd: this.folder, env, encoding: "utf8" }).trim();
  }

  /** Commits these changes, and gives the commit as a pinned source. */
  commit(files: Files): { kind: "git"; url: string; commit: string } {
    writeFiles(this.folder, files);
    this.git("add", "--all");
    this.git("commit", "--quiet", "--allow-empty", "--message=Change");
    return { kind: "git", url: this.url, commit: this.git("rev-parse", "HEAD") };
  }
}

/** A new pair of keys from ssh-keygen, which is given `flags`. */
export function makeSshKey(passphrase = "", flags = ["-t", "ed25519"]): { privateKey: string; publicKey: string } {
  const folder = mkdtempSync(path.join(tmpdir(), "stackfleet-key-"));
  const file = path.join(folder, "key");
  try {
    execFileSync("ssh-keygen", ["-q", ...flags, "-a", "1", "-C", "", "-N", passphrase, "-f", file]);
    return { privateKey: readFileSync(file, "utf8"), publicKey: readFileSync(`${file}.pub`, "utf8").trim() };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
