import { mkdir, realpath } from "node:fs/promises";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { FleetError, messageOf } from "../lib/model/errors.ts";

/** Covers the moment that the kernel needs to tear down an agent that has just been killed. */
const WAIT_MS = 1000;

export interface DataLock {
  /** The folder's real path. Paths get into state, so they must not depend on the link by which it was reached. */
  dataDir: string;
  release(): void;
}

/**
 * Creates the data folder and keeps every other agent out of it. SQLite is Node's only way to a kernel file lock, which
 * ends with its process and holds across containers. A pid file does neither.
 */
export async function lockDataDir(folder: string): Promise<DataLock> {
  let database: DatabaseSync | undefined;
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const dataDir = await realpath(folder);
    database = new DatabaseSync(path.join(dataDir, "agent.lock"), { timeout: WAIT_MS });
    database.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    return { dataDir, release: database.close.bind(database) };
  } catch (cause) {
    database?.close();
    const message = messageOf(cause).includes("database is locked")
      ? `Another agent is using ${folder}. Stop it, or give this one another --data-dir.`
      : `Cannot keep the agent's data in ${folder}: ${messageOf(cause)}.`;
    throw new FleetError("failed", message, { cause });
  }
}
