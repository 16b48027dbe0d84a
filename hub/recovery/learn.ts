// What the hub's record of a stack becomes, given what its agent holds. The agent is right: it is what runs.
import * as z from "zod";
import type { Assignment, Goal } from "../../lib/model/intent.ts";
import { ownerOfId } from "../plan/ids.ts";
import type { Cluster } from "../plan/inputs.ts";
import { requestRun } from "../plan/release.ts";
import { assignmentOf, type Stack } from "../plan/stack.ts";

const LIFECYCLES: Record<Goal, Stack["lifecycle"]> = { up: "active", destroy: "deleting", orphan: "orphaned" };

const name = z.string().regex(/^[-a-z0-9.]{1,320}$/);
const readableIntent = z.object({
  pulumiStack: z.string(),
  source: z.object({ kind: z.string() }),
  spec: z.object({}),
});
const keepsakeSchema = z.object({
  firstNames: z.object({ set: z.string(), customer: name.optional(), inNamespace: name.optional() }).optional(),
  needs: z.array(z.string()).optional(),
});

export interface Site {
  cluster: Cluster;
  generation: number;
  /** The request that its stacks are owed, if the cluster has been rebuilt empty. */
  refresh: string | undefined;
}

/** Invariant 6: an agent can give back only what a hub could have sent to its cluster. */
export function isPlausible({ id, intent, keepsake }: Assignment, cluster: Cluster): boolean {
  const [set, subject, region = cluster.region, ...rest] = id.split("/");
  return (
    [set, subject].every((part) => name.safeParse(part).success) &&
    rest.length === 0 &&
    region === cluster.region &&
    readableIntent.safeParse(intent).success &&
    keepsakeSchema.safeParse(keepsake ?? {}).success &&
    intent.cluster === cluster.name &&
    (intent.customer !== undefined || subject === cluster.name)
  );
}

/** `held` has its secrets sealed. The planner finds its revision, once the recovery has ended. */
export function learntStack(known: Stack | undefined, held: Assignment, site: Site): Stack {
  const stack = asHeld(known, held, site);
  return site.refresh !== undefined && stack.lifecycle === "active" ? requestRun(stack, site.refresh) : stack;
}

function asHeld(known: Stack | undefined, held: Assignment, { cluster, generation }: Site): Stack {
  const { uid, id, goal, serial, digest, request, intent, keepsake } = held;
  const facts = { binding: held.binding ?? known?.binding, deployed: held.deployed || known?.deployed === true };
  const sent = known && assignmentOf(known);
  const isAsSent = sent?.serial === serial && sent.digest === digest && sent.request === request && sent.goal === goal;
  // A destroy that has not reached the agent may have been given up since.
  if (known && isAsSent && (known.lifecycle !== "deleting" || goal === "destroy")) return { ...known, ...facts };

  const { set, subject } = ownerOfId(id);
  const customer = intent.customer === undefined ? undefined : subject;
  return {
    ...{ uid, id, set, customer, region: cluster.region, cluster: cluster.name, setBorn: 0, touchedIn: 0 },
    firstNames: keepsake?.firstNames,
    // A rename that was lost is made again by applying it again.
    ...known,
    ...facts,
    ...{ revision: undefined, movedIn: undefined, lastRollout: undefined, slots: {}, deadline: undefined },
    ...{ obstacle: undefined, deletedIn: undefined, heldRequest: undefined, bindingDenied: undefined },
    born: generation,
    lifecycle: LIFECYCLES[goal],
    released: { serial, digest, request, intent, needs: keepsake?.needs },
    needs: keepsake?.needs,
    drift: held.drift,
  };
}
