import type { Rollout } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { rolloutView } from "../../proto/views/objects.ts";
import type { GlobalFlags, WaitFlags } from "../flags.ts";
import { columnLines } from "../output/columns.ts";
import { isDataFormat, printData, type Format } from "../output/data.ts";
import type { ProgressDisplay } from "../output/progress.ts";
import { HISTORY_COLUMNS } from "../output/rollout-columns.ts";
import { rolloutStatusLines, titleOf, withoutCountdowns } from "../output/rollouts.ts";
import { isTerminal, printNote, writeLines } from "../output/terminal.ts";
import { awaitRollout, type Outcome, type RolloutWaitOptions } from "./await-rollout.ts";
import { withHub, type Hub } from "./hub.ts";
import { createWatcher, watchWith, type Watcher } from "./watch.ts";

export interface HistoryFlags extends GlobalFlags {
  output?: Format;
}

export interface RolloutStatusFlags extends HistoryFlags, WaitFlags {
  id?: number;
  watch?: boolean;
}

export async function showRollout(set: string, flags: RolloutStatusFlags): Promise<void> {
  const { id, output } = flags;
  const linesOf = (rollout: Rollout): string[] => rolloutStatusLines(process.stdout, rollout, output === "wide");
  const watcher = flags.watch && createWatcher(output, { view: rolloutView, lines: linesOf, gist: withoutCountdowns });
  await withHub(flags.context, async ({ fleet }) => {
    const read = (): Promise<Rollout> => fleet.getRollout({ set, id });
    if (watcher && !flags.wait) return watchWith(watcher, read);

    const first = await read();
    if (!flags.wait && id === undefined) await noteOthers(fleet, first);
    const options: RolloutWaitOptions = { timeoutMs: flags.timeout, origin: "status", takesQueue: id === undefined };
    if (watcher) options.display = displayOn(watcher);
    const { rollout, failure }: Outcome = flags.wait ? await awaitRollout(fleet, first, options) : { rollout: first };

    // On a terminal, the wait's last frame is still on the screen.
    const isShown = flags.wait && isTerminal(process.stdout) && isTerminal(process.stderr);
    if (!watcher && isDataFormat(output)) await printData(output, rolloutView(rollout));
    else if (!watcher && !isShown) await writeLines(linesOf(rollout));
    if (failure) throw failure;
  });
}

export async function showHistory(set: string, { context, output }: HistoryFlags): Promise<void> {
  const { rollouts } = await withHub(context, ({ fleet }) => fleet.getRolloutHistory({ set }));
  if (isDataFormat(output)) return printData(output, rollouts.map(rolloutView));
  if (rollouts.length === 0) printNote(`Set ${set} has had no rollout.`);
  else await writeLines(columnLines(process.stdout, HISTORY_COLUMNS, rollouts, output === "wide"));
}

/** Rollouts to different regions run side by side. */
async function noteOthers(fleet: Hub["fleet"], shown: Rollout): Promise<void> {
  const { rollouts } = await fleet.listRollouts({ names: [shown.set] });
  for (const other of rollouts.filter(({ id, finishedAt }) => id !== shown.id && finishedAt === undefined))
    printNote(`Also under way: ${titleOf(other)}, which is ${other.state}. To see it, add --id ${other.id}.`);
}

function displayOn(watcher: Watcher<Rollout>): ProgressDisplay {
  return ({ progress, outage }) => {
    const current = progress?.rollouts.at(-1);
    if (outage === undefined && current) void watcher.show(current);
  };
}
