import { FleetError } from "../model/errors.ts";
import { runProcess, type ProcessOptions } from "./process.ts";

/** Our own tokens, and the variables (set in a Git hook, for instance) that point git at another repository. */
const WITHHELD = /^(STACKFLEET_\w*TOKEN|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|NAMESPACE|PREFIX))$/;

export interface GitOptions extends Pick<ProcessOptions, "cwd" | "signal"> {
  /** Begins the error's message, which git's own ends. */
  failure: string;
  /** For a caller that keeps track of its processes. */
  start?: typeof runProcess;
}

/** Runs git with this process's credentials and returns its output. It never prompts, and no URL can run a command. */
export async function runGit(args: string[], { failure, start = runProcess, ...options }: GitOptions): Promise<string> {
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !WITHHELD.test(name))),
    GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh",
    GIT_TERMINAL_PROMPT: "0",
    GCM_INTERACTIVE: "never",
    SSH_ASKPASS_REQUIRE: "never",
    // A transfer that has stopped fails after a minute.
    GIT_HTTP_LOW_SPEED_LIMIT: "1",
    GIT_HTTP_LOW_SPEED_TIME: "60",
  };
  const { exitCode, stdout, tail } = await start("git", args, { ...options, env });
  if (exitCode === 0) return stdout;
  const message = tail.replaceAll(/^(fatal|error): /gm, "").replaceAll(/\s+/g, " ");
  throw new FleetError("unavailable", `${failure}: ${message.trim() || "git was killed."}`);
}

/** The commit of each of a repository's refs, by full name (`refs/heads/main`). Annotated tags are peeled. */
export async function listRemoteRefs(url: string, signal: AbortSignal): Promise<Map<string, string>> {
  const failure = `Cannot read ${url}`;
  const listing = await runGit(["ls-remote", "--", url], { signal, failure }).catch((error: unknown) => {
    if (!(error instanceof DOMException) || error.name !== "TimeoutError") throw error;
    throw new FleetError("unavailable", `${failure}: it did not answer in time.`, { cause: error });
  });
  // A tag's peeled line, `name^{}`, follows its own and so replaces it.
  const lines = listing.matchAll(/^([0-9a-f]+)\t(.+?)(?:\^\{\})?$/gm);
  return new Map(Array.from(lines, ([, commit = "", name = ""]) => [name, commit]));
}
