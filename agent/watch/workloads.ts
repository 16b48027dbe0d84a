import type { KubeClient } from "../../lib/kube/client.ts";
import { KindWatch } from "../../lib/kube/kind-watch.ts";
import {
  isWorkloadKind,
  trimWorkload,
  WORKLOAD_API,
  WORKLOAD_PLURALS,
  type Workload,
  type WorkloadKind,
} from "../../lib/kube/workload.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { HERE } from "../checks/places.ts";
import type { Claim } from "../ownership/claims.ts";
import type { Ledger } from "../ownership/ledger.ts";
import type { Workloads, WorkloadsOf } from "./health.ts";
import { Slots } from "./slots.ts";
import { checking, worstOf, type Verdict } from "./verdict.ts";
import { WatchedWorkload, type WatchContext, type WorkloadRef } from "./watched-workload.ts";

/** Long enough for a blip to pass, and short enough for a failure to show within a short soak. */
const GRACE_MS = 10_000;
const PARALLEL_LOOKS = 16;
const SURVEY_RETRY_MS = 30_000;
const UNKNOWN = checking("Reading the stack's state to learn its workloads. If this lasts, the agent's log says why.");

export interface ClusterWorkloadsOptions {
  kube: KubeClient;
  ownership: { ledger: Pick<Ledger, "writtenBy" | "isComplete">; survey: (signal: AbortSignal) => Promise<unknown> };
  log: Logger;
  /** For how long a workload must fail. Default: 10 s. */
  graceMs?: number;
}

/** Watches the Deployments, StatefulSets and DaemonSets that stacks claim or patch in the agent's cluster. */
export class ClusterWorkloads implements Workloads {
  readonly #ownership: ClusterWorkloadsOptions["ownership"];
  readonly #context: WatchContext;

  constructor({ kube, ownership, log, graceMs = GRACE_MS }: ClusterWorkloadsOptions) {
    const watchOf = (kind: WorkloadKind): KindWatch<Workload> =>
      new KindWatch({ kube, apiVersion: WORKLOAD_API, plural: WORKLOAD_PLURALS[kind], trim: trimWorkload, log });
    const watches = {
      Deployment: watchOf("Deployment"),
      StatefulSet: watchOf("StatefulSet"),
      DaemonSet: watchOf("DaemonSet"),
    };
    this.#ownership = ownership;
    this.#context = { kube, watches, slots: new Slots(PARALLEL_LOOKS), graceMs };
  }

  watch({ assignment: { uid }, isProven, onChange, signal }: WorkloadsOf): () => Verdict | undefined {
    const { ledger } = this.#ownership;
    const begin = (): WatchedWorkload[] =>
      ledger
        .writtenBy(uid)
        .flatMap(refsOf)
        .map((ref) => new WatchedWorkload(ref, this.#context, isProven, onChange, signal));
    let watched = ledger.isComplete(uid) ? begin() : undefined;
    if (!watched) {
      void this.#learn(uid, signal).then(() => {
        if (signal.aborted) return;
        watched = begin();
        onChange();
      });
    }
    return () => (watched ? worstOf(watched.map(({ verdict }) => verdict)) : UNKNOWN);
  }

  async stop(): Promise<void> {
    await Promise.all(Object.values(this.#context.watches).map((watch) => watch.stop()));
  }

  async #learn(uid: string, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // It logs its own failures, and throws only when it is aborted.
      await this.#ownership.survey(signal).catch(() => undefined);
      if (this.#ownership.ledger.isComplete(uid)) return;
      await pause(SURVEY_RETRY_MS, signal);
    }
  }
}

function refsOf({ apiVersion, kind, namespace, name, place, uid }: Claim): WorkloadRef[] {
  if (apiVersion !== WORKLOAD_API || !isWorkloadKind(kind) || namespace === undefined) return [];
  if (place === HERE) return [{ kind, namespace, name }];
  return place === undefined && uid !== undefined ? [{ kind, namespace, name, onlyUid: uid }] : [];
}
