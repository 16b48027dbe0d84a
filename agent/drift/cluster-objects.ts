import { addAbortListener } from "node:events";
import { ChangeFeed, servedKind, type ChangeListener } from "../../lib/kube/change-feed.ts";
import { resourcePath, type KubeClient } from "../../lib/kube/client.ts";
import type { ServedKind } from "../../lib/kube/discovery.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { Slots } from "../watch/slots.ts";

const PARALLEL_READS = 8;
/** A watch outlasts its last follower by this much, so that a run does not restart it. */
const LINGER_MS = 30_000;

/** The objects of the agent's own cluster. */
export interface LiveObjects {
  /** As `ChangeFeed.follow`. */
  follow(ref: ObjectRef, listener: ChangeListener, signal: AbortSignal): void;
  /** Undefined if it is absent. Throws if that cannot be told. */
  read(ref: ObjectRef, signal: AbortSignal): Promise<JsonObject | undefined>;
  stop(): Promise<void>;
}

interface RunningFeed {
  feed: ChangeFeed;
  end: AbortController;
  done: Promise<void>;
  linger?: NodeJS.Timeout;
}

/** One watch for each kind that is followed, whatever the number of stacks and objects. */
export class ClusterObjects implements LiveObjects {
  readonly #kube: KubeClient;
  readonly #lingerMs: number;
  readonly #feeds = new Map<string, RunningFeed>();
  readonly #kinds = new Map<string, Promise<ServedKind>>();
  readonly #reads = new Slots(PARALLEL_READS);
  readonly #stopping = new AbortController();

  constructor(kube: KubeClient, lingerMs = LINGER_MS) {
    this.#kube = kube;
    this.#lingerMs = lingerMs;
  }

  follow(ref: ObjectRef, listener: ChangeListener, signal: AbortSignal): void {
    const key = kindKey(ref);
    const running = this.#feeds.get(key) ?? this.#start(ref);
    clearTimeout(running.linger);
    running.feed.follow(ref, listener, signal);
    addAbortListener(signal, () => {
      if (running.feed.isFollowed) return;
      clearTimeout(running.linger);
      running.linger = setTimeout(() => this.#feeds.delete(key) && running.end.abort(), this.#lingerMs).unref();
    });
  }

  /** By a list of one name, since the right to `get` everything would include nodes' proxies and pods' shells. */
  read(ref: ObjectRef, signal: AbortSignal): Promise<JsonObject | undefined> {
    const { apiVersion, kind, namespace, name } = ref;
    const query = new URLSearchParams({ fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` });
    const key = kindKey(ref);
    return this.#reads.run(async () => {
      signal.throwIfAborted();
      const served = this.#kinds.get(key) ?? servedKind(this.#kube, ref, this.#stopping.signal);
      this.#kinds.set(key, served);
      try {
        const { plural, isNamespaced } = await served;
        const path = `${resourcePath(apiVersion, plural, isNamespaced ? namespace : undefined)}?${query.toString()}`;
        const [item] = (await this.#kube.request<{ items: JsonObject[] | null }>("GET", path, { signal })).items ?? [];
        return item && { apiVersion, kind, ...item };
      } catch (error) {
        this.#kinds.delete(key);
        throw error;
      }
    });
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([...this.#feeds.values()].map(({ done }) => done));
  }

  #start(ref: ObjectRef): RunningFeed {
    const [feed, end] = [new ChangeFeed(this.#kube, ref), new AbortController()];
    const running = { feed, end, done: feed.run(AbortSignal.any([end.signal, this.#stopping.signal])) };
    this.#feeds.set(kindKey(ref), running);
    return running;
  }
}

function kindKey({ apiVersion, kind }: ObjectRef): string {
  return `${apiVersion}/${kind}`;
}
