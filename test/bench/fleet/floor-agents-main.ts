// The floor's agents: bare grpc-js, with a certificate and a connection for each. They answer a batch at once.
import { once } from "node:events";
import { ChannelCredentials, Client } from "@grpc/grpc-js";
import type { Identity } from "../../../agent/link/identity.ts";
import { Hello, type HubMessage, type Report } from "../../../proto/gen/stackfleet/v1/link.ts";
import { HUB_SERVER_NAME } from "../../../proto/transport.ts";
import { CONNECT } from "./floor-link.ts";
import { serve } from "./serve.ts";

const OPTIONS = { "grpc.ssl_target_name_override": HUB_SERVER_NAME, "grpc.use_local_subchannel_pool": 1 };

const closers: (() => void)[] = [];
let sample: Report;

async function connect(port: number, { ca, privateKey, certificate }: Identity) {
  const credentials = ChannelCredentials.createSsl(...[ca, privateKey, certificate].map((pem) => Buffer.from(pem)));
  const client = new Client(`127.0.0.1:${port}`, credentials, OPTIONS);
  const stream = client.makeBidiStreamRequest(CONNECT.path, CONNECT.requestSerialize, CONNECT.responseDeserialize);
  closers.push(() => {
    stream.on("error", () => undefined).cancel();
    client.close();
  });
  stream.on("data", ({ body }: HubMessage) => {
    if (body?.$case !== "assignments") return;
    const reports = body.value.assignments.map(({ uid }) => ({ ...sample, uid }));
    stream.write({ body: { $case: "reports", value: { reports } } });
  });
  stream.write({ body: { $case: "hello", value: Hello.fromPartial({}) } });
  await once(stream, "data");
}

const functions = {
  async connect(port: number, identities: Identity[]) {
    await Promise.all(identities.map((identity) => connect(port, identity)));
  },
  disconnect: () => closers.splice(0).forEach((close) => close()),
  answerWith: (report: Report) => void (sample = report),
};

export type FloorAgents = typeof functions;

serve(functions);
