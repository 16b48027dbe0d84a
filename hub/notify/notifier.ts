import { randomUUID } from "node:crypto";
import { messageOf } from "../../lib/model/errors.ts";
import { digestOf } from "../../lib/model/json.ts";
import type { Notice } from "../../lib/model/notice.ts";
import { describeRecovery } from "../../lib/model/recovery.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { HubMetrics } from "../metrics.ts";
import { lastRename, ONLY } from "../store/collections.ts";
import { settledRename } from "../store/fleet-changes.ts";
import { customerMarks, deliveries, told, type Delivery, type Told } from "../store/notices.ts";
import { readRecovery } from "../store/recovery.ts";
import type { Store } from "../store/store.ts";
import type { Stored, Transaction } from "../store/transaction.ts";
import { clusterNews } from "./cluster-news.ts";
import { customerNews, MARKS_PER_LOOK } from "./customer-news.ts";
import type { NotifyOptions, Receiver } from "./receivers.ts";
import { rolloutNews } from "./rollout-news.ts";
import { stackNews } from "./stack-news.ts";

const ANSWER_TIMEOUT_MS = 10_000;
const TRIED_FOR_MS = 86_400_000;
/** These blame the message, which would hold up all later ones. Any other failure can be mended at the receiver. */
const REFUSALS = [400, 413, 422];

/** An attempt that is to be made again. It has been logged. */
export class NotDelivered extends Error {
  readonly retryAfterMs: number;

  constructor(retryAfterMs: number) {
    super("A notification was not delivered.");
    this.retryAfterMs = retryAfterMs;
  }
}

interface NotifierOptions extends NotifyOptions {
  store: Store;
  log: Logger;
  metrics: HubMetrics;
  receivers: Receiver[];
}

/** Finds news and delivers it. What is found and what is to be sent are committed together, so no crash loses any. */
export class Notifier {
  readonly periodMs: number;
  readonly #options: NotifierOptions;

  constructor(options: NotifierOptions) {
    this.#options = options;
    this.periodMs = options.notifyEvery;
    // Prometheus sees no increase in a series that begins at 1.
    for (const { label: receiver } of options.receivers)
      for (const result of ["delivered", "failed", "dropped"])
        options.metrics.notifications.inc({ receiver, result }, 0);
  }

  /** With no receiver it still logs the news, and leaves none for a later receiver to be flooded with. */
  async look(): Promise<void> {
    const { store } = this.#options;
    // A large import leaves more marks than one transaction deals with.
    for (let marks = await store.size(customerMarks); ; marks -= MARKS_PER_LOOK) {
      await this.#lookOnce();
      if (marks <= MARKS_PER_LOOK) return;
    }
  }

  async #lookOnce(): Promise<void> {
    const { store, log, receivers, notifyOn } = this.#options;
    const notices = await store.transact(async (transaction) => {
      const now = await store.now();
      const found = await findNews(store, transaction, now.getTime());
      const wanted = found.filter(({ type }) => notifyOn.length === 0 || notifyOn.includes(type));
      for (const receiver of wanted.length > 0 ? receivers : []) {
        for (const [part, body] of receiver.bodiesOf(wanted, now).entries())
          transaction.write(deliveries, randomUUID(), undefined, {
            receiver: receiver.id,
            atMs: now.getTime(),
            part,
            body,
          });
      }
      return found;
    });
    for (const { type, text, data } of notices)
      log.info({ event: type, set: data.set, rollout: data.id, revision: data.revision, cluster: data.name }, text);
  }

  /** The ids of the receivers for which a message waits. */
  async awaited(): Promise<string[]> {
    const next = await Promise.all(this.#options.receivers.map(({ id }) => this.#nextFor(id)));
    return next.flatMap((delivery) => delivery?.value.receiver ?? []);
  }

  /** Sends a receiver's messages in order, up to the first that it does not take. */
  async deliver(id: string): Promise<void> {
    const { store, receivers } = this.#options;
    const receiver = receivers.find((each) => each.id === id);
    for (let next; receiver && (next = await this.#nextFor(id));) {
      await this.#send(receiver, next);
      const { key } = next;
      await store.transact(async (transaction) =>
        transaction.write(deliveries, key, await store.get(deliveries, key), undefined),
      );
    }
  }

  async #nextFor(receiver: string): Promise<Stored<Delivery> | undefined> {
    return (await this.#options.store.find(deliveries, "turn", { prefix: `${receiver}/` }, 1))[0];
  }

  /** Returns if the message is done with, one way or the other. */
  async #send(receiver: Receiver, { key, value: { body, atMs } }: Stored<Delivery>): Promise<void> {
    const { store, log, metrics } = this.#options;
    const { status, cause, retryAfterMs } = await post(receiver, key, body);
    const isTaken = status >= 200 && status < 300;
    const isHopeless = !isTaken && (REFUSALS.includes(status) || (await store.now()).getTime() - atMs > TRIED_FOR_MS);
    const result = isTaken ? "delivered" : isHopeless ? "dropped" : "failed";
    metrics.notifications.inc({ receiver: receiver.label, result });
    if (isTaken) return;
    log[isHopeless ? "error" : "warn"]({ receiver: receiver.label, delivery: key, cause }, `notification ${result}`);
    if (!isHopeless) throw new NotDelivered(retryAfterMs);
  }
}

async function findNews(store: Store, transaction: Transaction, nowMs: number): Promise<Notice[]> {
  // During a rename a set may be seen under neither name, and would then be forgotten and announced anew.
  transaction.require(lastRename, ONLY, await settledRename(store));
  const before = await store.get(told, ONLY);
  const recovery = await readRecovery(store);
  // All else waits, since what the hub knows meanwhile may be out of date.
  if (recovery) {
    const { id, since, cause } = recovery;
    if (before?.value.recovery === id) return [];
    transaction.write(told, ONLY, before, { rollouts: {}, silentClusters: [], ...before?.value, recovery: id });
    return [{ type: "hub.recovering", text: describeRecovery(recovery), page: "#/", data: { since, cause } }];
  }
  const rollouts = await rolloutNews(store, before?.value.rollouts ?? {});
  const clusters = await clusterNews(store, before?.value.silentClusters ?? [], nowMs);
  const marked = [...(await stackNews(store, transaction)), ...(await customerNews(store, transaction))];
  const after: Told = { rollouts: rollouts.memory, silentClusters: clusters.silent };
  if (marked.length > 0 || digestOf(after) !== digestOf(before?.value ?? null))
    transaction.write(told, ONLY, before, after);
  return [...rollouts.notices, ...clusters.notices, ...marked];
}

/** The status is 0 if there was no answer. A redirect is not followed, since it would turn the POST into a GET. */
async function post(
  receiver: Receiver,
  id: string,
  body: string,
): Promise<{ status: number; cause: string; retryAfterMs: number }> {
  const headers = { "content-type": "application/json", ...receiver.headersOf(id, body) };
  try {
    const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
    const response = await fetch(receiver.url, { method: "POST", headers, body, redirect: "manual", signal });
    await response.body?.cancel();
    const { status } = response;
    return { status, cause: `HTTP ${status}`, retryAfterMs: Number(response.headers.get("retry-after")) * 1000 || 0 };
  } catch (error) {
    const { cause = error } = error as Error;
    // A host with several addresses has an error for each.
    const causes = cause instanceof AggregateError ? cause.errors : [cause];
    return { status: 0, cause: causes.map(messageOf).join("; "), retryAfterMs: 0 };
  }
}
