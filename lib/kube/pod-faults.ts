// What a workload's pods say about why it is not ready. No I/O.
import type { Condition } from "./workload.ts";

/** With these reasons, the kubelet's message names an image or an object, and never quotes a command or a variable. */
const EXPLAINED_FAULTS = [
  "ImagePullBackOff",
  "ErrImagePull",
  "ErrImageNeverPull",
  "InvalidImageName",
  "CreateContainerConfigError",
];
const FAULTS = [...EXPLAINED_FAULTS, "CrashLoopBackOff", "CreateContainerError", "RunContainerError"];

interface ContainerState {
  waiting?: { reason?: string; message?: string };
  running?: { startedAt?: string };
  terminated?: { reason?: string; exitCode: number };
}

interface ContainerStatus {
  name: string;
  ready?: boolean;
  restartCount?: number;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface Pod {
  metadata: {
    name: string;
    uid?: string;
    labels?: Record<string, string>;
    ownerReferences?: { uid: string }[];
    deletionTimestamp?: string;
  };
  status?: {
    phase?: string;
    reason?: string;
    conditions?: Condition[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

export interface PodFinding {
  /** False if it may only be slow, as while a node is being added. */
  isFault: boolean;
  cause: string;
}

/** The most telling thing about the pods of a workload that wants `wanted` of them. */
export function findingAmong(pods: Pod[], wanted: number): PodFinding | undefined {
  // An evicted or deleted pod is being replaced, and its replacement tells.
  const live = pods
    .filter(({ metadata, status }) => !metadata.deletionTimestamp && status?.phase !== "Failed")
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  const [fault] = live.flatMap(faultsOf);
  if (fault !== undefined) return { isFault: true, cause: fault };

  const lapsed = live.filter(hasLostReadiness);
  if (lapsed[0]) {
    const cause = `pod ${lapsed[0].metadata.name} was ready, and now fails its readiness probe`;
    return { isFault: lapsed.length * 2 >= wanted, cause };
  }
  for (const { metadata, status } of live) {
    const unplaced = status?.conditions?.find(({ reason }) => reason === "Unschedulable");
    if (unplaced) return { isFault: false, cause: `pod ${metadata.name} is Unschedulable: ${unplaced.message ?? ""}` };
  }
  return undefined;
}

/** For pods that are meant to end, as a Job's are. */
export function failedContainerAmong(pods: Pod[]): string | undefined {
  return pods.flatMap(({ metadata, status }) =>
    containersIn(status).flatMap(({ name, state }) =>
      state?.terminated?.exitCode
        ? `container ${name} of pod ${metadata.name} ended with ${describeExit(state.terminated)}`
        : [],
    ),
  )[0];
}

function containersIn(status: Pod["status"]): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

function faultsOf({ metadata, status }: Pod): string[] {
  return containersIn(status).flatMap((container) => {
    const { waiting: { reason = "", message } = {}, terminated } = container.state ?? {};
    const subject = `container ${container.name} of pod ${metadata.name}`;
    // A kubelet may show a container that waits to be restarted as terminated.
    if (terminated && terminated.exitCode !== 0 && container.restartCount) {
      return `${subject} keeps ending with ${describeExit(terminated)}`;
    }
    if (!FAULTS.includes(reason)) return [];
    if (EXPLAINED_FAULTS.includes(reason)) return `${subject} is in ${reason}${message ? `: ${message}` : ""}`;
    const last = container.lastState?.terminated;
    return `${subject} is in ${reason}${last ? `, after ${describeExit(last)}` : ""}`;
  });
}

function describeExit({ exitCode, reason }: NonNullable<ContainerState["terminated"]>): string {
  return `exit code ${exitCode}${reason ? ` (${reason})` : ""}`;
}

/** A pod that is still starting has been unready since before its containers ran. Both times are its node's. */
function hasLostReadiness({ status }: Pod): boolean {
  const since = status?.conditions?.find((it) => it.type === "Ready" && it.status === "False")?.lastTransitionTime;
  return (status?.containerStatuses ?? []).some(
    ({ ready, state }) => !ready && Date.parse(since ?? "") > Date.parse(state?.running?.startedAt ?? ""),
  );
}
