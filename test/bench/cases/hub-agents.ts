// One hub with 5,000 agents against one with a fifth of them, and the same stacks.
import { BenchFleet, SIMULATED, type Size } from "../fleet/bench-fleet.ts";
import { idle, repeated } from "../fleet/probes.ts";
import { describeCpu, secondsIn } from "../fleet/timing.ts";
import type { Bench } from "../harness/bench.ts";
import { memoryMb } from "../harness/usage.ts";

export async function measure(bench: Bench) {
  const clusters = bench.isSmall ? 50 : 5000;
  const stacks = 2 * clusters;
  const few = await observe(bench, { clusters: clusters / 5, stacks });
  const many = await observe(bench, { clusters, stacks });
  const compare = (name: string, unit: string, samplesOf: (seen: typeof few) => number[], notes: string[] = []) =>
    bench.report({
      name: `${name}, with ${clusters} agents`,
      unit,
      samples: samplesOf(many),
      baseline: { name: `${clusters / 5} agents`, samples: samplesOf(few) },
      notes: [...notes, SIMULATED],
    });
  compare("Admitting all, of which up to 1,000 wait at a time", "s", ({ connected }) => [connected.seconds], [
    describeCpu("that", [many.connected]),
  ]);
  compare(`An ungated rollout to ${stacks} stacks`, "s", ({ rollouts }) => secondsIn(rollouts), [
    describeCpu("that", many.rollouts),
    "Agents are still being given their directions meanwhile, at 50 a second.",
  ]);
  compare("The idle hub's CPU", "% of a core", ({ quiet }) => quiet.map(({ hubPercent }) => hubPercent));
  compare("An idle fleet's traffic", "bytes/s", ({ quiet }) => quiet.map(({ bytes }) => bytes));
  compare("Its Redis commands", "a second", ({ quiet }) => quiet.map(({ commands }) => commands));
  compare("The hub's memory at its peak", "MB", ({ peakMb }) => [peakMb]);
}

async function observe(bench: Bench, size: Size) {
  const fleet = await BenchFleet.start(bench, size);
  const connected = await fleet.connect();
  await fleet.create();
  const rollouts = await repeated(bench.repeats, () => fleet.rollOut());
  const quiet = await idle(fleet, 1);
  const peakMb = memoryMb(fleet.hubs[0]!.pid).peak;
  await fleet.stop();
  return { connected, rollouts, quiet, peakMb };
}
