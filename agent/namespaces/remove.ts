import { KubeError, type KubeClient } from "../../lib/kube/client.ts";
import type { Lingering, NamespaceOutcome } from "../../lib/model/namespace-outcome.ts";
import { CREATED_LABEL, inTurn, isTerminating, namespacePath, whatHoldsItUp, type Namespace } from "./namespace.ts";

/** Takes the next step, and says where that leaves the namespace. The hub asks again until it is gone or kept. */
export async function removeNamespace(
  kube: KubeClient,
  name: string,
  findHindrance: () => Promise<Lingering | undefined>,
  signal: AbortSignal,
): Promise<NamespaceOutcome> {
  try {
    return await inTurn<NamespaceOutcome>(name, signal, async () => {
      const found = await kube.getIfPresent<Namespace>(namespacePath(name), signal);
      if (!found) return { state: "Gone" };
      if (isTerminating(found)) return terminating(found);
      const { uid, resourceVersion, labels } = found.metadata;
      if (labels?.[CREATED_LABEL] !== "true")
        return { state: "Kept", message: `It was not created by stackfleet: it has no label ${CREATED_LABEL}=true.` };
      const hindrance = await findHindrance();
      if (hindrance) return hindrance;
      // Neither another of the same name, nor this one once its label is off.
      const body = { preconditions: { uid, resourceVersion } };
      return terminating(await kube.request<Namespace>("DELETE", namespacePath(name), { body, signal }));
    });
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    if (error.status === 404) return { state: "Gone" };
    const cause = `Cannot delete it: ${error.message}`;
    if (error.status !== 403) return { state: "Deleting", message: cause };
    return { state: "Stalled", message: `${cause}. Delete it yourself, or let the agent delete namespaces.` };
  }
}

function terminating(namespace: Namespace): NamespaceOutcome {
  const cause = whatHoldsItUp(namespace);
  return { state: "Deleting", message: `It is terminating.${cause}`, isImminent: cause === "" };
}
