import { ServerCredentials, type ServerOptions } from "@grpc/grpc-js";
import { createServer, ServerError, Status, type Server, type ServerMiddleware } from "nice-grpc";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { toServerError } from "../../proto/errors.ts";
import { BlobsDefinition } from "../../proto/gen/stackfleet/v1/blobs.ts";
import { EnrolmentDefinition } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import { FleetDefinition } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { LinkDefinition } from "../../proto/gen/stackfleet/v1/link.ts";
import { SERVER_OPTIONS, UNCONFIRMED_TRAILER } from "../../proto/transport.ts";
import type { Credentials } from "../auth/authority.ts";
import { exposePeerCertificate, requireCurrentCertificate, requireToken } from "../auth/callers.ts";
import type { Hub } from "../hub.ts";
import { Unconfirmed } from "./confirmation.ts";
import { agentBlobsService, blobsService, enrolmentService, fleetService, linkService } from "./services.ts";

/** How long calls in flight get when the hub stops. */
const SHUTDOWN_GRACE_MS = 2000;

export interface Listener {
  port: number;
  stop(): Promise<void>;
}

export interface ListenOptions {
  host: string;
  port: number;
  credentials: Credentials;
}

/** TLS, for people with a token and for agents that enrol. */
export function serveApi(hub: Hub, adminToken: string, options: ListenOptions): Promise<Listener> {
  const server = createServer(SERVER_OPTIONS).use(translateErrors(hub.log));
  server.add(EnrolmentDefinition, enrolmentService(hub));
  server.with(requireToken(adminToken)).add(FleetDefinition, fleetService(hub));
  server.with(requireToken(adminToken)).add(BlobsDefinition, blobsService(hub));
  return listen(server, options, null, "--api-port");
}

/** Mutual TLS. It is a port of its own so that the handshake itself refuses whoever has no certificate. */
export async function serveAgents(hub: Hub, options: ListenOptions): Promise<Listener> {
  const stopping = new AbortController();
  const serverOptions: ServerOptions = { ...SERVER_OPTIONS, interceptors: [exposePeerCertificate] };
  const server = createServer(serverOptions).use(translateErrors(hub.log)).use(requireCurrentCertificate(hub.store));
  server.add(LinkDefinition, linkService(hub, stopping.signal));
  server.add(BlobsDefinition, agentBlobsService(hub));
  const listener = await listen(server, options, Buffer.from(hub.ca.certificate), "--agent-port");
  return {
    port: listener.port,
    stop() {
      stopping.abort();
      return listener.stop();
    },
  };
}

export function joinHostAndPort(host: string, port: number): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

async function listen(
  server: Server,
  { host, port, credentials }: ListenOptions,
  clientCa: Buffer | null,
  flag: string,
): Promise<Listener> {
  const address = joinHostAndPort(host, port);
  const identity = {
    cert_chain: Buffer.from(credentials.certificate),
    private_key: Buffer.from(credentials.privateKey),
  };
  const bound = await server
    .listen(address, ServerCredentials.createSsl(clientCa, [identity], clientCa !== null))
    .catch((cause: unknown) => {
      throw new FleetError("failed", `Cannot listen on ${address}: ${messageOf(cause)}. Choose another ${flag}.`, {
        cause,
      });
    });
  return {
    port: bound,
    async stop() {
      const impatience = setTimeout(() => server.forceShutdown(), SHUTDOWN_GRACE_MS);
      await server.shutdown().finally(() => clearTimeout(impatience));
    },
  };
}

function translateErrors(log: Logger): ServerMiddleware {
  return async function* (call, context) {
    try {
      return yield* call.next(call.request, context);
    } catch (error) {
      if (error instanceof Unconfirmed) context.trailer.set(UNCONFIRMED_TRAILER, String(error.count));
      if (error instanceof FleetError) throw toServerError(error);
      if (context.signal.aborted) throw error;
      log.error(
        { method: call.method.path, trace: error instanceof Error ? error.stack : String(error) },
        "call failed",
      );
      throw new ServerError(Status.INTERNAL, "The hub hit an error of its own. Its log has the details.");
    }
  };
}
