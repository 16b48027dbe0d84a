// SIMULATED: stands in for the clusters when a hub asks its agents to remove namespaces.
import type { NamespaceOutcome } from "../../lib/model/namespace-outcome.ts";

export class SimulatedNamespaces {
  /** By `cluster/namespace`. Any other namespace is gone as soon as that is asked for. */
  readonly answers = new Map<string, NamespaceOutcome>();
  readonly #asked = new Set<string>();

  remove(cluster: string, namespace: string): NamespaceOutcome {
    this.#asked.add(`${cluster}/${namespace}`);
    return this.answers.get(`${cluster}/${namespace}`) ?? { state: "Gone" };
  }

  /** Each `cluster/namespace` whose removal has been asked for since the last call. */
  takeAsked(): string[] {
    const asked = [...this.#asked].sort();
    this.#asked.clear();
    return asked;
  }
}
