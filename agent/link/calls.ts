import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { Intent } from "../../lib/model/intent.ts";
import type { Source } from "../../lib/model/source.ts";
import type { Call, CallReply } from "../../proto/gen/stackfleet/v1/link.ts";
import type { LinkedCluster, LinkedStacks } from "./linked-stacks.ts";
import { resourcesIn } from "./resource-list.ts";

const MAX_REPLY_BYTES = 256 * 1024;

/** Answers the calls that the hub makes on one connection. */
export class CallServer {
  readonly #stacks: LinkedStacks;
  readonly #cluster: LinkedCluster;
  readonly #send: (reply: CallReply) => Promise<void>;
  readonly #active = new Map<string, { cancel: AbortController; done: Promise<void> }>();

  constructor(stacks: LinkedStacks, cluster: LinkedCluster, send: (reply: CallReply) => Promise<void>) {
    this.#stacks = stacks;
    this.#cluster = cluster;
    this.#send = send;
  }

  start(call: Call): void {
    if (this.#active.has(call.id)) return;
    const cancel = new AbortController();
    const signal = AbortSignal.any([cancel.signal, AbortSignal.timeout(call.timeoutMs)]);
    const done = this.#answer(call, signal).finally(() => this.#active.delete(call.id));
    this.#active.set(call.id, { cancel, done });
  }

  cancel(id: string): void {
    this.#active.get(id)?.cancel.abort();
  }

  async stop(): Promise<void> {
    for (const { cancel } of this.#active.values()) cancel.abort();
    await Promise.all([...this.#active.values()].map(({ done }) => done));
  }

  async #answer(call: Call, signal: AbortSignal): Promise<void> {
    let sequence = 0;
    const reply = (part: Partial<CallReply>): Promise<void> =>
      this.#send({ id: call.id, sequence: sequence++, data: new Uint8Array(), done: false, ...part });
    await reply({});
    try {
      for await (const data of this.#results(call, signal)) {
        for (let start = 0; start < data.length; start += MAX_REPLY_BYTES) {
          await reply({ data: data.subarray(start, start + MAX_REPLY_BYTES) });
        }
      }
      await reply({ done: true });
    } catch (error) {
      await reply({ done: true, error: messageOf(error) });
    }
  }

  async *#results({ request }: Call, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const stacks = this.#stacks;
    switch (request?.$case) {
      case "logs":
        yield* stacks.readLog(request.value.uid, request.value.follow, signal);
        return;
      case "history":
        yield Buffer.from(JSON.stringify(await stacks.history(request.value.uid)));
        return;
      case "exportState":
        yield await stacks.exportState(request.value.uid, signal);
        return;
      case "resources":
        yield Buffer.from(JSON.stringify(resourcesIn(await stacks.exportState(request.value.uid, signal))));
        return;
      case "diagnose":
        yield Buffer.from(JSON.stringify(await this.#cluster.diagnose(signal)));
        return;
      case "preview": {
        const intent = JSON.parse(request.value.intentJson) as Intent;
        yield Buffer.from(JSON.stringify(await stacks.preview(request.value.uid, intent, signal)));
        return;
      }
      case "cancel":
        await stacks.cancel(request.value.uid);
        return;
      case "unlock":
        yield Buffer.from(await stacks.unlock(request.value.uid, request.value.confirmed, signal));
        return;
      case "pin":
        yield Buffer.from(
          await this.#cluster.pinSource(
            JSON.parse(request.value.sourceJson) as Source,
            request.value.namespace,
            signal,
          ),
        );
        return;
      case "removeNamespace":
        yield Buffer.from(JSON.stringify(await this.#cluster.removeNamespace(request.value.name, signal)));
        return;
      case undefined:
        throw new FleetError("failed", "This agent does not know that call. Upgrade it to the hub's version.");
    }
  }
}
