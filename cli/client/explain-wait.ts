// What a wait says when it ends badly.
import {
  StackFilter,
  type NamespaceRemoval,
  type Progress,
  type Rollout,
  type Scope,
  type Stack,
} from "../../proto/gen/stackfleet/v1/fleet.ts";
import { stacksIn } from "../../proto/views/status.ts";
import { describeNamespace } from "../output/namespaces.ts";
import { describeRegion, describeStack } from "../output/progress.ts";
import { describeRollout, titleOf } from "../output/rollouts.ts";
import type { Hub } from "./hub.ts";

const MAX_LISTED = 20;
const LISTING_TIMEOUT_MS = 10_000;
/** What is running comes first, since the others mostly wait for it. Ready ones count if a change is queued. */
const UNFINISHED_PHASES = [["Running"], ["Stalled", "Retrying", "Unknown", "Waiting"], ["Ready"]];

export function explainFailure({ errors, attention, namespaces }: Progress): string {
  const failed = attention.filter(hasFailed);
  const stuck = namespaceDetails(namespaces.filter(({ state }) => state === "Stalled"));
  const lines = [...stackDetails(failed), ...stuck, ...errors, ...logHint(failed)];
  return lines.join("\n") || "The hub reports that the change failed.";
}

/** The commands name the revision, so that one which is run later approves nothing that its reader has not seen. */
export function explainApproval(rollouts: Rollout[]): string {
  const lines = rollouts.flatMap((rollout) =>
    rollout.waves
      .filter(({ state }) => state === "AwaitingApproval")
      .flatMap(({ name }) => [
        `${titleOf(rollout)}: wave ${name} is waiting for approval. To give it:`,
        `    stackfleet rollout approve ${rollout.set} --revision ${rollout.revision}`,
      ]),
  );
  return lines.join("\n") || 'A rollout is waiting for approval. See "stackfleet get rollouts".';
}

/** For a rollout that its failures have paused. */
export async function explainOverBudget(fleet: Pick<Hub["fleet"], "getStatus">, rollout: Rollout): Promise<string[]> {
  const { set, revision, isUndo } = rollout;
  // The pause is the verdict, whatever becomes of this last question.
  const status = await fleet.getStatus({ sets: [set] }, { timeoutMs: LISTING_TIMEOUT_MS }).catch(() => undefined);
  const failed = (status?.attention ?? [])
    .filter((stack) => hasFailed(stack) && (isUndo || (stack.queuedRevision ?? stack.desiredRevision) === revision))
    .slice(0, MAX_LISTED);
  return [
    ...stackDetails(failed),
    ...logHint(failed),
    `To run them again: stackfleet rollout resume ${set} (or, to go on without them, add --skip-failed)`,
    ...(isUndo ? [] : [`To go back: stackfleet rollout undo ${set} --revision ${revision}`]),
  ];
}

/** One that is unhealthy or late keeps the phase that its agent reports. */
function hasFailed({ phase, reason }: Stack): boolean {
  return phase === "Stalled" || reason === "Unhealthy" || reason === "DeadlineMissed";
}

export async function explainTimeout(
  fleet: Pick<Hub["fleet"], "listStacks">,
  scope: Scope,
  progress: Progress | undefined,
  outage: string | undefined,
): Promise<string[]> {
  const { regions = [], rollouts = [], attention = [], errors = [], namespaces = [], remaining = 0 } = progress ?? {};
  // The timeout is the verdict, whatever becomes of this last question.
  const listed = outage === undefined && remaining > 0 ? await unfinishedStacks(fleet, scope).catch(() => []) : [];
  const stacks = [...new Map([...listed, ...attention].map((stack) => [stack.id, stack])).values()].slice(
    0,
    MAX_LISTED,
  );
  const more = remaining - stacks.length;
  return [
    ...(outage === undefined ? [] : [outage]),
    ...regions
      .filter((counts) => counts.upToDate < stacksIn(counts))
      .map(describeRegion)
      .sort(),
    ...rollouts.filter(({ state }) => state !== "Succeeded").map(describeRollout),
    ...stackDetails(stacks),
    ...(more > 0 && stacks.length > 0 ? [`and ${more} more: see "stackfleet get stacks"`] : []),
    ...namespaceDetails(namespaces.filter(({ state }) => state !== "Kept")),
    ...errors,
    ...logHint(stacks.filter(({ lastRun }) => lastRun?.result === "running")),
  ];
}

/** The first few. The hub's progress names only those that are in trouble. */
async function unfinishedStacks(fleet: Pick<Hub["fleet"], "listStacks">, scope: Scope): Promise<Stack[]> {
  const filters = [...(scope.sets.length > 0 ? [StackFilter.create({ sets: scope.sets })] : []), ...scope.filters];
  const signal = AbortSignal.timeout(LISTING_TIMEOUT_MS);
  const found: Stack[] = [];
  for (const phases of scope.deletion ? [["Deleting"]] : UNFINISHED_PHASES) {
    for (const filter of filters) {
      for await (const { stacks } of fleet.listStacks({ ...filter, phases }, { signal })) {
        found.push(...stacks.filter(({ upToDate }) => !upToDate));
        if (found.length >= MAX_LISTED) return found;
      }
    }
  }
  return found;
}

/** Each message in full, and once however many stacks have it. */
function stackDetails(stacks: Stack[]): string[] {
  return [...Map.groupBy(stacks, ({ message }) => message)].flatMap(([message, alike]) => [
    ...alike.map(describeStack),
    ...(message ? [message.trim().replace(/^/gm, "    ")] : []),
  ]);
}

function namespaceDetails(pending: NamespaceRemoval[]): string[] {
  const hint = pending[0] ? [`To give up: stackfleet delete customer/${pending[0].customer} --orphan`] : [];
  return [...pending.slice(0, MAX_LISTED).map(describeNamespace), ...hint];
}

function logHint([first]: Stack[]): string[] {
  return first ? [`A stack's full log: stackfleet logs ${first.id}`] : [];
}
