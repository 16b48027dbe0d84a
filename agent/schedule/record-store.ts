import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import path from "node:path";
import { FleetError, hasCode } from "../../lib/model/errors.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import { blobDigest } from "../../proto/blob-transfer.ts";
import type { Baseline } from "../drift/baseline.ts";
import type { StackRecord } from "./record.ts";

const FORMAT = 1;
const RECORD_FILE = "record.json";
const BASELINE_FILE = "baseline.json";
const OUTPUTS_PREFIX = "outputs-";

/** One folder per uid, with the stack's record, its outputs blob, its drift baseline and its logs. */
export class RecordStore {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  logFolderOf(uid: string): string {
    return path.join(this.#folderOf(uid), "logs");
  }

  async loadAll(): Promise<StackRecord[]> {
    await mkdir(this.#root, { recursive: true, mode: 0o700 });
    const records: StackRecord[] = [];
    for (const entry of await readdir(this.#root, { withFileTypes: true })) {
      if (!entry.isDirectory()) continue;
      const file = path.join(this.#root, entry.name, RECORD_FILE);
      const text = await readTextIfPresent(file);
      if (text === undefined) await rm(path.dirname(file), { recursive: true });
      else records.push(parseRecord(file, text));
    }
    return records;
  }

  async save(record: StackRecord): Promise<void> {
    const file = path.join(this.#folderOf(record.assignment.uid), RECORD_FILE);
    await writeFileDurably(file, JSON.stringify({ format: FORMAT, record }));
  }

  async remove(uid: string): Promise<void> {
    await rm(path.join(this.#folderOf(uid), RECORD_FILE), { force: true });
    await rm(this.#folderOf(uid), { recursive: true, force: true });
  }

  /** Returns the blob's digest. The blob before stays, since the record on disk still names it. */
  async saveOutputs(uid: string, blob: Uint8Array): Promise<string> {
    const digest = blobDigest(blob);
    await writeFileDurably(this.#outputsFile(uid, digest), blob);
    return digest;
  }

  async readOutputs(uid: string, digest: string): Promise<Buffer | undefined> {
    try {
      return await readFile(this.#outputsFile(uid, digest));
    } catch (error) {
      if (hasCode(error, "ENOENT")) return undefined;
      throw error;
    }
  }

  async removeOutputs(uid: string, digest: string): Promise<void> {
    await rm(this.#outputsFile(uid, digest), { force: true });
  }

  async saveBaseline(uid: string, baseline: Baseline): Promise<void> {
    await writeFileDurably(path.join(this.#folderOf(uid), BASELINE_FILE), JSON.stringify(baseline));
  }

  /** One that is damaged counts as absent, since the state gives it again. */
  async readBaseline(uid: string): Promise<Baseline | undefined> {
    const text = await readTextIfPresent(path.join(this.#folderOf(uid), BASELINE_FILE));
    try {
      return text === undefined ? undefined : (JSON.parse(text) as Baseline);
    } catch {
      return undefined;
    }
  }

  #folderOf(uid: string): string {
    return path.join(this.#root, uid);
  }

  #outputsFile(uid: string, digest: string): string {
    return path.join(this.#folderOf(uid), OUTPUTS_PREFIX + digest);
  }
}

function parseRecord(file: string, text: string): StackRecord {
  let stored: { format?: number; record: StackRecord };
  try {
    stored = JSON.parse(text) as typeof stored;
  } catch {
    // The parser's message would quote the file, which may hold a passphrase.
    throw new FleetError("failed", `${file} is damaged. Remove its folder, and the stack is taken up afresh.`);
  }
  if (stored.format !== FORMAT) {
    const found = String(stored.format);
    throw new FleetError("failed", `${file} has format ${found}, and this agent reads ${FORMAT}. Upgrade the agent.`);
  }
  return stored.record;
}
