// How long something took, and whose CPU time that was.
import { secondsOf } from "../harness/bench.ts";
import { median, rounded } from "../harness/figure.ts";
import { cpuSeconds } from "../harness/usage.ts";
import type { Child } from "./child.ts";

export interface Timing {
  seconds: number;
  cpu: { hub: number; redis: number; agents: number };
}

type Profiled = Pick<Child, "pid" | "profile">;

export interface Parties {
  hubs: Profiled[];
  redis: { pid: number };
  agents: Profiled;
}

/** `profile` is how the names of the profiles begin. */
export async function timed(
  { hubs, redis, agents }: Parties,
  profile: string | undefined,
  work: () => Promise<unknown>,
): Promise<Timing> {
  const profiled = profile ? Object.entries({ hub: hubs[0]!, agents }) : [];
  const ends = await Promise.all(profiled.map(([name, child]) => child.profile(`${profile}-${name}.cpuprofile`)));
  const used = () => [hubs, [redis], [agents]].map((some) => some.reduce((sum, { pid }) => sum + cpuSeconds(pid), 0));
  const before = used();
  const seconds = await secondsOf(work);
  const spent = used().map((total, index) => total - before[index]!);
  await Promise.all(ends.map((end) => end()));
  return { seconds, cpu: { hub: spent[0]!, redis: spent[1]!, agents: spent[2]! } };
}

export function secondsIn(timings: Timing[]) {
  return timings.map(({ seconds }) => seconds);
}

export function describeCpu(whose: string, timings: Timing[]) {
  const of = (party: keyof Timing["cpu"]) => rounded(median(timings.map(({ cpu }) => cpu[party])));
  return `CPU seconds of ${whose}: hub ${of("hub")}, Redis ${of("redis")}, load generator ${of("agents")}.`;
}
