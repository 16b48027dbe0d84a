import type { Command } from "../../lib/platform/daemon.ts";

/** One process of a lab. */
export interface Part {
  /** Such as `hub` or `agent/us1`. */
  name: string;
  /** The purposes of the ports that it listens on. */
  ports: string[];
  /** How long it may take to stop. 0 for a part that has nothing to save, which is killed. */
  graceMs: number;
  /** Writes the files that it needs and says how to run it. Its variables are added to the lab's. */
  prepare(): Promise<Pick<Command, "file" | "args"> & { env?: NodeJS.ProcessEnv }>;
  /** Throws while it cannot be used yet. */
  checkReady(): Promise<unknown>;
}

/** Parts that start together, once those of the stage before are ready. */
export type Stage = Part[];
