import type { StackBrief } from "./live.ts";

export interface Row {
  /** A customer, or a cluster for the stacks that have no customer. */
  title: string;
  stacks: StackBrief[];
}

export interface Layout {
  rows: Row[];
  regions: { name: string; stacks: number; ready: number }[];
  /** By set: those that its stacks have applied, the newest first. */
  revisions: Map<string, number[]>;
  stacks: number;
  customers: number;
}

/** The hub has filtered by set, region and cluster. */
export function layOut(all: readonly StackBrief[], filters: Record<string, string>, uids?: Set<string>): Layout {
  const { customer = "", phase, revision, drifted } = filters;
  const part = customer.trim().toLowerCase();
  const shown = all.filter(
    (stack) =>
      (part === "" || stack.customer?.includes(part)) &&
      (!phase || stack.phase === phase) &&
      (!revision || stack.appliedRevision === Number(revision)) &&
      (drifted !== "true" || stack.drifted) &&
      (!uids || uids.has(stack.uid)),
  );
  const ofCustomers = rowsBy(shown, (stack) => stack.customer);
  const ofClusters = rowsBy(shown, (stack) => (stack.customer === null ? `cluster ${stack.cluster ?? ""}` : null));
  const regions = rowsBy(shown, ({ region }) => region).map(({ title: name, stacks }) => ({
    name,
    stacks: stacks.length,
    ready: stacks.filter((stack) => stack.phase === "Ready").length,
  }));
  const revisions = rowsBy(all, ({ set }) => set).map(({ title, stacks }) => {
    const applied = new Set(stacks.map(({ appliedRevision }) => appliedRevision ?? 0));
    return [title, [...applied].sort((a, b) => b - a)] as const;
  });
  const rows = [...ofCustomers, ...ofClusters];
  return { rows, regions, revisions: new Map(revisions), stacks: shown.length, customers: ofCustomers.length };
}

function rowsBy(stacks: readonly StackBrief[], titleOf: (stack: StackBrief) => string | null): Row[] {
  const groups = Map.groupBy(stacks, titleOf);
  const titles = [...groups.keys()].filter((title) => title !== null).sort();
  return titles.map((title) => ({ title, stacks: groups.get(title) ?? [] }));
}
