import type { Redis } from "ioredis";
import type { Call } from "../../proto/gen/stackfleet/v1/link.ts";
import type { Stack } from "../plan/stack.ts";
import type { Store } from "./store.ts";
import { keyOf } from "./transaction.ts";

/** For the hub that has a cluster's connection. */
export type ClusterEvent =
  /** The uid of a stack whose assignment has changed. */
  | { assigned: string }
  /** The number of a new connection. */
  | { connected: number }
  | { call: Call }
  | { cancel: string };

/** Names each stack that is written or removed, for live views. */
export const STACKS_CHANNEL = "stacks";

export type StackEvent = Pick<Stack, "uid" | "id" | "set" | "customer" | "region" | "cluster">;

export function clusterChannel(cluster: string): string {
  return `cluster:${cluster}`;
}

/** Carries an agent's replies to the hub that made the call. */
export function callChannel(cluster: string, id: string): string {
  return `call:${cluster}:${id}`;
}

/** Messages between hubs. Any of them can be lost, so none may be the only record of anything. */
export class Bus {
  readonly #store: Store;
  readonly #subscriber: Redis;
  readonly #listeners = new Map<string, Set<(message: string) => void>>();
  readonly #interrupted = new Set<() => void>();

  constructor(store: Store, subscriber: Redis) {
    this.#store = store;
    this.#subscriber = subscriber;
    subscriber.on("message", (channel: string, lines: string) => {
      // A transaction's messages on one channel come together.
      const messages = lines.split("\n");
      for (const listener of this.#listeners.get(channel) ?? []) for (const message of messages) listener(message);
    });
    subscriber.on("close", () => this.#interrupted.forEach((listener) => listener()));
  }

  /** Calls `listener` when messages begin to be lost, until the returned function is called. */
  onInterruption(listener: () => void): () => void {
    this.#interrupted.add(listener);
    return () => void this.#interrupted.delete(listener);
  }

  /** A message is one line. */
  async publish(channel: string, message: string): Promise<void> {
    await this.#store.ask((redis) => redis.publish(this.#fullName(channel), message));
  }

  /** Resolves, once messages will arrive, to the function that ends the subscription. */
  async subscribe(channel: string, listener: (message: string) => void): Promise<() => void> {
    const name = this.#fullName(channel);
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    const unsubscribe = (): void => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(name);
      // Should this fail, messages arrive for nobody.
      this.#subscriber.unsubscribe(name).catch(() => undefined);
    };
    try {
      await this.#store.ask(() => this.#subscriber.subscribe(name));
    } catch (error) {
      unsubscribe();
      throw error;
    }
    return unsubscribe;
  }

  #fullName(channel: string): string {
    return this.#store.fullKey(keyOf.channel(channel));
  }
}
