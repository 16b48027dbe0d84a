import { digestOf } from "../../lib/model/json.ts";
import type { Report } from "../../lib/model/report.ts";
import type { Status } from "./decide.ts";
import type { RecordStore } from "./record-store.ts";
import type { StackRecord } from "./record.ts";

/** One stack's record and its way to the disk. The hub is told only what is on disk, so a crash takes nothing back. */
export class HeldStack {
  readonly uid: string;
  readonly record: StackRecord;
  /** The record as it is on disk. */
  saved: StackRecord | undefined;
  readonly #store: RecordStore;
  readonly #onReport: (uid: string) => void;
  #lastWrite: Promise<unknown> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;

  constructor(record: StackRecord, store: RecordStore, onReport: (uid: string) => void) {
    this.uid = record.assignment.uid;
    this.record = record;
    this.#store = store;
    this.#onReport = onReport;
  }

  setStatus(status: Status): void {
    const { assignment, binding, proposal, history, result, lastRun, failure, project } = this.record;
    const report: Omit<Report, "tag"> = {
      uid: this.uid,
      serial: assignment.serial,
      digest: assignment.digest,
      ...status,
      ...(status.reason === "AwaitingHub" ? proposal : binding && { binding }),
      deployed: history.deployed,
      ...result,
      ...(lastRun && { lastRun }),
      ...(failure && { failures: failure.count }),
      ...(project && { project }),
    };
    this.record.report = { ...report, tag: digestOf(report) };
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
    this.#nextWrite = undefined;
    const [before, after] = [this.saved, { ...this.record }];
    if (JSON.stringify(before) === JSON.stringify(after)) return;
    await this.#store.save(after);
    this.saved = after;
    if (after.report?.tag !== before?.report?.tag) this.#onReport(this.uid);
    const oldBlob = before?.result?.outputsBlob;
    if (oldBlob && oldBlob !== after.result?.outputsBlob) await this.#store.removeOutputs(this.uid, oldBlob);
  }
}
