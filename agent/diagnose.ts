// The agent's part of `stackfleet doctor`.
import { execFile } from "node:child_process";
import { statfs } from "node:fs/promises";
import { promisify } from "node:util";
import { mebibytes, type Check } from "../lib/model/diagnosis.ts";
import type { DiskRoom } from "./schedule/disk-room.ts";

const LOW_DISK_BYTES = 2 ** 30;

/** How each is asked for its version, and what cannot be done without it. */
const TOOLS: [name: string, argument: string, verdict: Check["verdict"], neededFor: string][] = [
  ["pulumi", "version", "fail", "any run"],
  ["git", "--version", "warn", "Git sources"],
  ["ssh", "-V", "warn", "Git over SSH"],
  ["npm", "--version", "warn", "Node programs' packages"],
];

/** `env` has the PATH that runs get. */
export async function diagnoseAgent(
  dataDir: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
  disk?: DiskRoom,
): Promise<Check[]> {
  const tools = TOOLS.map(async ([name, argument, verdict, neededFor]): Promise<Check> => {
    const options = { env: { ...env, PULUMI_SKIP_UPDATE_CHECK: "true" }, signal };
    const printed = await promisify(execFile)(name, [argument], options).catch(() => undefined);
    if (!printed)
      return { name, verdict, message: `The agent cannot run it, and needs it for ${neededFor}. Put it on its PATH.` };
    return { name, verdict: "ok", message: (printed.stdout || printed.stderr).split("\n")[0] ?? "" };
  });
  return Promise.all([...tools, checkDisk(dataDir, disk)]);
}

async function checkDisk(dataDir: string, disk: DiskRoom | undefined): Promise<Check> {
  const shortage = await disk?.shortage();
  if (shortage) return { name: "disk", verdict: "fail", message: shortage.message };
  const { bavail, bsize } = await statfs(dataDir);
  const message = `${mebibytes(bavail * bsize)} free in its data folder.`;
  if (bavail * bsize >= LOW_DISK_BYTES) return { name: "disk", verdict: "ok", message };
  return {
    name: "disk",
    verdict: "warn",
    message: `${message} On a full disk runs stall: enlarge it, or lower --cache-mib.`,
  };
}
