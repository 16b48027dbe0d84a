import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, open, readFile } from "node:fs/promises";
import path from "node:path";
import { FleetError, messageOf } from "../model/errors.ts";
import { pause } from "./backoff.ts";
import { readPidFile, writePidFile } from "./process-id.ts";

const POLL_MS = 50;
/** Far above the few seconds that a start takes, because a busy machine is no reason to fail. */
const READY_TIMEOUT_MS = 180_000;
const LOG_LINES = 10;

/** A server that runs in a session of its own and is found again by its pid file, so it can outlive its starter. */
export interface Daemon {
  name: string;
  pidFile: string;
  logFile: string;
}

export interface Command {
  file: string;
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
}

export async function startDaemon(
  { name, pidFile, logFile }: Daemon,
  { file, args, cwd, env }: Command,
): Promise<void> {
  await mkdir(path.dirname(logFile), { recursive: true });
  const log = await open(logFile, "a", 0o600);
  try {
    const child = spawn(file, args, { cwd, env, detached: true, stdio: ["ignore", log.fd, log.fd] });
    if (child.pid === undefined) throw ((await once(child, "error")) as [Error])[0];
    child.unref();
    await writePidFile(pidFile, child.pid).catch((error: unknown) => {
      // Without the file, nothing could ever stop it.
      child.kill("SIGKILL");
      throw error;
    });
  } catch (cause) {
    throw new FleetError("failed", `Cannot start ${name}: ${messageOf(cause)}`, { cause });
  } finally {
    await log.close();
  }
}

/** Repeats `check` until it stops throwing. Fails at once, with the end of the log, if the daemon exits. */
export async function awaitReady(daemon: Daemon, check: () => Promise<unknown>, signal?: AbortSignal): Promise<void> {
  const deadline = performance.now() + READY_TIMEOUT_MS;
  for (;;) {
    signal?.throwIfAborted();
    if (!(await readPidFile(daemon.pidFile))) throw await failure(daemon, "exited before it was ready");
    try {
      await check();
      return;
    } catch (error) {
      if (performance.now() >= deadline) throw await failure(daemon, `did not become ready (${messageOf(error)})`);
    }
    await pause(POLL_MS, signal);
  }
}

async function failure({ name, logFile }: Daemon, what: string): Promise<FleetError> {
  const lines = (await readFile(logFile, "utf8")).trimEnd().split("\n").slice(-LOG_LINES);
  return new FleetError("failed", [`${name} ${what}. The end of ${logFile}:`, ...lines].join("\n  "));
}
