// The quick case to tune the hub with: it creates one fleet and rolls it out, and tells what each stack has cost.
import { BenchFleet, SIMULATED } from "../fleet/bench-fleet.ts";
import { FLOOR, startFloor } from "../fleet/floor.ts";
import { repeated } from "../fleet/probes.ts";
import { describeSize, sizesFor } from "../fleet/sizes.ts";
import { describeCpu, secondsIn } from "../fleet/timing.ts";
import type { Bench } from "../harness/bench.ts";
import { rounded } from "../harness/figure.ts";
import { memoryMb } from "../harness/usage.ts";

export async function measure(bench: Bench) {
  const size = sizesFor(bench)[process.env.STACKFLEET_BENCH_STACKS || bench.isSmall ? "large" : "tenth"];
  const fleet = await BenchFleet.start(bench, size);
  const floor = await startFloor(fleet);
  await floor.connect();
  await fleet.connect();
  await fleet.create();
  const created = await fleet.agents.call("counts");
  bench.say(`its creation took ${created.assignments} assignments and ${created.reports} reports`);
  const read = async () => ({
    ...(await fleet.agents.call("counts")),
    commands: await fleet.redisInfo("total_commands_processed"),
  });
  const before = await read();
  const pairs = await repeated(bench.repeats, async () => [await floor.rollOut(), await fleet.rollOut()] as const);
  const [floors, ours] = [pairs.map(([first]) => first), pairs.map(([, second]) => second)];
  const after = await read();
  const each = (key: keyof typeof before) => rounded((after[key] - before[key]) / size.stacks / bench.repeats);
  const redisBytes = (await fleet.redisInfo("used_memory")) / size.stacks;
  bench.report({
    name: `An ungated rollout to ${describeSize(size)}`,
    unit: "s",
    samples: secondsIn(ours),
    baseline: { name: FLOOR, samples: secondsIn(floors) },
    notes: [
      describeCpu("stackfleet", ours),
      describeCpu(FLOOR, floors),
      `For each stack: ${each("assignments")} assignments, ${each("reports")} reports, ${each("commands")} Redis commands.`,
      `The hub's peak: ${rounded(memoryMb(fleet.hubs[0]!.pid).peak)} MB. Redis: ${rounded(redisBytes)} bytes a stack.`,
      SIMULATED,
    ],
  });
}
