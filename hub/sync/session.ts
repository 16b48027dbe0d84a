import { FleetError } from "../../lib/model/errors.ts";
import type { Intent } from "../../lib/model/intent.ts";
import { mapSecretValues } from "../../lib/model/secret-fields.ts";
import type { Source } from "../../lib/model/source.ts";
import { Outbox } from "../../lib/platform/outbox.ts";
import { assignmentToWire, reportFromWire } from "../../proto/convert.ts";
import {
  CallReply,
  HubMessage,
  type AgentMessage,
  type Call,
  type InventoryEntry,
  type Report,
} from "../../proto/gen/stackfleet/v1/link.ts";
import { batches } from "../../proto/transport.ts";
import type { Hub } from "../hub.ts";
import { assignmentOf, type Stack } from "../plan/stack.ts";
import { openMemo, type Memo } from "../recovery/memo.ts";
import { checkMemo, recoveryHolding } from "../recovery/standing.ts";
import { callChannel, clusterChannel, type ClusterEvent } from "../store/bus.ts";
import type { Connection } from "../store/clusters.ts";
import { RECOVERY_CHANNEL } from "../store/recovery.ts";
import { COUNTS, inventoryEntryOf, stacks } from "../store/stacks.ts";
import { Fenced } from "../store/store.ts";
import type { Stored } from "../store/transaction.ts";
import { HEARTBEAT_MS, openConnection, updateConnection } from "./connections.ts";
import { Doubt } from "./doubt.ts";
import { dropObserved, recordReports } from "./record-report.ts";
import { RecoveringLink } from "./recovering-link.ts";

const ASSIGNMENTS_PER_LOAD = 200;
/** Of calls and answers that an agent has not read. Assignments wait as uids, and do not count. */
const MAX_UNREAD_BYTES = 32 * 2 ** 20;
const MESSAGE_BYTES = 1024;
/**
 * Each generator between a session and its socket holds on to the last message until the next. So a batch that has come
 * in is emptied, and one that goes out and is larger than this is followed by an empty message.
 */
const MAX_HELD_BYTES = 4096;
const MAX_INVENTORY_ENTRIES = 200_000;

/** Serves one agent's stream, from its Hello until either side ends it or `signal` aborts. */
export async function* serveAgent(
  hub: Hub,
  cluster: string,
  incoming: AsyncIterable<AgentMessage>,
  signal: AbortSignal,
): AsyncGenerator<HubMessage> {
  const messages = incoming[Symbol.asyncIterator]();
  const first = await messages.next();
  if (first.done || first.value.body?.$case !== "hello")
    throw new FleetError("invalid", "An agent must begin with Hello.");
  const hello = first.value.body.value;
  const memo = openMemo(hub.sealer, cluster, hello.memo);
  await checkMemo(hub.store, memo);
  const isHeld = (await recoveryHolding(hub.store, cluster)) !== undefined;
  const early: ClusterEvent[] = [];
  let take = (event: ClusterEvent): void => void early.push(event);
  // Before the cluster shows as connected, from when on it may be called, and so before the first comparison too.
  const unsubscribe = await hub.bus.subscribe(clusterChannel(cluster), (text) =>
    take(JSON.parse(text) as ClusterEvent),
  );
  let stopListening: (() => void) | undefined;
  try {
    const session = new Session(hub, await openConnection(hub.store, cluster, hello), memo, isHeld);
    stopListening = await hub.bus.subscribe(RECOVERY_CHANNEL, () => session.onRecovery());
    take = (event) => session.onEvent(event);
    early.forEach(take);
    hub.log.info({ cluster }, "agent connected");
    // Stacks that were deferred for it can catch up.
    await hub.wakeAllSets();
    yield* session.run({ [Symbol.asyncIterator]: () => messages }, signal);
  } finally {
    unsubscribe();
    stopListening?.();
  }
}

class Session {
  readonly #hub: Hub;
  readonly #cluster: string;
  readonly #outbox = new Outbox<HubMessage>();
  readonly #recovering: RecoveringLink;
  readonly #doubt = new Doubt();
  #unreadBytes = 0;
  #connection: Stored<Connection>;
  /** The pages of an inventory that is coming in. */
  #inventory = new Map<string, InventoryEntry>();
  /** The message being handled. They are handled one at a time, so a slow Redis slows the agent and nothing piles up. */
  #handling: Promise<void> = Promise.resolve();
  #ended: { error?: unknown } | undefined;

  constructor(hub: Hub, connection: Stored<Connection>, memo: Memo | undefined, isHeld: boolean) {
    this.#hub = hub;
    this.#cluster = connection.key;
    this.#connection = connection;
    this.#recovering = new RecoveringLink(hub, connection.key, memo, isHeld, (body) => this.#send(body));
    this.#send({
      $case: "welcome",
      value: { heartbeatMs: HEARTBEAT_MS, protocolVersion: connection.value.protocolVersion },
    });
  }

  async *run(incoming: AsyncIterable<AgentMessage>, signal: AbortSignal): AsyncGenerator<HubMessage> {
    const { store, log } = this.#hub;
    const stop = (): void => this.#end();
    signal.addEventListener("abort", stop);
    try {
      if (signal.aborted) return;
      this.#readAll(incoming).then(stop, (error: unknown) => this.#end(error));
      yield* this.#outbox.drain(ASSIGNMENTS_PER_LOAD, (uids) => this.#loadAssignments(uids));
      const error = this.#ended?.error;
      if (error instanceof Fenced)
        throw new FleetError("failed", `A newer connection of cluster ${this.#cluster} has taken over.`);
      if (error instanceof Error) throw error;
    } finally {
      this.#end();
      signal.removeEventListener("abort", stop);
      // Either may fail, or be fenced. Then the record ages into silence, or is the newer connection's.
      await this.#handling.catch(() => undefined);
      await updateConnection(store, this.#connection, { isOpen: false }).catch(() => undefined);
      log.info({ cluster: this.#cluster }, "agent disconnected");
    }
  }

  #end(error?: unknown): void {
    this.#ended ??= { error };
    this.#outbox.close();
  }

  #send(body: HubMessage["body"]): void {
    const bytes = MESSAGE_BYTES + HubMessage.encode({ body }).finish().length;
    this.#unreadBytes += bytes;
    void this.#outbox.send({ body }).then(() => (this.#unreadBytes -= bytes));
    if (this.#unreadBytes > MAX_UNREAD_BYTES)
      this.#end(new FleetError("unavailable", `The agent of cluster ${this.#cluster} reads too slowly.`));
  }

  /** The agent's answer is an inventory, whose handling finds out what has changed. */
  onRecovery(): void {
    this.#send({ $case: "inventoryRequest", value: {} });
  }

  onEvent(event: ClusterEvent): void {
    if (this.#ended) return;
    if ("assigned" in event) this.#outbox.markChanged([event.assigned]);
    else if ("call" in event) this.#passOn(event.call);
    else if ("cancel" in event) this.#send({ $case: "callCancel", value: { id: event.cancel } });
    else if (event.connected > this.#connection.value.number) this.#end(new Fenced());
  }

  #passOn(call: Call): void {
    try {
      this.#send({ $case: "call", value: this.#opened(call) });
    } catch (error) {
      // This hub lacks a key. The agent moves on to another.
      this.#end(error);
    }
  }

  /** Secrets are opened here and nowhere else, on their way into the stream of the cluster that uses them. */
  #open<T extends object>(spec: T): T {
    return mapSecretValues(spec, (text) => this.#hub.sealer.openText(text));
  }

  #opened(call: Call): Call {
    if (this.#recovering.isHeld) return call;
    if (call.request?.$case === "preview") {
      const intent = JSON.parse(call.request.value.intentJson) as Intent;
      const intentJson = JSON.stringify({ ...intent, spec: this.#open(intent.spec) });
      return { ...call, request: { $case: "preview", value: { ...call.request.value, intentJson } } };
    }
    if (call.request?.$case !== "pin") return call;
    const source = JSON.parse(call.request.value.sourceJson) as Source;
    const sourceJson = JSON.stringify(
      source.kind === "git" && source.access ? { ...source, access: this.#open(source.access) } : source,
    );
    return { ...call, request: { $case: "pin", value: { ...call.request.value, sourceJson } } };
  }

  async #loadAssignments(uids: string[]): Promise<Iterable<HubMessage>> {
    const { term } = this.#hub.store;
    const own = [...(await this.#hub.store.getMany(stacks, uids)).values()].filter(
      ({ value }) => value.cluster === this.#cluster,
    );
    const assignments = own
      .flatMap(({ value }) => assignmentOf(value) ?? [])
      .map(({ intent, ...rest }) =>
        assignmentToWire({ ...rest, intent: { ...intent, spec: this.#open(intent.spec) } }),
      );
    const memo = assignments.length > 0 && (await this.#recovering.vouch(term));
    // What a recovery holds back, the comparison at its end finds again.
    if (!memo) return [];
    this.#doubt.noteTraffic(performance.now());
    const bytesOf = ({ intentJson }: { intentJson: string }): number => 500 + intentJson.length;
    const sized = [...batches(assignments, bytesOf)];
    const bodies = sized.map((batch) => ({ $case: "assignments", value: { assignments: batch } }) as const);
    const end = assignments.reduce((sum, each) => sum + bytesOf(each), 0) > MAX_HELD_BYTES ? [undefined] : [];
    return takingOut([memo, ...bodies, ...end].map((body) => ({ body })));
  }

  async #readAll(incoming: AsyncIterable<AgentMessage>): Promise<void> {
    for await (const { body } of incoming) {
      if (this.#ended) return;
      this.#handling = this.#handle(body);
      await this.#handling;
    }
  }

  async #handle(body: AgentMessage["body"]): Promise<void> {
    switch (body?.$case) {
      case "summary":
        return this.#compareChecksums(body.value.checksum);
      case "inventory":
        for (const entry of body.value.entries.splice(0)) this.#inventory.set(entry.uid, entry);
        if (this.#inventory.size > MAX_INVENTORY_ENTRIES)
          throw new FleetError("invalid", `An agent may hold at most ${MAX_INVENTORY_ENTRIES} stacks.`);
        return body.value.last ? this.#compareInventories() : undefined;
      case "holdings":
        return this.#recovering.take(body.value, (reports) => this.#recordReports(reports));
      case "reports":
        this.#doubt.noteTraffic(performance.now());
        return this.#recordReports(body.value.reports.splice(0));
      case "callReply": {
        const reply = Buffer.from(CallReply.encode(body.value).finish()).toString("base64");
        await this.#hub.bus.publish(callChannel(this.#cluster, body.value.id), reply);
        return;
      }
      case "hello":
      case undefined:
        return;
    }
  }

  async #compareChecksums(theirs: string): Promise<void> {
    const { store } = this.#hub;
    const agree = String(await store.counter(COUNTS.checksums, this.#cluster)) === theirs;
    this.#connection = await updateConnection(
      store,
      this.#connection,
      agree ? { unknownStacks: 0, hasAllStacks: true } : {},
    );
    const isInventoryDue = this.#doubt.needsInventory(agree, performance.now());
    if ((await this.#recovering.look(this.#connection.value)) && isInventoryDue)
      this.#send({ $case: "inventoryRequest", value: {} });
  }

  async #compareInventories(): Promise<void> {
    const { store } = this.#hub;
    const theirs = this.#inventory;
    this.#inventory = new Map();
    if (!(await this.#recovering.look(this.#connection.value))) return;
    const resend: string[] = [];
    let lacksAny = false;
    for await (const page of store.pages(stacks, "cluster", { prefix: `${this.#cluster}/` })) {
      for (const ours of page.flatMap(({ value }) => inventoryEntryOf(value) ?? [])) {
        const held = theirs.get(ours.uid);
        theirs.delete(ours.uid);
        if (!held && ours.assignmentTag === "") await dropObserved(store, this.#connection, ours.uid);
        else if (held?.assignmentTag !== ours.assignmentTag) this.#outbox.markChanged([ours.uid]);
        if (!held && ours.assignmentTag !== "") lacksAny = true;
        if (held && held.reportTag !== ours.reportTag) resend.push(ours.uid);
      }
    }
    // What is left is unknown here. It is left alone (invariant 1), unless its report says that it has been deleted.
    const uids = [...resend, ...theirs.keys()];
    if (uids.length > 0) this.#send({ $case: "resend", value: { uids } });
    this.#connection = await updateConnection(store, this.#connection, {
      unknownStacks: [...theirs.values()].filter(({ assignmentTag }) => assignmentTag !== "").length,
      ...(!lacksAny && { hasAllStacks: true }),
    });
  }

  async #recordReports(reports: Report[]): Promise<void> {
    const hub = this.#hub;
    const receivedAt = (await hub.store.now()).toISOString();
    const received = reports.map((report) => ({ report: reportFromWire(report), objectId: report.objectId }));
    const recorded = await recordReports(hub, this.#connection, received, receivedAt);
    for (const { ran } of recorded) if (ran) logRun(hub, ran);
    const unknown = recorded.filter(({ isUnknown }) => isUnknown).map(({ uid }) => uid);
    if (unknown.length > 0) await this.#recovering.meetUnknown(unknown);
    const uids = recorded.filter(({ isGone }) => isGone).map(({ uid }) => uid);
    if (uids.length > 0) {
      // Once the agent has forgotten them, only the memo tells a Redis that has lost their end.
      const memo = await this.#recovering.vouch();
      if (memo) for (const body of [memo, { $case: "forget", value: { uids } } as const]) this.#send(body);
      // A stack of any set may have been waiting for these to go.
      await hub.wakeAllSets();
    }
    await Promise.all([...new Set(recorded.flatMap(({ wake }) => wake ?? []))].map((set) => hub.wakeSet(set)));
  }
}

function* takingOut<T>(items: T[]): Generator<T> {
  for (let item; (item = items.shift()) !== undefined;) yield item;
}

/** The agent's lines have the same `stack`, `uid` and `run`. */
function logRun({ log }: Hub, { id, uid, set, cluster, released, slots, report }: Stack): void {
  const { id: run, operation, result, reason } = report?.lastRun ?? {};
  const rollout = slots.rollout?.state === "released" ? slots.rollout.release : undefined;
  const revision = report?.serial === released?.serial ? released?.revision : undefined;
  log.info({ stack: id, uid, set, cluster, run, operation, result, reason, revision, rollout }, "run ended");
}
