// From the outcomes of one check's tries to its verdict. No I/O and no clock.
import { checking, HEALTHY, unhealthy, type Verdict } from "./verdict.ts";

const DEFAULT_FAILURE_THRESHOLD = 3;
/** Three minutes at the default interval: a new load balancer and its DNS name take that long. */
const DEFAULT_TRIES_TO_COME_UP = 18;

/**
 * - `absent`: a failure of the sort that something gives which is not up yet.
 * - `unknown`: it says nothing about the stack.
 */
export type Outcome = { result: "passed" } | { result: "failed" | "absent" | "unknown"; message: string };

export class CheckJudge {
  verdict: Verdict = checking("Waiting for the first try of its checks.");
  readonly #threshold: number;
  /** Failures that are borne with before the first pass. */
  #allowance: number;
  /** Since the last pass: the tries, and those that failed. */
  #misses = 0;
  #failures = 0;

  constructor(failureThreshold: number | undefined) {
    this.#threshold = failureThreshold ?? DEFAULT_FAILURE_THRESHOLD;
    this.#allowance = failureThreshold === undefined ? DEFAULT_TRIES_TO_COME_UP - DEFAULT_FAILURE_THRESHOLD : 0;
  }

  see(outcome: Outcome): void {
    if (outcome.result === "passed") {
      this.#misses = this.#failures = this.#allowance = 0;
      this.verdict = HEALTHY;
      return;
    }
    // The message stays as well, or each new value would make a report.
    if (this.verdict.state === "unhealthy") return;
    this.#misses++;
    if (outcome.result === "absent" && this.#allowance > 0) this.#allowance--;
    else if (outcome.result !== "unknown") this.#failures++;

    if (this.#failures >= this.#threshold) this.verdict = unhealthy(outcome.message);
    else if (this.verdict.state === "checking" || this.#misses >= this.#threshold)
      this.verdict = checking(outcome.message);
  }
}
