import { formatDuration } from "../../lib/model/duration.ts";
import { FleetError, hasCode, messageOf } from "../../lib/model/errors.ts";
import { countOf } from "../../lib/model/text.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { Progress, type Rollout } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { ApprovalNeeded } from "../exit.ts";
import { createProgressDisplay, type ProgressDisplay } from "../output/progress.ts";
import { describeRollout, totalOf } from "../output/rollouts.ts";
import { printWarning } from "../output/terminal.ts";
import { explainApproval, explainOverBudget } from "./explain-wait.ts";
import { POLL_INTERVAL_MS, POLL_TIMEOUT_MS, throughOutages, type Hub } from "./hub.ts";

export type RolloutFleet = Pick<Hub["fleet"], "getRollout" | "getStatus">;

export interface RolloutWaitOptions {
  timeoutMs: number;
  /** Whoever has given an order about an undo wants it to end. Whoever asks for the status wants a revision to arrive. */
  origin: "order" | "status";
  /** Whether the wait goes on to the revision that is queued behind the rollout. */
  takesQueue?: boolean;
  display?: ProgressDisplay;
  warn?: (text: string) => void;
}

export interface Outcome {
  /** As it was last seen. */
  rollout: Rollout;
  failure?: Error;
}

interface Sighting {
  rollout: Rollout;
  /** What `onFailure` has started because of it. */
  undo?: Rollout;
  /** The revision that is to follow it. The hub tells only while the rollout is under way. */
  queued?: number;
  /** Only one queued revision is waited for, or frequent commits would never let the wait end. */
  takesQueue: boolean;
}

/** Follows a rollout by its id, so that one which starts meanwhile cannot pass for it. */
export async function awaitRollout(fleet: RolloutFleet, first: Rollout, options: RolloutWaitOptions): Promise<Outcome> {
  const { timeoutMs, origin, takesQueue = false } = options;
  const { display = createProgressDisplay(process.stderr), warn = printWarning } = options;
  const startedAt = performance.now();
  let seen: Sighting = { rollout: first, queued: first.queuedRevision, takesQueue };
  const poll = throughOutages(() => lookAgain(fleet, seen), true);
  for (;;) {
    const { value, outage } = await poll();
    seen = value ?? seen;
    const { rollout, undo, queued } = seen;
    const current = undo ?? rollout;
    const involved = undo ? [rollout, withoutCause(undo, rollout)] : [rollout];
    const isDone = outage === undefined && isAtRest(current);
    const elapsedMs = performance.now() - startedAt;
    const headline = headlineOf(current);
    const progress = Progress.create({ state: isDone ? "done" : "waiting", rollouts: involved });
    display({ headline, progress, elapsedMs, outage, isDone });

    if (isDone && hasEndedWell(rollout) && (origin === "order" || !rollout.isUndo)) {
      if (rollout.message !== undefined) warn(rollout.message);
      if (seen.takesQueue && queued !== undefined) warn(`Revision ${queued} was queued, and has not been started.`);
      return { rollout };
    }
    if (isDone) return { rollout, failure: await failureOf(fleet, current, involved) };
    if (elapsedMs >= timeoutMs) {
      const summary = `Timed out after ${formatDuration(timeoutMs)}. ${headline}.`;
      const lines = [summary, ...(outage === undefined ? [] : [outage]), ...involved.map(describeRollout)];
      return { rollout, failure: new FleetError("timeout", lines.join("\n")) };
    }
    await pause(POLL_INTERVAL_MS);
  }
}

/** An undo's message repeats why the rollout failed, before it tells of any stacks that it has left behind. */
function withoutCause(undo: Rollout, { message: cause = "" }: Rollout): Rollout {
  return { ...undo, message: undo.message?.replace(cause, "") };
}

function headlineOf(rollout: Rollout): string {
  const count = `${totalOf(rollout, "ready")} of ${countOf(totalOf(rollout, "total"), "stack")}`;
  return `${count} ${rollout.isUndo ? "rolled back" : "ready"}`;
}

async function lookAgain(fleet: RolloutFleet, seen: Sighting): Promise<Sighting> {
  const get = (id: number | undefined): Promise<Rollout> =>
    fleet.getRollout({ set: seen.rollout.set, id }, { timeoutMs: POLL_TIMEOUT_MS }).catch((cause: unknown) => {
      // The name was good when the wait began, so this is no mistake of the user's.
      throw hasCode(cause, "not-found") ? new FleetError("failed", messageOf(cause), { cause }) : cause;
    });
  const rollout = await get(seen.rollout.id);
  const { takesQueue } = seen;
  const queued = rollout.finishedAt === undefined ? rollout.queuedRevision : seen.queued;
  if (rollout.state === "Failed" && rollout.undoneBy !== undefined)
    return { rollout, undo: await get(rollout.undoneBy), takesQueue };
  if (!takesQueue || queued === undefined || !hasEndedWell(rollout)) return { rollout, queued, takesQueue };

  const next = await get(undefined);
  if (next.id > rollout.id && next.revision >= queued) return lookAgain(fleet, { rollout: next, takesQueue: false });
  // A rollout to other regions may still hold the revision back.
  return { rollout: next.queuedRevision === undefined ? rollout : next, queued, takesQueue };
}

/** A pause that a person has ordered is waited out: they mean to come back. */
function isAtRest({ state, finishedAt, isOverBudget }: Rollout): boolean {
  return finishedAt !== undefined || state === "AwaitingApproval" || (state === "Paused" && isOverBudget);
}

function hasEndedWell({ state }: Rollout): boolean {
  return state === "Succeeded" || state === "RolledBack";
}

async function failureOf(fleet: RolloutFleet, current: Rollout, involved: Rollout[]): Promise<Error> {
  if (current.state === "AwaitingApproval") return new ApprovalNeeded(explainApproval([current]));
  const details = current.state === "Paused" ? await explainOverBudget(fleet, current) : [];
  return new FleetError("failed", [...involved.map(describeRollout), ...details].join("\n"));
}
