// The hub with a large fleet, against the floor and against smaller fleets. docs/performance.md has the method.
import { BenchFleet, SIMULATED, type Size } from "../fleet/bench-fleet.ts";
import { FLOOR, startFloor, type Floor } from "../fleet/floor.ts";
import {
  callsDuringRollout,
  changeCustomer,
  countMessages,
  idle,
  plan,
  repeated,
  restartHub,
  untilAnnounced,
} from "../fleet/probes.ts";
import { describeSize, sizesFor } from "../fleet/sizes.ts";
import { describeCpu, secondsIn, type Timing } from "../fleet/timing.ts";
import type { Bench } from "../harness/bench.ts";
import { median, quantile, rounded, type Figure } from "../harness/figure.ts";
import { memoryMb } from "../harness/usage.ts";

/** What Rancher Fleet's controller took to write 10,000 on a machine of this kind. */
const RANCHER_SECONDS = 103;
const CUSTOMER_CHANGES = 10;
/** What "the same" allows for noise. */
const SAME = 1.25;

export async function measure(outer: Bench) {
  const report = (figure: Figure) => outer.report({ ...figure, notes: [...(figure.notes ?? []), SIMULATED] });
  const bench = { ...outer, report };
  const sizes = sizesFor(bench);
  const small = await measureSmallFleets(bench, sizes.tenth);

  const fleet = await BenchFleet.start(bench, sizes.large);
  const floor = await startFloor(fleet);
  await floor.connect();
  await fleet.connect();
  const empty = await memoryOf(fleet);
  const created = await fleet.create();
  await untilAnnounced(fleet);
  const rollouts = await measureRollouts(bench, fleet, floor);
  await measureStatus(bench, fleet);
  const plans = await repeated(fewer(bench), () => plan(fleet));
  const changes = await customerChanges(fleet, CUSTOMER_CHANGES * bench.repeats);
  reportGrowth(bench, sizes, small, { creations: [created], rollouts, plans, changes });
  reportMemory(bench, fleet.size, empty, await memoryOf(fleet));
  const quiet = await idle(fleet, fewer(bench));
  await measureRestarts(bench, fleet, floor);
  await fleet.stop();
  await measureIdle(bench, sizes.large, quiet);
}

/** The repeats of what takes longest. */
function fewer({ repeats }: Bench) {
  return Math.max(1, repeats - 1);
}

/** After some that warm up. */
async function customerChanges(fleet: BenchFleet, count: number) {
  return (await repeated(CUSTOMER_CHANGES + count, (index) => changeCustomer(fleet, index))).slice(-count);
}

interface Costs {
  creations: (Timing & { applySeconds: number })[];
  rollouts: Timing[];
  plans: Timing[];
  changes: number[];
}

/** A fleet can be created only once, so each sample has its own. */
async function measureSmallFleets(bench: Bench, size: Size) {
  const costs: Costs = { creations: [], rollouts: [], plans: [], changes: [] };
  const floors: Timing[] = [];
  for (let repeat = 0; repeat < bench.repeats; repeat++) {
    const fleet = await BenchFleet.start(bench, size);
    const floor = await startFloor(fleet);
    await floor.connect();
    await fleet.connect();
    costs.creations.push(await fleet.create());
    await untilAnnounced(fleet);
    // The first of each only warms up. A cold hub would flatter the growth to the large fleet.
    await floor.rollOut();
    await fleet.rollOut("warm-up");
    await plan(fleet);
    floors.push(await floor.rollOut());
    costs.rollouts.push(await fleet.rollOut());
    costs.plans.push(await plan(fleet));
    costs.changes.push(...(await customerChanges(fleet, CUSTOMER_CHANGES)));
    await fleet.stop();
  }
  bench.report({
    name: `Creating ${describeSize(size)}, until all have reported`,
    unit: "s",
    samples: secondsIn(costs.creations),
    baseline: { name: `${FLOOR}, which sends each stack once and agrees on no binding`, samples: secondsIn(floors) },
    target: { atMost: RANCHER_SECONDS / 30 },
    notes: [
      `The target is a 30th of Rancher Fleet's ${RANCHER_SECONDS} s for 10,000. That figure is quoted, and not measured here.`,
      describeCpu("stackfleet", costs.creations),
      describeCpu(FLOOR, floors),
    ],
  });
  return costs;
}

async function measureRollouts(bench: Bench, fleet: BenchFleet, floor: Floor) {
  const [ours, floors]: [Timing[], Timing[]] = [[], []];
  await floor.rollOut();
  for (let repeat = 0; repeat < fewer(bench); repeat++) {
    floors.push(await floor.rollOut());
    ours.push(await fleet.rollOut());
  }
  bench.report({
    name: `An ungated rollout to ${describeSize(fleet.size)}`,
    unit: "s",
    samples: secondsIn(ours),
    baseline: { name: FLOOR, samples: secondsIn(floors) },
    target: { within: 5 },
    notes: [describeCpu("stackfleet", ours), describeCpu(FLOOR, floors)],
  });
  return ours;
}

async function measureStatus(bench: Bench, fleet: BenchFleet) {
  const { status, nothing } = await callsDuringRollout(fleet);
  const spread = (samples: number[]) => `median ${rounded(median(samples))}, longest ${rounded(Math.max(...samples))}`;
  bench.report({
    name: "`status` during such a rollout, p99",
    unit: "ms",
    samples: [quantile(status, 0.99)],
    baseline: { name: "a call that only tells the caller's name", samples: [quantile(nothing, 0.99)] },
    target: { within: 10 },
    notes: [`Of ${status.length} calls each, in turns. \`status\`: ${spread(status)}. The other: ${spread(nothing)}.`],
  });
}

function reportGrowth(bench: Bench, sizes: Record<"large" | "tenth", Size>, small: Costs, large: Costs) {
  const compare = (name: string, unit: string, within: number, samplesOf: (costs: Costs) => number[]) =>
    bench.report({
      name: `${name}, with ${describeSize(sizes.large)}`,
      unit,
      samples: samplesOf(large),
      baseline: { name: describeSize(sizes.tenth), samples: samplesOf(small) },
      target: { within },
    });
  compare("The first `apply`, until it is stored", "s", 12, (costs) => costs.creations.map((one) => one.applySeconds));
  compare("The first `apply`, until all have reported", "s", 12, (costs) => secondsIn(costs.creations));
  compare("`plan` of a new image", "s", 12, (costs) => secondsIn(costs.plans));
  compare("Its rollout", "s", 12, (costs) => secondsIn(costs.rollouts));
  compare("One customer's change, until it is Ready", "ms", SAME, (costs) => costs.changes);
}

async function memoryOf(fleet: BenchFleet) {
  return { hubMb: memoryMb(fleet.hubs[0]!.pid).peak, redisBytes: await fleet.redisInfo("used_memory") };
}

type Memory = Awaited<ReturnType<typeof memoryOf>>;

function reportMemory(bench: Bench, size: Size, empty: Memory, full: Memory) {
  const baseline = "the same clusters before they had a stack";
  bench.report({
    name: `The hub's memory at its peak, with ${describeSize(size)}`,
    unit: "MB",
    samples: [full.hubMb],
    baseline: { name: baseline, samples: [empty.hubMb] },
    target: { atMost: 500 },
    notes: ["Resident, over the creation, the rollouts and the plans."],
  });
  bench.report({
    name: "All of Redis's memory after those, for each stack",
    unit: "bytes",
    samples: [full.redisBytes / size.stacks],
    baseline: { name: baseline, samples: [empty.redisBytes / size.stacks] },
    target: { atMost: 2000 },
    notes: ["The fleet has no blobs."],
  });
}

async function measureRestarts(bench: Bench, fleet: BenchFleet, floor: Floor) {
  const floors: Timing[] = [];
  const restarts: Awaited<ReturnType<typeof restartHub>>[] = [];
  const resent = await countMessages(fleet, async () => {
    for (let repeat = 0; repeat < bench.repeats; repeat++) {
      floors.push(await floor.connect());
      restarts.push(await restartHub(fleet));
    }
  });
  const jitter = median(restarts.map(({ jitterSeconds }) => jitterSeconds));
  const away = median(restarts.map(({ awaySeconds }) => awaySeconds));
  bench.report({
    name: `From killing the hub until ${fleet.size.clusters} agents are in sync again`,
    unit: "s",
    samples: secondsIn(restarts),
    baseline: { name: `${FLOOR}'s handshakes`, samples: secondsIn(floors) },
    target: { atMost: 2 * median(secondsIn(floors)) + jitter },
    notes: [
      `The target is twice the baseline, and ${rounded(jitter)} s: the longest pause of an agent after the ${rounded(away)} s without a hub.`,
      describeCpu("stackfleet, from the hub's being ready", restarts),
      describeCpu(FLOOR, floors),
    ],
  });
  bench.report({
    name: "Assignments and reports that those restarts have sent again",
    unit: "messages",
    samples: [resent],
    baseline: { name: "one for each stack that the agents hold", samples: [fleet.size.stacks] },
    target: { atMost: 0 },
  });
}

async function measureIdle(bench: Bench, size: Size, full: Awaited<ReturnType<typeof idle>>) {
  const fleet = await BenchFleet.start(bench, { clusters: size.clusters, stacks: 2 * size.clusters });
  await fleet.connect();
  await fleet.create();
  const sparse = await idle(fleet, fewer(bench));
  const cpu = (samples: typeof full) => rounded(median(samples.map(({ hubPercent }) => hubPercent)));
  for (const [key, name, unit] of [
    ["bytes", "Traffic", "bytes/s"],
    ["commands", "Redis commands", "a second"],
  ] as const)
    bench.report({
      name: `${name} of an idle fleet of ${describeSize(size)}`,
      unit,
      samples: full.map((sample) => sample[key]),
      baseline: { name: describeSize(fleet.size), samples: sparse.map((sample) => sample[key]) },
      target: { within: SAME },
      notes: [`The hub takes ${cpu(full)}% of a core, and ${cpu(sparse)}% in the baseline.`],
    });
}
