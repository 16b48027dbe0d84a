import type { JsonObject } from "../../lib/model/json.ts";
import { PHASES } from "../../lib/model/report.ts";
import type { Status } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { stackFilterOf, type FilterFlags } from "../filters.ts";
import type { GlobalFlags } from "../flags.ts";
import { isDataFormat, printData, type Format } from "../output/data.ts";
import { namespaceName } from "../output/namespaces.ts";
import { withoutCountdowns } from "../output/rollouts.ts";
import { stacksIn, statusLines } from "../output/summary.ts";
import { writeLines } from "../output/terminal.ts";
import { clusterView, rolloutView, setView, sortedBy, stackView } from "../output/views.ts";
import { withHub } from "./hub.ts";
import { createWatcher, watchWith } from "./watch.ts";

export interface StatusFlags extends GlobalFlags, FilterFlags {
  output?: Format;
  watch?: boolean;
}

export async function showStatus(flags: StatusFlags): Promise<void> {
  const { output } = flags;
  const linesOf = (status: Status): string[] => statusLines(process.stdout, status, output === "wide");
  await withHub(flags.context, async ({ fleet }) => {
    const read = (): Promise<Status> => fleet.getStatus(stackFilterOf(flags));
    if (flags.watch) return watchWith(createWatcher(output, { view: statusView, lines: linesOf, gist }), read);
    const status = await read();
    return isDataFormat(output) ? printData(output, statusView(status)) : writeLines(linesOf(status));
  });
}

function gist(status: Status): Status {
  return { ...status, rollouts: status.rollouts.map(withoutCountdowns) };
}

function statusView(status: Status): JsonObject {
  const { regions, rollouts, attention, silentClusters, setsWithSourceErrors, namespaces, freeze } = status;
  return {
    freeze: freeze ? { by: freeze.by, at: freeze.at, reason: freeze.reason ?? null } : null,
    regions: sortedBy(regions, ({ region }) => region).map((counts) => ({
      region: counts.region,
      stacks: stacksIn(counts),
      upToDate: counts.upToDate,
      phases: Object.fromEntries(PHASES.map((phase) => [phase, counts.phases[phase] ?? 0])),
    })),
    rollouts: sortedBy(rollouts, ({ set }) => set).map(rolloutView),
    attention: sortedBy(attention, ({ id }) => id).map(stackView),
    drifted: status.drifted,
    drift: sortedBy(status.drift, ({ id }) => id).map(stackView),
    silentClusters: sortedBy(silentClusters, ({ name }) => name).map(clusterView),
    setsWithSourceErrors: sortedBy(setsWithSourceErrors, ({ name }) => name).map(setView),
    namespaces: sortedBy(namespaces, namespaceName).map((removal) => ({ ...removal })),
  };
}
