// What both ends of every gRPC connection agree on.
import type { ChannelOptions } from "nice-grpc";
import { digestOf } from "../lib/model/json.ts";

/** The newest and the oldest version of the link that this release speaks. */
export const PROTOCOL_VERSION = 1;
export const OLDEST_PROTOCOL_VERSION = 1;

/**
 * The name in every hub's certificate, which clients check instead of the address that they dial. The CA is the hub's
 * own and gives this name to nothing else, so a hub can move, or sit behind any load balancer, with no new certificate.
 */
export const HUB_SERVER_NAME = "hub.stackfleet.internal";

/** The trailer of a call that was refused for want of a confirmation. It has the number of stacks at stake. */
export const UNCONFIRMED_TRAILER = "stackfleet-unconfirmed";

/** As a request's `confirmed`, it agrees to any number of stacks. */
export const ANY_NUMBER = 2 ** 32 - 1;

/** Senders close a batch once it is this large. */
export const BATCH_BYTES = 1024 * 1024;

/** Pings, which find within `timeoutMs` a peer that went silent without closing. */
export function keepalive(timeoutMs = 20_000): ChannelOptions {
  return { "grpc.keepalive_time_ms": timeoutMs / 2, "grpc.keepalive_timeout_ms": timeoutMs / 2 };
}

export const SERVER_OPTIONS: ChannelOptions = {
  ...keepalive(),
  // Its statistics of each connection and call, which nothing here serves.
  "grpc.enable_channelz": 0,
  "grpc.max_receive_message_length": 32 * 1024 * 1024,
};

export const CLIENT_OPTIONS: ChannelOptions = {
  ...SERVER_OPTIONS,
  "grpc.ssl_target_name_override": HUB_SERVER_NAME,
  "grpc.initial_reconnect_backoff_ms": 250,
  "grpc.max_reconnect_backoff_ms": 5000,
};

/** Splits items into runs of about `BATCH_BYTES`. */
export function* batches<T>(items: Iterable<T>, bytesOf: (item: T) => number): Generator<T[]> {
  let [batch, bytes]: [T[], number] = [[], 0];
  for (const item of items) {
    batch.push(item);
    bytes += bytesOf(item);
    if (bytes < BATCH_BYTES) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

/** Names the caller, for the audit log. It is binary, since a name may hold any letter. */
export const ACTOR_METADATA = "stackfleet-actor-bin";

/** A person's call says which CAs the caller trusts, by their `digestOfCa`. If the hub's differ, its header has them. */
export const TRUSTED_CA_METADATA = "stackfleet-trusted-ca";
export const CA_HEADER = "stackfleet-ca-bin";

export function digestOfCa(pem: string): string {
  return digestOf(pem.replace(/\s/g, ""));
}

/** The trailer of a link that was refused. Its agent must start no run until a hub has admitted it. */
export const HOLD_TRAILER = "stackfleet-hold";
export const HOLDS = ["twin", "rebuilt"] as const;
export type Hold = (typeof HOLDS)[number];
