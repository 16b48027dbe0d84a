import { formatDuration } from "../../lib/model/duration.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { countOf } from "../../lib/model/text.ts";
import { pause } from "../../lib/platform/backoff.ts";
import type { Progress, Scope } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ApprovalNeeded } from "../exit.ts";
import { createProgressDisplay, type ProgressDisplay } from "../output/progress.ts";
import { explainApproval, explainFailure, explainTimeout } from "./explain-wait.ts";
import { POLL_INTERVAL_MS, POLL_TIMEOUT_MS, throughOutages, type Hub } from "./hub.ts";

export type WaitedFleet = Pick<Hub["fleet"], "getProgress" | "listStacks">;

export interface WaitOptions {
  timeoutMs: number;
  /** After a change, the hub has just answered and no stack means no work. With filters, stacks may be yet to come. */
  origin: "change" | "filters";
  display?: ProgressDisplay;
}

/** Returns when the hub says that the scope is done. Throws when it has failed or needs an approval, or the time is up. */
export async function awaitScope(
  fleet: WaitedFleet,
  scope: Scope,
  { timeoutMs, origin, display = createProgressDisplay(process.stderr) }: WaitOptions,
): Promise<void> {
  const startedAt = performance.now();
  const poll = throughOutages(() => fleet.getProgress(scope, { timeoutMs: POLL_TIMEOUT_MS }), origin === "change");
  let progress: Progress | undefined;
  for (;;) {
    const { value, outage } = await poll();
    progress = value ?? progress;
    const matchesNothing = origin === "filters" && progress?.total === 0;
    const headline = matchesNothing ? "No stack matches the filters yet" : headlineOf(progress, scope);
    const elapsedMs = performance.now() - startedAt;
    const isDone = progress?.state === "done" && !matchesNothing;
    display({ headline, progress, elapsedMs, outage, isDone });
    if (isDone) return;
    if (progress?.state === "failed") throw new FleetError("failed", explainFailure(progress));
    if (progress?.state === "approval") throw new ApprovalNeeded(explainApproval(progress.rollouts));
    if (elapsedMs >= timeoutMs) {
      const summary = `Timed out after ${formatDuration(timeoutMs)}. ${headline}.`;
      const details = await explainTimeout(fleet, scope, progress, outage);
      throw new FleetError("timeout", [summary, ...details].join("\n"));
    }
    await pause(POLL_INTERVAL_MS);
  }
}

function headlineOf(progress: Progress | undefined, { deletion }: Scope): string {
  if (progress?.state === "waiting" && progress.errors.length > 0) return "A source is not pinned yet";
  const namespaces = progress?.namespaces.filter(({ state }) => state !== "Kept").length ?? 0;
  if (namespaces > 0 && progress?.remaining === 0) return `${countOf(namespaces, "namespace")} left to remove`;
  if (!progress || (progress.total === 0 && progress.state === "waiting")) return "The hub is planning the change";
  const { total, remaining } = progress;
  if (deletion) return remaining === 0 ? "No stack is left to remove" : `${countOf(remaining, "stack")} left to remove`;
  return total === 0 ? "No stack to wait for" : `${total - remaining} of ${countOf(total, "stack")} ready`;
}
