import { KubeError, type KubeClient } from "../../lib/kube/client.ts";
import { valueAt, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import { mergePatchBetween } from "../fields/compare.ts";
import { contentOf } from "../fields/edit.ts";
import { withField } from "../fields/paths.ts";

const CONFLICT_TRIES = 30;
const CONFLICT_BACKOFF = { firstMs: 20, maxMs: 1000 };

export interface WriteOptions {
  manager: string;
  isDryRun?: boolean;
}

/** One object of a cluster. Each write is refused with a conflict if the object is no longer as it was read. */
export class Target {
  readonly kube: KubeClient;
  readonly ref: ObjectRef;
  readonly #path: string;

  constructor(kube: KubeClient, ref: ObjectRef, path: string) {
    this.kube = kube;
    this.ref = ref;
    this.#path = path;
  }

  read(): Promise<JsonObject | undefined> {
    return this.kube.getIfPresent(this.#path);
  }

  /** Makes `live` into `desired` or, with none, creates that. Gives the object as the API server stores it. */
  async write(live: JsonObject | undefined, desired: JsonObject, options: WriteOptions): Promise<JsonObject> {
    if (!live)
      return this.kube.request("POST", this.#path.replace(/\/[^/]+$/, "") + queryOf(options), { body: desired });
    const patch = mergePatchBetween(contentOf(live), desired);
    return Object.keys(patch).length === 0 ? live : this.#patch(live, patch, options);
  }

  async setManagers(live: JsonObject, managedFields: Json[], manager: string): Promise<void> {
    await this.#patch(live, { metadata: { managedFields } }, { manager });
  }

  async remove(uid: string): Promise<void> {
    const body = { propagationPolicy: "Background", preconditions: { uid } };
    await this.kube.request("DELETE", this.#path, { body });
  }

  #patch(live: JsonObject, patch: JsonObject, options: WriteOptions): Promise<JsonObject> {
    const body = withField(patch, ["metadata", "resourceVersion"], metadataOf(live, "resourceVersion"));
    return this.kube.request("PATCH", this.#path + queryOf(options), { body });
  }
}

export function metadataOf(object: JsonObject | undefined, ...path: string[]): string | undefined {
  const value = valueAt(object, ["metadata", ...path]);
  return typeof value === "string" ? value : undefined;
}

export function nameOf({ kind, namespace, name }: ObjectRef): string {
  return `${kind} ${namespace === undefined ? "" : `${namespace}/`}${name}`;
}

export function hasStatus(error: unknown, ...statuses: number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

/** Runs `attempt`, which reads and then writes, again if someone wrote in between or the API server sheds load. */
export async function retrying<Result>(attempt: () => Promise<Result>): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (!hasStatus(error, 409, 429) || tries === CONFLICT_TRIES) throw error;
    }
    await pause(backoffMs(tries, CONFLICT_BACKOFF));
  }
}

/** Without strict validation, a misspelt field would be dropped in silence. */
function queryOf({ manager, isDryRun }: WriteOptions): string {
  return `?fieldManager=${encodeURIComponent(manager)}&fieldValidation=Strict${isDryRun ? "&dryRun=All" : ""}`;
}
