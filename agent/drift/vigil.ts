import { setMaxListeners } from "node:events";
import { parseDurationMs } from "../../lib/model/duration.ts";
import { messageOf } from "../../lib/model/errors.ts";
import { DEFAULT_RUN_TIMEOUT, type Binding } from "../../lib/model/intent.ts";
import { canonicalJson } from "../../lib/model/json.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import { MAX_TIMER_MS } from "../schedule/failure.ts";
import type { HeldStack } from "../schedule/held-stack.ts";
import type { Target } from "../schedule/runner.ts";
import type { Slots } from "../watch/slots.ts";
import { takeBaseline, type Baseline } from "./baseline.ts";
import type { LiveObjects } from "./cluster-objects.ts";
import type { Difference, Expectation } from "./expectation.ts";
import { checkIntervalMs, checkWaitMs, withFindings, type DriftMemory } from "./memory.ts";
import { ObjectWatch } from "./object-watch.ts";
import type { Patches } from "./patches.ts";
import type { CheckedDifference } from "./refresh-preview.ts";
import type { RevealedState } from "./revealed-state.ts";

const BASELINE_RETRY = { firstMs: 5000, maxMs: 600_000 };
/** Checks that fell due while the agent was away are spread over this long, or over a quarter of their interval. */
const CATCH_UP_MS = 300_000;
const GIVE_WAY_MS = 1000;
const MAX_ERROR_LENGTH = 1000;

export interface DriftRunner {
  revealState(target: Target): Promise<RevealedState>;
  previewDrift(target: Target): Promise<CheckedDifference[]>;
}

/** What the vigils of one agent share. */
export interface VigilContext {
  runner: DriftRunner;
  cluster: LiveObjects;
  patches: Patches;
  baselines: Slots;
  checks: Slots;
  hasQueuedRuns: () => boolean;
}

type Coverage = Omit<Baseline, "runId" | "salt" | "objects">;

/** Looks for one stack's drift for as long as it stays Ready, and notes what it finds in the stack's record. */
export class Vigil {
  /** Resolves once it has been ended and has no process left. */
  readonly done: Promise<void>;
  readonly #stack: HeldStack;
  readonly #binding: Binding;
  readonly #context: VigilContext;
  readonly #restate: () => void;
  readonly #end = new AbortController();
  #nap: AbortController | undefined;
  #interval: string | undefined;

  constructor(stack: HeldStack, binding: Binding, context: VigilContext, restate: () => void) {
    this.#stack = stack;
    this.#binding = binding;
    this.#context = context;
    this.#restate = restate;
    setMaxListeners(0, this.#end.signal);
    this.done = this.#keep();
  }

  end(): void {
    this.#end.abort();
    this.#nap?.abort();
  }

  /** To be called whenever the assignment may have changed. */
  reconsider(): void {
    const { interval } = this.#stack.record.assignment.drift ?? {};
    if (interval !== this.#interval) this.#nap?.abort();
    this.#interval = interval;
  }

  async #keep(): Promise<void> {
    const { signal } = this.#end;
    let begun: [ObjectWatch, Coverage] | undefined;
    for (let failures = 1; !begun && !signal.aborted; failures++) {
      try {
        begun = await this.#context.baselines.run(async () => this.#watch(await this.#baseline()));
      } catch (error) {
        this.#note({ baselineError: `Cannot read the stack's state to watch it: ${brief(error)}` });
        await pause(backoffMs(failures, BASELINE_RETRY), signal);
      }
    }
    // Until then it would seem that nothing needs a check, and the last one's findings would be dropped.
    await begun?.[0].start();
    while (begun && !signal.aborted) if (await this.#awaitCheck()) await this.#check(...begun);
  }

  async #baseline(): Promise<Baseline> {
    const [stack, { runner, cluster }, { signal }] = [this.#stack, this.#context, this.#end];
    signal.throwIfAborted();
    const [runId, earlier] = [stack.record.lastRun?.id ?? "", await stack.baseline()];
    if (earlier?.runId === runId) return earlier;
    const state = await this.#call((target) => runner.revealState(target));
    const { clusterUid } = this.#binding;
    const baseline = await takeBaseline({ runId, state, cluster, clusterUid, earlier, signal });
    signal.throwIfAborted();
    await stack.saveBaseline(baseline);
    return baseline;
  }

  #watch({ runId, salt, objects, ...coverage }: Baseline): [ObjectWatch, Coverage] {
    const [{ cluster, patches }, { signal }] = [this.#context, this.#end];
    signal.throwIfAborted();
    patches.set(this.#stack.uid, objects);
    const watch = this.#objectWatch(objects, coverage, { cluster, patches, signal });
    const { findings, checkFromMs = Date.now() } = this.#memory;
    const sources = new Set(objects.map(sourceOf));
    const kept = findings.filter(({ by, urn, object }) => by === "check" || sources.has(urn + object));
    // A run may have put right what the last check found.
    const isOutdated = kept.some(({ by }) => by === "check") && this.#hasRunSinceCheck();
    this.#note({ findings: kept, checkFromMs: isOutdated ? 0 : checkFromMs, baselineError: undefined });
    return [watch, coverage];
  }

  /** Apart from `#watch`, so that the callbacks do not keep the baseline in memory. */
  #objectWatch(
    objects: Expectation[],
    coverage: Coverage,
    shared: Pick<VigilContext, "cluster" | "patches"> & { signal: AbortSignal },
  ): ObjectWatch {
    const watch: ObjectWatch = new ObjectWatch(objects, {
      ...shared,
      load: async () => (await this.#stack.baseline()) ?? Promise.reject(new Error("Its baseline has been removed.")),
      onLooked: (looked) => this.#noteLooks(looked),
      onCoverage: () => this.#noteCoverage(watch, coverage),
    });
    return watch;
  }

  #hasRunSinceCheck(): boolean {
    return (this.#stack.record.lastRun?.finishedAt ?? "") > (this.#memory.checkedAt ?? "");
  }

  #noteLooks(looked: [Expectation, Difference[]][]): void {
    const sources = new Set(looked.map(([expectation]) => sourceOf(expectation)));
    const fresh = looked.flatMap(([{ urn, helmRevision }, found]) =>
      found.map((difference) => ({ ...difference, urn, by: helmRevision ? ("helm" as const) : ("watch" as const) })),
    );
    const { findings } = this.#memory;
    this.#note({ findings: withFindings(findings, ({ urn, object }) => sources.has(urn + object), fresh, Date.now()) });
  }

  #noteCoverage({ problems }: ObjectWatch, { elsewhere, others, unreadReleases }: Coverage): void {
    const parts = [
      others > 0 && `resources that are not Kubernetes objects: ${others}`,
      elsewhere > 0 && `objects in other clusters: ${elsewhere}`,
      unreadReleases > 0 && `Helm releases whose objects cannot be read: ${unreadReleases}`,
      ...[...problems].map(([kind, problem]) => `the kind ${kind}: ${problem}`),
    ].filter((part) => part !== false);
    const unwatched = parts.length > 0 ? parts.join("; ").slice(0, MAX_ERROR_LENGTH).toWellFormed() : undefined;
    if ((unwatched === undefined) !== (this.#memory.unwatched === undefined)) this.#nap?.abort();
    this.#note({ unwatched });
  }

  /** False if what the time of the next check rests on has changed first. */
  async #awaitCheck(): Promise<boolean> {
    const { uid, record } = this.#stack;
    const { unwatched, checkFromMs = 0, findings } = this.#memory;
    const intervalMs = unwatched === undefined ? undefined : checkIntervalMs(record);
    const nap = (this.#nap = new AbortController());
    let waitMs = Infinity;
    if (intervalMs === undefined) {
      // No check would ever clear these.
      this.#note({ findings: findings.filter(({ by }) => by !== "check"), checkError: undefined });
    } else {
      waitMs = checkFromMs === 0 ? 0 : checkWaitMs(uid, checkFromMs, intervalMs, Date.now());
      if (waitMs < 0) waitMs = Math.random() * Math.min(CATCH_UP_MS, intervalMs / 4);
    }
    if (!this.#end.signal.aborted) await pause(Math.min(waitMs, MAX_TIMER_MS), nap.signal);
    return !nap.signal.aborted && waitMs <= MAX_TIMER_MS;
  }

  async #check(watch: ObjectWatch, { patchedElsewhere, temporary = [] }: Coverage): Promise<void> {
    const [{ runner, checks, hasQueuedRuns }, { signal }] = [this.#context, this.#end];
    const isPatched = ({ urn, field = "" }: CheckedDifference): boolean =>
      patchedElsewhere[urn]?.some((start) => field.startsWith(start)) ?? false;
    const hasExpired = ({ urn, change }: CheckedDifference): boolean => change === "deleted" && temporary.includes(urn);
    let outcome: Partial<DriftMemory>;
    try {
      const found = await checks.run(async () => {
        while (hasQueuedRuns() && !signal.aborted) await pause(GIVE_WAY_MS, signal);
        return this.#call((target) => runner.previewDrift(target));
      });
      const fresh = found.filter((one) => !watch.covers(one.urn) && !isPatched(one) && !hasExpired(one));
      const checked = fresh.map((difference) => ({ ...difference, by: "check" as const }));
      const isReplaced = ({ urn, by }: DriftMemory["findings"][number]): boolean => by !== "helm" && !watch.covers(urn);
      const findings = withFindings(this.#memory.findings, isReplaced, checked, Date.now());
      outcome = { findings, checkError: undefined };
    } catch (error) {
      outcome = { checkError: `The scheduled check failed: ${brief(error)}` };
    }
    this.#note({ ...outcome, checkFromMs: Date.now(), checkedAt: new Date().toISOString() });
  }

  /** The signal also aborts when the call is over, which lets go of what it has taken from the caches. */
  async #call<Result>(use: (target: Target) => Promise<Result>): Promise<Result> {
    const { intent } = this.#stack.record.assignment;
    const timeoutMs = parseDurationMs(intent.spec.timeout ?? DEFAULT_RUN_TIMEOUT) || MAX_TIMER_MS;
    const over = new AbortController();
    const timer = setTimeout(() => over.abort(new Error("It outlasted the template's timeout.")), timeoutMs);
    try {
      this.#end.signal.throwIfAborted();
      return await use({ intent, binding: this.#binding, signal: AbortSignal.any([this.#end.signal, over.signal]) });
    } finally {
      clearTimeout(timer);
      over.abort();
    }
  }

  get #memory(): DriftMemory {
    return this.#stack.record.drift ?? { findings: [] };
  }

  #note(news: Partial<DriftMemory>): void {
    const [before, after] = [this.#memory, { ...this.#memory, ...news }];
    if (this.#end.signal.aborted || canonicalJson(before) === canonicalJson(after)) return;
    this.#stack.record.drift = after;
    // Never within an assessment.
    queueMicrotask(() => {
      if (!this.#end.signal.aborted) this.#restate();
    });
  }
}

function sourceOf({ urn, label }: Expectation): string {
  return urn + label;
}

function brief(error: unknown): string {
  return messageOf(error).slice(0, MAX_ERROR_LENGTH).toWellFormed();
}
