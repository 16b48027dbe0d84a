import { messageOf } from "../model/errors.ts";
import { backoffMs, pause } from "../platform/backoff.ts";
import type { Logger } from "../platform/log.ts";
import type { KubeClient } from "./client.ts";

/** The UID of the kube-system namespace, as soon as the cluster answers. */
export async function awaitClusterUid(kube: KubeClient, log: Logger, signal: AbortSignal): Promise<string> {
  for (let failures = 1; ; failures++) {
    try {
      return (await kube.request<{ metadata: { uid: string } }>("GET", "/api/v1/namespaces/kube-system", { signal }))
        .metadata.uid;
    } catch (error) {
      signal.throwIfAborted();
      log.warn({ cause: messageOf(error) }, "cannot read the cluster's kube-system namespace");
      await pause(backoffMs(failures, { firstMs: 1000, maxMs: 30_000 }), signal);
    }
  }
}
