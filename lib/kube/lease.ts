import { randomBytes } from "node:crypto";
import { messageOf } from "../model/errors.ts";
import { pause } from "../platform/backoff.ts";
import type { Logger } from "../platform/log.ts";
import { KubeError, resourcePath, type KubeClient } from "./client.ts";

const TRIES_PER_TERM = 20;
const REQUEST_TIMEOUT_MS = 10_000;
const RELEASE_TIMEOUT_MS = 2000;
/** A released Lease has no holder, and this says who it was. */
const RELEASED_BY = "stackfleet.dev/released-by";

interface LeaseObject {
  metadata: { name: string; resourceVersion?: string; annotations?: Record<string, string> };
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

/** `unsure`: the Lease could not be read or renewed in time, so another may hold it or soon will. */
export type Standing = "leading" | "following" | "unsure";

export interface LeaseOptions {
  kube: KubeClient;
  namespace: string;
  name: string;
  /** The same for processes that cannot run at once, so that one takes over from the last without waiting. */
  candidate: string;
  /** How long the others wait for a silent holder. */
  seconds: number;
  /** How long before that the holder steps down, so that its work has ended by then. */
  windDownMs: number;
  onChange: (standing: Standing) => void;
  /** Called, while following, at each look that finds another candidate as the last holder. Taking the Lease waits for it. */
  onOtherHolder: () => Promise<void>;
  log: Logger;
}

/** Leader election. The times in the object are for people: each side measures only with its own monotonic clock. */
export class Lease {
  readonly #options: LeaseOptions;
  readonly #path: string;
  /** Its own for each process, so that two which share a candidate after all, as with a cloned disk, still take turns. */
  readonly #identity: string;
  #standing: Standing | undefined;
  #hasLed = false;
  #stepDown: NodeJS.Timeout | undefined;
  /** Another's claim, and when this process first saw it in that version. */
  #rival: { version?: string; sinceMs: number; durationMs: number } | undefined;

  constructor(options: LeaseOptions) {
    this.#options = options;
    this.#path = resourcePath("coordination.k8s.io/v1", "leases", options.namespace);
    this.#identity = `${options.candidate}_${randomBytes(4).toString("hex")}`;
  }

  /** Competes until `signal` aborts, and then gives the Lease up. Whatever it guards must have ended by then. */
  async run(signal: AbortSignal): Promise<void> {
    const { seconds, log } = this.#options;
    let lastCause = "";
    while (!signal.aborted) {
      const cause = await this.#compete(AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)])).then(
        () => "",
        (error: unknown) => (signal.aborted || isRace(error) ? "" : messageOf(error)),
      );
      if (cause !== "" && cause !== lastCause) log.warn({ cause }, "cannot take or renew the Lease");
      if (cause !== "" && this.#standing === undefined) this.#become("unsure");
      lastCause = cause;
      await pause((seconds * 1000) / TRIES_PER_TERM / (cause === "" ? 1 : 3), signal);
    }
    clearTimeout(this.#stepDown);
    await this.#release().catch((error: unknown) => log.warn({ cause: messageOf(error) }, "cannot release the Lease"));
  }

  async #compete(signal: AbortSignal): Promise<void> {
    const { kube, name, seconds, windDownMs } = this.#options;
    const found = await kube.getIfPresent<LeaseObject>(`${this.#path}/${name}`, signal);
    const isTaken = this.#isTaken(found);
    const lastHolder = found?.spec?.holderIdentity || found?.metadata.annotations?.[RELEASED_BY];
    const wasAnothers = !!lastHolder && !this.#isOwnCandidate(lastHolder);
    if (isTaken || wasAnothers) this.#become("following");
    if (wasAnothers) await this.#options.onOtherHolder();
    if (isTaken) return;
    const now = new Date().toISOString().replace("Z", "000Z");
    const { holderIdentity, leaseTransitions = -1 } = found?.spec ?? {};
    const spec = {
      ...found?.spec,
      ...(holderIdentity !== this.#identity && { acquireTime: now, leaseTransitions: leaseTransitions + 1 }),
      holderIdentity: this.#identity,
      leaseDurationSeconds: seconds,
      renewTime: now,
    };
    // No rival can have seen this write before it was sent.
    const safeUntilMs = performance.now() + seconds * 1000 - windDownMs;
    if (found) await kube.request("PUT", `${this.#path}/${name}`, { body: { ...found, spec }, signal });
    else await kube.request("POST", this.#path, { body: { metadata: { name }, spec }, signal });
    if (performance.now() >= safeUntilMs) return;
    this.#rival = undefined;
    this.#hasLed = true;
    this.#become("leading");
    this.#stepDown = setTimeout(() => this.#become("unsure"), safeUntilMs - performance.now());
  }

  #isTaken(found: LeaseObject | undefined): boolean {
    const { seconds } = this.#options;
    const { holderIdentity: holder, leaseDurationSeconds = seconds } = found?.spec ?? {};
    const isPredecessor = !this.#hasLed && this.#isOwnCandidate(holder);
    // A Lease that was deleted may still have a holder, who has yet to find out.
    if (found ? !holder || holder === this.#identity || isPredecessor : !this.#rival) return false;
    const version = found?.metadata.resourceVersion;
    if (!this.#rival || this.#rival.version !== version) {
      this.#rival = { version, sinceMs: performance.now(), durationMs: leaseDurationSeconds * 1000 };
    }
    return performance.now() - this.#rival.sinceMs < this.#rival.durationMs;
  }

  #isOwnCandidate(holder = ""): boolean {
    return holder.startsWith(`${this.#options.candidate}_`);
  }

  #become(standing: Standing): void {
    clearTimeout(this.#stepDown);
    if (standing === this.#standing) return;
    this.#standing = standing;
    this.#options.onChange(standing);
  }

  async #release(): Promise<void> {
    const { kube, name } = this.#options;
    const signal = AbortSignal.timeout(RELEASE_TIMEOUT_MS);
    // A renewal that was cut short by the stop may still land in between.
    for (;;) {
      const found = await kube.getIfPresent<LeaseObject>(`${this.#path}/${name}`, signal);
      if (found?.spec?.holderIdentity !== this.#identity) return;
      const annotations = { ...found.metadata.annotations, [RELEASED_BY]: this.#identity };
      const body = {
        ...found,
        metadata: { ...found.metadata, annotations },
        spec: { ...found.spec, holderIdentity: "" },
      };
      await kube.request("PUT", `${this.#path}/${name}`, { body, signal }).catch((error: unknown) => {
        if (!isRace(error)) throw error;
      });
    }
  }
}

function isRace(error: unknown): boolean {
  return error instanceof KubeError && error.status === 409;
}
