import { addAbortListener } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { Logger } from "../platform/log.ts";
import { resourcePath, type KubeClient } from "./client.ts";
import { Mirror, type KubeObject } from "./mirror.ts";

export interface KindWatchOptions<Item> {
  kube: KubeClient;
  apiVersion: string;
  plural: string;
  /** Gives what is kept of each object of the kind. */
  trim: (item: Item) => Item;
  log: Logger;
}

export interface Follower {
  /** The object has come, changed or gone. */
  onChange: () => void;
  /** The watch has failed, so changes may go untold. */
  onLost: () => void;
}

export interface Followed<Item> {
  /** Never older than the call of `follow`. Undefined if the API server says that it is absent. Throws a KubeError. */
  read: (signal: AbortSignal) => Promise<Item | undefined>;
  /** While it is false, the follower has to poll. */
  isWatched: () => boolean;
}

/** One watch on a namespaced kind, for any number of followers of single objects. It starts with the first of them. */
export class KindWatch<Item extends KubeObject> {
  readonly #options: KindWatchOptions<Item>;
  readonly #mirror: Mirror<Item>;
  readonly #followers = new Map<string, Set<Follower>>();
  readonly #stopping = new AbortController();
  #running: Promise<void> | undefined;
  #hasBegun = false;

  constructor(options: KindWatchOptions<Item>) {
    this.#options = options;
    this.#mirror = new Mirror({
      ...options,
      onChange: ({ metadata }) => {
        for (const follower of this.#followers.get(`${metadata.namespace}/${metadata.name}`) ?? []) follower.onChange();
      },
      onLost: () => {
        for (const followers of this.#followers.values()) for (const follower of followers) follower.onLost();
      },
    });
  }

  /** Until `signal` aborts. */
  follow(namespace: string, name: string, follower: Follower, signal: AbortSignal): Followed<Item> {
    const key = `${namespace}/${name}`;
    const followers = this.#followers.get(key) ?? new Set();
    this.#followers.set(key, followers.add(follower));
    addAbortListener(signal, () => followers.delete(follower) && followers.size === 0 && this.#followers.delete(key));
    this.#running ??= this.#run();

    const { kube, apiVersion, plural, trim } = this.#options;
    const mirror = this.#mirror;
    // A watch lags, so its copy counts only once it has matched a direct read, or if it was listed after this call.
    let hasCaughtUp = !this.#hasBegun;
    const read = async (reading: AbortSignal): Promise<Item | undefined> => {
      if (hasCaughtUp) await mirror.tried;
      const copy = hasCaughtUp && mirror.isCurrent ? mirror.named(namespace, name) : undefined;
      if (copy) return copy;
      const live = await kube.getIfPresent<Item>(resourcePath(apiVersion, plural, namespace, name), reading);
      hasCaughtUp = live?.metadata.resourceVersion === mirror.named(namespace, name)?.metadata.resourceVersion;
      return live && trim(live);
    };
    return { read, isWatched: () => mirror.isCurrent };
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  /** Those who follow in one turn, as all do when a program starts, are served by the first listing. */
  async #run(): Promise<void> {
    await setImmediate();
    this.#hasBegun = true;
    await this.#mirror.run(this.#stopping.signal);
  }
}
