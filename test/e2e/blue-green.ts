// examples/blue-green, as its README tells it. A story for the lab of fleet.test.ts. SIMULATED: the node that runs the pods.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { after, before, describe, it } from "node:test";
import type { V1DeploymentList } from "@kubernetes/client-node";
import { execa } from "execa";
import { parseDocument } from "yaml";
import { packageRoot } from "../../lib/platform/installation.ts";
import { ensureTools } from "../../lib/tools/tools.ts";
import type { Rollout } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { EndpointTrace } from "../support/endpoints.ts";
import { TestRepository } from "../support/git.ts";
import type { TestLab } from "../support/lab.ts";
import { eventually } from "../support/poll.ts";

const [CANARY, ...OTHERS] = ["ap1", "eu1", "us1"] as const;
const CLUSTERS = [CANARY, ...OTHERS];
const WAIT = ["--wait", "--timeout", "10m"];

interface StackJson {
  phase: string;
  health: string | null;
  commit: string;
  lastRun: { id: string };
}

function exampleFile(name: string) {
  return parseDocument(readFileSync(path.join(packageRoot, "examples/blue-green", name), "utf8"));
}

function coloursOf(pods: string[]) {
  return [...new Set(pods.map((name) => name.split("-")[0]))].join("+") || "no ready endpoint";
}

export function describeBlueGreen(lab: Omit<TestLab, "stop">, folder: string) {
  const traces = new Map<string, EndpointTrace>();
  let repository: TestRepository;
  let green: string;

  /** Commits the example's program with these variables. */
  const commit = (variables: Record<string, string>, blueTimeoutSeconds?: string) => {
    const program = exampleFile("program/Pulumi.yaml");
    for (const [name, value] of Object.entries(variables)) program.setIn(["variables", name], value);
    const timeout = ["resources", "blue", "properties", "metadata", "annotations", "pulumi.com/timeoutSeconds"];
    if (blueTimeoutSeconds !== undefined) program.setIn(timeout, blueTimeoutSeconds);
    return repository.commit({ "Pulumi.yaml": program.toString() }).commit;
  };
  const release = (colour: "blue" | "green", version: string, blueTimeoutSeconds?: string) =>
    commit(
      { greenVersion: "1.28", [`${colour}Version`]: version, live: `\${${colour}.spec.selector.matchLabels}` },
      blueTimeoutSeconds,
    );
  const apply = (soak: string, ...flags: string[]) => {
    const set = exampleFile("storefront.yaml");
    set.setIn(["spec", "template", "projectRepo"], repository.url);
    // So that no poll takes a commit before the apply that is meant to.
    set.setIn(["spec", "template", "resyncFrequencySeconds"], 3600);
    set.setIn(["spec", "rollout", "waves", 0, "soak"], soak);
    return lab.stackfleet(["apply", "-f", "-", ...flags], { input: set.toString() });
  };
  const stacks = () => lab.json<StackJson[]>(["get", "stacks", "--set", "storefront"]);
  /** Traffic has gone to these colours, in this order, and was never without an endpoint in between. */
  const assertTraffic = (clusters: readonly string[], colours: string[]) =>
    eventually(() => {
      for (const cluster of clusters) assert.deepEqual(traces.get(cluster)!.story(coloursOf), colours, cluster);
    });
  /** Whatever writes to a Deployment, a ReplicaSet or a Service changes its version. */
  const versionsElsewhere = () =>
    Promise.all(
      OTHERS.flatMap((cluster) =>
        ["apis/apps/v1/%/deployments", "apis/apps/v1/%/replicasets", "api/v1/%/services"].map(async (kind) => {
          const apiPath = `/${kind.replace("%", "namespaces/storefront")}`;
          const { items } = await lab.kube<{ items: { metadata: { resourceVersion: string } }[] }>(cluster, apiPath);
          return items.map(({ metadata }) => metadata.resourceVersion);
        }),
      ),
    );
  /** Runs a release that is to fail in the canary wave, and checks that it was taken back and went no further. */
  const assertContained = async (fail: () => Promise<void>) => {
    const [[, ...others], versions] = [await stacks(), await versionsElsewhere()];
    await fail();
    const [undo, failed] = await lab.json<Rollout[]>(["rollout", "history", "storefront"]);
    assert.deepEqual([undo?.isUndo, undo?.state, failed?.state], [true, "RolledBack", "Failed"]);
    assert.deepEqual(
      failed?.waves.map(({ name, state }) => `${name} ${state}`),
      ["canary Failed", "rest Pending"],
    );
    const [canary, ...othersNow] = await stacks();
    assert.deepEqual([canary?.phase, canary?.health, canary?.commit], ["Ready", "healthy", green]);
    const deployments = await lab.kube<V1DeploymentList>(CANARY, "/apis/apps/v1/namespaces/storefront/deployments");
    assert.deepEqual(
      deployments.items.map(({ spec }) => spec?.template.spec?.containers[0]?.image),
      ["nginx:1.27", "nginx:1.28"],
    );
    assert.deepEqual(
      othersNow.map(({ lastRun }) => lastRun.id),
      others.map(({ lastRun }) => lastRun.id),
    );
    assert.deepEqual(await versionsElsewhere(), versions);
    await assertTraffic(OTHERS, ["blue", "green"]);
  };

  describe("the blue-green example", () => {
    before(async () => {
      repository = new TestRepository(folder);
      commit({});
      const { exitCode, stderr } = await apply("0s", ...WAIT);
      assert.equal(exitCode, 0, stderr);
      for (const cluster of CLUSTERS)
        traces.set(cluster, await EndpointTrace.start(lab.kubeconfig(cluster), "storefront", "storefront"));
    });
    after(() => traces.forEach((trace) => trace.stop()));

    it("switches every cluster from blue to green on a commit, with a ready endpoint at every moment", async () => {
      await assertTraffic(CLUSTERS, ["blue"]);
      green = release("green", "1.28");
      const { exitCode, stderr } = await apply("0s", ...WAIT);
      assert.equal(exitCode, 0, stderr);
      await assertTraffic(CLUSTERS, ["blue", "green"]);
      for (const [cluster, { states }] of traces) {
        // No pod of green's old image was given traffic: those that were are still there, and have the new one.
        for (const name of new Set(states.flat().filter((pod) => pod.includes("green")))) {
          const pod = await lab.kube(cluster, `/api/v1/namespaces/storefront/pods/${name}`);
          assert.match(JSON.stringify(pod), /"image":"nginx:1.28"/);
        }
      }
    });

    it("stops a broken image in the first wave and rolls it back, while green goes on serving", async () => {
      await assertContained(async () => {
        // Only the commit that can never be ready is impatient, so that a slow machine fails no other.
        release("blue", "1.29-broken", "3");
        const { exitCode, stderr } = await apply("0s", ...WAIT);
        assert.equal(exitCode, 1, stderr);
        assert.match(stderr, /^error: .*wave canary.*rolled back/ms);
      });
      await assertTraffic([CANARY], ["blue", "green"]);
    });

    it("fails the wave when a Deployment starts failing during the soak, and switches back", async () => {
      await assertContained(async () => {
        release("blue", "1.29");
        assert.equal((await apply("1h")).exitCode, 0);
        const trace = traces.get(CANARY)!;
        await eventually(() => assert.equal(trace.story(coloursOf).at(-1), "blue"), { timeoutMs: 300_000 });
        const status = () => lab.json<Rollout>(["rollout", "status", "storefront"]);
        await eventually(async () => assert.equal((await status()).state, "Soaking"), { intervalMs: 500 });

        // One of the two pods fails. The Deployment's own spec stays as Pulumi wrote it.
        const { kubectl } = (await ensureTools(["kubectl"])).executables;
        const args = ["set", "image", "-n", "storefront", `pod/${trace.states.at(-1)![0]!}`, "web=nginx:broken"];
        await execa(kubectl, ["--kubeconfig", lab.kubeconfig(CANARY), "--cache-dir", `${folder}-cache`, ...args]);
        const { exitCode, stderr } = await lab.stackfleet(["rollout", "status", "storefront", ...WAIT]);
        assert.equal(exitCode, 1, stderr);
        assert.match(stderr, /^error: .*wave canary/ms);
      });
      await assertTraffic([CANARY], ["blue", "green", "blue", "green"]);
    });
  });
}
