import { X509Certificate } from "node:crypto";
import { messageOf } from "../../lib/model/errors.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import type { Logger } from "../../lib/platform/log.ts";
import { fromClientError } from "../../proto/errors.ts";
import { GuidanceDefinition, type Directions } from "../../proto/gen/stackfleet/v1/enrolment.ts";
import { addressesIn, HubChannel, hubCredentials, type Route } from "../../proto/hub-channel.ts";
import { keepalive } from "../../proto/transport.ts";
import { writeIdentity, type Identity } from "./identity.ts";

/** Timers stand still while a machine sleeps, so the clock is read at least this often. */
const LOOK_EVERY_MS = 60_000;
export const RETRY = { firstMs: 250, maxMs: 10_000 };

export interface KeeperSettings {
  dataDir: string;
  /** These two go before what the join token and the hub have said. */
  apiAddress?: string;
  agentAddress?: string;
  /** The milliseconds after which a hub that answers no ping is gone. */
  linkTimeout?: number;
}

/** Keeps an agent's certificate fresh, and its CAs and addresses as the hubs say. A standby needs that too. */
export class IdentityKeeper {
  /** To the agent port. */
  readonly channel: HubChannel;
  readonly #settings: KeeperSettings;
  readonly #log: Logger;
  #identity: Identity;
  #saved: Identity;
  #saving = Promise.resolve();
  /** The CA that issues certificates now. */
  #issuer: string | undefined;
  #tls: { pems: string; credentials: Route["credentials"] } | undefined;
  #wake = new AbortController();
  #superseded = new AbortController();

  constructor(identity: Identity, settings: KeeperSettings, log: Logger) {
    this.#identity = this.#saved = identity;
    this.#settings = settings;
    this.#log = log;
    // Agents start with different hubs, and so spread over them.
    this.channel = new HubChannel(() => this.#route(), Math.floor(Math.random() * 2 ** 16));
  }

  get identity(): Identity {
    return this.#identity;
  }

  /** Aborts once the present certificate has a successor, which whatever stream uses it should move to. */
  get superseded(): AbortSignal {
    return this.#superseded.signal;
  }

  /** Never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#renewWhenDue(signal), this.#followDirections(signal)]);
    this.channel.close();
  }

  /** It holds at once, also on a full disk, and is written as soon as that can be done. */
  update(change: Partial<Identity>): Promise<void> {
    const after = { ...this.#identity, ...change };
    if (JSON.stringify(after) !== JSON.stringify(this.#identity)) this.#identity = after;
    return (this.#saving = this.#saving.then(() => this.#save()));
  }

  async #save(): Promise<void> {
    const identity = this.#identity;
    try {
      if (identity !== this.#saved) await writeIdentity(this.#settings.dataDir, identity);
      this.#saved = identity;
    } catch (error) {
      this.#log.warn({ cause: messageOf(error) }, "cannot save the agent's identity");
    }
  }

  #route(): Route {
    const { ca, privateKey, certificate, agentAddress } = this.#identity;
    // Making them costs more than a dial that is refused.
    const pems = ca + certificate;
    if (this.#tls?.pems !== pems) this.#tls = { pems, credentials: hubCredentials(ca, { privateKey, certificate }) };
    return {
      addresses: addressesIn(this.#settings.agentAddress ?? agentAddress),
      credentials: this.#tls.credentials,
      options: keepalive(this.#settings.linkTimeout),
    };
  }

  async #renewWhenDue(signal: AbortSignal): Promise<void> {
    for (let tries = 0; !signal.aborted;) {
      this.#wake = new AbortController();
      const dueInMs = this.#dueInMs();
      if (dueInMs > 0) {
        tries = 0;
        await pause(Math.min(dueInMs, LOOK_EVERY_MS), AbortSignal.any([signal, this.#wake.signal]));
        if (!(signal.aborted as boolean)) await this.update({});
      } else {
        await this.#renew(signal);
        // Also after a success: a hub that is behind the others may have issued it with the old CA.
        await pause(backoffMs(++tries, RETRY), signal);
      }
    }
  }

  #dueInMs(): number {
    const { certificate, receivedAtMs, renewAfterMs } = this.#identity;
    const isOfOldCa =
      this.#issuer !== undefined && !new X509Certificate(certificate).checkIssued(new X509Certificate(this.#issuer));
    const ageMs = Date.now() - receivedAtMs;
    // After the clock has been set back, its age is unknown.
    return isOfOldCa || ageMs < 0 ? 0 : renewAfterMs - ageMs;
  }

  async #renew(signal: AbortSignal): Promise<void> {
    try {
      // The certificate library is large, and most starts do not need it.
      const { renew } = await import("./enrol.ts");
      const { apiAddress = this.#identity.apiAddress } = this.#settings;
      await this.update(await renew({ ...this.#identity, apiAddress }, signal));
    } catch (error) {
      if (!signal.aborted) this.#log.warn({ cause: messageOf(error) }, "cannot renew the certificate");
      return;
    }
    this.#log.info("renewed the certificate");
    this.channel.moveOn();
    const superseded = this.#superseded;
    this.#superseded = new AbortController();
    superseded.abort();
  }

  async #followDirections(signal: AbortSignal): Promise<void> {
    const guidance = this.channel.client(GuidanceDefinition);
    for (let failures = 1; !signal.aborted; failures++) {
      const term = AbortSignal.any([signal, this.superseded]);
      try {
        for await (const directions of guidance.follow({}, { signal: term })) {
          failures = 1;
          await this.#take(directions);
        }
      } catch (error) {
        // The link warns of the same faults.
        this.#log.debug({ cause: messageOf(fromClientError(error)) }, "no directions from the hub");
      }
      await pause(backoffMs(failures, RETRY), term);
    }
  }

  async #take({ ca, issuer, apiAddress = this.#identity.apiAddress, agentAddress }: Directions): Promise<void> {
    // The address that works now stays until another has, so a mistyped flag on the hub cuts no agent off.
    const working = this.#settings.agentAddress === undefined ? (this.channel.address ?? []) : [];
    const addresses = agentAddress && [...new Set(addressesIn(agentAddress).concat(working))].join();
    this.#issuer = issuer;
    await this.update({ ca, apiAddress, ...(addresses && { agentAddress: addresses }) });
    this.#wake.abort();
  }
}
