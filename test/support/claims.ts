// A real ledger on a real disk. SIMULATED: the resources, which are written as Pulumi's state has them.
import { rm } from "node:fs/promises";
import type { TestContext } from "node:test";
import { HERE } from "../../agent/checks/places.ts";
import { claimsOf } from "../../agent/ownership/claims.ts";
import { Ownership, type Claimant } from "../../agent/ownership/ownership.ts";
import { stakesIn } from "../../agent/ownership/stakes.ts";
import type { ReadClaims } from "../../agent/ownership/survey.ts";
import type { StateResource } from "../../agent/run/resources.ts";
import type { Member } from "../../agent/schedule/runner.ts";
import { AGENT_VOLUME, type Assignment, type Goal, type Intent } from "../../lib/model/intent.ts";
import { createLogger } from "../../lib/platform/log.ts";
import { makeTemporaryFolder } from "./cleanup.ts";

/** `id` is `namespace/name` or `name`. */
export function object(kind: string, id: string, apiVersion = "v1", inputs = {}): StateResource {
  const type = `kubernetes:${apiVersion === "v1" ? "core/v1" : apiVersion}:${kind}`;
  return { urn: `urn:pulumi:s::p::${type}::${id}`, type, custom: true, id, inputs: { kind, ...inputs } };
}

export function release(name: string, resourceNames: Record<string, string[]>): StateResource {
  const type = "kubernetes:helm.sh/v3:Release";
  const outputs = { name, namespace: "default", resourceNames };
  return { urn: `urn:pulumi:s::p::${type}::${name}`, type, custom: true, id: `default/${name}`, outputs };
}

export const here = (): string => HERE;

export async function openOwnership(t: TestContext, readClaims: ReadClaims = () => Promise.resolve([])) {
  const folder = await makeTemporaryFolder("ownership");
  t.after(() => rm(folder, { recursive: true, maxRetries: 3 }));
  const open = (): Promise<Ownership> => Ownership.open(folder, readClaims, createLogger("agent", "silent"));
  const ownership = await open();

  /** A deployed stack, of which the ledger knows nothing yet. */
  const enter = (uid: string, goal: Goal = "up", spec: Intent["spec"] = {}): Claimant & { member: Member } => {
    const intent: Intent = { pulumiStack: uid, source: { kind: "archive", digest: "0" }, spec };
    const id = `shop/${uid}`;
    const assignment: Assignment = { uid, id, goal, intent, tag: "", serial: 1, digest: "", deployed: true };
    const binding = { clusterUid: "cluster-uid", backend: AGENT_VOLUME, project: "p", stack: uid };
    const member = { assignment, binding, history: { touched: true, deployed: true } };
    ownership.enter(member);
    return { uid, id, serial: 1, intent, member };
  };
  const deploy = async (
    uid: string,
    resources: StateResource[],
    goal?: Goal,
    place: () => string | undefined = here,
  ) => {
    const stack = enter(uid, goal);
    await ownership.ledger.set(uid, claimsOf(resources, place), true);
    return { ...stack, stakes: stakesIn(resources, place) };
  };
  return { folder, ownership, open, enter, deploy };
}
