// The hub under load. SIMULATED: the agents' runner, which returns at once, and their disks.
import { BenchFleet } from "../fleet/bench-fleet.ts";
import { describeCpu, type Timing } from "../fleet/timing.ts";
import type { Bench } from "../harness/bench.ts";
import { rounded } from "../harness/figure.ts";
import { memoryMb } from "../harness/usage.ts";

export async function measure(bench: Bench) {
  const stacks = Number(process.env.STACKFLEET_BENCH_STACKS ?? (bench.isSmall ? 1000 : 100_000));
  const fleet = await BenchFleet.start(bench, { clusters: stacks / 100, stacks });
  const tell = async (name: string, work: () => Promise<Timing>) => {
    const read = async () => ({
      ...(await fleet.agents.call("counts")),
      commands: await fleet.redisInfo("total_commands_processed"),
    });
    const [before, timing, after] = [await read(), await work(), await read()];
    const each = (key: keyof typeof before) => rounded((after[key] - before[key]) / stacks);
    bench.say(`${name}: ${rounded(timing.seconds)} s. ${describeCpu("it", [timing])}`);
    bench.say(
      `  for each stack: ${each("assignments")} assignments, ${each("reports")} reports, ${each("commands")} Redis commands`,
    );
  };
  await tell("connect", () => fleet.connect());
  await tell("create", () => fleet.create());
  for (let repeat = 0; repeat < bench.repeats; repeat++) await tell("rollout", () => fleet.rollOut());
  const bytes = (await fleet.redisInfo("used_memory")) / stacks;
  bench.say(`hub's peak: ${rounded(memoryMb(fleet.hubs[0]!.pid).peak)} MB. Redis: ${rounded(bytes)} bytes a stack.`);
}
