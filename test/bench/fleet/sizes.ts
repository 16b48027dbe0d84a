import type { Bench } from "../harness/bench.ts";

const STACKS_A_CLUSTER = 100;

/** The large fleet, and one a tenth of its size. STACKFLEET_BENCH_STACKS chooses another large one. */
export function sizesFor({ isSmall }: Bench) {
  const stacks = Number(process.env.STACKFLEET_BENCH_STACKS ?? (isSmall ? 2000 : 100_000));
  if (!(stacks > 0 && stacks % 2000 === 0)) throw new Error("STACKFLEET_BENCH_STACKS takes a multiple of 2000.");
  const sizeOf = (count: number) => ({ stacks: count, clusters: count / STACKS_A_CLUSTER });
  return { large: sizeOf(stacks), tenth: sizeOf(stacks / 10) };
}

export function describeSize({ stacks, clusters }: { stacks: number; clusters: number }) {
  return `${stacks.toLocaleString("en-US")} stacks on ${clusters.toLocaleString("en-US")} clusters`;
}
