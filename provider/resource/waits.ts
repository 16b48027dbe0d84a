// Waiting for an object to exist, or to be gone.
import { KubeError } from "../../lib/kube/client.ts";
import { formatDuration } from "../../lib/model/duration.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { valueAt } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { metadataOf, nameOf, type Target } from "../cluster/target.ts";
import { textsIn } from "../plugin/values.ts";

const POLL = { firstMs: 50, maxMs: 2000 };

export interface WaitOptions {
  timeoutMs: number;
  signal: AbortSignal;
  onProgress: (text: string) => void;
}

/** The target if it can be written now, or else why not. */
export async function lookForTarget(cluster: Cluster, ref: ObjectRef, isApply: boolean): Promise<Target | string> {
  const target = await cluster.find(ref);
  if (!target) return `the cluster does not serve the kind ${ref.kind} in ${ref.apiVersion}`;
  const live = await target.read();
  if (!isApply) return live ? target : `${nameOf(target.ref)} does not exist`;
  return metadataOf(live, "deletionTimestamp") === undefined ? target : `${nameOf(target.ref)} is still being deleted`;
}

export function awaitTarget(cluster: Cluster, ref: ObjectRef, isApply: boolean, options: WaitOptions): Promise<Target> {
  const fix = isApply
    ? "Check the manifest, or depend on what installs its kind."
    : "A patch never creates its target. Check the target, depend on what creates it, or raise targetTimeout.";
  return poll(() => lookForTarget(cluster, ref, isApply), fix, options);
}

export async function awaitGone(target: Target, uid: string, options: WaitOptions): Promise<void> {
  const look = async (): Promise<Target | string> => {
    const live = await target.read();
    if (metadataOf(live, "uid") !== uid) return target;
    const finalizers = textsIn(valueAt(live, ["metadata", "finalizers"])).join(", ");
    return `${nameOf(target.ref)} is still being deleted${finalizers && `, and has the finalizers ${finalizers}`}`;
  };
  await poll(look, "See what holds it up, and run this again.", options);
}

async function poll(look: () => Promise<Target | string>, fix: string, options: WaitOptions): Promise<Target> {
  const { timeoutMs, signal, onProgress } = options;
  const deadlineMs = performance.now() + timeoutMs;
  let cause = "";
  for (let looks = 1; ; looks++) {
    signal.throwIfAborted();
    const seen = await look().catch((error: unknown) => {
      // An API server that has answered once, and restarts or sheds load, answers again.
      const isPassing =
        error instanceof KubeError && (error.status === 0 || error.status === 429 || error.status >= 500);
      if (isPassing && looks > 1) return error.message;
      throw error;
    });
    if (typeof seen !== "string") return seen;
    const leftMs = deadlineMs - performance.now();
    if (leftMs <= 0) throw new FleetError("timeout", `After ${formatDuration(timeoutMs)}, ${seen}. ${fix}`);
    if (seen !== cause) onProgress(`Waiting: ${(cause = seen)}`);
    await pause(Math.min(backoffMs(looks, POLL), leftMs), signal);
  }
}
