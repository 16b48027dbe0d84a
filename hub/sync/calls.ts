import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { FleetError } from "../../lib/model/errors.ts";
import { CallReply, type Call } from "../../proto/gen/stackfleet/v1/link.ts";
import { callChannel, clusterChannel, type Bus, type ClusterEvent } from "../store/bus.ts";

const FIRST_REPLY_TIMEOUT_MS = 10_000;
/** How much of a reply is held for a caller that reads more slowly than the agent writes. */
const MAX_BUFFERED_BYTES = 64 * 1024 * 1024;

/** The call may have taken effect all the same. */
export class Unanswered extends FleetError {}

/** Calls a cluster's agent through whichever hub has its connection, and yields the data that it sends back. */
export async function* callAgent(
  bus: Bus,
  cluster: string,
  call: Omit<Call, "id">,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const id = randomUUID();
  const tell = (event: ClusterEvent): Promise<void> => bus.publish(clusterChannel(cluster), JSON.stringify(event));
  const data = new PassThrough({ signal });
  // The loop below hears of errors. This is for one that comes before it starts.
  data.on("error", () => undefined);
  const fail = (fault: string): void =>
    void data.destroy(new Unanswered("failed", `The agent of cluster ${cluster} ${fault}.`));
  let timer = setTimeout(() => fail("did not answer"), FIRST_REPLY_TIMEOUT_MS);
  let expected = 0;

  const subscriptions = [
    bus.subscribe(callChannel(cluster, id), (text) => {
      const reply = CallReply.decode(Buffer.from(text, "base64"));
      if (reply.sequence === 0) {
        clearTimeout(timer);
        timer = setTimeout(() => fail("did not finish in time"), call.timeoutMs);
      }
      if (reply.sequence !== expected++) fail("sent a reply that was lost on its way. Try again");
      else if (reply.error !== undefined) data.destroy(new FleetError("failed", reply.error));
      else if (data.writableLength > MAX_BUFFERED_BYTES) fail("sends more than is being read");
      else if (reply.done) data.end(reply.data);
      else data.write(reply.data);
    }),
    bus.subscribe(clusterChannel(cluster), (text) => {
      if ("connected" in (JSON.parse(text) as ClusterEvent)) fail("has reconnected, which ends its calls. Try again");
    }),
  ];
  try {
    await Promise.all(subscriptions);
    await tell({ call: { ...call, id } });
    yield* data as AsyncIterable<Buffer>;
  } finally {
    clearTimeout(timer);
    for (const result of await Promise.allSettled(subscriptions)) if (result.status === "fulfilled") result.value();
    // The call's own deadline ends it if this is lost.
    if (!data.writableEnded) await tell({ cancel: id }).catch(() => undefined);
  }
}

export async function textOf(data: AsyncIterable<Uint8Array>): Promise<string> {
  return Buffer.concat(await Array.fromAsync(data)).toString();
}
