import { addAbortListener } from "node:events";
import { messageOf } from "../../lib/model/errors.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { objectKey } from "../checks/objects.ts";
import type { Baseline } from "./baseline.ts";
import type { LiveObjects } from "./cluster-objects.ts";
import { differences, type Difference, type Expectation } from "./expectation.ts";
import type { Patches } from "./patches.ts";

/** Between two looks of one stack, so that an object which changes all the time costs little. */
const REST_MS = 250;
const RETRY_MS = 10_000;

export interface ObjectWatchOptions {
  cluster: LiveObjects;
  patches: Patches;
  /** The digests stay on disk between looks: an idle stack keeps only its objects' names in memory. */
  load: () => Promise<Baseline>;
  onLooked: (looked: [Expectation, Difference[]][]) => void;
  /** `problems` is known for the first time, or has changed. */
  onCoverage: () => void;
  signal: AbortSignal;
}

interface Watched {
  index: number;
  urn: string;
  ref: ObjectRef;
  isHelms: boolean;
  watchProblem?: string;
  readProblem?: string;
}

/** Compares one stack's objects with its baseline, at the start and whenever one changes. */
export class ObjectWatch {
  readonly #options: ObjectWatchOptions;
  readonly #watched: Watched[];
  readonly #stale = new Set<Watched>();
  /** Those of which it is not known yet whether they can be watched. */
  readonly #undecided: Set<Watched>;
  #isLooking = false;
  #retry: NodeJS.Timeout | undefined;

  constructor(objects: Expectation[], options: ObjectWatchOptions) {
    this.#options = options;
    this.#watched = objects.map(({ urn, ref, helmRevision }, index) => {
      return { index, urn, ref, isHelms: helmRevision !== undefined };
    });
    this.#undecided = new Set(this.#watched);
  }

  /** Resolves once `problems` is known, or the signal aborts. */
  start(): Promise<void> {
    const { cluster, patches, signal } = this.#options;
    const known: PromiseWithResolvers<void> = Promise.withResolvers();
    addAbortListener(signal, () => known.resolve());
    const tell = (): void => {
      if (this.#tellCoverage()) known.resolve();
    };
    tell();
    for (const watched of this.#watched) {
      const listener = (problem?: string): void => {
        const hasChanged = this.#undecided.delete(watched) || watched.watchProblem !== problem;
        watched.watchProblem = problem;
        if (hasChanged) tell();
        if (problem === undefined) this.#look(watched);
      };
      cluster.follow(watched.ref, listener, signal);
    }
    patches.onChange((key) => {
      for (const watched of this.#watched) if (objectKey(watched.ref) === key) this.#look(watched);
    }, signal);
    return known.promise;
  }

  /** By kind, why objects are not watched. */
  get problems(): Map<string, string> {
    return new Map(this.#watched.flatMap((one) => (problemOf(one) ? [[one.ref.kind, problemOf(one)] as const] : [])));
  }

  /** Whether the scheduled check has nothing to add on this resource. */
  covers(urn: string): boolean {
    return this.#watched.some((watched) => watched.urn === urn && !watched.isHelms && !problemOf(watched));
  }

  #tellCoverage(): boolean {
    if (this.#undecided.size === 0) this.#options.onCoverage();
    return this.#undecided.size === 0;
  }

  #look(watched: Watched): void {
    this.#stale.add(watched);
    if (this.#isLooking) return;
    this.#isLooking = true;
    void this.#drain();
  }

  async #drain(): Promise<void> {
    const { signal } = this.#options;
    // Those that turn stale in this turn share the first look.
    await Promise.resolve();
    while (this.#stale.size > 0 && !signal.aborted) {
      const batch = [...this.#stale].filter(({ watchProblem }) => watchProblem === undefined);
      this.#stale.clear();
      await this.#compare(batch);
      const failed = this.#watched.filter(({ readProblem }) => readProblem !== undefined);
      clearTimeout(this.#retry);
      if (failed.length > 0) this.#retry = setTimeout(() => failed.forEach((one) => this.#look(one)), RETRY_MS).unref();
      await pause(REST_MS, signal);
    }
    this.#isLooking = false;
  }

  async #compare(batch: Watched[]): Promise<void> {
    const { cluster, patches, load, onLooked, signal } = this.#options;
    const looked: [Expectation, Difference[]][] = [];
    let loading: Promise<Baseline> | undefined;
    const before = batch.map(problemOf).join();
    const looks = batch.map(async (watched) => {
      try {
        const live = await cluster.read(watched.ref, signal);
        const { salt, objects } = await (loading ??= load());
        const [expectation, patched] = [objects[watched.index], patches.fieldsOf(watched.ref)];
        if (expectation) looked.push([expectation, differences(expectation, live, { salt, patched })]);
        watched.readProblem = undefined;
      } catch (error) {
        watched.readProblem = messageOf(error);
      }
    });
    await Promise.all(looks);
    if (signal.aborted) return;
    onLooked(looked);
    if (batch.map(problemOf).join() !== before) this.#tellCoverage();
  }
}

function problemOf({ watchProblem, readProblem }: Watched): string {
  return watchProblem ?? readProblem ?? "";
}
