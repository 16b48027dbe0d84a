// From what is seen of one workload over time to its verdict. No I/O and no clock.
import type { Readiness } from "../../lib/kube/readiness.ts";
import { checking, HEALTHY, unhealthy, type Verdict } from "./verdict.ts";

/**
 * - `down`: it progresses, and has no pod available meanwhile.
 * - `unseen`: the API server did not answer, or refused.
 */
export type Sighting = Readiness | { state: "gone" } | { state: "down" | "unseen"; cause: string };

/** What counts only once it has lasted. */
const GRACED: Sighting["state"][] = ["failing", "down", "unseen"];

export class WorkloadJudge {
  verdict: Verdict;
  /** When what is being borne with will have lasted for the grace. */
  dueAtMs: number | undefined;
  readonly #name: string;
  readonly #graceMs: number;
  /** Once it has been ready, pods that are only starting are a scale-up or a replacement, and hold nothing up. */
  #isProven: boolean;
  #streak: { state: Sighting["state"]; sinceMs: number } | undefined;

  constructor(name: string, graceMs: number, isProven: boolean) {
    this.#name = name;
    this.#graceMs = graceMs;
    this.#isProven = isProven;
    this.verdict = checking(`Looking at ${name}.`);
  }

  see(sighting: Sighting, nowMs: number): void {
    const { state } = sighting;
    if (this.#streak?.state !== state) this.#streak = { state, sinceMs: nowMs };
    const dueAtMs = this.#streak.sinceMs + this.#graceMs;
    this.dueAtMs = GRACED.includes(state) && nowMs < dueAtMs ? dueAtMs : undefined;
    this.verdict = this.#judge(sighting, this.dueAtMs !== undefined);
    if (this.verdict.state !== "checking") this.#isProven = this.verdict.state === "healthy";
  }

  #judge(sighting: Sighting, isInGrace: boolean): Verdict {
    const { verdict } = this;
    if (sighting.state === "ready") return HEALTHY;
    if (sighting.state === "gone") return unhealthy(`${this.#name} has been deleted.`);
    // Only readiness ends it. The message stays too, since the reasons of a failing pod take turns.
    if (verdict.state === "unhealthy") return verdict;
    if (isInGrace && verdict.state === "healthy") return verdict;
    const cause = sighting.cause.replace(/\.$/, "");
    if (sighting.state === "unseen") return checking(`Cannot tell how ${this.#name} is doing: ${cause}.`);
    if (sighting.state === "failing" && !isInGrace) return unhealthy(`${this.#name} is failing: ${cause}.`);
    if (sighting.state === "progressing" && this.#isProven) return HEALTHY;
    return checking(`Waiting for ${this.#name}: ${cause}.`);
  }
}
