// Whether an enrolment still stands, and what ends one.
import type { FleetError } from "../../lib/model/errors.ts";
import type { Hub } from "../hub.ts";
import { certificates, clusters, revocations, type ClusterRecord } from "../store/clusters.ts";
import { changeFleet } from "../store/fleet-changes.ts";
import { beginRecovery } from "../store/recovery.ts";
import type { Store } from "../store/store.ts";
import type { Stored, Transaction } from "../store/transaction.ts";
import { cutConnection } from "../sync/connections.ts";
import { refusal, type AgentCertificate, type AgentName } from "./authority.ts";

/** For a name that the fleet's CA has signed. Throws if its enrolment has been replaced or revoked. */
export async function requireStanding(hub: Hub, name: AgentName): Promise<void> {
  const { store } = hub;
  const { cluster, region, enrolment } = name;
  if ((await readUnlessVoid(store, name))?.value.identity.enrolment === enrolment) return;

  // An enrolment is on record before its certificate is handed out, so Redis has lost writes.
  await changeFleet(store, async ({ transaction, note }) => {
    const before = await readUnlessVoid(store, name);
    if (before?.value.identity.enrolment === enrolment) return;
    // First, or stacks could be placed on the cluster as if it were new.
    await beginRecovery(store, `Cluster ${cluster} came with an enrolment that Redis has no record of.`, enrolment);
    const known = { name: cluster, labels: {}, cordoned: false, ...before?.value };
    transaction.write(clusters, cluster, before, { ...known, region, identity: { enrolment } });
    if (before) await cutConnection(store, transaction, cluster);
    note("cluster", cluster);
  });
  await hub.wakeAllSets();
}

/** The cluster's record. Throws if the enrolment has been replaced or revoked, and changes nothing. */
export async function readUnlessVoid(store: Store, name: AgentName): Promise<Stored<ClusterRecord> | undefined> {
  const { cluster } = name;
  // In this order: a delete writes both at once, and must not be taken for a loss.
  const [record, revocation] = await Promise.all([store.get(clusters, cluster), store.get(revocations, cluster)]);
  const voidness = voidnessOf(name, record?.value, revocation?.value);
  if (voidness) throw voidness;
  return record;
}

/** The refusal of an enrolment that has been replaced or revoked. */
export function voidnessOf(
  { cluster, enrolment }: AgentName,
  record: ClusterRecord | undefined,
  revocation: { upToMs: number } | undefined,
): FleetError | undefined {
  if (enrolment < (record?.identity.enrolment ?? 0))
    return refusal(`Another agent has enrolled as cluster ${cluster} since this one did`);
  if (enrolment > (revocation?.upToMs ?? 0)) return undefined;
  return refusal(record ? `This agent of cluster ${cluster} has been revoked` : `The hub has no cluster ${cluster}`);
}

/** Redis's time, or later if that has been set back: a moment after every enrolment and revocation of the cluster. */
export async function nextMoment(store: Store, transaction: Transaction, cluster: string): Promise<number> {
  const [record, revocation, now] = await Promise.all([
    store.get(clusters, cluster),
    store.get(revocations, cluster),
    store.now(),
  ]);
  transaction.require(clusters, cluster, record);
  transaction.require(revocations, cluster, revocation);
  return Math.max(now.getTime(), (record?.value.identity.enrolment ?? 0) + 1, (revocation?.value.upToMs ?? 0) + 1);
}

/** Voids every certificate and join token that the cluster has been given so far. */
export async function voidEnrolments(store: Store, transaction: Transaction, cluster: string): Promise<void> {
  transaction.overwrite(revocations, cluster, { upToMs: await nextMoment(store, transaction, cluster) });
}

export async function noteCertificate(store: Store, { cluster, region, ...held }: AgentCertificate): Promise<void> {
  await store.transact(async (transaction) => {
    const before = await store.get(certificates, cluster);
    const isNews = before?.value.enrolment !== held.enrolment || before.value.serial < held.serial;
    if (isNews) transaction.write(certificates, cluster, before, held);
  });
}
