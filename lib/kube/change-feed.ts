import { addAbortListener } from "node:events";
import { messageOf } from "../model/errors.ts";
import { digestOf, valueAt, type JsonObject } from "../model/json.ts";
import type { ObjectRef } from "../model/object-changes.ts";
import { backoffMs, pause } from "../platform/backoff.ts";
import { KubeError, resourcePath, type KubeClient } from "./client.ts";
import { findKind, type ServedKind } from "./discovery.ts";

const WATCH_SECONDS = 300;
/** So that a server which ends each watch at once is not hammered. */
const SHORTEST_WATCH_MS = 1000;
const RETRY = { firstMs: 250, maxMs: 5000 };
/** Each refusal is a line in the cluster's audit log. */
const RETRY_REFUSED = { firstMs: 1000, maxMs: 60_000 };
/** A watch that has lasted this long has worked, however it ends: proxies cut idle connections. */
const STEADY_MS = 10_000;
/** Fewer failures in a row are a blip, and nobody is told. */
const FAILURES_TO_TELL = 5;

type Metadata = JsonObject & { name: string; namespace?: string; resourceVersion: string };
type Place = Pick<ObjectRef, "namespace" | "name">;

/** With no `problem`, the object is watched and may have changed. With one, changes go untold until the next call. */
export type ChangeListener = (problem?: string) => void;

interface Subscription extends Place {
  listener: ChangeListener;
  mark?: string;
}

/**
 * Tells of changes to single objects of one kind, from one watch. It lists nothing, is sent only metadata and keeps
 * none, so other objects of the kind cost no memory, and their content never reaches this process.
 */
export class ChangeFeed {
  readonly #kube: KubeClient;
  readonly #kind: Pick<ObjectRef, "apiVersion" | "kind">;
  readonly #byName = new Map<string, Set<Subscription>>();
  #standing: "starting" | "watching" | { problem: string } = "starting";

  constructor(kube: KubeClient, { apiVersion, kind }: Pick<ObjectRef, "apiVersion" | "kind">) {
    this.#kube = kube;
    this.#kind = { apiVersion, kind };
  }

  get isFollowed(): boolean {
    return this.#byName.size > 0;
  }

  /** Until `signal` aborts. The first call of `listener` comes as soon as no later change can be missed. */
  follow({ namespace, name }: Place, listener: ChangeListener, signal: AbortSignal): void {
    const subscription = { namespace, name, listener };
    const alike = this.#byName.get(name) ?? new Set();
    this.#byName.set(name, alike.add(subscription));
    addAbortListener(signal, () => alike.delete(subscription) && alike.size === 0 && this.#byName.delete(name));
    if (this.#standing !== "starting") listener(this.#standing === "watching" ? undefined : this.#standing.problem);
  }

  /** Returns once `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    for (let failures = 1; !signal.aborted; failures++) {
      let isRefused: boolean;
      const watch = { sinceMs: Infinity };
      try {
        const path = resourcePath(this.#kind.apiVersion, (await servedKind(this.#kube, this.#kind, signal)).plural);
        const options = { signal, accept: metadataOnly("PartialObjectMetadataList") };
        const list = await this.#kube.request<{ metadata: Metadata }>("GET", `${path}?limit=1`, options);
        for (let version = list.metadata.resourceVersion; ; failures = 1) {
          const lines = await this.#open(path, version, signal);
          watch.sinceMs = Date.now();
          [version] = await Promise.all([this.#relay(lines, version), pause(SHORTEST_WATCH_MS, signal)]);
        }
      } catch (error) {
        isRefused = isRefusal(error);
        if (Date.now() - watch.sinceMs >= STEADY_MS) failures = 1;
        if (isRefused || failures >= FAILURES_TO_TELL) this.#announce({ problem: messageOf(error) });
        else if (this.#standing === "watching") this.#standing = "starting";
      }
      await pause(backoffMs(failures, isRefused ? RETRY_REFUSED : RETRY), signal);
    }
  }

  #open(path: string, from: string, signal: AbortSignal): Promise<AsyncIterable<string>> {
    const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=${WATCH_SECONDS}&resourceVersion=${from}`;
    const options = { signal, accept: metadataOnly("PartialObjectMetadata"), timeoutMs: (WATCH_SECONDS + 30) * 1000 };
    return this.#kube.stream(`${path}?${query}`, options);
  }

  /** Gives the version to resume from. */
  async #relay(lines: AsyncIterable<string>, from: string): Promise<string> {
    if (this.#standing !== "watching") this.#announce("watching");
    let version = from;
    for await (const line of lines) {
      const { type, object } = JSON.parse(line) as {
        type: string;
        object: { metadata: Metadata; code: number; message: string };
      };
      if (type === "ERROR") throw new KubeError(object.code, object.message);
      version = object.metadata.resourceVersion;
      if (type !== "BOOKMARK") this.#tell(object.metadata, type === "DELETED");
    }
    return version;
  }

  #tell(metadata: Metadata, isDeleted: boolean): void {
    for (const subscription of this.#byName.get(metadata.name) ?? []) {
      // Manifests often give a namespace to an object that has none.
      if (metadata.namespace && metadata.namespace !== subscription.namespace) continue;
      const mark = isDeleted ? undefined : markOf(metadata);
      if (mark !== undefined && mark === subscription.mark) continue;
      subscription.mark = mark;
      subscription.listener();
    }
  }

  #announce(standing: "watching" | { problem: string }): void {
    this.#standing = standing;
    for (const subscription of [...this.#byName.values()].flatMap((alike) => [...alike])) {
      subscription.mark = undefined;
      subscription.listener(standing === "watching" ? undefined : standing.problem);
    }
  }
}

/** Throws a KubeError with the status 404 if the cluster does not serve the kind. */
export async function servedKind(
  kube: KubeClient,
  kind: Pick<ObjectRef, "apiVersion" | "kind">,
  signal: AbortSignal,
): Promise<ServedKind> {
  const served = await findKind(kube, kind, signal);
  if (!served) throw new KubeError(404, `The cluster does not serve ${kind.kind} in ${kind.apiVersion}.`);
  return served;
}

/** The kind is forbidden, is not served, or cannot be listed or watched. Any other failure may pass by itself. */
export function isRefusal(error: unknown): boolean {
  return error instanceof KubeError && [403, 404, 405].includes(error.status);
}

/** An aggregated API may know only the plain form. */
function metadataOnly(kind: string): string {
  return `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;
}

/**
 * Where a kind counts generations, this stays the same through changes of status. Some never count past 1, as a
 * PriorityClass, and for those the managers' entries tell.
 */
function markOf({ resourceVersion, managedFields, ...rest }: Metadata): string {
  const entries = Array.isArray(managedFields) ? managedFields : [];
  const writes = entries.filter((entry) => valueAt(entry, ["subresource"]) !== "status");
  return rest.generation ? digestOf([rest, writes]) : resourceVersion;
}
