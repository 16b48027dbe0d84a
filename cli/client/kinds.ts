// How `get` fetches and shows each kind of object.
import { clusterView, customerView, rolloutView, setView, stackView } from "../../proto/views/objects.ts";
import { FILTERS, stackFilterOf } from "../filters.ts";
import { CLUSTER_COLUMNS, CUSTOMER_COLUMNS, SET_COLUMNS, STACK_COLUMNS } from "../output/columns.ts";
import { ROLLOUT_COLUMNS } from "../output/rollout-columns.ts";
import { withoutCountdowns } from "../output/rollouts.ts";
import { listing } from "./listing.ts";

export const LISTINGS = {
  stacks: listing({
    noun: "stack",
    filters: FILTERS,
    async fetch({ fleet }, ids, flags) {
      const pages = await Array.fromAsync(fleet.listStacks(stackFilterOf(flags, ids)));
      return pages.flatMap(({ stacks }) => stacks);
    },
    nameOf: ({ id }) => id,
    view: stackView,
    columns: STACK_COLUMNS,
  }),
  sets: listing({
    noun: "set",
    filters: ["set", "selector"],
    async fetch({ fleet }, names, { set, selector }) {
      const { sets } = await fleet.listSets({ names, selector });
      return sets.filter(({ name }) => allows(set, name));
    },
    nameOf: ({ name }) => name,
    view: setView,
    columns: SET_COLUMNS,
  }),
  customers: listing({
    noun: "customer",
    filters: ["customer", "region", "selector"],
    async fetch({ fleet }, names, { customer, region, selector }) {
      const pages = await Array.fromAsync(
        fleet.listCustomers({ names: names.length > 0 ? names : customer, selector }),
      );
      return pages
        .flatMap(({ customers }) => customers)
        .filter(({ name, regions }) => allows(customer, name) && regions.some((one) => allows(region, one)));
    },
    nameOf: ({ name }) => name,
    view: customerView,
    columns: CUSTOMER_COLUMNS,
  }),
  clusters: listing({
    noun: "cluster",
    filters: ["cluster", "region", "selector"],
    async fetch({ fleet }, names, { cluster, region, selector }) {
      const { clusters } = await fleet.listClusters({ names, selector });
      return clusters.filter((one) => allows(cluster, one.name) && allows(region, one.region));
    },
    nameOf: ({ name }) => name,
    // A heartbeat is no change.
    gist: (cluster) => ({ ...cluster, lastSeenAt: undefined }),
    view: clusterView,
    columns: CLUSTER_COLUMNS,
  }),
  rollouts: listing({
    noun: "rollout",
    filters: ["set", "selector"],
    async fetch({ fleet }, names, { set, selector }) {
      const { rollouts } = await fleet.listRollouts({ names, selector });
      return rollouts.filter((rollout) => allows(set, rollout.set));
    },
    nameOf: ({ set }) => set,
    keyOf: ({ set, id }) => `${set} rollout ${id}`,
    gist: withoutCountdowns,
    view: rolloutView,
    columns: ROLLOUT_COLUMNS,
  }),
};

function allows(filter: string[] | undefined, value: string): boolean {
  return filter?.includes(value) ?? true;
}
