import { digestOf } from "../../lib/model/json.ts";
import { isMoving, sourcesOf } from "../../lib/model/source.ts";
import { resyncPeriodMs } from "../../lib/model/template.ts";
import type { Hub } from "../hub.ts";
import { startOf, type Revision, type SetRecord } from "../plan/inputs.ts";
import { revisionKey, revisions, sets } from "../store/collections.ts";
import { changeFleet, type FleetChange } from "../store/fleet-changes.ts";
import { readNewestRevision } from "../store/subjects.ts";
import type { Stored } from "../store/transaction.ts";
import { Pinner, type Pinning } from "./pinner.ts";

/** Stores a set if it has changed, with a new revision if its spec or its pins have. Returns what is then stored. */
export function writeSet(
  change: FleetChange,
  before: Stored<SetRecord> | undefined,
  newest: Revision | undefined,
  wanted: SetRecord,
  pinning: Pinning,
  origin: "applied" | "held" | "polled",
): SetRecord {
  const { name, born, namespace, spec } = wanted;
  const isSourcePending = (pinning.error !== undefined && pinning.isPending) || undefined;
  const number = (newest?.number ?? 0) + 1;
  const isAhead = digestOf([namespace, spec]) !== digestOf([newest?.namespace, newest?.spec]);
  const isNew = pinning.error === undefined && (isAhead || digestOf(pinning.pins) !== digestOf(newest?.pins ?? null));
  // A poll may be what finds the source of an apply at last, and then does as that one asked.
  const isAsBefore = origin === "polled" || !(isAhead || isNew);
  const heldRevision = isAsBefore ? wanted.heldRevision : origin === "held" ? number : undefined;
  const isHeld = heldRevision === number;
  let set: SetRecord = { ...wanted, sourceError: pinning.error, isSourcePending, heldRevision };
  if (isNew) {
    const revision = { set: name, setBorn: born, number, namespace, spec, pins: pinning.pins };
    change.transaction.write(revisions, revisionKey(wanted.bornAs ?? name, born, number), undefined, revision);
    const start = { ...startOf(revision), generation: change.generation };
    const { apply } = set.starts ?? {};
    const isPolled = origin === "polled" && !isAhead;
    const starts =
      isHeld || spec.rollout?.trigger === "manual" ? { apply } : isPolled ? { apply, poll: start } : { apply: start };
    set = { ...set, revision: { number, generation: change.generation }, starts };
  }
  if (before && digestOf(set) === digestOf(before.value)) return before.value;
  change.transaction.write(sets, name, before, set);
  change.note("set", name);
  return set;
}

/** What a set's polls look at: each repository whose branch it follows, or else the set by itself. */
export function pollTargetsOf({ name, spec, sourceError, isRetired }: SetRecord): string[] {
  if (isRetired) return [];
  const polled = sourcesOf(spec).filter((source) => isMoving(source) || sourceError !== undefined);
  return [...new Set(polled.map((source) => (source.kind === "git" ? repositoryOf(source.url) : `set ${name}`)))];
}

/** The same for a repository's HTTPS and SSH URLs. */
export function repositoryOf(url: string): string {
  const [, host = "", path = url] = /^(?:\w+:\/\/)?(?:[^@/]+@)?([^:/]+)(?::\d+(?=\/))?[:/](.*)$/.exec(url) ?? [];
  return `${host}/${path.replace(/(\.git)?\/*$/, "")}`.toLowerCase();
}

/** How often each target is polled: as often as any of its sets asks. */
export function pollPeriodsMs(all: Iterable<SetRecord>): Map<string, number> {
  const periods = new Map<string, number>();
  for (const set of all) {
    const periodMs = resyncPeriodMs(set.spec.template.resyncFrequencySeconds);
    for (const target of pollTargetsOf(set)) periods.set(target, Math.min(periodMs, periods.get(target) ?? periodMs));
  }
  return periods;
}

/** Makes a revision of each set whose branch has moved, or whose missing source is there. Returns whether any changed. */
export async function pollSources(hub: Hub, target: string): Promise<boolean> {
  const { store } = hub;
  const pinner = new Pinner(hub);
  const polled = [...(await store.getMany(sets, await store.keys(sets))).values()].filter(({ value }) =>
    pollTargetsOf(value).includes(target),
  );
  const found = await Promise.all(
    polled.map(async (before) => {
      const newest = await readNewestRevision(store, before.value);
      return { before, newest, pinning: await pinner.pin(before.value, newest?.pins) };
    }),
  );
  const { result } = await changeFleet(store, async (change) => {
    const current = await store.getMany(
      sets,
      polled.map(({ key }) => key),
    );
    // An apply in the meantime has seen a later state of the repository.
    const unchanged = found.filter(({ before }) => current.get(before.key)?.version === before.version);
    return unchanged.filter(
      ({ before, newest, pinning }) =>
        writeSet(change, before, newest, before.value, pinning, "polled") !== before.value,
    ).length;
  });
  return result > 0;
}
