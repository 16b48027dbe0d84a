import { existsSync, readFileSync } from "node:fs";
import { pause } from "./backoff.ts";
import { readTextIfPresent, writeFileDurably } from "./files.ts";
import { signalProcess, startTimeOf } from "./process.ts";

const POLL_MS = 25;
const BOOT_ID_FILE = "/proc/sys/kernel/random/boot_id";
/** Linux counts start times from the boot, so they repeat after the next. */
const thisBoot = existsSync(BOOT_ID_FILE) ? readFileSync(BOOT_ID_FILE, "utf8").trim() : "";

/** Names one process for good, also after its pid has gone to another. */
export interface ProcessId {
  pid: number;
  startTime: string;
  boot: string;
}

export function identify(pid: number): ProcessId | undefined {
  const startTime = startTimeOf(pid);
  return startTime === undefined ? undefined : { pid, startTime, boot: thisBoot };
}

export function isAlive({ pid, startTime, boot }: ProcessId): boolean {
  return boot === thisBoot && startTimeOf(pid) === startTime;
}

export function signalIfAlive(id: ProcessId, signal: NodeJS.Signals): void {
  if (isAlive(id)) signalProcess(id.pid, signal);
}

/** Asks a process to stop, kills it if it has not after `graceMs`, and returns when it is gone. */
export async function endProcess(id: ProcessId, graceMs: number): Promise<void> {
  const killAt = performance.now() + graceMs;
  signalIfAlive(id, graceMs > 0 ? "SIGTERM" : "SIGKILL");
  while (isAlive(id)) {
    await pause(POLL_MS);
    if (performance.now() >= killAt) signalIfAlive(id, "SIGKILL");
  }
}

export async function writePidFile(file: string, pid: number): Promise<void> {
  await writeFileDurably(file, JSON.stringify(identify(pid) ?? null));
}

/** The process that the file names, if it still runs. */
export async function readPidFile(file: string): Promise<ProcessId | undefined> {
  const id = JSON.parse((await readTextIfPresent(file)) ?? "null") as ProcessId | null;
  return id && isAlive(id) ? id : undefined;
}
