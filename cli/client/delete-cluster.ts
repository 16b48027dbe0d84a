import { FleetError } from "../../lib/model/errors.ts";
import { countOf } from "../../lib/model/text.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { printResult } from "../output/data.ts";
import { printNote } from "../output/terminal.ts";
import { confirmedMode, type RemovalFlags } from "../removal-flags.ts";
import { awaitScope } from "./await-scope.ts";
import { callConfirmed } from "./confirmed.ts";
import { POLL_INTERVAL_MS, withHub } from "./hub.ts";

/** Orders the cluster's stacks removed, waits for that, and asks again until the hub has forgotten the cluster. */
export async function deleteCluster(name: string, flags: RemovalFlags): Promise<void> {
  const { context, yes, timeout, output } = flags;
  await withHub(context, async ({ fleet }) => {
    const mode = await confirmedMode(`the stacks of cluster ${name}`, flags);
    const first = await callConfirmed(yes, (confirmed, options) =>
      fleet.deleteCluster({ name, mode, confirmed }, options),
    );
    const { destroyed, orphaned, scope } = first;
    const endsAt = performance.now() + timeout;
    if (!first.isGone && scope) {
      printNote(`${countOf(destroyed, "stack")} to destroy, ${orphaned} to orphan. If this is cut off, run it again.`);
      await awaitScope(fleet, scope, { timeoutMs: timeout, origin: "change" });
      while (!(await fleet.deleteCluster({ name, mode, onlyFinish: true })).isGone) {
        if (performance.now() > endsAt)
          throw new FleetError("timeout", `The agent of cluster ${name} has not let go of its stacks. Run this again.`);
        await pause(POLL_INTERVAL_MS);
      }
    }
    await printResult(output, { name, destroyed, orphaned }, `cluster/${name} deleted`);
    printNote(
      "The hub now refuses its agent, which can be uninstalled. " +
        "Its data folder may hold the only state and passphrases of orphaned stacks and of Stack objects.",
    );
  });
}
