// What a kubelet would report, made up. No container runs.
import type { V1Container, V1ContainerStatus, V1Node, V1Pod, V1PodStatus } from "@kubernetes/client-node";

export const NODE_NAME = "simulated";
const NODE_ADDRESS = "10.0.0.1";

export function simulatedNode(region: string): V1Node {
  const capacity = { cpu: "10000", memory: "10000Gi", "ephemeral-storage": "10000Gi", pods: "60000" };
  return {
    metadata: {
      name: NODE_NAME,
      labels: {
        "stackfleet.dev/simulated": "true",
        "kubernetes.io/hostname": NODE_NAME,
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": region,
      },
    },
    status: {
      capacity,
      allocatable: capacity,
      // No addresses: for "kubectl logs" the API server would dial one, and reach whichever machine has it.
      conditions: [{ type: "Ready", status: "True", reason: "Simulated", message: "No container runs on this node." }],
    },
  };
}

/** Whether the image's tag, and not its registry, name or digest, contains `broken`. */
export function isBroken(image = ""): boolean {
  return /:[^:/]*broken[^:/]*$/.test(image.replace(/@.*/, ""));
}

/** Whether the status already tells of the images in the pod's spec, which can be edited, or the pod has finished. */
export function isUpToDate({ spec, status }: Pick<V1Pod, "spec" | "status">): boolean {
  if (status?.phase === "Succeeded" || status?.phase === "Failed") return true;
  const reported = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].every(({ name, image }) =>
    reported.some((container) => container.name === name && container.image === image),
  );
}

/** A pod with a broken image cannot pull it. Otherwise a server is ready at once, and a job has succeeded. */
export function podStatus({ spec }: Pick<V1Pod, "spec">, podIP: string, now: Date): V1PodStatus {
  const { initContainers = [], containers = [], restartPolicy = "Always" } = spec ?? {};
  const isInitialized = !initContainers.some(({ image }) => isBroken(image));
  const hasStarted = isInitialized && !containers.some(({ image }) => isBroken(image));
  const isServer = restartPolicy === "Always";
  const isReady = hasStarted && isServer;
  const notReady = hasStarted ? "PodCompleted" : "ContainersNotReady";
  const conditions = { Initialized: isInitialized, ContainersReady: isReady, Ready: isReady };
  return {
    phase: hasStarted ? (isServer ? "Running" : "Succeeded") : "Pending",
    hostIP: NODE_ADDRESS,
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: now,
    conditions: Object.entries(conditions).map(([type, isMet]) => ({
      type,
      status: isMet ? "True" : "False",
      reason: isMet ? "" : notReady,
      lastTransitionTime: now,
    })),
    initContainerStatuses: initContainers.map((container) =>
      containerStatus(container, container.restartPolicy === "Always" && isServer ? "running" : "done", now),
    ),
    containerStatuses: containers.map((container) =>
      containerStatus(container, isInitialized ? (isServer ? "running" : "done") : "waiting", now),
    ),
  };
}

function containerStatus(
  { name, image = "" }: V1Container,
  progress: "waiting" | "running" | "done",
  now: Date,
): V1ContainerStatus {
  const common = { name, image, imageID: "", restartCount: 0, ready: false, started: false };
  if (isBroken(image)) {
    const message = `Back-off pulling image "${image}": the lab fails every image whose tag contains "broken"`;
    return { ...common, state: { waiting: { reason: "ImagePullBackOff", message } } };
  }
  switch (progress) {
    case "waiting":
      return { ...common, state: { waiting: { reason: "PodInitializing" } } };
    case "running":
      return { ...common, ready: true, started: true, state: { running: { startedAt: now } } };
    case "done":
      return {
        ...common,
        state: { terminated: { exitCode: 0, reason: "Completed", startedAt: now, finishedAt: now } },
      };
  }
}

/** The first address of 10.244.0.0/16 that is not taken. */
export function freePodAddress(taken: ReadonlySet<string>): string {
  for (let host = 1; ; host++) {
    const address = `10.244.${host >> 8}.${host & 255}`;
    if (!taken.has(address)) return address;
  }
}
