import { addAbortListener } from "node:events";
import { KubeError, type KubeClient } from "../../lib/kube/client.ts";
import { diagnose } from "../../lib/kube/diagnose.ts";
import type { Followed, KindWatch } from "../../lib/kube/kind-watch.ts";
import { countsOf } from "../../lib/kube/readiness.ts";
import type { Workload, WorkloadKind } from "../../lib/kube/workload.ts";
import { messageOf } from "../../lib/model/errors.ts";
import { backoffMs } from "../../lib/platform/backoff.ts";
import { describeObject } from "../checks/objects.ts";
import type { Slots } from "./slots.ts";
import { isSameVerdict, type Verdict } from "./verdict.ts";
import { WorkloadJudge, type Sighting } from "./workload-judge.ts";

/** A pod's trouble changes nothing in its workload, so pods are polled: often after a change, and then less so. */
const POLL = { firstMs: 500, maxMs: 4000 };
const UNHEALTHY_POLL = { firstMs: 60_000, maxMs: 60_000 };
const UNWATCHED_POLL = { firstMs: 5000, maxMs: 5000 };
const RIGHTS = "Let the agent get, list and watch workloads, and list pods and replicasets";

export interface WorkloadRef {
  kind: WorkloadKind;
  namespace: string;
  name: string;
  /** Given if the object may be in another cluster: it counts only once this uid has been seen here. */
  onlyUid?: string;
}

export interface WatchContext {
  kube: KubeClient;
  watches: Record<WorkloadKind, KindWatch<Workload>>;
  slots: Slots;
  graceMs: number;
}

/** Keeps one workload's verdict current. While it is ready and watched, that costs no timer and no request. */
export class WatchedWorkload {
  readonly #ref: WorkloadRef;
  readonly #context: WatchContext;
  readonly #judge: WorkloadJudge;
  readonly #followed: Followed<Workload>;
  readonly #onChange: () => void;
  readonly #signal: AbortSignal;
  #isHere: boolean;
  #timer: NodeJS.Timeout | undefined;
  #looking: "no" | "yes" | "again" = "no";
  #looksSinceChange = 0;

  constructor(ref: WorkloadRef, context: WatchContext, isProven: boolean, onChange: () => void, signal: AbortSignal) {
    this.#ref = ref;
    this.#context = context;
    this.#onChange = onChange;
    this.#signal = signal;
    this.#isHere = ref.onlyUid === undefined;
    this.#judge = new WorkloadJudge(describeObject({ ...ref, apiVersion: "" }), context.graceMs, isProven);
    const follower = {
      onChange: () => {
        this.#looksSinceChange = 0;
        void this.#look();
      },
      // Not at once: most watches are back sooner, and a server in trouble needs no crowd.
      onLost: () => (this.#timer ??= this.#lookIn(backoffMs(1, UNWATCHED_POLL))),
    };
    this.#followed = context.watches[ref.kind].follow(ref.namespace, ref.name, follower, signal);
    addAbortListener(signal, () => clearTimeout(this.#timer));
    void this.#look();
  }

  get verdict(): Verdict {
    return this.#judge.verdict;
  }

  async #look(): Promise<void> {
    if (this.#looking !== "no") {
      this.#looking = "again";
      return;
    }
    let sighting: Sighting;
    do {
      sighting = await this.#sight();
      if (this.#signal.aborted) return;
      const before = this.verdict;
      this.#judge.see(sighting, performance.now());
      if (!isSameVerdict(before, this.verdict)) this.#onChange();
    } while (this.#mustLookAgain());
    this.#looking = "no";
    clearTimeout(this.#timer);
    const waitMs = this.#waitAfter(sighting);
    this.#timer = waitMs === Infinity ? undefined : this.#lookIn(waitMs);
  }

  #mustLookAgain(): boolean {
    return this.#looking === "again";
  }

  #lookIn(waitMs: number): NodeJS.Timeout {
    return setTimeout(() => void this.#look(), waitMs).unref();
  }

  #waitAfter({ state }: Sighting): number {
    const isSettled = state === "ready" || state === "gone";
    const poll = this.verdict.state === "unhealthy" ? UNHEALTHY_POLL : POLL;
    return Math.min(
      isSettled ? Infinity : backoffMs(++this.#looksSinceChange, poll),
      this.#followed.isWatched() ? Infinity : backoffMs(1, UNWATCHED_POLL),
      Math.max(0, (this.#judge.dueAtMs ?? Infinity) - performance.now()),
    );
  }

  async #sight(): Promise<Sighting> {
    const { kube, slots } = this.#context;
    this.#looking = "yes";
    try {
      return await slots.run(async (): Promise<Sighting> => {
        this.#signal.throwIfAborted();
        const workload = await this.#followed.read(this.#signal);
        this.#isHere ||= workload?.metadata.uid === this.#ref.onlyUid;
        if (!this.#isHere) return { state: "ready" };
        if (!workload || workload.metadata.deletionTimestamp) return { state: "gone" };
        const readiness = await diagnose(kube, this.#ref.kind, workload, this.#signal);
        const { wanted, available } = countsOf(this.#ref.kind, workload);
        const isDown = readiness.state === "progressing" && wanted > 0 && available === 0;
        return isDown ? { ...readiness, state: "down" } : readiness;
      });
    } catch (error) {
      const isRefused = error instanceof KubeError && error.status === 403;
      return { state: "unseen", cause: `${messageOf(error)}${isRefused ? `. ${RIGHTS}` : ""}` };
    }
  }
}
