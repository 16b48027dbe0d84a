import { KubeError, resourcePath, type KubeClient } from "../../lib/kube/client.ts";
import { digestOf } from "../../lib/model/json.ts";
import { LABEL_VALUE } from "../../lib/model/names.ts";
import { API_VERSION, type StackObject } from "./objects.ts";
import type { LaidOutOutputs } from "./outputs.ts";

const STACK_LABEL = "stackfleet.dev/outputs-of";
const UPDATE_LABEL = "stackfleet.dev/update";

/** Makes the Secret with one update's outputs, unless it is there. It goes when the Stack does. */
export async function createOutputSecret(
  kube: KubeClient,
  { metadata: { namespace, name, uid } }: StackObject,
  update: string,
  { secretData, secretKeys }: LaidOutOutputs,
  signal: AbortSignal,
): Promise<void> {
  const operatorLabels = Object.entries({
    "pulumi.com/component": "stack",
    "pulumi.com/stack-name": name,
    "auto.pulumi.com/component": "update",
    "auto.pulumi.com/update-name": update,
  }).filter(([, value]) => LABEL_VALUE.test(value));
  const body = {
    metadata: {
      name: `${update}-stack-outputs`,
      labels: { ...Object.fromEntries(operatorLabels), [STACK_LABEL]: uid, [UPDATE_LABEL]: digestOf(update) },
      annotations: { "pulumi.com/secrets": JSON.stringify(secretKeys) },
      ownerReferences: [{ apiVersion: API_VERSION, kind: "Stack", name, uid }],
    },
    immutable: true,
    stringData: secretData,
  };
  await kube.request("POST", resourcePath("v1", "secrets", namespace), { body, signal }).catch((error: unknown) => {
    if (!(error instanceof KubeError && error.status === 409)) throw error;
  });
}

/** Deletes the output Secrets that the agent made for the Stack's other updates. */
export async function pruneOutputSecrets(
  kube: KubeClient,
  { metadata: { namespace, uid } }: StackObject,
  keptUpdate: string,
  signal: AbortSignal,
): Promise<void> {
  const query = new URLSearchParams({
    labelSelector: `${STACK_LABEL}=${uid},${UPDATE_LABEL}!=${digestOf(keptUpdate)}`,
  });
  await kube.request("DELETE", `${resourcePath("v1", "secrets", namespace)}?${query.toString()}`, { signal });
}
