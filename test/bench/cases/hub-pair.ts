// Two hubs against one, with the same fleet.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { BenchFleet, SIMULATED } from "../fleet/bench-fleet.ts";
import { describeSize, sizesFor } from "../fleet/sizes.ts";
import { describeCpu, secondsIn, type Timing } from "../fleet/timing.ts";
import type { Bench } from "../harness/bench.ts";

export async function measure(bench: Bench) {
  const size = sizesFor(bench).tenth;
  const deploy = async (hubs: number) => {
    const fleet = await BenchFleet.start(bench, size, hubs);
    await fleet.connect();
    await fleet.create();
    return { fleet, rollouts: [] as Timing[] };
  };
  const [one, two] = [await deploy(1), await deploy(2)];
  for (let repeat = 0; repeat < bench.repeats; repeat++)
    for (const { fleet, rollouts } of [one, two]) rollouts.push(await fleet.rollOut());

  const logs = await Promise.all([0, 1].map((hub) => readFile(two.fleet.logFileOf(hub), "utf8")));
  const shares = logs.map((log) => log.split("agent connected").length - 1);
  assert.equal(shares[0]! + shares[1]!, size.clusters);
  bench.report({
    name: `An ungated rollout to ${describeSize(size)}, with two hubs`,
    unit: "s",
    samples: secondsIn(two.rollouts),
    baseline: { name: "one hub", samples: secondsIn(one.rollouts) },
    notes: [
      `The hubs have ${shares.join(" and ")} agents, and share ${availableParallelism()} cores with Redis and the load generator.`,
      describeCpu("two hubs together", two.rollouts),
      describeCpu("one hub", one.rollouts),
      SIMULATED,
    ],
  });
}
