import { namesOf } from "../../lib/model/aliases.ts";
import { own } from "../../lib/model/json.ts";
import type { Customer } from "../../lib/model/manifests.ts";
import { DEDICATED_LABEL } from "../../lib/model/names.ts";
import { selects, type Selector } from "../../lib/model/selector.ts";
import type { Cluster, Placement } from "./inputs.ts";
import type { Target } from "./select.ts";
import type { Cause, Stack } from "./stack.ts";

export type Place = { cluster?: Cluster; obstacle?: Cause };

/** Chooses clusters. It counts its own choices as load, so that a batch of new customers is spread out. */
export class Placer {
  readonly #clusters: ReadonlyMap<string, Cluster>;
  readonly #byRegion: Map<string, Cluster[]>;
  readonly #load: Map<string, number>;

  /** `load` is the number of stacks on each cluster. */
  constructor(clusters: ReadonlyMap<string, Cluster>, load: ReadonlyMap<string, number>) {
    this.#clusters = clusters;
    const inNameOrder = [...clusters.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
    this.#byRegion = Map.groupBy(inNameOrder, ({ region }) => region);
    this.#load = new Map(load);
  }

  cluster(name: string | undefined): Cluster | undefined {
    return name === undefined ? undefined : this.#clusters.get(name);
  }

  /** Undefined when the stack is on a cluster that the set has stopped selecting. Nothing moves by itself. */
  place(target: Target, selector: Selector | undefined, placement: Placement, existing?: Stack): Place | undefined {
    const { customer, region } = target;
    if (!customer) return { cluster: target.cluster };
    const current = this.cluster(existing?.cluster);
    if (current && existing?.released) {
      return selects(selector, current) && !current.isLeaving
        ? { cluster: current, obstacle: movedAway(current, customer, region) }
        : undefined;
    }

    const named = own(customer.clusters, region);
    const inRegion = this.#byRegion.get(region) ?? [];
    const allowed = inRegion.filter((cluster) => unfitness(cluster, customer, selector) === undefined);
    const find = (name: string | undefined): Cluster | undefined => allowed.find((cluster) => cluster.name === name);
    const cluster =
      named === undefined
        ? (find(current?.name) ?? find(own(placement, region)) ?? this.#leastLoaded(allowed))
        : find(named);
    if (!cluster) return { obstacle: { reason: "NoCluster", message: this.#whyNone(customer, region, selector) } };
    if (cluster !== current) this.#load.set(cluster.name, this.#loadOf(cluster) + 1);
    return { cluster };
  }

  #loadOf(cluster: Cluster): number {
    return this.#load.get(cluster.name) ?? 0;
  }

  /** A customer that has a cluster of its own goes there, however empty a shared one is. */
  #leastLoaded(allowed: Cluster[]): Cluster | undefined {
    const dedicated = allowed.filter(({ labels }) => DEDICATED_LABEL in labels);
    const open = (dedicated.length > 0 ? dedicated : allowed).filter(({ cordoned }) => !cordoned);
    return open.reduce<Cluster | undefined>(
      (best, next) => (best && this.#loadOf(best) <= this.#loadOf(next) ? best : next),
      undefined,
    );
  }

  #whyNone(customer: Customer, region: string, selector: Selector | undefined): string {
    const named = own(customer.clusters, region);
    if (named !== undefined) {
      const cluster = this.cluster(named);
      const elsewhere = cluster && cluster.region !== region ? `is in ${cluster.region}` : undefined;
      const fault = cluster ? (elsewhere ?? unfitness(cluster, customer, selector)) : "has not joined";
      return `Customer ${customer.name} names cluster ${named} for ${region}, which ${fault ?? "cannot take it"}.`;
    }
    const faults = (this.#byRegion.get(region) ?? []).slice(0, 5).map((cluster) => {
      const fault = unfitness(cluster, customer, selector) ?? (cluster.cordoned ? "is cordoned" : "is shared");
      return `${cluster.name} ${fault}`;
    });
    const cause =
      faults.length > 0
        ? `No cluster in ${region} can take it: ${faults.join(", ")}`
        : `No cluster in ${region} has joined`;
    return `${cause}. Add one with "stackfleet cluster token NAME --region ${region}".`;
  }
}

function unfitness(cluster: Cluster, customer: Customer, selector: Selector | undefined): string | undefined {
  if (cluster.isLeaving) return "is being deleted";
  const owner = cluster.labels[DEDICATED_LABEL];
  if (owner !== undefined && !namesOf(customer).includes(owner)) return `is dedicated to ${owner}`;
  return selects(selector, cluster) ? undefined : "is not selected by the set";
}

function movedAway(current: Cluster, customer: Customer, region: string): Cause | undefined {
  const named = own(customer.clusters, region) ?? current.name;
  if (current.region === region && named === current.name) return undefined;
  const edit = current.region === region ? `spec.clusters now names ${named}` : `spec.homeRegion is now ${region}`;
  return {
    reason: "PlacementChanged",
    message: `It is on ${current.name} in ${current.region}, and the customer's ${edit}. Stacks do not move: revert the edit.`,
  };
}
