// The link's one method, with the product's messages, as bare grpc-js takes it.
import type { MethodDefinition } from "@grpc/grpc-js";
import { AgentMessage, HubMessage } from "../../../proto/gen/stackfleet/v1/link.ts";

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array) => Buffer.from(buffer, byteOffset, length);

export const CONNECT: MethodDefinition<AgentMessage, HubMessage> = {
  path: "/stackfleet.v1.Link/Connect",
  requestStream: true,
  responseStream: true,
  requestSerialize: (message) => asBuffer(AgentMessage.encode(message).finish()),
  requestDeserialize: (bytes) => AgentMessage.decode(bytes),
  responseSerialize: (message) => asBuffer(HubMessage.encode(message).finish()),
  responseDeserialize: (bytes) => HubMessage.decode(bytes),
};
