// The stored format of what is derived from stacks' slots: one counter table for each set, and the indexes.
import { rememberRecent } from "../../lib/model/remember.ts";
import { isUnseen, slotGroupsOf, type SlotGroup } from "../plan/slots.ts";
import type { Stack } from "../plan/stack.ts";
import type { SlotCounts } from "../rollout/standing.ts";
import { dueAtMs } from "../rollout/timers.ts";
import type { Range, Store } from "./store.ts";
import type { Collection, Count } from "./transaction.ts";

type Counted = SlotCounts["groups"][number];

const END_OF_TIME_MS = 10 ** 15 - 1;

/** By set. It is written whenever one of the set's stacks fails, so a decision that requires it has missed no failure. */
export const failureMarks: Collection<true> = { name: "failure-mark" };

const tableOf = rememberRecent((set: string) => `slots:${set}`);

export function groupField({ lane, release, wave, state, trouble, cluster, region }: SlotGroup): string {
  return fieldOf(lane, release, wave, state, trouble, cluster, region);
}

// The stacks of a batch are much alike.
const fieldOf = rememberRecent((...parts: (string | number)[]) => parts.join("/"));

export function groupRange(set: string, group: SlotGroup): Range {
  return { is: `${set}/${groupField(group)}` };
}

export function healthRange(set: string, rollout: number): Range {
  return { prefix: `${set}/${rollout}/` };
}

export function checkedRange(set: string, rollout: number): Range {
  return { is: `${set}/${rollout}` };
}

export function slotIndexesOf(
  stack: Stack,
): Record<"slot" | "due" | "checked" | "health", string | string[] | undefined> {
  const { set, slots } = stack;
  const [dueAt, changedAt] = [dueAtMs(stack), slots.rollout?.isUngated ? undefined : slots.rollout?.healthChangedAtMs];
  return {
    slot: slotGroupsOf(stack)
      .filter(({ state, trouble }) => state !== "ready" || trouble !== "none")
      .map((group) => fieldOf(set, groupField(group))),
    due: dueAt === undefined ? undefined : `${set}/${sortableTime(dueAt)}`,
    // Counted down, so that the latest comes first.
    health:
      changedAt === undefined
        ? undefined
        : `${set}/${slots.rollout?.release ?? ""}/${sortableTime(END_OF_TIME_MS - changedAt)}`,
    checked: slots.rollout?.checks && slots.rollout.state === "ready" ? `${set}/${slots.rollout.release}` : undefined,
  };
}

function sortableTime(ms: number): string {
  return String(Math.min(Math.ceil(ms), END_OF_TIME_MS)).padStart(String(END_OF_TIME_MS).length, "0");
}

export function slotCountersOf(stack: Stack): Count[] {
  const { wave, lifecycle, slots } = stack;
  const table = tableOf(stack.set);
  const counts = slotGroupsOf(stack).map((group): Count => [table, groupField(group), 1]);
  if (wave !== undefined && lifecycle === "active") counts.push([table, `size/${wave}`, 1]);
  if (!slots.rollout) return counts;
  const { release, tookMs } = slots.rollout;
  if (isUnseen(stack)) counts.push([table, `unseen/${release}/${slots.rollout.wave}`, 1]);
  if (tookMs) counts.push([table, `took/${release}`, tookMs]);
  return counts;
}

export function hasNewFailure(before: Stack | undefined, after: Stack): boolean {
  const failures = (stack: Stack | undefined): string[] =>
    (stack ? slotGroupsOf(stack) : []).filter(({ trouble }) => trouble === "failed").map(groupField);
  return failures(after).some((field) => !failures(before).includes(field));
}

export async function readSlotCounts(store: Store, set: string): Promise<SlotCounts> {
  const fields = await store.counters(tableOf(set));
  const groups: Counted[] = [];
  const sizes = new Map<string, number>();
  for (const [field, count] of fields) {
    const [lane, release = "", wave, state, trouble, cluster, region] = field.split("/");
    if (lane === "size") sizes.set(release, count);
    else if (region !== undefined)
      groups.push({ lane, release: Number(release), wave, state, trouble, cluster, region, count } as Counted);
  }
  return {
    groups,
    sizes,
    unseen: (rollout, wave) => fields.get(`unseen/${rollout}/${wave}`) ?? 0,
    tookMs: (rollout) => fields.get(`took/${rollout}`) ?? 0,
  };
}
