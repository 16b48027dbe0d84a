// A hub's own watch for lost writes. It finds those that no agent has heard of, and before any agent has returned.
import path from "node:path";
import * as z from "zod";
import { messageOf } from "../../lib/model/errors.ts";
import { pause } from "../../lib/platform/backoff.ts";
import type { CleanUp } from "../../lib/platform/clean-up.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { Position } from "../store/history.ts";
import { beginRecovery, recoveredUpToMs } from "../store/recovery.ts";
import { claimStore } from "../store/stamp.ts";
import type { Store } from "../store/store.ts";

const PERIOD_MS = 2000;

const witnessFile = z.object({
  fleet: z.string(),
  position: z.object({ epoch: z.string(), count: z.number(), atMs: z.number() }),
});

export interface WitnessOptions {
  store: Store;
  dataDir: string;
  fleetId: string;
  log: Logger;
}

/** Claims the store, and from then on begins a recovery whenever Redis lacks what this hub has promised. */
export async function watchForLoss({ store, dataDir, fleetId, log }: WitnessOptions, cleanUp: CleanUp): Promise<void> {
  const file = path.join(dataDir, "position.json");
  // Another key file or another prefix makes another fleet.
  const fleet = store.fullKey(fleetId);
  await claimStore(store, fleetId);
  let saved = await readPosition(file, fleet);
  store.guard(saved, async (unguarded, lost) => {
    await claimStore(unguarded, fleetId);
    // A hub that was away may learn of a loss that has been made good.
    if (lost.atMs <= (await recoveredUpToMs(unguarded))) return;
    log.error("Redis has lost writes, so the hub is in recovery");
    await beginRecovery(unguarded, "Redis has lost changes that a hub had acknowledged.", lost.atMs);
  });
  await store.verifyPromise();

  const save = async (): Promise<void> => {
    const position = store.promised;
    if (!position || position === saved) return;
    await writeFileDurably(file, JSON.stringify({ fleet, position }));
    saved = position;
  };
  const note = (error: unknown): void => log.debug({ cause: messageOf(error) }, "cannot check for lost writes");
  const stopping = new AbortController();
  const repeat = async (step: () => Promise<void>): Promise<void> => {
    while (!stopping.signal.aborted) await pause(PERIOD_MS, stopping.signal).then(step).catch(note);
  };
  // Not awaited at the end, since Redis may be away.
  void repeat(() => store.verifyPromise());
  const saving = repeat(save);
  cleanUp.defer(() => (stopping.abort(), saving));
}

/** A file that is lost or damaged costs only this early warning, since the agents give the same. */
async function readPosition(file: string, fleet: string): Promise<Position | undefined> {
  try {
    const stored = witnessFile.parse(JSON.parse((await readTextIfPresent(file)) ?? ""));
    return stored.fleet === fleet ? stored.position : undefined;
  } catch {
    return undefined;
  }
}
