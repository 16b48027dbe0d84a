import { rm } from "node:fs/promises";
import path from "node:path";
import { messageOf } from "../../lib/model/errors.ts";
import { COMMIT_HASH, type PinnedSource } from "../../lib/model/source.ts";
import { runGit } from "../../lib/platform/git.ts";
import type { runProcess } from "../../lib/platform/process.ts";
import { StackFailure } from "../schedule/runner.ts";

export interface FetchOptions {
  /** Gives the uncompressed tar file with this digest. */
  download: (digest: string, signal: AbortSignal) => Promise<Buffer>;
  start: typeof runProcess;
}

/** Puts a source's files, and nothing else, in the empty `folder`. */
export async function fetchSource(
  source: PinnedSource,
  folder: string,
  { download, start }: FetchOptions,
  signal: AbortSignal,
): Promise<void> {
  if (source.kind === "git") {
    await checkOut(source, folder, start, signal).catch((cause: unknown) => {
      throw new StackFailure("passing", "SourceUnavailable", messageOf(cause), { cause });
    });
    return;
  }
  const archive = await download(source.digest, signal).catch((cause: unknown) => {
    const message = `Cannot download the source from the hub: ${messageOf(cause)}`;
    throw new StackFailure("passing", "SourceUnavailable", message, { cause });
  });
  await unpack(archive, folder);
}

async function checkOut(
  { url, commit }: { url: string; commit: string },
  cwd: string,
  start: typeof runProcess,
  signal: AbortSignal,
): Promise<void> {
  if (!COMMIT_HASH.test(commit)) throw new Error(`"${commit}" is not the full hash of a commit.`);
  const failure = `Cannot fetch commit ${commit.slice(0, 12)} from ${url}`;
  // No maintenance in the background, and the same bytes whatever the machine's Git settings are.
  const settings = ["gc.auto=0", "maintenance.auto=false", "core.autocrlf=false", "core.hooksPath=/dev/null"];
  const git = (...args: string[]): Promise<string> =>
    runGit([...settings.flatMap((setting) => ["-c", setting]), ...args], { cwd, signal, failure, start });

  await git("init", "--quiet", "--template=", `--object-format=${commit.length === 40 ? "sha1" : "sha256"}`);
  // Not every server hands out a commit by its hash, or a history cut short.
  await git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, commit).catch(() =>
    git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*"),
  );
  await git("checkout", "--quiet", "--detach", commit, "--");
  await rm(path.join(cwd, ".git"), { recursive: true });
}

async function unpack(archive: Buffer, cwd: string): Promise<void> {
  const { extract } = await import("tar");
  try {
    // Strict makes an error of what tar would skip: an entry that leaves the folder by ".." or through a link.
    await extract({ input: archive, cwd, strict: true, preserveOwner: false, noMtime: true });
  } catch (cause) {
    // A full disk is no fault of the archive's.
    if (cause instanceof Error && "syscall" in cause) throw cause;
    const message = `The source's archive is damaged, or would write outside its folder: ${messageOf(cause)}`;
    throw new StackFailure("permanent", "ProjectInvalid", message, { cause });
  }
}
