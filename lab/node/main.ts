// A cluster's simulated node, as a process: main KUBECONFIG REGION.
import type { V1Pod } from "@kubernetes/client-node";
import { KubeClient, KubeError, resourcePath } from "../../lib/kube/client.ts";
import { loadKubeconfig } from "../../lib/kube/kubeconfig.ts";
import { Mirror, type KubeObject } from "../../lib/kube/mirror.ts";
import { messageOf } from "../../lib/model/errors.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { freePodAddress, isUpToDate, NODE_NAME, podStatus, simulatedNode } from "./objects.ts";

const RETRY_MS = 1000;

type Pod = KubeObject & Pick<V1Pod, "spec" | "status"> & { metadata: { deletionGracePeriodSeconds?: number } };

const [kubeconfigFile = "", region = ""] = process.argv.slice(2);
const log = createLogger("node", "info");
const kube = new KubeClient(await loadKubeconfig(kubeconfigFile));
const pods = new Mirror<Pod>({ kube, apiVersion: "v1", plural: "pods", onChange, log });
/** By pod uid: the addresses given out, which the mirror shows only a moment later. */
const addresses = new Map<string, string>();

function onChange(pod: Pod): void {
  if (!pods.withUid(pod.metadata.uid)) addresses.delete(pod.metadata.uid);
  else if (pod.spec?.nodeName === NODE_NAME) void persistently("update a pod", () => syncPod(pod));
}

function addressOf({ metadata, status }: Pod): string {
  const address =
    status?.podIP ??
    addresses.get(metadata.uid) ??
    freePodAddress(new Set([...addresses.values(), ...pods.items().map((pod) => pod.status?.podIP ?? "")]));
  addresses.set(metadata.uid, address);
  return address;
}

async function syncPod(pod: Pod): Promise<void> {
  const { name, namespace, uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
  const path = resourcePath("v1", "pods", namespace, name);
  if (deletionTimestamp) {
    // A deleted pod stays until its node, having stopped the containers, deletes it again with no grace period.
    const body = { gracePeriodSeconds: 0, preconditions: { uid } };
    if (deletionGracePeriodSeconds !== 0) await kube.request("DELETE", path, { body });
  } else if (!isUpToDate(pod)) {
    const status = podStatus(pod, addressOf(pod), new Date());
    const scheduled = pod.status?.conditions?.filter(({ type }) => type === "PodScheduled") ?? [];
    const conditions = [...scheduled, ...(status.conditions ?? [])];
    const body = { ...pod, status: Object.assign({}, pod.status, status, { conditions }) };
    await kube.request("PUT", `${path}/status`, { body });
  }
}

/** Not found and conflict need no retry: the object is gone or has changed, and a change comes as an event. */
async function persistently(what: string, action: () => Promise<unknown>): Promise<void> {
  for (;;) {
    try {
      await action();
      return;
    } catch (error) {
      if (error instanceof KubeError && [404, 409].includes(error.status)) return;
      log.warn({ error: messageOf(error) }, `Cannot ${what}`);
      await pause(RETRY_MS);
    }
  }
}

await persistently("register the node", () =>
  kube.request("POST", resourcePath("v1", "nodes"), { body: simulatedNode(region) }),
);
await pods.run(new AbortController().signal);
