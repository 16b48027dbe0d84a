// SIMULATED: first runs. In the place of a stopped agent, this takes new stacks from the hub, and gives each a copy of all
// that one real run has left: its objects in the cluster, and its state, claims and drift baseline in the data folder.
import assert from "node:assert/strict";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import type { Baseline } from "../../../agent/drift/baseline.ts";
import { ClusterObjects } from "../../../agent/drift/cluster-objects.ts";
import { expectedField } from "../../../agent/drift/expectation.ts";
import { HubLink } from "../../../agent/link/hub-link.ts";
import { Ledger } from "../../../agent/ownership/ledger.ts";
import { checkpointFile } from "../../../agent/run/volume-state.ts";
import { Workspace } from "../../../agent/run/workspace.ts";
import { RecordStore } from "../../../agent/schedule/record-store.ts";
import type { Runner, Task } from "../../../agent/schedule/runner.ts";
import { Scheduler } from "../../../agent/schedule/scheduler.ts";
import { KubeClient, resourcePath } from "../../../lib/kube/client.ts";
import { findKind } from "../../../lib/kube/discovery.ts";
import { loadKubeconfig } from "../../../lib/kube/kubeconfig.ts";
import { fieldAt } from "../../../lib/model/fields.ts";
import type { Intent } from "../../../lib/model/intent.ts";
import type { JsonObject } from "../../../lib/model/json.ts";
import { createLogger } from "../../../lib/platform/log.ts";
import { eventually } from "../../support/poll.ts";

const TENANT = /tenant-\d{3}/g;
const unused = () => Promise.reject(new Error("The copies need no such call."));

export const tenant = (index: number) => `tenant-${String(index).padStart(3, "0")}`;

/** The agent's only stack must be Ready, and watched for drift. Returns once it has `count`. */
export async function multiply(dataDir: string, kubeconfig: string, count: number) {
  const kube = new KubeClient(await loadKubeconfig(kubeconfig));
  const folder = path.join(dataDir, "records");
  const [store, ledger] = [new RecordStore(folder), await Ledger.open(path.join(dataDir, "ownership"))];
  const { assignment, binding, history, lastRun, project, result } = (await store.loadAll())[0]!;
  const model = new Workspace(dataDir, binding!);
  const baseline = (await store.readBaseline(assignment.uid))!;
  const state = await readFile(checkpointFile(model), "utf8");
  const passphrase = await readFile(model.passphraseFile, "utf8");
  const stop = new AbortController();
  const objects = await readObjects(kube, baseline, stop.signal);

  const renamed = <Value>(value: Value, intent: Intent) =>
    JSON.parse(JSON.stringify(value).replaceAll(TENANT, JSON.stringify(intent).match(TENANT)![0])) as Value;
  const baselines = new Map<string, Baseline>();

  async function up(task: Task) {
    task.setProject(project!);
    const run = task.beginRun("up");
    await run.remember(history);
    const copy = renamed(baseline, task.intent);
    for (const [index, { collection, body }] of renamed(objects, task.intent).entries()) {
      const created = await kube.request<JsonObject>("POST", collection, { body });
      const expected = copy.objects[index]!;
      expected.fields = expected.fields.map((field) =>
        expectedField({ ...field, value: fieldAt(created, field.path)! }, copy.salt),
      );
    }
    baselines.set(task.uid, copy);
    const workspace = new Workspace(dataDir, task.binding);
    await copyFile(model.passphraseFile, workspace.passphraseFile);
    await writeFile(checkpointFile(workspace), renamed(state, task.intent));
    const claims = renamed(ledger.writtenBy(assignment.uid), task.intent);
    await ledger.set(
      task.uid,
      claims.map((claim) => ({ ...claim, uid: crypto.randomUUID() })),
      true,
    );
    run.setChanges(lastRun!.changes!);
    return { outputs: { masked: result!.outputs! } };
  }

  const runner: Runner = {
    propose: (intent) => Promise.resolve({ binding: renamed(binding!, intent), passphrase }),
    ...{ up, destroy: unused, exportState: unused, unlock: unused, preview: unused },
  };
  const log = createLogger("copies", "error");
  const scheduler = await Scheduler.open({ folder, runner, concurrency: 8, log });
  const link = (await HubLink.open({ dataDir, log }, stop.signal))!;
  const cluster = { uid: binding!.clusterUid, pinSource: unused, removeNamespace: unused, diagnose: unused };
  const linked = link.run(scheduler, cluster, stop.signal);
  try {
    const notReady = () =>
      [...scheduler.uids()].map((uid) => scheduler.report(uid)).find((one) => one?.phase !== "Ready");
    const check = () => assert.deepEqual([notReady(), baselines.size + 1], [undefined, count]);
    await eventually(check, { timeoutMs: 300_000, intervalMs: 250 });
  } finally {
    await scheduler.stop(0);
    stop.abort();
    await linked;
  }
  for (const [uid, copy] of baselines)
    await store.saveBaseline(uid, { ...copy, runId: scheduler.report(uid)!.lastRun!.id });
  return { objectsOfEach: objects.length };
}

/** In the state's order, so the namespace is first. */
function readObjects(kube: KubeClient, { objects }: Baseline, signal: AbortSignal) {
  const live = new ClusterObjects(kube);
  return Promise.all(
    objects.map(async ({ ref }) => {
      const object = (await live.read(ref, signal))!;
      const { name, namespace, labels, annotations } = object.metadata as JsonObject;
      const { plural, isNamespaced } = (await findKind(kube, ref, signal))!;
      return {
        collection: resourcePath(ref.apiVersion, plural, isNamespaced ? ref.namespace : undefined),
        body: { ...object, metadata: { name, namespace, labels, annotations }, status: undefined },
      };
    }),
  );
}
