import { addAbortListener } from "node:events";
import { isIP } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { checkServerIdentity } from "node:tls";
import { connectivityState, type ChannelInterface } from "@grpc/grpc-js";
import {
  ChannelCredentials,
  createChannel,
  createClientFactory,
  type Channel,
  type Client,
  type ClientMiddleware,
  type CompatServiceDefinition,
  type ChannelOptions,
  type ClientFactory,
} from "nice-grpc";
import { formatDuration } from "../lib/model/duration.ts";
import { FleetError } from "../lib/model/errors.ts";
import { isLoopback } from "./hub-socket.ts";
import { CLIENT_OPTIONS, HUB_SERVER_NAME } from "./transport.ts";

const CONNECT_TIMEOUT_MS = 8000;
/** How long a hub may take over its handshake before the next one is dialled beside it. */
const HEAD_START_MS = 500;

export interface Route {
  /** Each is `host:port`. */
  addresses: string[];
  credentials: ChannelCredentials;
  options?: ChannelOptions;
}

interface Line {
  address: string;
  channel: ChannelInterface;
  /** Those under way. */
  calls: number;
  isRetired?: true;
}

/** Trusts the hubs of `ca`, by whatever name they are dialled. All three are PEM. */
export function hubCredentials(ca: string, own?: { privateKey: string; certificate: string }): ChannelCredentials {
  return ChannelCredentials.createSsl(
    Buffer.from(ca),
    own && Buffer.from(own.privateKey),
    own && Buffer.from(own.certificate),
    { checkServerIdentity: (_dialled, certificate) => checkServerIdentity(HUB_SERVER_NAME, certificate) },
  );
}

/** The name to give in a handshake, by which an ingress that passes TLS through finds the port. It may be no IP address. */
export function serverNameFor(address: string): string {
  const host = address.replace(/\.?:\d+$/, "");
  return host.startsWith("[") || isIP(host) ? HUB_SERVER_NAME : host;
}

/** The items of a list with commas between them. */
export function addressesIn(text: string): string[] {
  return text.split(/[,\s]+/).filter((address) => address !== "");
}

/**
 * A channel to whichever hub answers. It has a real channel for one address at a time, since gRPC's own choice among
 * several takes no host names, and goes through no proxy.
 */
export class HubChannel implements ChannelInterface {
  readonly #clients: ClientFactory;
  readonly #route: () => Route;
  /** The place in the list at which dialling starts. */
  #turn: number;
  #line: Line | undefined;
  #isStale = false;
  #dialling: Promise<void> | undefined;

  /** `route` is asked at each dial. */
  constructor(route: () => Route, turn = 0) {
    this.#route = route;
    this.#turn = turn;
    const connect = (signal?: AbortSignal): Promise<void> => this.#connect(signal);
    const chosen = (): Line => this.#chosen;
    this.#clients = createClientFactory().use(async function* (call, options) {
      await connect(options.signal);
      const line = chosen();
      line.calls++;
      try {
        return yield* call.next(call.request, options);
      } finally {
        line.calls--;
        // gRPC would go on dialling by itself, for a connection that the next call replaces.
        if (line.channel.getConnectivityState(false) !== connectivityState.READY) line.isRetired = true;
        closeIfUnused(line);
      }
    });
  }

  /** Its calls wait for a hub to be chosen, inside `middleware`. */
  client<Service extends CompatServiceDefinition, Options extends object = object>(
    service: Service,
    middleware?: ClientMiddleware<Options>,
  ): Client<Service, Options> {
    const clients = middleware ? this.#clients.use(middleware) : (this.#clients as ClientFactory<Options>);
    // gRPC takes anything with the interface, but nice-grpc's types name the class.
    return clients.create(service, this as ChannelInterface as Channel);
  }

  get isReady(): boolean {
    return this.#line?.channel.getConnectivityState(false) === connectivityState.READY;
  }

  /** Of the hub that was last chosen. */
  get address(): string | undefined {
    return this.#line?.address;
  }

  /** The next call dials anew, beginning with another hub. Calls under way go on. */
  moveOn(): void {
    this.#isStale = true;
  }

  async #connect(signal?: AbortSignal): Promise<void> {
    if (this.isReady && !this.#isStale && !this.#line?.isRetired) return;
    // A dial that began before `moveOn` may have used credentials that have been replaced since.
    do {
      signal?.throwIfAborted();
      this.#dialling ??= this.#dial().finally(() => (this.#dialling = undefined));
      const aborted = Promise.withResolvers();
      const listening = signal && addAbortListener(signal, aborted.resolve);
      await Promise.race([this.#dialling, aborted.promise]).finally(() => listening?.[Symbol.dispose]());
    } while (this.#isStale);
    signal?.throwIfAborted();
  }

  async #dial(): Promise<void> {
    this.#isStale = false;
    this.close();
    const route = this.#route();
    const { addresses } = route;
    const last = addresses.indexOf(this.#line?.address ?? "");
    const first = last < 0 ? this.#turn++ % addresses.length : last + 1;
    this.#line = await firstToAnswer({
      ...route,
      addresses: [...addresses.slice(first), ...addresses.slice(0, first)],
    });
  }

  /** Calls under way go on, and a later one dials anew. */
  close(): void {
    if (!this.#line) return;
    this.#line.isRetired = true;
    closeIfUnused(this.#line);
  }

  get #chosen(): Line {
    if (!this.#line) throw new Error("No hub has been chosen: use the channel through a client of its own.");
    return this.#line;
  }

  createCall: ChannelInterface["createCall"] = (...call) => this.#chosen.channel.createCall(...call);
  getTarget: ChannelInterface["getTarget"] = () => this.#chosen.channel.getTarget();
  getChannelzRef: ChannelInterface["getChannelzRef"] = () => this.#chosen.channel.getChannelzRef();
  getConnectivityState: ChannelInterface["getConnectivityState"] = (tries) =>
    this.#chosen.channel.getConnectivityState(tries);
  watchConnectivityState: ChannelInterface["watchConnectivityState"] = (...watch) =>
    this.#chosen.channel.watchConnectivityState(...watch);
}

/** On a channel that has been closed the next ping fails, and that ends its calls. */
function closeIfUnused({ channel, calls, isRetired }: Line): void {
  if (isRetired && calls === 0) channel.close();
}

/** If every hub has refused, it gives the first, on which a call fails at once and says why. */
async function firstToAnswer({ addresses, credentials, options }: Route): Promise<Line> {
  const lines: Line[] = [];
  const outcomes: Promise<void>[] = [];
  const answer: PromiseWithResolvers<void> = Promise.withResolvers();
  const deadline = Date.now() + CONNECT_TIMEOUT_MS;
  const having = (state: connectivityState): Line[] =>
    lines.filter(({ channel }) => channel.getConnectivityState(false) === state);
  let chosen: Line | undefined;
  try {
    for (const address of addresses) {
      const channel = createChannel(address, credentials, {
        ...CLIENT_OPTIONS,
        ...options,
        "grpc.ssl_target_name_override": serverNameFor(address),
        "grpc.enable_http_proxy": isLoopback(address) ? 0 : 1,
        "grpc.use_local_subchannel_pool": 1,
      });
      lines.push({ address, channel, calls: 0 });
      const outcome = settle(channel, deadline).then((isReady) => (isReady ? answer.resolve() : undefined));
      outcomes.push(outcome);
      await Promise.race([answer.promise, outcome, delay(HEAD_START_MS, undefined, { ref: false })]);
      if (having(connectivityState.READY).length > 0) break;
    }
    await Promise.race([answer.promise, Promise.all(outcomes)]);
    chosen = having(connectivityState.READY)[0] ?? having(connectivityState.TRANSIENT_FAILURE)[0];
    if (chosen) return chosen;
    const fault =
      Date.now() < deadline ? "the connection was closed" : `no answer in ${formatDuration(CONNECT_TIMEOUT_MS)}`;
    throw new FleetError("unavailable", fault);
  } finally {
    for (const line of lines) if (line !== chosen) line.channel.close();
  }
}

/** Whether the channel connects at its first try. */
async function settle(channel: ChannelInterface, deadline: number): Promise<boolean> {
  let state = channel.getConnectivityState(true);
  while (state === connectivityState.IDLE || state === connectivityState.CONNECTING) {
    if (await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve))) return false;
    state = channel.getConnectivityState(true);
  }
  return state === connectivityState.READY;
}
