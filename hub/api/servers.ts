import { hostname } from "node:os";
import path from "node:path";
import type { ServerCredentials, ServerOptions } from "@grpc/grpc-js";
import { createServer, ServerError, Status, type Server, type ServerMiddleware } from "nice-grpc";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { CleanUp } from "../../lib/platform/clean-up.ts";
import { writeClientConfig } from "../../lib/platform/client-config.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { toServerError } from "../../proto/errors.ts";
import { EnrolmentDefinition, GuidanceDefinition } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import { keepalive, SERVER_OPTIONS, UNCONFIRMED_TRAILER } from "../../proto/transport.ts";
import { exposePeerCertificate, requireCurrentCertificate, type StandingOptions } from "../auth/agents.ts";
import { limitByAddress, requireToken, type AccessOptions } from "../auth/callers.ts";
import { enrol, renew } from "../auth/enrolment.ts";
import { watchKeys, type KeyWatchOptions } from "../auth/key-watch.ts";
import { announceCa, ServerTls } from "../auth/server-tls.ts";
import type { Hub } from "../hub.ts";
import { addRecoveryService } from "../recovery/service.ts";
import { forLinks, vetAgent } from "../sync/admission.ts";
import { guidanceService } from "../sync/guidance.ts";
import { addAgentServices } from "../sync/services.ts";
import { paced, Turnstile } from "../sync/turnstile.ts";
import { Unconfirmed } from "./confirmation.ts";
import { addPeopleServices } from "./services.ts";
import { addTrustService } from "./trust.ts";

/** How long calls in flight get when the hub stops. */
const SHUTDOWN_GRACE_MS = 2000;
const DEFAULT_CERTIFICATE_LIFETIME_MS = 86_400_000;
/** About what one core can admit. Five thousand agents are back before their rollouts take them for offline. */
const DEFAULT_ADMISSION_RATE = 500;
/** Directions are in no hurry, and may have every agent renew, which costs far more than an admission. */
const DIRECTIONS_SHARE = 10;

export interface Listener {
  port: number;
  stop(): Promise<void>;
}

export interface ServerSettings extends AccessOptions, KeyWatchOptions, StandingOptions {
  dataDir: string;
  host: string;
  /** 0 takes a free port. */
  apiPort: number;
  agentPort: number;
  /** What others dial, where that is not what the hub listens on: `host:port`, or several with commas between them. */
  apiAddress?: string;
  agentAddress?: string;
  /** Of the agents' certificates, in milliseconds. */
  certificateLifetime?: number;
  /** The milliseconds after which a peer that answers no ping is gone. */
  linkTimeout?: number;
  /** The agents that may connect in a second. */
  admissionRate?: number;
}

/** Opens both ports and fills in the hub's addresses. Returns the path of the config that it writes for the CLI. */
export async function serveGrpc(hub: Hub, settings: ServerSettings, cleanUp: CleanUp): Promise<string> {
  const { host, apiAddress, agentAddress } = settings;
  const { keyring, addresses, log } = hub;
  await watchKeys(hub, settings, cleanUp);
  const tls = await ServerTls.open(keyring, log, cleanUp);
  const isEveryInterface = host === "0.0.0.0" || host === "::";
  const ownName = isEveryInterface ? hostname() : host;
  const agents = await serveAgents(hub, settings, tls.credentials({ isMutual: true }));
  cleanUp.defer(() => agents.stop());
  addresses.agent =
    agentAddress ?? apiAddress?.replace(/:\d+(?=,|$)/g, `:${agents.port}`) ?? joinHostAndPort(ownName, agents.port);
  const api = await serveApi(hub, settings, tls.credentials({ isMutual: false }));
  cleanUp.defer(() => api.stop());
  addresses.api = apiAddress ?? joinHostAndPort(ownName, api.port);

  const config = path.join(settings.dataDir, "config.yaml");
  const writeConfig = (): Promise<void> =>
    writeClientConfig(config, {
      name: "hub",
      address: addresses.api,
      ca: keyring.trustedCa,
      token: keyring.adminToken,
    });
  let written = writeConfig();
  const unsubscribe = keyring.onChange(() => {
    written = written
      .then(writeConfig)
      .catch((error: unknown) => log.warn({ config, cause: messageOf(error) }, "cannot update the CLI's config"));
  });
  cleanUp.defer(async () => {
    unsubscribe();
    await Promise.allSettled([written]);
  });
  await written;
  return config;
}

/** TLS, for people with a token and for agents that enrol or renew. */
function serveApi(hub: Hub, settings: ServerSettings, credentials: ServerCredentials): Promise<Listener> {
  const { host, apiPort, certificateLifetime = DEFAULT_CERTIFICATE_LIFETIME_MS } = settings;
  const server = createServer({ ...SERVER_OPTIONS, ...keepalive(settings.linkTimeout) }).use(translateErrors(hub.log));
  server.with(limitByAddress(settings)).add(EnrolmentDefinition, {
    enrol: (request) => enrol(hub, request, certificateLifetime),
    renew: (request) => renew(hub, request, certificateLifetime),
  });
  const guarded = server.with(announceCa(hub.keyring)).with(requireToken(hub, settings));
  addPeopleServices(guarded, hub);
  addRecoveryService(guarded, hub);
  addTrustService(guarded, hub);
  return listen(server, joinHostAndPort(host, apiPort), credentials, "--api-port");
}

/** Mutual TLS. It is a port of its own so that the handshake itself refuses whoever has no certificate. */
async function serveAgents(hub: Hub, settings: ServerSettings, credentials: ServerCredentials): Promise<Listener> {
  const { host, agentPort, admissionRate = DEFAULT_ADMISSION_RATE } = settings;
  const stopping = new AbortController();
  // An agent reconnects after it has followed directions, and must find room then.
  const [links, directions] = [new Turnstile(admissionRate), new Turnstile(admissionRate / DIRECTIONS_SHARE)];
  const options: ServerOptions = {
    ...SERVER_OPTIONS,
    ...keepalive(settings.linkTimeout),
    interceptors: [exposePeerCertificate],
  };
  const server = createServer(options).use(translateErrors(hub.log));
  const certified = requireCurrentCertificate(hub, settings);
  addAgentServices(
    server
      .with(forLinks(paced(links, stopping.signal)))
      .with(certified)
      .with(forLinks(vetAgent(hub))),
    hub,
    stopping.signal,
  );
  server
    .with(paced(directions, stopping.signal))
    .with(certified)
    .add(GuidanceDefinition, guidanceService(hub, settings, directions, stopping.signal));
  const listener = await listen(server, joinHostAndPort(host, agentPort), credentials, "--agent-port");
  return {
    port: listener.port,
    stop() {
      stopping.abort();
      return listener.stop();
    },
  };
}

function joinHostAndPort(host: string, port: number): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

async function listen(
  server: Server,
  address: string,
  credentials: ServerCredentials,
  flag: string,
): Promise<Listener> {
  const port = await server.listen(address, credentials).catch((cause: unknown) => {
    throw new FleetError("failed", `Cannot listen on ${address}: ${messageOf(cause)}. Choose another ${flag}.`, {
      cause,
    });
  });
  return {
    port,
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
