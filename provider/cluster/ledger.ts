// The undo records of all that changes one object, in one Secret. Since that is written by compare-and-swap, two
// resources cannot both claim a field, whichever stacks and machines they run in.
import { gunzipSync, gzipSync } from "node:zlib";
import { KubeError, resourcePath } from "../../lib/kube/client.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { digestOf, type JsonObject } from "../../lib/model/json.ts";
import type { Holding } from "../fields/managers.ts";
import { groupOf, type UndoRecord } from "../resource/state.ts";
import { hasStatus, metadataOf, nameOf, type Target } from "./target.ts";

/** On an object that an apply created. It tells, after a crash, whether that creation took place. */
export const CREATOR_ANNOTATION = "stackfleet.dev/created-by";
export const MANAGER_PREFIX = "stackfleet-";
const SECRET_TYPE = "stackfleet.dev/undo";

interface Secret {
  metadata: { uid: string; resourceVersion: string };
  data?: Record<string, string>;
}

export class Ledger {
  /** The object, as it was just after the records were read. */
  readonly live: JsonObject | undefined;
  /** Without those of an earlier object of that name. */
  readonly records: UndoRecord[];
  readonly #target: Target;
  readonly #secret: Secret | undefined;

  private constructor(target: Target, secret: Secret | undefined, live: JsonObject | undefined) {
    this.#target = target;
    this.#secret = secret;
    this.live = live;
    const all = Object.entries(secret?.data ?? {}).map(([key, text]) => this.#decode(key, text));
    this.records = all.filter((record) => this.isCurrent(record));
  }

  static async open(target: Target): Promise<Ledger> {
    // In the other order, the record of an object that was created in between would pass for an earlier object's.
    const secret = await explained(target, target.kube.getIfPresent<Secret>(placeOf(target).path));
    return new Ledger(target, secret, await target.read());
  }

  isCurrent({ uid, manager }: UndoRecord): boolean {
    if (uid !== undefined) return uid === metadataOf(this.live, "uid");
    return !this.live || metadataOf(this.live, "annotations", CREATOR_ANNOTATION) === manager;
  }

  others(manager: string): UndoRecord[] {
    return this.records.filter((record) => record.manager !== manager);
  }

  /** Without those of resources that have been destroyed, which would never release a field that they got back. */
  heirsAmong(lost: Holding[]): Holding[] {
    const isAlive = (manager: string): boolean => this.records.some((record) => record.manager === manager);
    return lost.filter(({ manager }) => !manager.startsWith(MANAGER_PREFIX) || isAlive(manager));
  }

  /** The command by which a person gives a record up. */
  removalOf(key: string): string {
    const { namespace, name } = placeOf(this.#target);
    return `kubectl -n ${namespace} patch secret ${name} -p '{"data":{"${key}":null}}'`;
  }

  /** Throws a conflict if the Secret has changed since it was read. With no records, it is deleted. */
  async save(records: UndoRecord[]): Promise<void> {
    const { kube, ref } = this.#target;
    const { namespace, name, path } = placeOf(this.#target);
    const { uid, resourceVersion } = this.#secret?.metadata ?? {};
    const kept = records.filter((record) => this.isCurrent(record));
    const body = {
      metadata: {
        name,
        resourceVersion,
        annotations: { "stackfleet.dev/target": nameOf(ref) },
        // So the records go when the object does.
        ownerReferences: this.live && [
          { apiVersion: ref.apiVersion, kind: ref.kind, name: ref.name, uid: metadataOf(this.live, "uid") },
        ],
      },
      type: SECRET_TYPE,
      data: Object.fromEntries(kept.map((one) => [one.manager, gzipSync(JSON.stringify(one)).toString("base64")])),
    };
    const send = async (): Promise<void> => {
      if (!this.#secret) {
        if (kept.length > 0) await kube.request("POST", resourcePath("v1", "secrets", namespace), { body });
        return;
      }
      const [method, sent] = kept.length > 0 ? ["PUT", body] : ["DELETE", { preconditions: { uid, resourceVersion } }];
      await kube.request(method, path, { body: sent }).catch((error: unknown) => {
        throw hasStatus(error, 404) ? new KubeError(409, error.message) : error;
      });
    };
    await explained(this.#target, send());
  }

  #decode(key: string, text: string): UndoRecord {
    try {
      return JSON.parse(gunzipSync(Buffer.from(text, "base64")).toString()) as UndoRecord;
    } catch {
      const fix = `Remove it, and the copy in its stack's state is used: ${this.removalOf(key)}`;
      throw new FleetError("failed", `An undo record of ${nameOf(this.#target.ref)} is damaged. ${fix}`);
    }
  }
}

/** The same for every version of the object's API. */
export function placeOf({ ref }: Pick<Target, "ref">): { namespace: string; name: string; path: string } {
  const namespace = ref.namespace ?? "kube-system";
  const name = `stackfleet-undo-${digestOf([groupOf(ref), ref.kind, ref.namespace ?? "", ref.name]).slice(0, 20)}`;
  return { namespace, name, path: resourcePath("v1", "secrets", namespace, name) };
}

async function explained<Result>(target: Target, request: Promise<Result>): Promise<Result> {
  try {
    return await request;
  } catch (error) {
    if (!hasStatus(error, 400, 403, 413, 422)) throw error;
    const { namespace, name } = placeOf(target);
    const isDenied = / cannot \w+ resource /.test(error.message);
    const fix = isDenied ? ` Grant get, create, update and delete on secrets in ${namespace}.` : "";
    const heading = `Cannot keep the earlier values of ${nameOf(target.ref)} in Secret ${namespace}/${name}`;
    throw new FleetError(isDenied ? "denied" : "failed", `${heading}: ${error.message}.${fix}`);
  }
}
