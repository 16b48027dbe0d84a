import { messageOf } from "../model/errors.ts";
import { backoffMs, pause } from "../platform/backoff.ts";
import { entryPoint } from "../platform/installation.ts";
import type { Logger } from "../platform/log.ts";
import { runProcess } from "../platform/process.ts";

const ATTEMPT_TIMEOUT_MS = 60_000;

/**
 * The UID of the kube-system namespace, as soon as the cluster answers. A child process asks, since the Kubernetes
 * client would take about 40 MB of this one for good.
 */
export async function awaitClusterUid(kubeconfig: string | undefined, log: Logger, stop: AbortSignal): Promise<string> {
  const args = [entryPoint("lib/kube/print-cluster-uid"), ...(kubeconfig === undefined ? [] : [kubeconfig])];
  for (let failures = 1; ; failures++) {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(ATTEMPT_TIMEOUT_MS)]);
    const { exitCode, stdout, tail } = await runProcess(process.execPath, args, { env: process.env, signal }).catch(
      (error: unknown) => ({ exitCode: null, stdout: "", tail: messageOf(error) }),
    );
    if (exitCode === 0) return stdout.trim();
    stop.throwIfAborted();
    log.warn({ cause: tail.trim() }, "cannot read the cluster's kube-system namespace");
    await pause(backoffMs(failures, { firstMs: 1000, maxMs: 30_000 }), stop);
  }
}
