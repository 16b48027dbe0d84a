import type { Report } from "../../lib/model/report.ts";

export const GATHER_MS = 250;
/** Records that are written side by side reach the disk at about the same time. */
export const SETTLE_MS = 2;

/**
 * Holds reports back for a moment while a stack has only just been queued or started, since more are about to follow.
 * So a burst reaches the hub as one batch, without the phases that were over at once.
 */
export class ReportGatherer {
  readonly #send: (uids: Iterable<string>) => void;
  readonly #held = new Set<string>();
  readonly #underWay = new Set<string>();
  #gathering: NodeJS.Timeout | undefined;
  #settling: NodeJS.Timeout | undefined;

  constructor(send: (uids: Iterable<string>) => void) {
    this.#send = send;
  }

  add({ uid, phase, reason }: Pick<Report, "uid" | "phase" | "reason">): void {
    this.#held.add(uid);
    if (phase === "Running" || reason === "Queued") this.#underWay.add(uid);
    else this.#underWay.delete(uid);
    if (this.#underWay.size === 0) this.#settling ??= setTimeout(() => this.flush(), SETTLE_MS);
    else this.#gathering ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  flush(): void {
    clearTimeout(this.#gathering);
    clearTimeout(this.#settling);
    this.#gathering = this.#settling = undefined;
    this.#send(this.#held);
    this.#held.clear();
    this.#underWay.clear();
  }
}
