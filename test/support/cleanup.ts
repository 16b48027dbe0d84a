import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";

const pending = new Set<() => Promise<void>>();

// Servers run in sessions of their own, where the Ctrl-C that ends a test run does not reach them.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  process.on(signal, () => void Promise.allSettled([...pending].map((stop) => stop())).then(() => process.exit(1)));
}

export function makeTemporaryFolder(purpose: string): Promise<string> {
  return mkdtemp(path.join(tmpdir(), `stackfleet-${purpose}-`)).then((folder) => realpath(folder));
}

/** A `stop` that runs `end` once and then removes the folder. It is also called if the test run is interrupted. */
export function stopper(folder: string, end: () => Promise<unknown>): () => Promise<void> {
  let stopped: Promise<void> | undefined;
  const stop = () =>
    (stopped ??= end()
      .then(() => rm(folder, { recursive: true, force: true }))
      .finally(() => pending.delete(stop)));
  pending.add(stop);
  return stop;
}
