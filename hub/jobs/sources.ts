import { FleetError } from "../../lib/model/errors.ts";
import { digestOf, own } from "../../lib/model/json.ts";
import { COMMIT_HASH, sourceKey, sourcesOf, type Pins, type Source } from "../../lib/model/source.ts";
import { nearest } from "../../lib/model/suggest.ts";
import { listRemoteRefs } from "../../lib/platform/git.ts";
import type { Revision, SetRecord } from "../plan/inputs.ts";
import { revisionKey, revisions, sets } from "../store/collections.ts";
import { changeFleet, type FleetChange } from "../store/fleet-changes.ts";
import type { Store } from "../store/store.ts";
import { readNewestRevision } from "../store/subjects.ts";
import type { Stored } from "../store/transaction.ts";

const LIST_TIMEOUT_MS = 20_000;
const SHORTEST_POLL_SECONDS = 60;

export type Pinning = { pins: Pins; error?: undefined } | { error: string };

/** Pins sources, asking each repository once however many sets use it. */
export class Pinner {
  readonly #listings = new Map<string, Promise<Map<string, string>>>();

  /** `kept` are pins that stay, unless they are of a branch. */
  async pin({ spec, archives }: Pick<SetRecord, "spec" | "archives">, kept: Pins = {}): Promise<Pinning> {
    try {
      const pins = sourcesOf(spec).map(async (source) => {
        const key = sourceKey(source);
        if (source.kind === "folder") return [key, own(archives, source.dir) ?? ""] as const;
        return [key, (source.follows ? undefined : kept[key]) ?? (await this.#commitOf(source))] as const;
      });
      return { pins: Object.fromEntries(await Promise.all(pins)) };
    } catch (error) {
      if (error instanceof FleetError) return { error: error.message };
      throw error;
    }
  }

  async #commitOf({ url, ref, follows }: Source & { kind: "git" }): Promise<string> {
    if (!follows && COMMIT_HASH.test(ref)) return ref.toLowerCase();
    const listing = this.#listings.get(url) ?? listRemoteRefs(url, AbortSignal.timeout(LIST_TIMEOUT_MS));
    this.#listings.set(url, listing);
    const refs = await listing;
    const commit = refs.get(ref) ?? refs.get(`refs/heads/${ref}`) ?? refs.get(`refs/tags/${ref}`);
    if (commit !== undefined) return commit;
    const similar = nearest(
      ref,
      [...refs.keys()].map((name) => name.replace(/^refs\/(heads|tags)\//, "")),
    );
    const fix = /^[0-9a-f]{6,}$/i.test(ref)
      ? 'Give a commit by its full hash, in "commit".'
      : "Push it, or correct the name.";
    throw new FleetError(
      "not-found",
      `${url} has no branch or tag "${ref}". ${similar ? `Did you mean "${similar}"?` : fix}`,
    );
  }
}

/** Stores a set if it has changed, with a new revision if its spec or its pins have. Returns what is then stored. */
export function writeSet(
  change: FleetChange,
  before: Stored<SetRecord> | undefined,
  newest: Revision | undefined,
  wanted: SetRecord,
  pinning: Pinning,
): SetRecord {
  const { name, born, spec } = wanted;
  let set: SetRecord = { ...wanted, sourceError: pinning.error };
  if (pinning.error === undefined && digestOf([spec, pinning.pins]) !== digestOf([newest?.spec, newest?.pins])) {
    const number = (newest?.number ?? 0) + 1;
    const revision = { set: name, setBorn: born, number, spec, pins: pinning.pins };
    change.transaction.write(revisions, revisionKey(name, born, number), undefined, revision);
    set = { ...set, revision: { number, generation: change.generation } };
  }
  if (before && digestOf(set) === digestOf(before.value)) return before.value;
  change.transaction.write(sets, name, before, set);
  change.note("set", name);
  return set;
}

/** How often a set's source is looked at. Undefined if it cannot change by itself. */
export function pollPeriodMs({ spec, sourceError }: SetRecord): number | undefined {
  if (sourceError === undefined && !sourcesOf(spec).some((source) => source.kind === "git" && source.follows))
    return undefined;
  const seconds = spec.template.resyncFrequencySeconds;
  return Math.max(SHORTEST_POLL_SECONDS, typeof seconds === "number" ? seconds : 0) * 1000;
}

/** Makes a revision if a branch has moved, or a source that was missing is there. Returns whether anything changed. */
export async function pollSource(store: Store, name: string): Promise<boolean> {
  const before = await store.get(sets, name);
  if (!before) return false;
  const newest = await readNewestRevision(store, before.value);
  const pinning = await new Pinner().pin(before.value, newest?.pins);
  const { result } = await changeFleet(store, async (change) => {
    // An apply in the meantime has seen a later state of the repository.
    if ((await store.get(sets, name))?.version !== before.version) return false;
    return writeSet(change, before, newest, before.value, pinning) !== before.value;
  });
  return result;
}
