// SIMULATED: a cluster, and the stacks' states. Each stack has one ConfigMap, named as its Pulumi stack, whose colour is blue.
import { addAbortListener } from "node:events";
import type { LiveObjects } from "../../agent/drift/cluster-objects.ts";
import { DriftMonitor } from "../../agent/drift/monitor.ts";
import type { DriftRunner } from "../../agent/drift/vigil.ts";
import { HERE } from "../../agent/checks/places.ts";
import type { StateResource } from "../../agent/run/resources.ts";
import type { Target } from "../../agent/schedule/runner.ts";
import type { ChangeListener } from "../../lib/kube/change-feed.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";

function configMap(name: string, colour = "blue", manager = "pulumi-kubernetes"): JsonObject {
  const managedFields = [{ manager, fieldsV1: { "f:data": { "f:colour": {} } } }];
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name, namespace: "shop", managedFields },
    data: { colour },
  };
}

export class SimulatedObjects implements LiveObjects, DriftRunner {
  /** What every state has besides. */
  others: StateResource[] = [];
  /** Stands for the refresh preview. */
  previewDrift: DriftRunner["previewDrift"] = () => Promise.resolve([]);
  /** Why nothing can be watched. As from a server, that is told a turn later. */
  refusal: string | undefined;
  statesRead = 0;
  readonly #edited = new Map<string, JsonObject>();
  readonly #followers = new Set<{ name: string; listener: ChangeListener }>();

  get followed(): string[] {
    return [...this.#followers].map(({ name }) => name);
  }

  monitor(): DriftMonitor {
    return new DriftMonitor(this, this);
  }

  paint(name: string, colour: string, manager = "kubectl-edit"): void {
    this.#edited.set(name, configMap(name, colour, manager));
    for (const follower of this.#followers) if (follower.name === name) follower.listener();
  }

  revealState({ binding }: Target) {
    this.statesRead++;
    const object = configMap(binding.stack);
    const own = { urn: `urn:${binding.stack}`, type: "kubernetes:core/v1:ConfigMap", custom: true };
    const resources = [{ ...own, inputs: object, outputs: object } as StateResource, ...this.others];
    return Promise.resolve({ resources, placeOf: () => HERE, isSecret: () => false });
  }

  follow({ name }: ObjectRef, listener: ChangeListener, signal: AbortSignal): void {
    const follower = { name, listener };
    this.#followers.add(follower);
    addAbortListener(signal, () => this.#followers.delete(follower));
    if (this.refusal === undefined) listener();
    else setImmediate(listener, this.refusal);
  }

  read({ name }: ObjectRef): Promise<JsonObject> {
    return Promise.resolve(this.#edited.get(name) ?? configMap(name));
  }

  stop(): Promise<void> {
    return Promise.resolve();
  }
}
