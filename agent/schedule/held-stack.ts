import { hash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { Drift } from "../../lib/model/drift.ts";
import type { Health, OutputsBlob, Report } from "../../lib/model/report.ts";
import type { Baseline } from "../drift/baseline.ts";
import type { Status } from "./decide.ts";
import type { RecordStore } from "./record-store.ts";
import type { StackRecord } from "./record.ts";

export interface StackHooks {
  onReport: (report: Report) => void;
  /** Is told of each status, and gives the health that goes with it. */
  healthOf: (stack: HeldStack, status: Status) => Health | undefined;
  driftOf: (stack: HeldStack, status: Status) => Drift | undefined;
}

/** One stack's record and its way to the disk. The hub is told only what is on disk, so a crash takes nothing back. */
export class HeldStack {
  readonly uid: string;
  readonly record: StackRecord;
  /** The record as it is on disk. */
  saved: StackRecord | undefined;
  readonly #store: RecordStore;
  readonly #hooks: StackHooks;
  #lastWrite: Promise<unknown> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;

  constructor(record: StackRecord, store: RecordStore, hooks: StackHooks) {
    this.uid = record.assignment.uid;
    this.record = record;
    this.#store = store;
    this.#hooks = hooks;
  }

  setStatus(status: Status): void {
    const { assignment, binding, proposal, history, result, lastRun, failure, project } = this.record;
    const health = this.#hooks.healthOf(this, status);
    const drift = this.#hooks.driftOf(this, status);
    const report: Report = {
      tag: "",
      uid: this.uid,
      serial: assignment.serial,
      digest: assignment.digest,
      ...status,
      ...(status.reason === "AwaitingHub" ? proposal : binding && { binding }),
      deployed: history.deployed,
      ...result,
      ...(lastRun && { lastRun }),
      ...(health && { health }),
      ...(drift && { drift }),
      ...(failure && { failures: failure.count }),
      ...(project && { project }),
    };
    // Its keys are not sorted first: another order would only have the report sent once more.
    report.tag = hash("sha256", JSON.stringify(report)).slice(0, 32);
    this.record.report = report;
  }

  /** Of the last successful `up`, however large. */
  async outputs(): Promise<Pick<OutputsBlob, "masked" | "revealed">> {
    const { outputs = {}, outputsBlob } = this.record.result ?? {};
    const blob = outputsBlob === undefined ? undefined : await this.#store.readOutputs(this.uid, outputsBlob);
    return blob ? (JSON.parse(blob.toString()) as OutputsBlob) : { masked: outputs, revealed: outputs };
  }

  baseline(): Promise<Baseline | undefined> {
    return this.#store.readBaseline(this.uid);
  }

  /** In turn with the record's writes, so that `settled` covers it. */
  saveBaseline(baseline: Baseline): Promise<void> {
    const write = this.#lastWrite.then(() => this.#store.saveBaseline(this.uid, baseline));
    this.#lastWrite = write.catch(() => undefined);
    return write;
  }

  /** Resolves once the record, as it is now or later, is on disk. Calls made during a write share the next one. */
  save(): Promise<void> {
    if (!this.#nextWrite) {
      this.#nextWrite = this.#lastWrite.then(() => this.#write());
      this.#lastWrite = this.#nextWrite.catch(() => undefined);
    }
    return this.#nextWrite;
  }

  /** Resolves when no write is under way. */
  async settled(): Promise<void> {
    await this.#lastWrite;
  }

  async #write(): Promise<void> {
    // The steps of an attempt that follow each other at once then share one write.
    await setImmediate();
    this.#nextWrite = undefined;
    const [before, after] = [this.saved, { ...this.record }];
    if (before && isSameRecord(before, after)) return;
    await this.#store.save(after);
    this.saved = after;
    if (after.report && after.report.tag !== before?.report?.tag) this.#hooks.onReport(after.report);
    const oldBlob = before?.result?.outputsBlob;
    if (oldBlob && oldBlob !== after.result?.outputsBlob) await this.#store.removeOutputs(this.uid, oldBlob);
  }
}

/** Parts are replaced and never edited, so only those that are other objects need a closer look. */
function isSameRecord(a: StackRecord, b: StackRecord): boolean {
  if (a.report?.tag !== b.report?.tag) return false;
  const parts = Object.keys({ ...a, ...b }) as (keyof StackRecord)[];
  return parts.every((part) => a[part] === b[part] || JSON.stringify(a[part]) === JSON.stringify(b[part]));
}
