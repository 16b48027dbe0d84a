// How an older Node carries on under one that the libraries support. Node 20 cannot replace its own process image.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { ensureTools, pathWith } from "./tools.ts";

const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** A Node that is new enough, and an environment in which `node` means that one. */
export async function findNewNode(): Promise<{ node: string; env: NodeJS.ProcessEnv }> {
  const { executables, folders } = await ensureTools(["node"]);
  return { node: executables.node, env: { ...process.env, PATH: pathWith(folders) } };
}

export interface HandOverOptions {
  env: NodeJS.ProcessEnv;
  /** Gives a Node child a channel whose closing tells it that this process was killed. */
  ipc?: boolean;
}

/** Runs a command in this process's place: it gets our streams and signals, and we end the way that it does. */
export async function handOver(file: string, args: string[], { env, ipc = false }: HandOverOptions): Promise<never> {
  const child = spawn(file, args, { env, stdio: ["inherit", "inherit", "inherit", ipc ? "ipc" : "ignore"] });
  for (const signal of FORWARDED_SIGNALS) {
    process.on(signal, () => {
      // A terminal sends Ctrl-C to the child too, which would take a second one for impatience.
      if (signal !== "SIGINT" || !isatty(0)) child.kill(signal);
    });
  }
  const [exitCode, signal] = (await once(child, "exit")) as [number, null] | [null, NodeJS.Signals];
  if (signal === null) process.exit(exitCode);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
  // Reached only for a signal that Node ignores, such as SIGPIPE.
  process.exit(128 + constants.signals[signal]);
}
