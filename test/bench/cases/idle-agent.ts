// What an agent costs while it only watches its stacks. SIMULATED: the first runs of all stacks but one.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { execa } from "execa";
import { get } from "../../../lab/http.ts";
import { KubeClient, resourcePath } from "../../../lib/kube/client.ts";
import { loadKubeconfig } from "../../../lib/kube/kubeconfig.ts";
import { reservePort } from "../../../lib/platform/ports.ts";
import { makeTemporaryFolder, stopper } from "../../support/cleanup.ts";
import { eventually } from "../../support/poll.ts";
import type { Bench } from "../harness/bench.ts";
import { rounded } from "../harness/figure.ts";
import { cpuSeconds, memoryMb, withDescendants } from "../harness/usage.ts";
import { IdleFleet, type Stack } from "../idle/fleet.ts";
import { tenant } from "../idle/multiply.ts";

const PATIENCE = { timeoutMs: 300_000, intervalMs: 1000 };
/** The chart's readiness probe. */
const PROBE_SECONDS = 5;

export async function measure(bench: Bench) {
  // The agent's slowest regular work comes every 30 seconds.
  const [count, windowSeconds] = bench.isSmall ? [5, 5] : [200, 30];
  const dir = await makeTemporaryFolder("bench");
  const fleet = new IdleFleet(dir);
  bench.after(stopper(dir, () => fleet.stop()));
  bench.say(`deploying one stack, and making ${count - 1} copies`);
  const { objectsOfEach } = await fleet.populate(count);

  const port = await reservePort();
  const ask = (route: string) => get(`http://127.0.0.1:${port}/${route}`);
  const profiling = bench.profileDir ? ["--cpu-prof", `--cpu-prof-dir=${bench.profileDir}`] : [];
  const agent = await fleet.startAgent(port, profiling);
  const bare = execa(process.execPath, ["-e", "setInterval(() => {}, 2 ** 30)"], { extendEnv: false, reject: false });
  bench.after(() => bare.kill());
  const stacksWhere = async (test: (stack: Stack) => boolean) => (await fleet.stacks()).filter(test).length;
  const assertAllWell = async () =>
    assert.equal(await stacksWhere((one) => one.phase === "Ready" && one.health === "healthy" && !one.drift), count);
  await eventually(assertAllWell, PATIENCE);
  await fleet.runOne();
  const ranAtMs = performance.now();
  await eventually(async () => {
    assert.deepEqual(withDescendants(agent.pid), [agent.pid], "The run's spare processes are still there.");
    assert.match(await ask("metrics"), /^stackfleet_agent_state_copies_behind 0$/m);
    await assertAllWell();
  }, PATIENCE);
  const settling = (performance.now() - ranAtMs) / 1000;

  bench.say("idling");
  const usage = [agent.pid, bare.pid!].map((pid) => ({ pid, mb: [] as number[], percent: [] as number[] }));
  const total = (pid: number, of: (pid: number) => number) =>
    withDescendants(pid).reduce((sum, one) => sum + of(one), 0);
  // One more, since the first still holds the end of the start and of the run. Its CPU is told apart.
  for (let repeat = 0; repeat <= bench.repeats; repeat++) {
    const [startMs, before] = [performance.now(), usage.map(({ pid }) => total(pid, cpuSeconds))];
    await ask("metrics");
    for (let second = 0; second < windowSeconds; second += PROBE_SECONDS) {
      await Promise.all([ask("readyz"), setTimeout(PROBE_SECONDS * 1000)]);
      for (const { pid, mb } of usage) mb.push(total(pid, (one) => memoryMb(one).now));
    }
    const seconds = (performance.now() - startMs) / 1000;
    usage.forEach(({ pid, percent }, at) => percent.push((100 * (total(pid, cpuSeconds) - before[at]!)) / seconds));
  }
  const { peak } = memoryMb(agent.pid);

  // Both watches must have been live, on the copies too.
  await assertAllWell();
  const kube = new KubeClient(await loadKubeconfig(fleet.kubeconfig));
  await kube.request("PATCH", resourcePath("v1", "configmaps", tenant(1), "texts"), { body: { data: { texts: "" } } });
  await kube.request("DELETE", resourcePath("apps/v1", "deployments", tenant(count - 1), "shop"));
  await eventually(async () => {
    assert.deepEqual(
      [await stacksWhere((one) => one.drifted), await stacksWhere((one) => one.health === "unhealthy")],
      [2, 1],
    );
  }, PATIENCE);

  const [ours, theirs] = [usage[0]!, usage[1]!];
  const name = `An idle agent with ${count} stacks and all its children`;
  bench.report({
    name: `${name}: resident memory`,
    unit: "MB",
    samples: ours.mb,
    baseline: { name: "an idle Node with no program", samples: theirs.mb },
    target: { atMost: 130 },
    notes: [
      `SIMULATED: ${count - 1} first runs, by copying what a real one left. The ${count * objectsOfEach} objects and the watches are real.`,
      `The agent did a real run, and was idle ${rounded(settling)} s later. Its own peak, with its start and that run, was ${rounded(peak)} MB.`,
      `The operator reserves 64 MiB a stack: ${rounded(count * 64 * 1.048576)} MB.`,
    ],
  });
  bench.report({
    name: `${name}: CPU`,
    unit: "% of a core",
    samples: ours.percent.slice(1),
    baseline: { name: "an idle Node with no program", samples: theirs.percent.slice(1) },
    target: { atMost: 1 },
    notes: [
      `Each sample is ${windowSeconds} s, with one scrape and a probe every ${PROBE_SECONDS} s.`,
      `Not among them: the first ${windowSeconds} s after its start and the run, which took ${rounded(ours.percent[0]!)}%.`,
      ...(bench.profileDir ? ["With --profile, the figures are mostly the profiler's own cost."] : []),
      `The operator reserves 0.1 core a stack: ${rounded(count * 10)}% of a core.`,
    ],
  });
}
