// Which cluster is calling, as its certificate says.
import { X509Certificate } from "node:crypto";
import { ServerInterceptingCall, type ServerInterceptor } from "@grpc/grpc-js";
import type { CallContext, ServerMiddleware } from "nice-grpc";
import { FleetError } from "../../lib/model/errors.ts";
import type { Hub } from "../hub.ts";
import { readAgentCertificate, type AgentCertificate } from "./authority.ts";
import { whileAdmitted } from "./gate.ts";
import { StandingWatch } from "./standing-watch.ts";
import { noteCertificate, readUnlessVoid, requireStanding } from "./standing.ts";

const MAX_TIMER_MS = 2 ** 31 - 1;
const CLUSTER_KEY = "stackfleet-peer-cluster";
const CERTIFICATE_KEY = "stackfleet-peer-certificate-bin";

export interface StandingOptions {
  /** How often each open call's enrolment is looked up again. */
  standingCheckMs?: number;
}

/** Hands the verified certificate to the handlers, which see only metadata. It overwrites whatever the caller sent. */
export const exposePeerCertificate: ServerInterceptor = (_method, call) =>
  new ServerInterceptingCall(call, {
    start: (next) =>
      next({
        onReceiveMetadata(metadata, pass) {
          const certificate = call.getAuthContext().sslPeerCertificate;
          metadata.set(CLUSTER_KEY, String(certificate?.subject.CN ?? ""));
          metadata.set(CERTIFICATE_KEY, certificate?.raw ?? Buffer.alloc(0));
          pass(metadata);
        },
      }),
  });

/** The cluster that a call on the agent port comes from. Nothing else decides what it may touch (invariant 6). */
export function callingCluster({ metadata }: CallContext): string {
  return metadata.get(CLUSTER_KEY) ?? "";
}

/** By a call's metadata. Parsing a certificate and checking its signature is a tenth of an admission. */
const certificatesOfCalls = new WeakMap<object, AgentCertificate>();

export function callingCertificate({ keyring }: Hub, { metadata }: CallContext): AgentCertificate {
  const certificate =
    certificatesOfCalls.get(metadata) ??
    readAgentCertificate(keyring, new X509Certificate(metadata.get(CERTIFICATE_KEY) ?? ""));
  certificatesOfCalls.set(metadata, certificate);
  return certificate;
}

/** TLS looks at a certificate once. This serves a call only while it has not expired, and its CA and enrolment stand. */
export function requireCurrentCertificate(hub: Hub, { standingCheckMs = 10_000 }: StandingOptions): ServerMiddleware {
  const standing = new StandingWatch(hub.store, standingCheckMs);
  return async function* (call, context) {
    const { keyring, store } = hub;
    const certificate = callingCertificate(hub, context);
    const leftMs = (): number => Date.parse(certificate.expiresAt) - Date.now();
    if (leftMs() <= 0) throw expiry();
    await requireStanding(hub, certificate);
    // A Redis that is full must not keep an agent from its downloads. The next call notes it.
    await noteCertificate(store, certificate).catch(() => undefined);

    const over = new AbortController();
    const signal = AbortSignal.any([context.signal, over.signal]);
    const timer = setTimeout(() => over.abort(expiry()), Math.min(leftMs(), MAX_TIMER_MS));
    const checkIssuer = (): void => {
      if (!keyring.sets.some(({ id }) => id === certificate.issuer))
        over.abort(new FleetError("denied", "The certificate's CA has been dropped."));
    };
    const unsubscribe = keyring.onChange(checkIssuer);
    checkIssuer();
    const checkStanding = (): Promise<unknown> => readUnlessVoid(store, certificate);
    const unwatch = standing.watch(certificate, (refusal) => over.abort(refusal));
    try {
      // An upload cannot wait for the timer. The link can, since a revocation fences all that its connection writes.
      const isUpload = call.requestStream && !call.responseStream;
      const request = isUpload ? whileAdmitted(checkingEach(call.request, checkStanding), signal) : call.request;
      const replies = call.next(request as never, { ...context, signal });
      if (!call.responseStream) return yield* replies;
      yield* whileAdmitted(replies, signal);
      return undefined;
    } finally {
      clearTimeout(timer);
      unwatch();
      unsubscribe();
    }
  };
}

/** The end is checked too, since that is when a handler stores what it was sent. */
async function* checkingEach<T>(items: AsyncIterable<T>, check: () => Promise<unknown>): AsyncGenerator<T> {
  for await (const item of items) {
    await check();
    yield item;
  }
  await check();
}

function expiry(): FleetError {
  return new FleetError("denied", "The certificate has expired.");
}
