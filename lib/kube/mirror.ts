import { messageOf } from "../model/errors.ts";
import { backoffMs, pause } from "../platform/backoff.ts";
import type { Logger } from "../platform/log.ts";
import { KubeError, resourcePath, type KubeClient } from "./client.ts";

const PAGE_SIZE = 500;
/** The server ends each watch after this long. So a connection that has died in silence is soon noticed. */
const WATCH_SECONDS = 30;
/** So that a server which ends each watch at once is not hammered. */
const SHORTEST_WATCH_MS = 1000;

export interface KubeObject {
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    generation: number;
    annotations?: Record<string, string>;
    finalizers?: string[];
    deletionTimestamp?: string;
    managedFields?: unknown;
  };
}

export interface MirrorOptions<Item> {
  kube: KubeClient;
  apiVersion: string;
  plural: string;
  /** Absent: all. */
  namespace?: string;
  /** Gives what is worth keeping of an object. Default: all of it. */
  trim?: (item: Item) => Item;
  /** Called after an object has come, changed or gone. */
  onChange: (item: Item) => void;
  /** Called after each whole listing. */
  onListed?: () => void;
  /** Called when `isCurrent` turns false. */
  onLost?: () => void;
  log: Logger;
}

/**
 * A copy of a collection that a watch keeps current. The library's informer stops for good at most errors; this lists
 * again after any, so it outlasts restarts of the server, expired versions and a kind that is not installed yet.
 */
export class Mirror<Item extends KubeObject> {
  /** Until then, an object's absence means nothing. */
  isListed = false;
  /** False from a failure until the next whole listing. */
  isCurrent = false;
  /** Resolves once the first listing has succeeded or failed. */
  readonly tried: Promise<void>;
  readonly #options: MirrorOptions<Item>;
  readonly #path: string;
  readonly #byName = new Map<string, Item>();
  readonly #byUid = new Map<string, Item>();
  readonly #first = Promise.withResolvers<void>(); // eslint-disable-line @typescript-eslint/no-invalid-void-type
  #version = "";

  constructor(options: MirrorOptions<Item>) {
    this.#options = options;
    this.#path = resourcePath(options.apiVersion, options.plural, options.namespace);
    this.tried = this.#first.promise;
  }

  covers(namespace: string | undefined): boolean {
    return this.#options.namespace === undefined || this.#options.namespace === namespace;
  }

  named(namespace: string, name: string): Item | undefined {
    return this.#byName.get(`${namespace}/${name}`);
  }

  withUid(uid: string): Item | undefined {
    return this.#byUid.get(uid);
  }

  items(): Item[] {
    return [...this.#byUid.values()];
  }

  /** Returns once `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    let lastCause = "";
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        await this.#list(signal);
        this.#first.resolve();
        for (;;) {
          await Promise.all([this.#watch(signal), pause(SHORTEST_WATCH_MS, signal)]);
          signal.throwIfAborted();
          [failures, lastCause] = [1, ""];
        }
      } catch (error) {
        this.#first.resolve();
        const cause = this.#explain(error);
        if (error !== signal.reason && cause !== lastCause)
          this.#options.log.warn({ path: this.#path, cause }, "cannot watch, and will list again");
        lastCause = cause;
        this.#lose();
      }
      await pause(backoffMs(failures, { firstMs: 250, maxMs: 5000 }), signal);
    }
    this.#first.resolve();
  }

  #lose(): void {
    if (!this.isCurrent) return;
    this.isCurrent = false;
    this.#options.onLost?.();
  }

  async #list(signal: AbortSignal): Promise<void> {
    type Page = { items: Item[]; metadata: { resourceVersion: string; continue?: string } };
    const listed = new Map<string, Item>();
    let page: Page | undefined;
    do {
      const query = new URLSearchParams({ limit: String(PAGE_SIZE), continue: page?.metadata.continue ?? "" });
      page = await this.#options.kube.request<Page>("GET", `${this.#path}?${query.toString()}`, { signal });
      for (const item of page.items) listed.set(item.metadata.uid, this.#trim(item));
    } while (page.metadata.continue);

    for (const item of this.items()) if (!listed.has(item.metadata.uid)) this.#remove(item);
    for (const item of listed.values()) this.#put(item);
    this.#version = page.metadata.resourceVersion;
    this.isListed = this.isCurrent = true;
    this.#options.onListed?.();
  }

  /** Resolves when the watch has ended and can be resumed. */
  async #watch(signal: AbortSignal): Promise<void> {
    const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=${WATCH_SECONDS}&resourceVersion=${this.#version}`;
    const options = { signal, timeoutMs: (WATCH_SECONDS + 10) * 1000 };
    for await (const line of await this.#options.kube.stream(`${this.#path}?${query}`, options)) {
      signal.throwIfAborted();
      const { type, object } = JSON.parse(line) as { type: string; object: Item & { code: number; message: string } };
      if (type === "ERROR") throw new KubeError(object.code, object.message);
      this.#version = object.metadata.resourceVersion;
      if (type === "DELETED") this.#remove(object);
      else if (type !== "BOOKMARK") this.#put(this.#trim(object));
    }
  }

  #trim(item: Item): Item {
    delete item.metadata.managedFields;
    return this.#options.trim?.(item) ?? item;
  }

  #put(item: Item): void {
    const { namespace, name, uid, resourceVersion } = item.metadata;
    if (this.#byUid.get(uid)?.metadata.resourceVersion === resourceVersion) return;
    this.#byName.set(`${namespace}/${name}`, item);
    this.#byUid.set(uid, item);
    this.#options.onChange(item);
  }

  #remove(item: Item): void {
    const { namespace, name, uid } = item.metadata;
    this.#byName.delete(`${namespace}/${name}`);
    this.#byUid.delete(uid);
    this.#options.onChange(item);
  }

  #explain(error: unknown): string {
    const isUnknownKind = error instanceof KubeError && error.status === 404;
    return isUnknownKind ? `The cluster has no CRD for ${this.#options.plural}. Install it.` : messageOf(error);
  }
}
