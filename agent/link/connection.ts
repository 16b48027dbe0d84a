import { messageOf } from "../../lib/model/errors.ts";
import { entryWeight, type InventoryEntry } from "../../lib/model/inventory.ts";
import { rememberEach } from "../../lib/model/remember.ts";
import type { Report } from "../../lib/model/report.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { Outbox } from "../../lib/platform/outbox.ts";
import { uploadBlob } from "../../proto/blob-transfer.ts";
import { assignmentFromWire, assignmentToWire, reportToWire } from "../../proto/convert.ts";
import type { BlobsClient } from "../../proto/gen/stackfleet/v1/blobs.ts";
import type { AgentMessage, Hello, HubMessage, LinkClient, Welcome } from "../../proto/gen/stackfleet/v1/link.ts";
import type * as wire from "../../proto/gen/stackfleet/v1/link.ts";
import { batches } from "../../proto/transport.ts";
import { CallServer } from "./calls.ts";
import type { LinkedCluster, LinkedStacks } from "./linked-stacks.ts";
import { readMemo, writeMemo } from "./memo-file.ts";
import { ReportGatherer } from "./report-gatherer.ts";

const REPORTS_PER_LOAD = 200;
const INVENTORY_ENTRY_BYTES = 64;
/** Besides its intent. It allows for its report. */
const HOLDING_BYTES = 10_000;
const UPLOAD_TIMEOUT_MS = 60_000;

/** So a heartbeat hashes only the stacks that have changed. */
const weightOf = rememberEach((entry: InventoryEntry) => BigInt(entryWeight(entry)));

export interface ConnectionOptions {
  link: LinkClient;
  blobs: BlobsClient;
  stacks: LinkedStacks;
  cluster: LinkedCluster;
  log: Logger;
  dataDir: string;
  hello: Omit<Hello, "memo">;
  onWelcome: (welcome: Welcome) => void;
}

/** One stream to the hub, from Hello until either side ends it. */
export class Connection {
  readonly #options: ConnectionOptions;
  readonly #outbox = new Outbox<AgentMessage>();
  readonly #calls: CallServer;
  /** By uid, the outputs blob that the hub is known to have. */
  readonly #uploaded = new Map<string, string>();
  /** Stacks whose blob the hub would not take. Each heartbeat tries them again. */
  readonly #failedUploads = new Set<string>();
  #unsavedMemo: Uint8Array | undefined;
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.#calls = new CallServer(options.stacks, options.cluster, (value) => this.#send({ $case: "callReply", value }));
  }

  async run(signal: AbortSignal): Promise<void> {
    const { link, stacks, hello, dataDir } = this.#options;
    void this.#send({ $case: "hello", value: { ...hello, memo: await readMemo(dataDir) } });
    const gatherer = new ReportGatherer((uids) => this.#outbox.markChanged(uids));
    const unsubscribe = stacks.onReport((_uid, report) => gatherer.add(report));
    try {
      const outgoing = this.#outbox.drain(REPORTS_PER_LOAD, (uids) => this.#loadReports(uids, signal));
      for await (const { body } of link.connect(outgoing, { signal })) await this.#receive(body, signal);
    } finally {
      unsubscribe();
      gatherer.flush();
      clearInterval(this.#heartbeat);
      this.#outbox.close();
      await this.#calls.stop();
    }
  }

  async #receive(body: HubMessage["body"], signal: AbortSignal): Promise<void> {
    const { stacks } = this.#options;
    switch (body?.$case) {
      case "welcome":
        this.#options.onWelcome(body.value);
        this.#beat();
        this.#heartbeat ??= setInterval(() => this.#beat(), body.value.heartbeatMs);
        return;
      case "inventoryRequest": {
        this.#sendInventory();
        return;
      }
      case "memo":
        // A full disk must not cut the link, which is how anyone hears of it.
        this.#unsavedMemo = body.value;
        return this.#saveMemo().catch(() => undefined);
      case "holdingsRequest":
        this.#sendHoldings(signal).catch((error: unknown) =>
          this.#options.log.error({ cause: messageOf(error) }, "cannot tell the hub what this agent holds"),
        );
        return;
      case "assignments":
        await this.#saveMemo();
        return stacks.assign(body.value.assignments.map(assignmentFromWire));
      case "resend": {
        this.#outbox.markChanged(body.value.uids);
        return;
      }
      case "forget":
        // What serves a Stack object has yet to see its end, and forgets it then.
        return stacks.forget(body.value.uids.filter((uid) => stacks.objectIdOf(uid) === undefined));
      case "letGo": {
        const held = body.value.uids.flatMap((uid) => stacks.assignment(uid) ?? []);
        return stacks.assign(held.map((assignment) => ({ ...assignment, goal: "orphan" })));
      }
      case "call": {
        this.#calls.start(body.value);
        return;
      }
      case "callCancel": {
        this.#calls.cancel(body.value.id);
        return;
      }
      case undefined:
        // Empty, or from a newer hub, which does not rely on an answer.
        return;
    }
  }

  #send(body: AgentMessage["body"]): Promise<void> {
    return this.#outbox.send({ body });
  }

  async #saveMemo(): Promise<void> {
    if (this.#unsavedMemo) await writeMemo(this.#options.dataDir, this.#unsavedMemo);
    this.#unsavedMemo = undefined;
  }

  async #sendHoldings(signal: AbortSignal): Promise<void> {
    const { stacks } = this.#options;
    // The hub may have lost these too.
    this.#uploaded.clear();
    const held = [...stacks.inventory()].flatMap(({ uid }) => {
      const assignment = stacks.assignment(uid);
      return assignment && !assignment.isFromCluster && stacks.report(uid)?.phase !== "Deleted" ? assignment : [];
    });
    const send = (page: Partial<wire.Holdings>): Promise<void> =>
      this.#send({ $case: "holdings", value: { uids: [], assignments: [], reports: [], last: false, ...page } });
    await send({ uids: held.map(({ uid }) => uid) });
    for (const page of batches(held, ({ intent }) => HOLDING_BYTES + JSON.stringify(intent).length)) {
      const reports = await this.#reportsOf(
        page.map(({ uid }) => uid),
        signal,
      );
      await send({ assignments: page.map(assignmentToWire), reports });
    }
    await send({ last: true });
  }

  *#inventory(): Iterable<InventoryEntry> {
    const { stacks } = this.#options;
    for (const entry of stacks.inventory()) {
      if (stacks.objectIdOf(entry.uid) === undefined) yield entry;
      else if (entry.reportTag !== "") yield { ...entry, assignmentTag: "" };
    }
  }

  #beat(): void {
    let checksum = 0n;
    for (const entry of this.#inventory()) checksum += weightOf(entry);
    void this.#send({ $case: "summary", value: { checksum: checksum.toString() } });
    this.#outbox.markChanged(this.#failedUploads);
    this.#failedUploads.clear();
  }

  // Not awaited: if each side stopped reading until it could write, two full streams would wait for each other.
  #sendInventory(): void {
    for (const entries of batches(this.#inventory(), () => INVENTORY_ENTRY_BYTES)) {
      void this.#send({ $case: "inventory", value: { entries, last: false } });
    }
    void this.#send({ $case: "inventory", value: { entries: [], last: true } });
  }

  async #loadReports(uids: string[], signal: AbortSignal): Promise<AgentMessage[]> {
    const sized = batches(await this.#reportsOf(uids, signal), (report) => 5000 + (report.outputsJson?.length ?? 0));
    return [...sized].map((batch) => ({ body: { $case: "reports", value: { reports: batch } } }));
  }

  async #reportsOf(uids: string[], signal: AbortSignal): Promise<wire.Report[]> {
    const { stacks } = this.#options;
    const reports: wire.Report[] = [];
    for (const report of uids.flatMap((uid) => stacks.report(uid) ?? [])) {
      const objectId = stacks.objectIdOf(report.uid);
      if (objectId === undefined) await this.#uploadOutputs(report, signal);
      // A Stack object's secrets stay in its cluster.
      const { passphrase, outputsBlob, ...shown } = report;
      reports.push(objectId === undefined ? reportToWire(report) : { ...reportToWire(shown), objectId });
    }
    return reports;
  }

  /** A hub with no room for the blob must still hear how the run ended. */
  async #uploadOutputs({ uid, outputsBlob }: Report, signal: AbortSignal): Promise<void> {
    if (outputsBlob === undefined || this.#uploaded.get(uid) === outputsBlob) return;
    const { blobs, stacks, log } = this.#options;
    try {
      const content = await stacks.outputsBlob(uid);
      const deadline = AbortSignal.any([signal, AbortSignal.timeout(UPLOAD_TIMEOUT_MS)]);
      if (content) this.#uploaded.set(uid, await uploadBlob(blobs, content, deadline));
    } catch (error) {
      this.#failedUploads.add(uid);
      log.warn({ uid, cause: messageOf(error) }, "cannot upload a stack's outputs");
    }
  }
}
