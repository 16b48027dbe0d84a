import { KubeError, type KubeClient } from "../../lib/kube/client.ts";
import { objectsOf } from "../checks/objects.ts";
import { HERE, type PlaceOf } from "../checks/places.ts";
import { changesOf, type Plan } from "../checks/plan.ts";
import type { OpenRun } from "../run/lay-out.ts";
import type { StateResource } from "../run/resources.ts";
import { StackFailure } from "../schedule/runner.ts";
import { CREATED_LABEL, inTurn, isTerminating, namespacePath, whatHoldsItUp, type Namespace } from "./namespace.ts";

/** Called once every check has passed, just before each update. `plan` is absent if it was not previewed. */
export async function ensureNamespace({ session, state, run }: OpenRun, plan: Plan | undefined): Promise<void> {
  const name = session.intent.naming?.namespace;
  if (name === undefined) return;
  const { kube, signal } = session.references;
  const mayCreate = !isManagedByProgram(name, state.resources, plan);
  if (await prepareNamespace(kube, name, mayCreate, signal)) run.log(`Created namespace ${name}.\n`);
}

/** Then it is left to the program, whose provider would refuse to create what exists. Throws if the plan deletes it. */
export function isManagedByProgram(name: string, state: StateResource[], plan: Plan | undefined): boolean {
  const isIt = (resource: StateResource | null | undefined, placeOf?: PlaceOf): boolean =>
    !!resource &&
    (placeOf?.(resource) ?? HERE) === HERE &&
    objectsOf(resource).some(
      (object) => object.apiVersion === "v1" && object.kind === "Namespace" && object.name === name,
    );
  if (!plan) return state.some((resource) => isIt(resource));
  if (plan.steps.some((step) => isIt(step.new, plan.placeAfter))) return true;
  if (changesOf(plan, "delete").some((step) => isIt(step.old, plan.placeBefore))) {
    const message =
      `This would delete Namespace ${name}, which is the stack's naming.namespace, with all that is in it. ` +
      "Put it back in the program with retainOnDelete, deploy that, and only then take it out.";
    throw new StackFailure("permanent", "NamespaceUnavailable", message);
  }
  return false;
}

/** Gives true if it has created the namespace. One that is there is never changed. */
export async function prepareNamespace(
  kube: KubeClient,
  name: string,
  mayCreate: boolean,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    return await inTurn(name, signal, async () => {
      const found = await kube.getIfPresent<Namespace>(namespacePath(name), signal);
      if (found && isTerminating(found))
        throw unavailable(`Namespace ${name} is being deleted. The run starts once it is gone.${whatHoldsItUp(found)}`);
      if (found || !mayCreate) return false;
      const body = { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { [CREATED_LABEL]: "true" } } };
      await kube.request("POST", namespacePath(), { body, signal });
      return true;
    });
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    // Someone else has created it just now, and it is theirs.
    if (error.status === 409) return false;
    const fix = error.status === 403 ? ". Create it, or let the agent get and create namespaces." : "";
    throw unavailable(`Cannot create namespace ${name}: ${error.message}${fix}`);
  }
}

function unavailable(message: string): StackFailure {
  return new StackFailure("passing", "NamespaceUnavailable", message);
}
