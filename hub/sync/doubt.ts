/** For this long after an assignment or a report, another is likely to be on its way. */
const BUSY_MS = 2000;
const MAX_EXCUSES = 2;

/**
 * Decides when checksums that differ call for an inventory, for which the hub reads all of a cluster's stacks. On a busy
 * link they differ by what is on its way, so there it takes several heartbeats in a row.
 */
export class Doubt {
  #busyUntilMs = -Infinity;
  /** None for a connection's first comparison, which finds all that has changed while there was no link. */
  #excusesLeft = 0;

  noteTraffic(nowMs: number): void {
    this.#busyUntilMs = nowMs + BUSY_MS;
  }

  needsInventory(checksumsAgree: boolean, nowMs: number): boolean {
    const isExcused = !checksumsAgree && nowMs < this.#busyUntilMs && this.#excusesLeft > 0;
    this.#excusesLeft = isExcused ? this.#excusesLeft - 1 : MAX_EXCUSES;
    return !checksumsAgree && !isExcused;
  }
}
