// The tables of `get`.
import { formatDuration } from "../../lib/model/duration.ts";
import type * as wire from "../../proto/gen/stackfleet/v1/fleet.ts";
import { brief, stateCell, type Cell } from "./table.ts";
import { sorted } from "./views.ts";

export type Column<T> = [title: string, cell: (item: T) => Cell, only?: "wide"];

export const STACK_COLUMNS: Column<wire.Stack>[] = [
  ["ID", ({ id }) => id],
  ["CLUSTER", ({ cluster }) => cluster],
  ["PHASE", ({ phase }) => stateCell(phase)],
  ["REVISION", revisionOf],
  ["LAST RUN", ({ lastRun }) => ago(lastRun?.finishedAt ?? lastRun?.startedAt)],
  ["REASON", ({ reason }) => reason],
  ["REGION", ({ region }) => region, "wide"],
  ["PULUMI STACK", ({ pulumiStack }) => pulumiStack, "wide"],
  ["COMMIT", ({ commit }) => commit?.slice(0, 12), "wide"],
  ["MESSAGE", ({ message }) => message && brief(message, 200), "wide"],
];

export const SET_COLUMNS: Column<wire.Set>[] = [
  ["NAME", ({ name }) => name],
  ["PER", ({ per }) => per],
  ["REVISION", ({ revision }) => revision],
  ["UP TO DATE", ({ upToDate, stacks }) => `${upToDate}/${stacks}`],
  ["COMMIT", ({ commit }) => commit?.slice(0, 12)],
  ["LABELS", ({ labels }) => pairs(labels), "wide"],
  ["SOURCE ERROR", ({ sourceError }) => sourceError && { text: brief(sourceError, 200), colour: "red" }],
];

export const CUSTOMER_COLUMNS: Column<wire.Customer>[] = [
  ["NAME", ({ name }) => name],
  ["REGIONS", ({ regions }) => regions.join(",")],
  ["HOME", ({ homeRegion }) => homeRegion],
  ["LABELS", ({ labels }) => pairs(labels)],
  ["FIXED CLUSTERS", ({ clusters }) => pairs(clusters), "wide"],
];

export const CLUSTER_COLUMNS: Column<wire.Cluster>[] = [
  ["NAME", ({ name }) => name],
  ["REGION", ({ region }) => region],
  ["STATUS", clusterStatus],
  ["STACKS", ({ stacks }) => stacks],
  ["LAST SEEN", ({ lastSeenAt }) => ago(lastSeenAt)],
  ["AGENT", ({ agentVersion }) => agentVersion],
  ["UNKNOWN STACKS", ({ unknownStacks }) => unknownStacks, "wide"],
  ["CERTIFICATE EXPIRES", ({ certificateExpiresAt }) => certificateExpiresAt, "wide"],
  ["LABELS", ({ labels }) => pairs(labels), "wide"],
];

export const ROLLOUT_COLUMNS: Column<wire.Rollout>[] = [
  ["SET", ({ set }) => set],
  ["REVISION", ({ revision }) => revision],
  ["STATE", ({ state }) => stateCell(state)],
  ["WAVES", ({ waves }) => `${waves.filter(({ state }) => state === "Succeeded").length}/${waves.length}`],
  ["READY", ({ waves }) => `${sum(waves.map(({ ready }) => ready))}/${sum(waves.map(({ total }) => total))}`],
  ["STARTED", ({ startedAt }) => ago(startedAt)],
  ["FINISHED", ({ finishedAt }) => ago(finishedAt), "wide"],
  ["BLOCKED BY", ({ blockedBy }) => blockedBy && brief(blockedBy, 200)],
];

/** `2`, or `1->2` on the way from one to the next. */
function revisionOf({ appliedRevision, desiredRevision, queuedRevision }: wire.Stack): Cell {
  const next = queuedRevision ?? desiredRevision;
  return next === undefined || next === appliedRevision ? appliedRevision : `${appliedRevision ?? "none"}->${next}`;
}

function clusterStatus({ connected, cordoned }: wire.Cluster): Cell {
  const text = (connected ? "Connected" : "Disconnected") + (cordoned ? ",Cordoned" : "");
  return { text, colour: connected ? "green" : "red" };
}

function pairs(map: Record<string, string>): string | undefined {
  return (
    Object.entries(sorted(map))
      .map(([key, value]) => `${key}=${value}`)
      .join(",") || undefined
  );
}

export function sum(counts: number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}

export function ago(time: string | undefined): string | undefined {
  if (time === undefined) return undefined;
  const ms = Date.now() - Date.parse(time);
  const days = Math.floor(ms / 86_400_000);
  return `${days >= 2 ? `${days}d` : formatDuration(ms)} ago`;
}
