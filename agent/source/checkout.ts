import { rm } from "node:fs/promises";
import path from "node:path";
import { FleetError, hasCode, messageOf } from "../../lib/model/errors.ts";
import { COMMIT_HASH } from "../../lib/model/source.ts";
import { runGit, runGitOn, type Remote } from "../../lib/platform/git.ts";
import type { runProcess } from "../../lib/platform/process.ts";

/** No maintenance in the background, and the same bytes whatever the machine's Git settings are. */
const SETTINGS = [
  "gc.auto=0",
  "maintenance.auto=false",
  "core.autocrlf=false",
  "core.hooksPath=/dev/null",
  "submodule.recurse=false",
].flatMap((setting) => ["-c", setting]);

const UNREACHABLE = /unable to access|ssh: |repository '.*' not found|does not appear to be a git repository/;

/** Puts a commit's files, and nothing else, in the empty folder `cwd`. */
export async function checkOut(
  remote: Remote,
  commit: string,
  cwd: string,
  start: typeof runProcess,
  signal: AbortSignal,
): Promise<void> {
  if (!COMMIT_HASH.test(commit)) throw new FleetError("invalid", `"${commit}" is not the full hash of a commit.`);
  const options = { cwd, signal, start, failure: `Cannot fetch commit ${commit.slice(0, 12)} from ${remote.url}` };
  const git = (...args: string[]): Promise<string> => runGit([...SETTINGS, ...args], options);
  const fetch = (refspec: string, ...flags: string[]): Promise<string> =>
    runGitOn(remote, [...SETTINGS, "fetch", "--quiet", "--no-tags", ...flags, "--", remote.url, refspec], options);

  await git("init", "--quiet", "--template=", `--object-format=${commit.length === 40 ? "sha1" : "sha256"}`);
  await fetch(commit, "--depth=1").catch(async (error: unknown) => {
    if (!hasCode(error, "unavailable") || UNREACHABLE.test(messageOf(error))) throw error;
    // Not every server hands out a commit by its hash, or a history cut short.
    await fetch("+refs/*:refs/fetched/*");
    if ((await git("rev-list", "--ignore-missing", "--max-count=1", commit)) !== "") return;
    const fix = "Push it, or name another. A forced push may have removed it.";
    throw new FleetError("not-found", `${options.failure}: the repository has no such commit. ${fix}`);
  });
  await git("checkout", "--quiet", "--detach", commit, "--");
  await rm(path.join(cwd, ".git"), { recursive: true });
}
