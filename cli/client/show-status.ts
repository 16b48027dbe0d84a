import type { JsonObject } from "../../lib/model/json.ts";
import { PHASES } from "../../lib/model/report.ts";
import type { Status } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { stackFilterOf, type FilterFlags } from "../filters.ts";
import type { GlobalFlags } from "../flags.ts";
import { isDataFormat, printData, printEvent, type Format } from "../output/data.ts";
import { LiveBlock } from "../output/live-block.ts";
import { namespaceName } from "../output/namespaces.ts";
import { stacksIn, statusLines } from "../output/summary.ts";
import { brief } from "../output/table.ts";
import { isTerminal, writeLines } from "../output/terminal.ts";
import { clusterView, rolloutView, setView, sortedBy, stackView } from "../output/views.ts";
import { withHub } from "./hub.ts";
import { watch } from "./watch.ts";

export interface StatusFlags extends GlobalFlags, FilterFlags {
  output?: Format;
  watch?: boolean;
}

export async function showStatus(flags: StatusFlags): Promise<void> {
  const { output } = flags;
  const linesOf = (status: Status): string[] => statusLines(process.stdout, status, output === "wide");
  await withHub(flags.context, async ({ fleet }) => {
    const read = (): Promise<Status> => fleet.getStatus(stackFilterOf(flags));
    if (!flags.watch) {
      const status = await read();
      return isDataFormat(output) ? printData(output, statusView(status)) : writeLines(linesOf(status));
    }
    if (!isDataFormat(output) && isTerminal(process.stdout)) {
      const block = new LiveBlock(process.stdout);
      for await (const status of watch(read, (outage) => block.draw([brief(outage, 500)]))) block.draw(linesOf(status));
      return;
    }
    let earlier = "";
    for await (const status of watch(read)) {
      const view = statusView(status);
      if (JSON.stringify(view) === earlier) continue;
      earlier = JSON.stringify(view);
      await (isDataFormat(output) ? printEvent(output, view) : writeLines([...linesOf(status), ""]));
    }
  });
}

function statusView(status: Status): JsonObject {
  const { regions, rollouts, attention, silentClusters, setsWithSourceErrors, namespaces } = status;
  return {
    regions: sortedBy(regions, ({ region }) => region).map((counts) => ({
      region: counts.region,
      stacks: stacksIn(counts),
      upToDate: counts.upToDate,
      phases: Object.fromEntries(PHASES.map((phase) => [phase, counts.phases[phase] ?? 0])),
    })),
    rollouts: sortedBy(rollouts, ({ set }) => set).map(rolloutView),
    attention: sortedBy(attention, ({ id }) => id).map(stackView),
    silentClusters: sortedBy(silentClusters, ({ name }) => name).map(clusterView),
    setsWithSourceErrors: sortedBy(setsWithSourceErrors, ({ name }) => name).map(setView),
    namespaces: sortedBy(namespaces, namespaceName).map((removal) => ({ ...removal })),
  };
}
