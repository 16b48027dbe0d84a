import type { FleetError } from "../../lib/model/errors.ts";
import { clusters, revocations } from "../store/clusters.ts";
import type { Store } from "../store/store.ts";
import type { AgentName } from "./authority.ts";
import { voidnessOf } from "./standing.ts";

interface Watched {
  name: AgentName;
  onVoid: (refusal: FleetError) => void;
}

/** Looks up the enrolments of all open calls together, once in each period. */
export class StandingWatch {
  readonly #store: Store;
  readonly #periodMs: number;
  readonly #watched = new Set<Watched>();
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store, periodMs: number) {
    this.#store = store;
    this.#periodMs = periodMs;
  }

  /** Until the returned function is called. */
  watch(name: AgentName, onVoid: Watched["onVoid"]): () => void {
    const watched = { name, onVoid };
    this.#watched.add(watched);
    // Redis being away ends nothing here.
    this.#timer ??= setInterval(() => void this.#look().catch(() => undefined), this.#periodMs);
    return () => {
      this.#watched.delete(watched);
      if (this.#watched.size > 0) return;
      clearInterval(this.#timer);
      this.#timer = undefined;
    };
  }

  async #look(): Promise<void> {
    const watched = [...this.#watched];
    const keys = [...new Set(watched.map(({ name }) => name.cluster))];
    const records = await this.#store.getMany(clusters, keys);
    const revoked = await this.#store.getMany(revocations, keys);
    for (const { name, onVoid } of watched) {
      const refusal = voidnessOf(name, records.get(name.cluster)?.value, revoked.get(name.cluster)?.value);
      if (refusal) onVoid(refusal);
    }
  }
}
