import type { Customer } from "../../lib/model/manifests.ts";
import { matchesRegion, selects } from "../../lib/model/selector.ts";
import { stackId } from "./ids.ts";
import type { Cluster, Retirable, SetRecord } from "./inputs.ts";

/** A stack that a set asks for. One of a set with `per: cluster` has its cluster already. */
export type Target = { id: string; region: string } & (
  { customer: Customer; cluster?: undefined } | { cluster: Cluster; customer?: undefined }
);

/** The stacks that a set asks for, for the customer or the cluster of one name. */
export function targetsOf(
  { name: set, spec, isRetired }: Pick<SetRecord, "name" | "spec" | "isRetired">,
  subject: { customer?: Customer & Retirable; cluster?: Cluster },
): Target[] {
  const { customer, cluster } = subject;
  if (isRetired) return [];
  if (spec.per === "cluster") {
    if (
      !cluster ||
      cluster.isLeaving ||
      !selects(spec.clusters, cluster) ||
      !matchesRegion(spec.regions, cluster.region)
    )
      return [];
    return [{ id: stackId(set, cluster.name), region: cluster.region, cluster }];
  }
  if (!customer || customer.isRetired || !selects(spec.customers, customer)) return [];
  const targets =
    spec.per === "customer"
      ? [{ id: stackId(set, customer.name), region: customer.homeRegion, customer }]
      : customer.regions.map((region) => ({ id: stackId(set, customer.name, region), region, customer }));
  return targets.filter(({ region }) => matchesRegion(spec.regions, region));
}
