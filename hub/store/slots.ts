// The stored format of what is derived from stacks' slots: one counter table for each set, and the indexes.
import { isUnseen, slotGroupsOf, type SlotGroup } from "../plan/slots.ts";
import type { Stack } from "../plan/stack.ts";
import type { SlotCounts } from "../rollout/standing.ts";
import { dueAtMs } from "../rollout/timers.ts";
import type { Range, Store } from "./store.ts";
import type { Collection } from "./transaction.ts";

const END_OF_TIME_MS = 10 ** 15 - 1;

/** By set. It is written whenever one of the set's stacks fails, so a decision that requires it has missed no failure. */
export const failureMarks: Collection<true> = { name: "failure-mark" };

function tableOf(set: string): string {
  return `slots:${set}`;
}

export function groupField({ lane, release, wave, state, trouble, cluster, region }: SlotGroup): string {
  return [lane, release, wave, state, trouble, cluster, region].join("/");
}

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
  const [dueAt, changedAt] = [dueAtMs(stack), slots.rollout?.healthChangedAtMs];
  return {
    slot: slotGroupsOf(stack)
      .filter(({ state, trouble }) => state !== "ready" || trouble !== "none")
      .map((group) => `${set}/${groupField(group)}`),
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

export function slotCountersOf(stack: Stack): (readonly [table: string, field: string, amount: number])[] {
  const { rollout } = stack.slots;
  const amounts: [field: string, amount: number | undefined][] = [
    ...slotGroupsOf(stack).map((group): [string, number] => [groupField(group), 1]),
    [`size/${stack.wave ?? ""}`, stack.wave !== undefined && stack.lifecycle === "active" ? 1 : 0],
    [`unseen/${rollout?.release ?? ""}/${rollout?.wave ?? ""}`, Number(isUnseen(stack))],
    [`took/${rollout?.release ?? ""}`, rollout?.tookMs],
  ];
  return amounts.flatMap(([field, amount]) => (amount ? [[tableOf(stack.set), field, amount] as const] : []));
}

export function hasNewFailure(before: Stack | undefined, after: Stack): boolean {
  const failures = (stack: Stack | undefined): string[] =>
    (stack ? slotGroupsOf(stack) : []).filter(({ trouble }) => trouble === "failed").map(groupField);
  const now = failures(after);
  return now.length > 0 && now.some((field) => !failures(before).includes(field));
}

export async function readSlotCounts(store: Store, set: string): Promise<SlotCounts> {
  const fields = await store.counters(tableOf(set));
  const groups: SlotCounts["groups"] = [];
  const sizes = new Map<string, number>();
  for (const [field, count] of fields) {
    const [lane, release = "", wave, state, trouble, cluster, region] = field.split("/");
    if (lane === "size") sizes.set(release, count);
    else if (region !== undefined)
      groups.push({
        ...({ lane, wave, state, trouble, cluster } as SlotGroup),
        release: Number(release),
        region,
        count,
      });
  }
  return {
    groups,
    sizes,
    unseen: (rollout, wave) => fields.get(`unseen/${rollout}/${wave}`) ?? 0,
    tookMs: (rollout) => fields.get(`took/${rollout}`) ?? 0,
  };
}
