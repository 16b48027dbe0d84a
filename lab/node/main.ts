// A cluster's simulated node, as a process: main KUBECONFIG REGION.
/* eslint-disable @typescript-eslint/no-misused-spread
   -- the client declares its plain data as classes. */
import { CoreV1Api, KubeConfig, ListWatch, Watch, type V1Pod, type V1PodList } from "@kubernetes/client-node";
import { hasCode, messageOf } from "../../lib/model/errors.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { freePodAddress, isUpToDate, NODE_NAME, podStatus, simulatedNode } from "./objects.ts";

const RETRY_MS = 1000;

const [kubeconfigFile = "", region = ""] = process.argv.slice(2);
const log = createLogger("node", "info");
const kubeconfig = new KubeConfig();
kubeconfig.loadFromFile(kubeconfigFile);
const api = kubeconfig.makeApiClient(CoreV1Api);

const fieldSelector = `spec.nodeName=${NODE_NAME}`;
const listPods = (): Promise<V1PodList> => api.listPodForAllNamespaces({ fieldSelector });
const pods = new ListWatch("/api/v1/pods", new Watch(kubeconfig), listPods, false, undefined, fieldSelector);
/** By pod uid: the addresses given out, which the informer's cache shows only a moment later. */
const addresses = new Map<string | undefined, string>();

function addressOf({ metadata, status }: V1Pod): string {
  const address =
    status?.podIP ??
    addresses.get(metadata?.uid) ??
    freePodAddress(new Set([...addresses.values(), ...pods.list().map((pod) => pod.status?.podIP ?? "")]));
  addresses.set(metadata?.uid, address);
  return address;
}

async function syncPod(pod: V1Pod): Promise<void> {
  const { name = "", namespace = "", uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata ?? {};
  if (deletionTimestamp) {
    // A deleted pod stays until its node, having stopped the containers, deletes it again with no grace period.
    const body = { gracePeriodSeconds: 0, preconditions: { uid } };
    if (deletionGracePeriodSeconds !== 0) await api.deleteNamespacedPod({ name, namespace, body });
  } else if (!isUpToDate(pod)) {
    const status = podStatus(pod, addressOf(pod), new Date());
    const scheduled = pod.status?.conditions?.filter(({ type }) => type === "PodScheduled") ?? [];
    const conditions = [...scheduled, ...(status.conditions ?? [])];
    const body = { ...pod, status: { ...pod.status, ...status, conditions } };
    await api.replaceNamespacedPodStatus({ name, namespace, body });
  }
}

/** Not found and conflict need no retry: the object is gone or has changed, and a change comes as an event. */
async function persistently(what: string, action: () => Promise<unknown>): Promise<void> {
  for (;;) {
    try {
      await action();
      return;
    } catch (error) {
      if (hasCode(error, "404", "409")) return;
      log.warn({ error: messageOf(error) }, `Cannot ${what}`);
      await pause(RETRY_MS);
    }
  }
}

const onChange = (pod: V1Pod): void => void persistently("update a pod", () => syncPod(pod));
pods.on("add", onChange);
pods.on("update", onChange);
pods.on("delete", (pod) => addresses.delete(pod.metadata?.uid));
// The informer stops for good at an error, such as a restart of the API server.
pods.on("error", () => void pause(RETRY_MS).then(() => persistently("watch pods", () => pods.start())));

await persistently("register the node", () => api.createNode({ body: simulatedNode(region) }));
await persistently("watch pods", () => pods.start());
