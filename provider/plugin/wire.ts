import { Metadata, status, type handleUnaryCall, type StatusObject } from "@grpc/grpc-js";
import provider from "@pulumi/pulumi/proto/provider_pb.js";
import rpc from "@pulumi/pulumi/proto/status_pb.js";
import any from "google-protobuf/google/protobuf/any_pb.js";
import struct, { type Struct } from "google-protobuf/google/protobuf/struct_pb.js";
import { messageOf } from "../../lib/model/errors.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { Unfinished } from "../resource/state.ts";

export function fromStruct(message: Struct | undefined): JsonObject {
  return message?.toJavaScript() ?? {};
}

export function toStruct(value: object): Struct {
  // A Struct has no undefined.
  return struct.Struct.fromJavaScript(JSON.parse(JSON.stringify(value)) as JsonObject);
}

export function unary<Request, Response>(
  answer: (request: Request) => Response | Promise<Response>,
): handleUnaryCall<Request, Response> {
  return ({ request }, callback) => {
    Promise.resolve(request)
      .then(answer)
      .then(
        (response) => callback(null, response),
        (error: unknown) => callback(statusOf(error)),
      );
  };
}

/** The engine keeps a resource that has failed in its state only if the error carries it in this form. */
function statusOf(error: unknown): StatusObject {
  const result = { code: status.UNKNOWN, details: messageOf(error), metadata: new Metadata() };
  if (!(error instanceof Unfinished)) return result;
  const failure = new provider.ErrorResourceInitFailed()
    .setId(error.id)
    .setProperties(toStruct(error.outputs))
    .setReasonsList([error.message]);
  const detail = new any.Any();
  detail.pack(failure.serializeBinary(), "pulumirpc.ErrorResourceInitFailed");
  const full = new rpc.Status().setCode(result.code).setMessage(result.details).setDetailsList([detail]);
  result.metadata.add("grpc-status-details-bin", Buffer.from(full.serializeBinary()));
  return result;
}
