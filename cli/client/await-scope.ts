import { formatDuration } from "../../lib/model/duration.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { pause } from "../../lib/platform/backoff.ts";
import type { Progress, Scope, Stack } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { createProgressDisplay, describeRegion, describeStack, type ProgressDisplay } from "../output/progress.ts";
import { describeRollout, stacksIn } from "../output/summary.ts";
import { countOf } from "../output/table.ts";
import { throughOutages, type Hub } from "./hub.ts";

const POLL_INTERVAL_MS = 200;
const POLL_TIMEOUT_MS = 10_000;

export interface WaitOptions {
  timeoutMs: number;
  /** After a change, the hub has just answered and no stack means no work. With filters, stacks may be yet to come. */
  origin: "change" | "filters";
  display?: ProgressDisplay;
}

/** Returns when the hub says that the scope is done. Throws when it has failed, or the time is up. */
export async function awaitScope(
  fleet: Pick<Hub["fleet"], "getProgress">,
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
    display({ headline, progress, elapsedMs, outage });
    if (progress?.state === "done" && !matchesNothing) return;
    if (progress?.state === "failed") throw new FleetError("failed", explainFailure(progress));
    if (elapsedMs >= timeoutMs) {
      const details = [...(outage === undefined ? [] : [outage]), ...(progress ? outstanding(progress) : [])];
      const summary = `Timed out after ${formatDuration(timeoutMs)}. ${headline}.`;
      throw new FleetError("timeout", [summary, ...details].join("\n"));
    }
    await pause(POLL_INTERVAL_MS);
  }
}

function headlineOf(progress: Progress | undefined, { deletion }: Scope): string {
  if (!progress || (progress.total === 0 && progress.state === "waiting")) return "The hub is planning the change";
  const { total, remaining } = progress;
  if (deletion) return remaining === 0 ? "No stack is left to remove" : `${countOf(remaining, "stack")} left to remove`;
  return total === 0 ? "No stack to wait for" : `${total - remaining} of ${countOf(total, "stack")} ready`;
}

function explainFailure({ errors, attention }: Progress): string {
  const stalled = attention.filter(({ phase }) => phase === "Stalled");
  const hint = stalled[0] ? [`A stack's full log: stackfleet logs ${stalled[0].id}`] : [];
  return [...stackDetails(stalled), ...errors, ...hint].join("\n") || "The hub reports that the change failed.";
}

function outstanding({ regions, rollouts, attention, errors }: Progress): string[] {
  return [
    ...regions
      .filter((counts) => counts.upToDate < stacksIn(counts))
      .map(describeRegion)
      .sort(),
    ...rollouts.filter(({ state }) => state !== "Succeeded").map(describeRollout),
    ...stackDetails(attention),
    ...errors,
  ];
}

/** Each message in full, and once however many stacks have it. */
function stackDetails(stacks: Stack[]): string[] {
  return [...new Set(stacks.map(({ message }) => message))].flatMap((message) => [
    ...stacks.filter((stack) => stack.message === message).map(describeStack),
    ...(message ? [message.trim().replace(/^/gm, "    ")] : []),
  ]);
}
