import { formatDuration, parseDurationMs } from "../../lib/model/duration.ts";
import { messageOf } from "../../lib/model/errors.ts";
import { DEFAULT_RUN_TIMEOUT, type Assignment, type Binding } from "../../lib/model/intent.ts";
import { MAX_OUTPUTS_MIB } from "../../lib/model/limits.ts";
import { isLargerThan } from "../../lib/model/measure.ts";
import { MAX_INLINE_OUTPUTS_BYTES, type OutputsBlob, type Run } from "../../lib/model/report.ts";
import { commitOf } from "../../lib/model/source.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { randomHex } from "../../lib/platform/random.ts";
import { afterRepair } from "../drift/memory.ts";
import { withRefresh } from "../drift/repair.ts";
import { adviceOn, behindOwnRun } from "./advice.ts";
import { appliedBy, fingerprintToMatch } from "./applied.ts";
import { statusOf, type Status, type Work } from "./decide.ts";
import type { DiskRoom } from "./disk-room.ts";
import { countFailure, MAX_TIMER_MS } from "./failure.ts";
import type { HeldStack } from "./held-stack.ts";
import type { RecordStore } from "./record-store.ts";
import { addRun, isSameRequest, type StackRecord } from "./record.ts";
import { RunLog } from "./run-log.ts";
import { StackFailure, type ActiveRun, type Outputs, type Runner, type Task } from "./runner.ts";

/** What `abort()` would make for each attempt, with a stack trace that is costly and tells nothing. */
const OVER = new DOMException("The attempt is over.", "AbortError");

export interface AttemptContext {
  runner: Runner;
  store: RecordStore;
  log: Logger;
  firstRetryMs: number;
  onRunEnd: (run: Run) => void;
  disk?: DiskRoom;
}

/** One go at one assignment: it calls the runner and writes the outcome into the stack's record. */
export class Attempt {
  runLog: RunLog | undefined;
  readonly #stack: HeldStack;
  readonly #assignment: Assignment;
  readonly #context: AttemptContext;
  readonly #log: Logger;
  readonly #abort = new AbortController();
  readonly #startedAt = new Date().toISOString();

  constructor(stack: HeldStack, context: AttemptContext) {
    this.#stack = stack;
    this.#assignment = stack.record.assignment;
    this.#context = context;
    this.#log = context.log.child({ stack: this.#assignment.id, uid: stack.uid });
  }

  /** Never rejects. */
  async perform(work: Work): Promise<void> {
    const { record } = this.#stack;
    const timeout = this.#assignment.intent.spec.timeout ?? DEFAULT_RUN_TIMEOUT;
    const timeoutMs = Math.min(parseDurationMs(timeout) || MAX_TIMER_MS, MAX_TIMER_MS);
    const timer = setTimeout(() => this.#timeOut(timeoutMs), timeoutMs);
    let failure: StackFailure | undefined;
    const { disk } = this.#context;
    const unsubscribe = disk?.onFull((cause) => this.abort(cause));
    try {
      const shortage = disk && (await disk.shortage());
      if (shortage) throw shortage;
      await this.#call(work);
    } catch (error) {
      const ofDisk = disk && !this.#abort.signal.aborted ? await disk.blame(error) : undefined;
      failure = ofDisk ?? this.#explain(error);
      this.#log.warn({ reason: failure.reason, cause: failure.message }, "attempt failed");
    }
    clearTimeout(timer);
    unsubscribe?.();
    this.#abort.abort(OVER);
    this.#endRun(failure);
    if (!this.#isCurrent()) return;
    record.failure =
      failure &&
      countFailure(record.failure, failure, {
        assignment: this.#assignment,
        advice: adviceOn(failure, record),
        wasRun: this.runLog !== undefined,
        firstRetryMs: this.#context.firstRetryMs,
      });
  }

  /** The attempt then fails with `cause`, unless it is too far along to be stopped. */
  abort(cause: StackFailure): void {
    this.#abort.abort(cause);
  }

  /** Of the stack's present assignment, which may be newer than the attempt's. */
  status(): Status {
    const { record } = this.#stack;
    if (!this.#isCurrent()) return behindOwnRun(record.assignment, this.#startedAt);
    // A failure stays in view until another run has really begun.
    return record.failure && !this.runLog ? statusOf(record.failure) : { phase: "Running" };
  }

  async #call(work: Work): Promise<void> {
    const { runner } = this.#context;
    const { record } = this.#stack;
    if (work.kind === "propose") {
      const proposal = await runner.propose(this.#assignment.intent, record.binding, this.#abort.signal);
      if (this.#isCurrent()) record.proposal = proposal;
    } else if (work.kind === "destroy") {
      await runner.destroy(this.#taskFor(work.binding));
      record.ended = "destroy";
      record.result = undefined;
    } else {
      const { intent } = this.#assignment;
      const { repairing: repair, mustRefresh } = record;
      const appliedFingerprint = repair ? undefined : fingerprintToMatch(record, Date.now());
      const task = { ...this.#taskFor(work.binding), appliedFingerprint, repair };
      if (mustRefresh) task.intent = { ...intent, spec: withRefresh(intent.spec, true) };
      const { outputs, fingerprint, refusals } = await runner.up(task);
      if (repair && record.drift) record.drift = afterRepair(record.drift, repair, Date.now(), refusals);
      if (record.repairing === repair) record.repairing = undefined;
      if (mustRefresh && this.#isCurrent()) record.mustRefresh = undefined;
      record.accepted = undefined;
      if (outputs) record.result = await this.#storeOutputs(outputs);
      const commit = commitOf(intent.source);
      if (record.result && commit !== undefined && !intent.spec.preview) record.result = { ...record.result, commit };
      const applied = appliedBy(this.#assignment, fingerprint, Date.now());
      // A commit that needed no run does not put the next resync off.
      record.applied = this.runLog ? applied : { ...applied, resyncAtMs: record.applied?.resyncAtMs };
    }
  }

  #taskFor(binding: Binding): Task {
    const { uid, id, serial, isFromCluster, intent } = this.#assignment;
    const { record } = this.#stack;
    // A preview creates nothing, and so cannot duplicate anything.
    const history = record.mayHaveRun && !intent.spec.preview ? { ...record.history, deployed: true } : record.history;
    return {
      uid,
      id,
      serial,
      isFromCluster,
      intent,
      binding,
      history,
      accepted: record.accepted,
      signal: this.#abort.signal,
      setProject: (project) => (record.project = project),
      beginRun: (operation) => this.#beginRun(operation),
    };
  }

  #beginRun(operation: Run["operation"]): ActiveRun {
    const stack = this.#stack;
    const { record } = stack;
    const runLog = (this.runLog = new RunLog(this.#context.store.logFolderOf(stack.uid)));
    const id = randomHex(8);
    const commit = commitOf(this.#assignment.intent.source);
    const run: Run = {
      id,
      operation,
      result: "running",
      startedAt: new Date().toISOString(),
      ...(commit && { commit }),
    };
    addRun(record, run);
    runLog.write(`Run ${id}: ${operation} of ${this.#assignment.id}, started at ${run.startedAt}\n`);
    this.#log.info({ run: id, operation }, "run started");
    const update = (news: Partial<Run>): void => {
      record.lastRun = { ...run, ...record.lastRun, ...news };
      stack.setStatus(this.status());
      // Should this write fail, so will the one that `remember` awaits, or the one that ends the attempt.
      stack.save().catch(() => undefined);
    };
    update({});
    return {
      history: record.history,
      log: (text) => runLog.write(text),
      setPermalink: (permalink) => update({ permalink }),
      setChanges: (changes) => update({ changes }),
      remember: async (history) => {
        record.history = { ...record.history, ...history };
        if (record.history.deployed) record.mayHaveRun = undefined;
        record.applied = undefined;
        stack.setStatus(this.status());
        await stack.save();
      },
    };
  }

  #endRun(failure: StackFailure | undefined): void {
    const { record } = this.#stack;
    if (!this.runLog || !record.lastRun) return;
    const result = failure ? "failed" : "succeeded";
    record.lastRun = {
      ...record.lastRun,
      result,
      finishedAt: new Date().toISOString(),
      ...(failure && { reason: failure.reason }),
    };
    this.runLog.write(failure ? `Run failed (${failure.reason}): ${failure.message}\n` : "Run succeeded.\n");
    this.runLog.close();
    this.#log.info({ run: record.lastRun.id, result, changes: record.lastRun.changes }, "run ended");
    this.#context.onRunEnd(record.lastRun);
  }

  async #storeOutputs({ masked, revealed }: Outputs): Promise<StackRecord["result"]> {
    const { uid, record } = this.#stack;
    if ([masked, revealed ?? {}].some((outputs) => isLargerThan(outputs, MAX_OUTPUTS_MIB))) {
      const message = `The update was made, but its outputs come to more than ${MAX_OUTPUTS_MIB} MiB and are not kept. Export less.`;
      throw new StackFailure("permanent", "ProjectInvalid", message);
    }
    const fitsInline = Buffer.byteLength(JSON.stringify(masked)) <= MAX_INLINE_OUTPUTS_BYTES;
    const blob: OutputsBlob = { salt: record.outputsSalt, masked, revealed: revealed ?? masked };
    const outputsBlob =
      revealed || !fitsInline ? await this.#context.store.saveOutputs(uid, Buffer.from(JSON.stringify(blob))) : "";
    return { ...(fitsInline && { outputs: masked }), ...(outputsBlob && { outputsBlob }) };
  }

  #timeOut(timeoutMs: number): void {
    const limit = `${formatDuration(timeoutMs)} (the template's timeout)`;
    this.#abort.abort(
      this.runLog
        ? new StackFailure(
            "own",
            "TimedOut",
            `The run was stopped after ${limit}. Its last lines until then:\n${this.runLog.lastLines()}`,
          )
        : new StackFailure("passing", "TimedOut", `The source or the backend did not answer within ${limit}.`),
    );
  }

  #explain(error: unknown): StackFailure {
    const { signal } = this.#abort;
    const cause: unknown = signal.aborted ? signal.reason : error;
    if (cause instanceof StackFailure) return cause;
    this.#log.error({ err: cause }, "unexpected failure");
    return new StackFailure("passing", "AgentError", messageOf(cause), { cause });
  }

  #isCurrent(): boolean {
    return isSameRequest(this.#assignment, this.#stack.record.assignment);
  }
}
