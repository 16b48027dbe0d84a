import { randomUUID } from "node:crypto";
import type { Client, CompatServiceDefinition } from "nice-grpc";
import { messageOf } from "../../lib/model/errors.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import { version } from "../../lib/platform/installation.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { downloadBlob } from "../../proto/blob-transfer.ts";
import { fromClientError } from "../../proto/errors.ts";
import { BlobsDefinition } from "../../proto/gen/stackfleet/v1/blobs.ts";
import { LinkDefinition } from "../../proto/gen/stackfleet/v1/link.ts";
import { HOLD_TRAILER, HOLDS, OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION, type Hold } from "../../proto/transport.ts";
import { Connection } from "./connection.ts";
import { IdentityKeeper, RETRY, type KeeperSettings } from "./identity-keeper.ts";
import { readIdentity, type Identity } from "./identity.ts";
import type { LinkedCluster, LinkedStacks } from "./linked-stacks.ts";

/** A connection that ends sooner counts as a failure, so that a hub that keeps dropping it is not hammered. */
export const STEADY_AFTER_MS = 10_000;

export interface LinkSettings extends KeeperSettings {
  /** Used only while the agent has no identity. */
  joinToken?: string;
}

export interface HubLinkOptions extends LinkSettings {
  log: Logger;
}

/** The agent's side of the link. The agent dials out, and works on without it. */
export class HubLink {
  readonly cluster: string;
  readonly region: string;
  readonly #keeper: IdentityKeeper;
  readonly #log: Logger;
  readonly #dataDir: string;
  readonly #holdListeners = new Set<() => void>();
  #connected = false;
  #hasLease = true;
  /** Aborts when the last Hello no longer holds. */
  #outdated = new AbortController();

  /**
   * Undefined for an agent that has not joined a hub, and has no token to do so. Its certificate is kept fresh until
   * `signal` aborts.
   */
  static async open(options: HubLinkOptions, signal: AbortSignal): Promise<HubLink | undefined> {
    const { dataDir, joinToken } = options;
    let identity = await readIdentity(dataDir);
    // The certificate library is large, and most starts do not need it.
    if (!identity && joinToken) identity = await (await import("./enrol.ts")).enrol({ ...options, joinToken }, signal);
    if (!identity) return undefined;
    const link = new HubLink(identity, options);
    void link.#keeper.run(signal);
    return link;
  }

  private constructor(identity: Identity, options: HubLinkOptions) {
    this.#dataDir = options.dataDir;
    this.cluster = identity.cluster;
    this.region = identity.region;
    this.#log = options.log;
    this.#keeper = new IdentityKeeper(identity, options, options.log);
  }

  get connected(): boolean {
    return this.#connected;
  }

  /** The UID that bindings hold for this agent's cluster. It is the first one's, if the cluster has been rebuilt. */
  get boundUid(): string | undefined {
    return this.#keeper.identity.boundUid;
  }

  /** Why no run may start in the cluster with this UID, whether or not a hub can be reached. */
  holdOn(clusterUid: string): Hold | undefined {
    const { hold, admittedUid = clusterUid } = this.#keeper.identity;
    return admittedUid === clusterUid ? hold : "rebuilt";
  }

  /** Calls `listener` whenever the answer of `holdOn` may have changed. */
  onHold(listener: () => void): void {
    this.#holdListeners.add(listener);
  }

  /** Of two agents with one identity, the hub prefers one that holds the Lease. */
  setHasLease(hasLease: boolean): void {
    if (hasLease !== this.#hasLease) this.#outdated.abort();
    this.#hasLease = hasLease;
  }

  /** Each of its calls goes to whichever hub answers. */
  client<Service extends CompatServiceDefinition>(service: Service): Client<Service> {
    return this.#keeper.channel.client(service);
  }

  async download(digest: string, signal: AbortSignal): Promise<Buffer> {
    try {
      return await downloadBlob(this.client(BlobsDefinition), digest, signal);
    } catch (error) {
      throw fromClientError(error);
    }
  }

  /** Keeps a connection open until `signal` aborts. It may be called again after that. */
  async run(stacks: LinkedStacks, cluster: LinkedCluster, signal: AbortSignal): Promise<void> {
    const { channel } = this.#keeper;
    const instance = randomUUID();
    const link = channel.client(LinkDefinition, (call, options) =>
      call.next(call.request, { ...options, onTrailer: (trailer) => this.#heed(trailer.get(HOLD_TRAILER)) }),
    );
    const onWelcome = (): void => {
      this.#note({ hold: undefined, admittedUid: cluster.uid, boundUid: this.boundUid ?? cluster.uid });
      this.#connected = true;
      this.#log.info({ cluster: this.cluster, hub: channel.address }, "connected to the hub");
    };
    for (let failures = 1; !signal.aborted; failures++) {
      const startedAt = performance.now();
      this.#outdated = new AbortController();
      const term = AbortSignal.any([signal, this.#keeper.superseded, this.#outdated.signal]);
      const connection = new Connection({
        link,
        blobs: this.client(BlobsDefinition),
        stacks,
        cluster,
        log: this.#log,
        dataDir: this.#dataDir,
        hello: {
          protocolVersion: PROTOCOL_VERSION,
          oldestProtocolVersion: OLDEST_PROTOCOL_VERSION,
          agentVersion: version,
          clusterUid: cluster.uid,
          instance,
          lacksLease: !this.#hasLease,
          admittedUid: this.#keeper.identity.admittedUid,
          boundUid: this.boundUid,
        },
        onWelcome,
      });
      await connection.run(term).catch((error: unknown) => {
        const cause = messageOf(fromClientError(error));
        if (!term.aborted) this.#log.warn({ hub: channel.address, cause }, "no connection to the hub");
      });
      if (term.aborted || (this.#connected && performance.now() - startedAt > STEADY_AFTER_MS)) failures = 1;
      this.#connected = false;
      if (!term.aborted) channel.moveOn();
      await pause(backoffMs(failures, RETRY), term);
    }
    channel.close();
    await this.#keeper.update({});
  }

  #heed(trailer: string | undefined): void {
    const hold = HOLDS.find((known) => known === trailer);
    if (hold) this.#note({ hold });
  }

  #note(change: Partial<Identity>): void {
    void this.#keeper.update(change);
    for (const listener of this.#holdListeners) listener();
  }
}
