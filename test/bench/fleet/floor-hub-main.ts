// The floor's hub: bare grpc-js, and one pipelined write to Redis for each stack that is sent, and for each report.
import { Server, ServerCredentials, type ServerDuplexStream } from "@grpc/grpc-js";
import { Redis } from "ioredis";
import type { AgentMessage, Assignment, HubMessage } from "../../../proto/gen/stackfleet/v1/link.ts";
import { CONNECT } from "./floor-link.ts";
import { serve } from "./serve.ts";

/** The clusters whose writes are on their way at one time, so that Redis and this process both have work. */
const WRITERS = 16;

const streams: ServerDuplexStream<AgentMessage, HubMessage>[] = [];
let redis: Redis;
let onRecorded: (reports: number) => void;

async function write(table: string, documents: { uid: string }[]) {
  const pipeline = redis.pipeline();
  for (const document of documents) pipeline.hset(table, document.uid, JSON.stringify(document));
  for (const [error] of (await pipeline.exec())!) if (error) throw error;
}

function connect(stream: (typeof streams)[number]) {
  stream.on("data", ({ body }: AgentMessage) => {
    if (body?.$case === "reports")
      return void write("reports", body.value.reports).then(() => onRecorded(body.value.reports.length));
    streams.push(stream);
    stream.write({ body: { $case: "welcome", value: { heartbeatMs: 0, protocolVersion: 1 } } });
  });
  stream.on("cancelled", () => streams.splice(streams.indexOf(stream), 1));
}

const functions = {
  listen(redisUrl: string, ca: string, { certificate, privateKey }: { certificate: string; privateKey: string }) {
    redis = new Redis(redisUrl);
    const server = new Server();
    server.addService({ connect: CONNECT }, { connect });
    const pair = { cert_chain: Buffer.from(certificate), private_key: Buffer.from(privateKey) };
    const credentials = ServerCredentials.createSsl(Buffer.from(ca), [pair], true);
    return new Promise<number>((resolve, reject) =>
      server.bindAsync("127.0.0.1:0", credentials, (error, port) => (error ? reject(error) : resolve(port))),
    );
  },

  connections: () => streams.length,

  /** Sends each agent its share of copies of `sample`, and returns once every report is in Redis. */
  async rollOut(sample: Assignment, stacks: number) {
    const done: PromiseWithResolvers<void> = Promise.withResolvers();
    let left = stacks;
    onRecorded = (reports) => (left -= reports) === 0 && done.resolve();
    const share = stacks / streams.length;
    const waiting = streams.entries();
    const send = async () => {
      for (const [number, stream] of waiting) {
        const uidOf = (index: number) => String(number * share + index).padStart(sample.uid.length, "0");
        const assignments = Array.from({ length: share }, (_, index) => ({ ...sample, uid: uidOf(index) }));
        await write("assignments", assignments);
        stream.write({ body: { $case: "assignments", value: { assignments } } });
      }
    };
    await Promise.all([done.promise, ...Array.from({ length: WRITERS }, send)]);
  },
};

export type FloorHub = typeof functions;

serve(functions);
