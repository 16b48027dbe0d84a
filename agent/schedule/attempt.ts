import { randomBytes } from "node:crypto";
import { formatDuration, parseDurationMs } from "../../lib/model/duration.ts";
import { messageOf } from "../../lib/model/errors.ts";
import { DEFAULT_RUN_TIMEOUT, type Assignment, type Binding } from "../../lib/model/intent.ts";
import { MAX_INLINE_OUTPUTS_BYTES, type OutputsBlob, type Run } from "../../lib/model/report.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { Work } from "./decide.ts";
import { countFailure, MAX_TIMER_MS } from "./failure.ts";
import type { HeldStack } from "./held-stack.ts";
import type { RecordStore } from "./record-store.ts";
import { isSameRequest } from "./record.ts";
import { RunLog } from "./run-log.ts";
import { StackFailure, type ActiveRun, type Outputs, type Runner, type Task } from "./runner.ts";

export interface AttemptContext {
  runner: Runner;
  store: RecordStore;
  log: Logger;
  firstRetryMs: number;
  onRunEnd: (run: Run) => void;
}

/** One go at one assignment: it calls the runner and writes the outcome into the stack's record. */
export class Attempt {
  runLog: RunLog | undefined;
  readonly #stack: HeldStack;
  readonly #assignment: Assignment;
  readonly #context: AttemptContext;
  readonly #log: Logger;
  readonly #abort = new AbortController();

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
    try {
      await this.#call(work);
    } catch (error) {
      failure = this.#explain(error);
      this.#log.warn({ reason: failure.reason, cause: failure.message }, "attempt failed");
    }
    clearTimeout(timer);
    this.#endRun(failure);
    if (this.#isCurrent()) {
      record.failure = failure && countFailure(record.failure, failure, this.#assignment, this.#context.firstRetryMs);
    }
  }

  interrupt(): void {
    this.#abort.abort(new StackFailure("passing", "Interrupted", "The agent was stopped. It goes on when it is back."));
  }

  async #call(work: Work): Promise<void> {
    const { runner } = this.#context;
    const { record } = this.#stack;
    if (work.kind === "propose") {
      const proposal = await runner.propose(this.#assignment.intent, record.binding, this.#abort.signal);
      if (this.#isCurrent()) record.proposal = proposal;
    } else if (work.kind === "up") {
      const { outputs } = await runner.up(this.#taskFor(work.binding));
      if (outputs) await this.#keepResult(outputs);
    } else {
      await runner.destroy(this.#taskFor(work.binding));
      record.ended = "destroy";
      record.result = undefined;
    }
  }

  #taskFor(binding: Binding): Task {
    const { intent } = this.#assignment;
    const { history } = this.#stack.record;
    return {
      intent,
      binding,
      history,
      signal: this.#abort.signal,
      setProject: () => undefined,
      beginRun: (operation) => this.#beginRun(operation),
    };
  }

  #beginRun(operation: Run["operation"]): ActiveRun {
    const stack = this.#stack;
    const { record } = stack;
    const runLog = (this.runLog = new RunLog(this.#context.store.logFolderOf(stack.uid)));
    const id = randomBytes(8).toString("hex");
    const run: Run = (record.lastRun = { id, operation, result: "running", startedAt: new Date().toISOString() });
    runLog.write(`Run ${id}: ${operation} of ${this.#assignment.id}, started at ${run.startedAt}\n`);
    this.#log.info({ run: id, operation }, "run started");
    stack.setStatus({ phase: "Running" }, this.#assignment);
    // Should this write fail, so will the one that `remember` awaits.
    stack.save().catch(() => undefined);
    return {
      log: (text) => runLog.write(text),
      setPermalink: () => undefined,
      setChanges: (changes) => (record.lastRun = { ...run, changes }),
      remember: async (history) => {
        record.history = { ...record.history, ...history };
        record.appliedDigest = undefined;
        await stack.save();
      },
    };
  }

  #endRun(failure: StackFailure | undefined): void {
    const { record } = this.#stack;
    if (!this.runLog || !record.lastRun) return;
    const result = failure ? "failed" : "succeeded";
    record.lastRun = { ...record.lastRun, result, finishedAt: new Date().toISOString() };
    this.runLog.write(failure ? `Run failed (${failure.reason}): ${failure.message}\n` : "Run succeeded.\n");
    this.runLog.close();
    this.#log.info({ run: record.lastRun.id, result, changes: record.lastRun.changes }, "run ended");
    this.#context.onRunEnd(record.lastRun);
  }

  async #keepResult({ masked, revealed }: Outputs): Promise<void> {
    const { uid, record } = this.#stack;
    const { digest, intent } = this.#assignment;
    const fitsInline = Buffer.byteLength(JSON.stringify(masked)) <= MAX_INLINE_OUTPUTS_BYTES;
    const blob: OutputsBlob = { salt: record.outputsSalt, masked, revealed: revealed ?? masked };
    const outputsBlob =
      revealed || !fitsInline ? await this.#context.store.saveOutputs(uid, Buffer.from(JSON.stringify(blob))) : "";
    record.result = {
      ...(intent.source.kind === "git" && { commit: intent.source.commit }),
      ...(fitsInline && { outputs: masked }),
      ...(outputsBlob && { outputsBlob }),
    };
    record.appliedDigest = digest;
  }

  #timeOut(timeoutMs: number): void {
    const limit = `${formatDuration(timeoutMs)} (the template's timeout)`;
    this.#abort.abort(
      this.runLog
        ? new StackFailure("own", "TimedOut", `The run was stopped after ${limit}.`)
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
