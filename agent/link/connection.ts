import { messageOf } from "../../lib/model/errors.ts";
import { entryWeight } from "../../lib/model/inventory.ts";
import type { Report } from "../../lib/model/report.ts";
import { version } from "../../lib/platform/installation.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { Outbox } from "../../lib/platform/outbox.ts";
import { uploadBlob } from "../../proto/blob-transfer.ts";
import { assignmentFromWire, reportToWire } from "../../proto/convert.ts";
import type { BlobsClient } from "../../proto/gen/stackfleet/v1/blobs.ts";
import type { AgentMessage, HubMessage, LinkClient } from "../../proto/gen/stackfleet/v1/link.ts";
import { batches, PROTOCOL_VERSION } from "../../proto/transport.ts";
import { CallServer } from "./calls.ts";
import type { LinkedStacks } from "./linked-stacks.ts";

const REPORTS_PER_LOAD = 200;
const INVENTORY_ENTRY_BYTES = 64;
const UPLOAD_TIMEOUT_MS = 60_000;

export interface ConnectionOptions {
  link: LinkClient;
  blobs: BlobsClient;
  stacks: LinkedStacks;
  clusterUid: string;
  log: Logger;
  onWelcome: () => void;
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
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.#calls = new CallServer(options.stacks, (value) => this.#send({ $case: "callReply", value }));
  }

  async run(signal: AbortSignal): Promise<void> {
    const { link, stacks, clusterUid } = this.#options;
    void this.#send({
      $case: "hello",
      value: { protocolVersion: PROTOCOL_VERSION, agentVersion: version, clusterUid },
    });
    const unsubscribe = stacks.onReport((uid) => this.#outbox.markChanged([uid]));
    try {
      const outgoing = this.#outbox.drain(REPORTS_PER_LOAD, (uids) => this.#loadReports(uids, signal));
      for await (const { body } of link.connect(outgoing, { signal })) await this.#receive(body);
    } finally {
      unsubscribe();
      clearInterval(this.#heartbeat);
      this.#outbox.close();
      await this.#calls.stop();
    }
  }

  async #receive(body: HubMessage["body"]): Promise<void> {
    const { stacks } = this.#options;
    switch (body?.$case) {
      case "welcome":
        this.#options.onWelcome();
        this.#beat();
        this.#heartbeat ??= setInterval(() => this.#beat(), body.value.heartbeatMs);
        return;
      case "inventoryRequest": {
        this.#sendInventory();
        return;
      }
      case "assignments":
        return stacks.assign(body.value.assignments.map(assignmentFromWire));
      case "resend": {
        this.#outbox.markChanged(body.value.uids);
        return;
      }
      case "forget":
        return stacks.forget(body.value.uids);
      case "call": {
        this.#calls.start(body.value);
        return;
      }
      case "callCancel": {
        this.#calls.cancel(body.value.id);
        return;
      }
      case undefined:
        // From a newer hub, which does not rely on an answer.
        return;
    }
  }

  #send(body: AgentMessage["body"]): Promise<void> {
    return this.#outbox.send({ body });
  }

  #beat(): void {
    let checksum = 0n;
    for (const entry of this.#options.stacks.inventory()) checksum += BigInt(entryWeight(entry));
    void this.#send({ $case: "summary", value: { checksum: checksum.toString() } });
    this.#outbox.markChanged(this.#failedUploads);
    this.#failedUploads.clear();
  }

  // Not awaited: if each side stopped reading until it could write, two full streams would wait for each other.
  #sendInventory(): void {
    for (const entries of batches(this.#options.stacks.inventory(), () => INVENTORY_ENTRY_BYTES)) {
      void this.#send({ $case: "inventory", value: { entries, last: false } });
    }
    void this.#send({ $case: "inventory", value: { entries: [], last: true } });
  }

  async #loadReports(uids: string[], signal: AbortSignal): Promise<AgentMessage[]> {
    const reports = uids.flatMap((uid) => this.#options.stacks.report(uid) ?? []);
    for (const report of reports) await this.#uploadOutputs(report, signal);
    const sized = batches(reports.map(reportToWire), (report) => 5000 + (report.outputsJson?.length ?? 0));
    return [...sized].map((batch) => ({ body: { $case: "reports", value: { reports: batch } } }));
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
