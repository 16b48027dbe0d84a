// SIMULATED: stands in for the workloads that agents watch. The agents' health monitor and its checks are real.
import { HealthMonitor } from "../../agent/watch/health.ts";
import type { Verdict } from "../../agent/watch/verdict.ts";

export class SimulatedWorkloads {
  readonly #verdicts = new Map<string, Verdict>();
  readonly #listeners = new Map<string, () => void>();

  /** A stack that has been given no verdict has no workload. */
  set(id: string, verdict: Verdict) {
    this.#verdicts.set(id, verdict);
    this.#listeners.get(id)?.();
  }

  monitor() {
    return new HealthMonitor({
      watch: ({ assignment: { id }, onChange }) => {
        this.#listeners.set(id, onChange);
        return () => this.#verdicts.get(id);
      },
    });
  }
}
