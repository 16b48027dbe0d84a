import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { endProcess, identify, isAlive, signalIfAlive, type ProcessId } from "../lib/platform/process-id.ts";

/** Ends a process, at once if `graceMs` is 0, and then whatever it started, in whichever session that is. */
export async function endProcessTree(root: ProcessId, graceMs: number): Promise<void> {
  // Listed first, because a child whose parent has exited can no longer be told from a stranger.
  const family = withDescendants([root]);
  if (graceMs > 0) await endProcess(root, graceMs);

  // A stopped process starts no other, so a round that finds no new one has found them all.
  let stopped: ProcessId[] = [];
  for (let found = withDescendants(family); found.length > stopped.length; found = withDescendants(stopped)) {
    for (const id of found) signalIfAlive(id, "SIGSTOP");
    stopped = found;
  }
  await Promise.all(stopped.map((id) => endProcess(id, 0)));
}

/** The user's processes that were started with this `NAME=value`, which holds no space. */
export function processesWith(variable: string): ProcessId[] {
  return pidsWith(variable).flatMap((pid) => identify(pid) ?? []);
}

function pidsWith(variable: string): number[] {
  if (process.platform !== "linux") {
    const rows = execFileSync("ps", ["-A", "-E", "-ww", "-o", "pid=", "-o", "command="], {
      encoding: "utf8",
      maxBuffer: Infinity,
    });
    return rows.split("\n").flatMap((row) => (row.split(" ").includes(variable) ? Number.parseInt(row) : []));
  }
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  return pids.filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(variable);
    } catch {
      return false;
    }
  });
}

function withDescendants(roots: ProcessId[]): ProcessId[] {
  const childrenOf = Map.groupBy(processTable(), ({ parent }) => parent);
  const family = new Map(roots.map((id) => [id.pid, id]));
  // Iterating a Map also visits what is added meanwhile.
  for (const member of family.values()) {
    if (!isAlive(member)) continue;
    for (const { pid } of childrenOf.get(member.pid) ?? []) {
      const child = identify(pid);
      if (child) family.set(pid, child);
    }
  }
  return [...family.values()];
}

function processTable(): { pid: number; parent: number }[] {
  if (process.platform !== "linux") {
    const rows = execFileSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" });
    return [...rows.matchAll(/(\d+) +(\d+)/g)].map(([, pid, parent]) => ({ pid: Number(pid), parent: Number(parent) }));
  }
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => {
    try {
      return [{ pid, parent: Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) }];
    } catch {
      return [];
    }
  });
}
