// The tables of `get rollouts` and `rollout history`.
import type { Rollout } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ago, shortCommit, type Column } from "./columns.ts";
import { scopeOf, totalOf } from "./rollouts.ts";
import { brief, stateCell } from "./table.ts";

const COMMON_COLUMNS: Column<Rollout>[] = [
  ["ID", ({ id }) => id],
  ["REVISION", ({ revision, isUndo }) => (isUndo ? `undo of ${revision}` : revision)],
  ["SCOPE", scopeOf, "rare"],
  ["STATE", ({ state }) => stateCell(state)],
  ["WAVES", ({ waves }) => `${waves.filter(({ state }) => /Succeeded|Deferred/.test(state)).length}/${waves.length}`],
  ["READY", (rollout) => `${totalOf(rollout, "ready")}/${totalOf(rollout, "total")}`],
  ["STARTED", ({ startedAt }) => ago(startedAt)],
  ["FINISHED", ({ finishedAt }) => ago(finishedAt), "wide"],
];

const MESSAGE_COLUMN: Column<Rollout> = ["MESSAGE", ({ message }) => message && brief(message, 200), "rare"];

export const ROLLOUT_COLUMNS: Column<Rollout>[] = [
  ["SET", ({ set }) => set],
  ...COMMON_COLUMNS,
  ["BLOCKED BY", ({ blockedBy }) => blockedBy && brief(blockedBy, 200)],
  MESSAGE_COLUMN,
];

export const HISTORY_COLUMNS: Column<Rollout>[] = [
  ...COMMON_COLUMNS,
  ["COMMIT", ({ commit }) => commit && shortCommit(commit), "rare"],
  ["BY", (rollout) => whoHas("started", rollout)],
  ["APPROVED BY", (rollout) => whoHas("approved", rollout), "rare"],
  MESSAGE_COLUMN,
];

function whoHas(done: string, { events }: Rollout): string | undefined {
  return [...new Set(events.filter(({ action }) => action === done).map(({ by }) => by))].join(",") || undefined;
}
