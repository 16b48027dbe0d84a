import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { execaSync } from "execa";

/** The command lines of the processes that name `dir` or work in it, found without the lab's own pid files. */
export function processesIn(dir: string): string[] {
  if (process.platform !== "linux") {
    return execaSync({ lines: true })`ps -A -ww -o command=`.stdout.filter((line) => line.includes(dir));
  }
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    try {
      const command = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
      return command.includes(dir) || readlinkSync(`/proc/${pid}/cwd`).startsWith(dir) ? [command] : [];
    } catch {
      return [];
    }
  });
}
