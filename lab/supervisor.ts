// Starts and stops a lab's parts. No process of ours watches over them: a part runs if its pid file says so.
import { realpath, rm } from "node:fs/promises";
import path from "node:path";
import { FleetError } from "../lib/model/errors.ts";
import { digestOf } from "../lib/model/json.ts";
import { pause } from "../lib/platform/backoff.ts";
import { awaitReady, startDaemon, type Daemon } from "../lib/platform/daemon.ts";
import { isPortFree, reservePort } from "../lib/platform/ports.ts";
import { readPidFile } from "../lib/platform/process-id.ts";
import type { Part, Stage } from "./parts/part.ts";
import { endProcessTree, processesWith } from "./process-tree.ts";
import { saveLab, type Lab } from "./state.ts";
import { inheritedVariables, PART_VARIABLE } from "./variables.ts";

export interface StartOptions {
  signal?: AbortSignal | undefined;
  report?: (line: string) => void;
}

/** Starts the parts that do not run, and waits until all are ready. On failure, those that it started are stopped. */
export async function startStages(lab: Lab, stages: Stage[], { signal, report }: StartOptions = {}): Promise<void> {
  const stopped: Part[] = [];
  for (const part of stages.flat()) if (!(await isRunning(lab, part))) stopped.push(part);
  await assignPorts(lab, stopped);
  try {
    for (const stage of stages) {
      const starting = stage.filter((part) => stopped.includes(part));
      if (starting.length > 0) report?.(`Starting ${starting.map(({ name }) => name).join(", ")}`);
      // All settle before a failure is acted on, so that nothing is started behind the back of the clean-up.
      const failure = (await Promise.allSettled(starting.map((part) => start(lab, part, signal)))).find(
        (result) => result.status === "rejected",
      );
      if (failure) throw failure.reason;
      for (const part of stage) await awaitReady(daemonOf(lab, part), () => part.checkReady(), signal);
    }
  } catch (error) {
    const started = stages.map((stage) => stage.filter((part) => stopped.includes(part)));
    await stopStages(lab, started);
    throw error;
  }
}

export async function stopStages(lab: Lab, stages: Stage[]): Promise<void> {
  for (const stage of stages.toReversed()) await Promise.all(stage.map((part) => stopPart(lab, part, part.graceMs)));
}

export async function stopPart(lab: Lab, part: Part, graceMs: number): Promise<void> {
  const { pidFile } = daemonOf(lab, part);
  const id = await readPidFile(pidFile);
  if (id) await endProcessTree(id, graceMs);
  const strays = processesWith(`${PART_VARIABLE}=${await markOf(lab, part)}`);
  await Promise.all(strays.map((stray) => endProcessTree(stray, 0)));
  await rm(pidFile, { force: true });
}

export async function isRunning(lab: Lab, part: Part): Promise<boolean> {
  return (await readPidFile(daemonOf(lab, part).pidFile)) !== undefined;
}

async function start(lab: Lab, part: Part, signal: AbortSignal | undefined): Promise<void> {
  const { file, args, env } = await part.prepare();
  signal?.throwIfAborted();
  const variables = { ...inheritedVariables(), ...env, [PART_VARIABLE]: await markOf(lab, part) };
  await startDaemon(daemonOf(lab, part), { file, args, cwd: lab.dir, env: variables });
}

async function markOf({ dir }: Lab, { name }: Part): Promise<string> {
  return digestOf([await realpath(dir), name]);
}

/** A part keeps its ports for life, since others hold them: in kubeconfigs, agents' identities and open clients. */
async function assignPorts(lab: Lab, parts: Part[]): Promise<void> {
  for (const purpose of parts.flatMap(({ ports }) => ports)) {
    const port = (lab.state.ports[purpose] ??= await reservePort());
    if (!(await becomesFree(port))) {
      throw new FleetError(
        "failed",
        `Port ${port}, which this lab uses for ${purpose}, is taken. Stop what listens on it.`,
      );
    }
  }
  await saveLab(lab);
}

/** A process that was just killed holds its ports until the last of its threads is gone. */
async function becomesFree(port: number): Promise<boolean> {
  for (let tries = 0; tries < 40; tries++) {
    if (await isPortFree(port)) return true;
    await pause(50);
  }
  return false;
}

function daemonOf({ dir }: Lab, { name }: Part): Daemon {
  const file = name.replace("/", "-");
  return { name, pidFile: path.join(dir, "run", `${file}.pid`), logFile: path.join(dir, "logs", `${file}.log`) };
}
