// What tests and users may expect of a cluster, whether it is the lab's or k3s.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { execa } from "execa";
import { ensureTools } from "../../lib/tools/tools.ts";
import { eventually } from "../support/poll.ts";
import { startClusters } from "../support/services.ts";

const { executables } = await ensureTools(["kubectl"]);
const clusters = await startClusters(2);
after(() => Promise.all(clusters.map((cluster) => cluster.stop())));

const kubectlFor = (index: number) => async (line: string) =>
  (await execa(executables.kubectl, [`--kubeconfig=${clusters[index]!.kubeconfig}`, ...line.split(" ")])).stdout;
const kubectl = kubectlFor(0);

test("a Deployment becomes ready, backs its Service, and can be deleted in the foreground", async () => {
  await kubectl("create deployment shop --image=nginx:1.27 --replicas=2");
  await kubectl("expose deployment shop --port=80");
  await kubectl("rollout status deployment/shop --timeout=3m");
  await eventually(async () => {
    const addresses = await kubectl("get endpoints shop -o jsonpath={.subsets[*].addresses[*].ip}");
    assert.equal(new Set(addresses.split(" ")).size, 2);
  });

  await kubectl("delete deployment shop --cascade=foreground --timeout=3m");
  assert.equal(await kubectl("get pods -l app=shop -o name"), "");
});

test("a pod whose tag says broken cannot pull its image", async () => {
  await kubectl("run broken --image=nginx:broken");
  await eventually(async () => {
    const reason = await kubectl("get pod broken -o jsonpath={.status.containerStatuses[0].state.waiting.reason}");
    assert.equal(reason, "ImagePullBackOff");
  });
});

test("clusters share nothing", async () => {
  await kubectl("create namespace only-here");
  assert.doesNotMatch(await kubectlFor(1)("get namespaces -o name"), /only-here/);
});
