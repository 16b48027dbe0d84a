import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { FleetError, hasCode, messageOf } from "../model/errors.ts";

const TAIL_CHARACTERS = 16 * 1024;
const DEFAULT_GRACE_MS = 2000;
/** How long to go on reading from pipes that a process which left the session still holds open. */
const DRAIN_MS = 2000;

export interface ProcessOptions {
  cwd?: string;
  /** The whole environment: nothing is inherited. */
  env: NodeJS.ProcessEnv;
  /** On abort the process is interrupted, and killed if it is still there after `graceMs`. */
  signal: AbortSignal;
  graceMs?: number;
  /** Standard input, which unlike an argument no other process can see. Default: empty. */
  input?: string | Promise<string>;
  onStart?: (pid: number) => void;
  /** Takes the output of both streams as it comes. Standard output is then not collected. */
  onOutput?: (text: string, stream: "stdout" | "stderr") => void;
}

export interface ProcessResult {
  /** Null if a signal ended it. */
  exitCode: number | null;
  stdout: string;
  /** The end of standard error, and of standard output too if that was not collected. */
  tail: string;
}

/**
 * Runs a program in a session of its own, with no terminal to prompt on, and ends whatever it leaves behind.
 * Throws the signal's reason if it was aborted and did not succeed.
 */
export async function runProcess(command: string, args: string[], options: ProcessOptions): Promise<ProcessResult> {
  const { cwd, env, signal, graceMs = DEFAULT_GRACE_MS, input, onStart, onOutput } = options;
  signal.throwIfAborted();
  const child = spawn(command, args, { cwd, env, detached: true });
  const { pid } = child;
  if (pid === undefined) {
    const [cause] = (await once(child, "error")) as [unknown];
    const why = hasCode(cause, "ENOENT") ? "it is not on PATH. Install it" : messageOf(cause);
    throw new FleetError("unavailable", `Cannot run ${command}: ${why}.`, { cause });
  }

  // A process may end without reading it.
  child.stdin.on("error", () => undefined);
  void Promise.resolve(input).then((text) => child.stdin.end(text));
  const result: ProcessResult = { exitCode: null, stdout: "", tail: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      if (stream === "stdout" && !onOutput) result.stdout += text;
      else result.tail = (result.tail + text).slice(-TAIL_CHARACTERS);
      onOutput?.(text, stream);
    });
  }

  let timer: NodeJS.Timeout | undefined;
  const interrupt = (): void => {
    signalProcess(-pid, "SIGINT");
    timer = setTimeout(() => killSession(pid), graceMs);
  };
  signal.addEventListener("abort", interrupt);
  child.on("exit", () => {
    signal.removeEventListener("abort", interrupt);
    clearTimeout(timer);
    killSession(pid);
    timer = setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe.destroy()), DRAIN_MS);
  });
  try {
    onStart?.(pid);
  } catch (error) {
    killSession(pid);
    throw error;
  }
  [result.exitCode] = (await once(child, "close")) as [number | null];
  clearTimeout(timer);
  if (result.exitCode !== 0) signal.throwIfAborted();
  return result;
}

/** Kills a session's leader and all that it started, including what has a process group of its own, as plugins do. */
export function killSession(leader: number): void {
  signalProcess(-leader, "SIGKILL");
  for (const pid of sessionMembers(leader)) signalProcess(pid, "SIGKILL");
}

/** The live processes of a session. Empty where there is no /proc. */
export function sessionMembers(leader: number): number[] {
  if (process.platform !== "linux") return [];
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  return pids.filter((pid) => statusOf(pid)?.session === leader);
}

/** With its pid, identifies a process for good, although pids are reused. Undefined if it has ended. */
export function startTimeOf(pid: number): string | undefined {
  if (process.platform === "linux") return statusOf(pid)?.startTime;
  return spawnSync("ps", ["-o", "lstart=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim() || undefined;
}

/** A negative `pid` names a process group. One that has ended is no error. */
export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (!hasCode(error, "ESRCH", "EPERM")) throw error;
  }
}

function statusOf(pid: number): { session: number; startTime: string } | undefined {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  } catch {
    return undefined;
  }
  // The command's name, in parentheses, may hold spaces. The fields after it are those of proc(5) from the third on.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields[0] === "Z" ? undefined : { session: Number(fields[3]), startTime: fields[19] ?? "" };
}
