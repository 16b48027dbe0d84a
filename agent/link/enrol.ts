import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { rm } from "node:fs/promises";
import path from "node:path";
import { connect } from "node:tls";
import { ChannelCredentials, createChannel, createClient } from "nice-grpc";
import { FleetError, hasCode, messageOf } from "../../lib/model/errors.ts";
import { parseJoinToken, type JoinToken } from "../../lib/model/join-token.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import { createCertificateRequest, fingerprintOf, generatePrivateKey } from "../../lib/platform/certificates.ts";
import { readTextIfPresent, writeFileDurably } from "../../lib/platform/files.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { fromClientError } from "../../proto/errors.ts";
import { EnrolmentDefinition } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import { CLIENT_OPTIONS, HUB_SERVER_NAME } from "../../proto/transport.ts";
import { writeIdentity, type Identity } from "./identity.ts";

const ATTEMPT_TIMEOUT_MS = 15_000;

/** Exchanges a join token for a certificate. Waits for a hub that cannot be reached, and fails if it refuses. */
export async function enrol(dataDir: string, joinToken: string, log: Logger, signal: AbortSignal): Promise<Identity> {
  const token = parseJoinToken(joinToken);
  // The key is on disk before the token is spent, so that a crash in between can repeat the call with the same key.
  const keyFile = path.join(dataDir, "enrolling.key");
  const privateKey = (await readTextIfPresent(keyFile)) ?? generatePrivateKey();
  await writeFileDurably(keyFile, privateKey);

  for (let failures = 1; ; failures++) {
    try {
      const deadline = AbortSignal.any([signal, AbortSignal.timeout(ATTEMPT_TIMEOUT_MS)]);
      const identity = await requestCertificate(token, privateKey, deadline);
      await writeIdentity(dataDir, identity);
      await rm(keyFile);
      return identity;
    } catch (thrown) {
      signal.throwIfAborted();
      const error = fromClientError(thrown);
      if (hasCode(error, "denied", "invalid")) throw error;
      log.warn({ hub: token.address, cause: messageOf(error) }, "cannot enrol yet");
      await pause(backoffMs(failures, { firstMs: 500, maxMs: 30_000 }), signal);
    }
  }
}

async function requestCertificate(token: JoinToken, privateKey: string, signal: AbortSignal): Promise<Identity> {
  const ca = await fetchCa(token, signal);
  const channel = createChannel(token.address, ChannelCredentials.createSsl(Buffer.from(ca)), CLIENT_OPTIONS);
  try {
    const request = { secret: token.secret, certificateRequest: await createCertificateRequest(privateKey) };
    return { ...(await createClient(EnrolmentDefinition, channel).enrol(request, { signal })), ca, privateKey };
  } finally {
    channel.close();
  }
}

/** Takes the CA from the chain that the hub presents. Nothing is sent on this connection, so it needs no trust. */
async function fetchCa({ address, caFingerprint }: JoinToken, signal: AbortSignal): Promise<string> {
  const separator = address.lastIndexOf(":");
  const socket = connect({
    host: address.slice(0, separator).replace(/^\[|\]$/g, ""),
    port: Number(address.slice(separator + 1)),
    servername: HUB_SERVER_NAME,
    ALPNProtocols: ["h2"],
    rejectUnauthorized: false,
  });
  try {
    await once(socket, "secureConnect", { signal });
    const issuer = (socket.getPeerCertificate(true) as { issuerCertificate?: { raw: Buffer } }).issuerCertificate?.raw;
    if (issuer && fingerprintOf(issuer) === caFingerprint) return new X509Certificate(issuer).toString();
    throw new FleetError(
      "denied",
      `The server at ${address} is not the hub that made this join token: its CA differs. ` +
        "Check the hub's --api-address, and that nothing in between ends TLS.",
    );
  } finally {
    socket.destroy();
  }
}
