import path from "node:path";
import { hasCode } from "../model/errors.ts";
import { pause } from "./backoff.ts";

/** A holder touches the lock twice in this time, so the lock of one that was killed is free after it. */
const STALE_MS = 15_000;
const RETRY_MS = 200;
const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

export interface FolderLockOptions {
  signal?: AbortSignal | undefined;
  /** Called once, if another process holds the lock. */
  onWait: () => void;
}

/** Runs `work` while no other process does so for this folder, which must exist. */
export async function withFolderLock<Result>(
  folder: string,
  { signal, onWait }: FolderLockOptions,
  work: () => Promise<Result>,
): Promise<Result> {
  const { lock } = await loadLockfile();
  // The default is to crash when a renewal comes late, as after a laptop's sleep. Finishing the work does less harm.
  const options = { stale: STALE_MS, lockfilePath: path.join(folder, ".lock"), onCompromised: () => undefined };
  for (let tries = 0; ; tries++) {
    signal?.throwIfAborted();
    const release = await lock(folder, options).catch((error: unknown) => {
      if (hasCode(error, "ELOCKED")) return undefined;
      throw error;
    });
    if (release) return work().finally(() => release().catch(() => undefined));
    if (tries === 0) onWait();
    await pause(RETRY_MS, signal);
  }
}

/**
 * Loading it adds signal handlers that kill the process if they find no other. They are moved to the front, because a
 * handler that was added with `once`, as a daemon's is, has gone by the time that those behind it run.
 */
async function loadLockfile(): Promise<typeof import("proper-lockfile")> {
  const earlier = new Set(STOP_SIGNALS.flatMap((signal) => process.listeners(signal)));
  const lockfile = await import("proper-lockfile");
  for (const signal of STOP_SIGNALS) {
    for (const added of process.listeners(signal).filter((listener) => !earlier.has(listener))) {
      process.off(signal, added).prependListener(signal, added);
    }
  }
  return lockfile;
}
