import { namesOf } from "../../lib/model/aliases.ts";
import { own } from "../../lib/model/json.ts";
import type { Customer } from "../../lib/model/manifests.ts";
import { DEDICATED_LABEL } from "../../lib/model/names.ts";
import { selects, type Selector } from "../../lib/model/selector.ts";
import type { Cluster, Placement } from "./inputs.ts";
import type { Target } from "./select.ts";
import type { Cause, Stack } from "./stack.ts";

export type Place = { cluster?: Cluster; obstacle?: Cause };

interface Loaded {
  cluster: Cluster;
  load: number;
}

/** A placer that knows only some clusters has met a stack that is not bound to one of them. */
export class MustChoose extends Error {}

/** Chooses clusters. It counts its own choices as load, so that a batch of new customers is spread out. */
export class Placer {
  readonly #clusters = new Map<string, Loaded>();
  /** In name order. */
  readonly #byRegion: Map<string, Loaded[]>;
  readonly #byOwner: Map<string | undefined, Loaded[]>;
  /** By selector and region: the shared clusters that take new customers. */
  readonly #open = new Map<Selector | undefined, Map<string, Loaded[]>>();

  readonly #knowsAll: boolean;

  /** `load` is the number of stacks on each cluster. Without it, `clusters` need not be all, and none is chosen. */
  constructor(clusters: ReadonlyMap<string, Cluster>, load?: ReadonlyMap<string, number>) {
    this.#knowsAll = load !== undefined;
    for (const [name, cluster] of clusters) this.#clusters.set(name, { cluster, load: load?.get(name) ?? 0 });
    const inNameOrder = [...this.#clusters.values()].sort(byName);
    this.#byRegion = Map.groupBy(inNameOrder, ({ cluster }) => cluster.region);
    this.#byOwner = Map.groupBy(inNameOrder, ({ cluster }) => cluster.labels[DEDICATED_LABEL]);
  }

  cluster(name: string | undefined): Cluster | undefined {
    return name === undefined ? undefined : this.#clusters.get(name)?.cluster;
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

    if (!this.#knowsAll) throw new MustChoose();
    const named = own(customer.clusters, region);
    const isAllowed = ({ cluster }: Loaded): boolean =>
      cluster.region === region && unfitness(cluster, customer, selector) === undefined;
    const find = (name = ""): Loaded | undefined => {
      const found = this.#clusters.get(name);
      return found && isAllowed(found) ? found : undefined;
    };
    const leastLoaded = (): Loaded | undefined => {
      // A customer that has a cluster of its own goes there, however empty a shared one is.
      const dedicated = namesOf(customer).flatMap((name) => this.#byOwner.get(name)?.filter(isAllowed) ?? []);
      const open =
        dedicated.length > 0
          ? dedicated.filter(({ cluster }) => !cluster.cordoned).sort(byName)
          : this.#openIn(region, selector);
      return open.reduce((best, next) => (best && best.load <= next.load ? best : next), open[0]);
    };
    const chosen =
      named === undefined ? (find(current?.name) ?? find(own(placement, region)) ?? leastLoaded()) : find(named);
    if (!chosen) return { obstacle: { reason: "NoCluster", message: this.#whyNone(customer, region, selector) } };
    if (chosen.cluster !== current) chosen.load++;
    return { cluster: chosen.cluster };
  }

  #openIn(region: string, selector: Selector | undefined): Loaded[] {
    let byRegion = this.#open.get(selector);
    if (!byRegion) {
      const open = this.#byOwner
        .get(undefined)
        ?.filter(({ cluster }) => !cluster.cordoned && !cluster.isLeaving && selects(selector, cluster));
      byRegion = Map.groupBy(open ?? [], ({ cluster }) => cluster.region);
      this.#open.set(selector, byRegion);
    }
    return byRegion.get(region) ?? [];
  }

  #whyNone(customer: Customer, region: string, selector: Selector | undefined): string {
    const named = own(customer.clusters, region);
    if (named !== undefined) {
      const cluster = this.cluster(named);
      const elsewhere = cluster && cluster.region !== region ? `is in ${cluster.region}` : undefined;
      const fault = cluster ? (elsewhere ?? unfitness(cluster, customer, selector)) : "has not joined";
      return `Customer ${customer.name} names cluster ${named} for ${region}, which ${fault ?? "cannot take it"}.`;
    }
    const faults = (this.#byRegion.get(region) ?? []).slice(0, 5).map(({ cluster }) => {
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

function byName(a: Loaded, b: Loaded): number {
  return a.cluster.name < b.cluster.name ? -1 : 1;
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
