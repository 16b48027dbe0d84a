import type { KubeClient } from "../../lib/kube/client.ts";
import { Mirror, type KubeObject } from "../../lib/kube/mirror.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { API_VERSION } from "./objects.ts";

export interface ViewOptions<Item> {
  kube: KubeClient;
  /** Empty: all. */
  namespaces: string[];
  onChange: (item: Item) => void;
  onListed: () => void;
  log: Logger;
}

/** The objects of one kind in the watched namespaces. Each has its own watch, so a Role in each is enough. */
export class ClusterView<Item extends KubeObject> {
  readonly #mirrors: Mirror<Item>[];

  constructor(plural: string, { namespaces, ...options }: ViewOptions<Item>) {
    const scopes = namespaces.length > 0 ? [...new Set(namespaces)] : [undefined];
    this.#mirrors = scopes.map((namespace) => new Mirror({ ...options, apiVersion: API_VERSION, plural, namespace }));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(this.#mirrors.map((mirror) => mirror.run(signal)));
  }

  /** Resolves once each namespace's first listing has succeeded or failed. */
  async tried(): Promise<void> {
    await Promise.all(this.#mirrors.map(({ tried }) => tried));
  }

  /** Whether an object that is absent here is really gone, or none of this agent's business. */
  knows(namespace: string | undefined): boolean {
    return this.#mirrorOf(namespace)?.isListed ?? true;
  }

  named(namespace: string, name: string): Item | undefined {
    return this.#mirrorOf(namespace)?.named(namespace, name);
  }

  withUid(uid: string): Item | undefined {
    return this.#mirrors.find((mirror) => mirror.withUid(uid))?.withUid(uid);
  }

  all(): Item[] {
    return this.#mirrors.flatMap((mirror) => mirror.items());
  }

  in(namespace: string): Item[] {
    return (this.#mirrorOf(namespace)?.items() ?? []).filter(({ metadata }) => metadata.namespace === namespace);
  }

  #mirrorOf(namespace: string | undefined): Mirror<Item> | undefined {
    return this.#mirrors.find((mirror) => mirror.covers(namespace));
  }
}
