import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import type { Attempt } from "./tool.ts";

const ERROR_LINES = 12;

/**
 * Runs a package manager or a compiler and gives what it printed. It is not execa's job because this also runs on
 * Node 20. The child stays in our process group, so that Ctrl-C reaches it and its own children.
 */
export async function runInstaller(
  file: string,
  args: string[],
  { folder, env, signal }: Pick<Attempt, "folder" | "env" | "signal">,
): Promise<string> {
  const child = spawn(file, args, { cwd: folder, env, signal, stdio: ["ignore", "pipe", "pipe"] });
  let stdout = "";
  let stderr = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => (stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr += text));
  const [exitCode] = (await once(child, "close")) as [number | null];
  if (exitCode === 0) return stdout;
  const lastLines = (stderr.trim() || stdout.trim()).split("\n").slice(-ERROR_LINES);
  throw new Error([`${path.basename(file)} ${args[0] ?? ""} failed:`, ...lastLines].join("\n"));
}
