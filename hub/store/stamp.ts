import { FleetError } from "../../lib/model/errors.ts";
import { isConnected } from "../sync/connections.ts";
import { auditLog } from "./audit.ts";
import { connections } from "./clusters.ts";
import { FORMAT, OLDEST_FORMAT, ONLY, stamps } from "./collections.ts";
import { stacks } from "./stacks.ts";
import type { Store } from "./store.ts";
import { keyOf, type Command } from "./transaction.ts";

/** By the format that they leave behind. */
const MIGRATIONS: Record<number, Command[]> = {
  // It has fewer index entries. A stack's document is packed when it is next written.
  3: [
    ["ZREMRANGEBYLEX", keyOf.index(stacks.name, "phase"), "[Ready/", "(Ready0"],
    ["UNLINK", keyOf.index(auditLog.name, "age")],
  ],
};

/** Marks an empty store as this hub's, brings an older one up to date, and refuses one that it would misread. */
export async function claimStore(store: Store, caFingerprint: string): Promise<void> {
  await store.transact(async (transaction) => {
    const before = await store.get(stamps, ONLY);
    const stamp = before?.value;
    if (!stamp) transaction.write(stamps, ONLY, undefined, { format: FORMAT, caFingerprint });
    else if (stamp.format > FORMAT || stamp.format < OLDEST_FORMAT) {
      const fix = stamp.format > FORMAT ? "Upgrade it." : "Use the hub that wrote it, or another --redis-prefix.";
      throw new FleetError(
        "invalid",
        `The data in Redis has format ${stamp.format}, and this hub reads ${FORMAT}. ${fix}`,
      );
    } else if (stamp.caFingerprint !== caFingerprint) {
      throw new FleetError(
        "invalid",
        "The data in Redis was written with another key file. Give that file with --key-file, or start a new fleet with another --redis-prefix.",
      );
    } else if (stamp.format < FORMAT) {
      const [links, now] = await Promise.all([store.values(connections), store.now()]);
      if ([...links.values()].some((link) => isConnected(link, now)))
        throw new FleetError(
          "unavailable",
          `The data in Redis has format ${stamp.format}, and an older hub is serving it, which would misread format ${FORMAT}. ` +
            "Stop all older hubs. Half a minute later this one can take over.",
        );
      for (let format = stamp.format; format < FORMAT; format++) transaction.add(MIGRATIONS[format] ?? []);
      transaction.write(stamps, ONLY, before, { ...stamp, format: FORMAT });
    }
  });
}
