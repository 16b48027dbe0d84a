import type { Status } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { statusView } from "../../proto/views/status.ts";
import { stackFilterOf, type FilterFlags } from "../filters.ts";
import type { GlobalFlags } from "../flags.ts";
import { isDataFormat, printData, type Format } from "../output/data.ts";
import { withoutCountdowns } from "../output/rollouts.ts";
import { statusLines } from "../output/summary.ts";
import { writeLines } from "../output/terminal.ts";
import { withHub } from "./hub.ts";
import { warnOfUnknownNames } from "./names.ts";
import { createWatcher, watchWith } from "./watch.ts";

export interface StatusFlags extends GlobalFlags, FilterFlags {
  output?: Format;
  watch?: boolean;
}

export async function showStatus(flags: StatusFlags): Promise<void> {
  const { output } = flags;
  const linesOf = (status: Status): string[] => statusLines(process.stdout, status, output === "wide");
  await withHub(flags.context, async (hub) => {
    await warnOfUnknownNames(hub, flags);
    const read = (): Promise<Status> => hub.fleet.getStatus(stackFilterOf(flags));
    if (flags.watch) return watchWith(createWatcher(output, { view: statusView, lines: linesOf, gist }), read);
    const status = await read();
    return isDataFormat(output) ? printData(output, statusView(status)) : writeLines(linesOf(status));
  });
}

function gist(status: Status): Status {
  return { ...status, rollouts: status.rollouts.map(withoutCountdowns) };
}
