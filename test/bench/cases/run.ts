// What a change costs on real parts: hub, Redis, agent, Pulumi, its Kubernetes provider and an API server.
import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { availableParallelism, cpus } from "node:os";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { ensureTools, pathWith } from "../../../lib/tools/tools.ts";
import { makeTemporaryFolder, stopper } from "../../support/cleanup.ts";
import { TestRepository } from "../../support/git.ts";
import { secondsOf, type Bench } from "../harness/bench.ts";
import { median, rounded } from "../harness/figure.ts";
import { cpuSeconds } from "../harness/usage.ts";
import { Baseline } from "../run/baseline.ts";
import { LabFleet } from "../run/fleet.ts";
import { programFiles } from "../run/program.ts";
import { traceAgent } from "../run/trace.ts";

/** The agent's default. */
const CONCURRENCY = Math.max(2, availableParallelism());
const SIMULATED = "SIMULATED: the node, which starts no container. Both sides wait for the Deployment's new pod.";
const READY = "Ready is the time that the hub records, a few milliseconds before that record is on disk.";
/** For the cluster's controllers and the agent's watches to finish with one sample before the next. */
const SETTLE_MS = 1000;

interface Sides {
  fleet: LabFleet;
  baseline: Baseline;
  repository: TestRepository;
  /** The baseline's stacks, one for each of its workers. */
  theirs: string[];
}

export async function measure(bench: Bench): Promise<void> {
  const ownEnv = { ...process.env };
  bench.after(() => Object.assign(process.env, ownEnv));
  // Each side runs as it would for a user who has tuned nothing.
  delete process.env.GOGC;
  delete process.env.NODE_COMPILE_CACHE;
  process.env.PATH = pathWith((await ensureTools(["pulumi", "pulumi-kubernetes"])).folders);

  const dir = await makeTemporaryFolder("bench-run");
  const fleet = new LabFleet(path.join(dir, "lab"));
  bench.after(stopper(dir, () => fleet.stop()));
  await fleet.start();
  const baseline = new Baseline(path.join(dir, "baseline"), fleet.kubeconfig, path.join(fleet.lab.dir, "bin"));
  const repository = new TestRepository(path.join(dir, "repository"));
  const source = repository.commit(programFiles("first"));

  bench.say("creating the first stacks");
  const theirs = Array.from({ length: bench.isSmall ? 1 : CONCURRENCY }, (_, index) => `theirs-${index}`);
  // The agent's install comes first, and fills the download cache that both sides use.
  await fleet.roll("single", ["single"], { ...source, image: "shop:0" });
  const workDir = await baseline.checkOut(repository.url);
  await Promise.all(theirs.map((name) => baseline.create(workDir, name, "shop:0")));

  const sides = { fleet, baseline, repository, theirs };
  await changeConfig(bench, sides, source, workDir);
  await rollCommit(bench, sides, source);
}

async function changeConfig(bench: Bench, sides: Sides, source: { url: string; commit: string }, workDir: string) {
  const { fleet, baseline, theirs } = sides;
  bench.say("changing one stack's config");
  const [ours, others, toAgent, toHub]: [number[], number[], number[], number[]] = [[], [], [], []];
  const describeSteps = await watchSteps(fleet);
  for (let sample = 1; sample <= (bench.isSmall ? 1 : 2 * bench.repeats + 1); sample++) {
    const image = `shop:${sample}`;
    await setTimeout(SETTLE_MS);
    const appliedMs = Date.now();
    const seconds = await fleet.roll("single", ["single"], { ...source, image });
    ours.push(seconds);
    const readyMs = appliedMs + 1000 * seconds;
    const [run] = await fleet.lastRuns("single");
    toAgent.push((run!.startedMs - appliedMs) / 1000);
    toHub.push((readyMs - run!.finishedMs) / 1000);
    await setTimeout(SETTLE_MS);
    others.push(await secondsOf(() => baseline.update(workDir, theirs[0]!, image)));
    await fleet.assertDeployed(["single", theirs[0]!], image, "first");
  }
  const steps = await describeSteps(ours.length);
  const trace = await traceAgent(await fleet.agentPid(), () =>
    fleet.roll("single", ["single"], { ...source, image: "shop:traced" }),
  );
  bench.report({
    name: "A config change on a warm stack of 11 objects, from apply to Ready",
    unit: "s",
    samples: ours,
    baseline: { name: "the Automation API's select, set config and up, with no clone or install", samples: others },
    target: { faster: 3 },
    notes: [
      `The baseline uses ${baseline.host}.`,
      SIMULATED,
      READY,
      `From apply to the run's start ${rounded(median(toAgent))} s; from its end to Ready ${rounded(median(toHub))} s.`,
      `The agent's steps: ${steps}.`,
      "One more change, with its processes watched:",
      ...trace.map((line) => `  ${line}`),
    ],
  });
}

async function rollCommit(bench: Bench, sides: Sides, source: { url: string; commit: string }) {
  const { fleet, baseline, repository, theirs } = sides;
  const customers = Array.from({ length: bench.isSmall ? 1 : 40 }, (_, index) => `ours-${index}`);
  const image = "shop:0";
  bench.say(`creating ${customers.length} stacks`);
  await fleet.roll("many", customers, { ...source, image });

  const [ours, others, installs]: [number[], number[], number[]] = [[], [], []];
  const used = { agent: 0, ours: 0, theirs: 0 };
  const agent = await fleet.agentPid();
  const previews = async () => (await fleet.stepTotals("count")).get("preview") ?? 0;
  const earlierPreviews = await previews();
  const describeSteps = await watchSteps(fleet);
  for (let sample = 1; sample <= bench.repeats; sample++) {
    const release = `release-${sample}`;
    const next = repository.commit(programFiles(release));
    bench.say(`rolling ${release}`);
    await setTimeout(SETTLE_MS);
    const before = { agent: cpuSeconds(agent), machine: busySeconds() };
    ours.push(await fleet.roll("many", customers, { ...next, image }));
    used.agent += cpuSeconds(agent) - before.agent;
    used.ours += busySeconds() - before.machine;
    await fleet.lastRuns("many");

    await setTimeout(SETTLE_MS);
    used.theirs -= busySeconds();
    const workDirs: string[] = [];
    const update = async (name: string) => {
      const startMs = performance.now();
      const workDir = await baseline.checkOut(repository.url);
      installs.push((performance.now() - startMs) / 1000);
      workDirs.push(workDir);
      await baseline.update(workDir, name, image);
    };
    // A worker would go straight on to its next stack, so the mean counts, and not the slowest.
    const round = await Promise.all(theirs.map((name) => secondsOf(() => update(name))));
    others.push((round.reduce((sum, seconds) => sum + seconds) / round.length) * (customers.length / theirs.length));
    used.theirs += busySeconds();
    for (const workDir of workDirs) await rm(workDir, { recursive: true });
    await fleet.assertDeployed([...customers, ...theirs], image, release);
  }
  const runs = customers.length * bench.repeats;
  const steps = await describeSteps(runs);
  assert.equal((await previews()) - earlierPreviews, runs, "Each run must have had its safety preview.");
  bench.report({
    name: `A new commit rolled to ${customers.length} stacks on one cluster, ${CONCURRENCY} at a time, each previewed first`,
    unit: "s",
    samples: ours,
    baseline: { name: "for each stack a fresh clone, npm ci, select, set config and up", samples: others },
    target: { faster: 8 },
    notes: [
      `SCALED: each sample of the baseline is one round of ${theirs.length} stacks at once, times ${rounded(customers.length / theirs.length)}.`,
      `The baseline uses ${baseline.host}.`,
      `Its clone and install take ${rounded(median(installs))} s, with npm's download cache warm and no registry asked.`,
      SIMULATED,
      READY,
      `The agent's steps for a stack: ${steps}.`,
      `CPU seconds for a stack: ${rounded(used.ours / runs)} on the whole machine, of which ${rounded(used.agent / runs)} in ` +
        `the agent and its processes. The baseline's: ${rounded(used.theirs / theirs.length / bench.repeats)}.`,
    ],
  });
}

/** Gives a function that tells the time of each step since now, divided among `runs`. */
async function watchSteps(fleet: LabFleet): Promise<(runs: number) => Promise<string>> {
  const before = await fleet.stepTotals("sum");
  return async (runs) =>
    [...(await fleet.stepTotals("sum"))]
      .map(([step, seconds]) => [step, seconds - (before.get(step) ?? 0)] as const)
      .flatMap(([step, seconds]) => (seconds > 0 ? `${step} ${(seconds / runs).toFixed(3)} s` : []))
      .join(", ");
}

function busySeconds(): number {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0) / 1000;
}
