// Live updates, as server-sent events. Nothing is replayed: a client that connects again reads its lists again.
import * as z from "zod";
import { fields } from "../../lib/model/schema.ts";
import { pause } from "../../lib/platform/backoff.ts";
import { Outbox } from "../../lib/platform/outbox.ts";
import type { Cluster } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { clusterView, rolloutView } from "../../proto/views/objects.ts";
import { statusView } from "../../proto/views/status.ts";
import { listClusters } from "../api/listings.ts";
import { Reach } from "../api/reach.ts";
import { StackQuery } from "../api/stack-query.ts";
import { seenClusters, type Views } from "../api/views.ts";
import type { Limit } from "../auth/limit.ts";
import { ANY_ROLE, authorize, VIEW } from "../auth/rules.ts";
import type { Hub } from "../hub.ts";
import { STACKS_CHANNEL, type StackEvent } from "../store/bus.ts";
import { stacks } from "../store/stacks.ts";
import { listOf, route, type Route } from "./route.ts";
import { fieldsShape, filterOf, placeShape, projected } from "./stack-filter.ts";

const KINDS = ["stacks", "status", "rollouts", "clusters"] as const;
const POLL_MS = 1000;
/** Keeps proxies from closing the stream, and lets a client notice a hub that has gone silent. */
const PING_MS = 5000;
const STACKS_PER_EVENT = 500;

const eventsQuery = fields({
  events: listOf(z.enum(KINDS)).describe("Default: all that the role may see."),
  ...placeShape,
  ...fieldsShape,
});
type EventsQuery = z.infer<typeof eventsQuery>;

export const EVENTS_ROUTE: Route = route({
  method: "GET",
  path: "/events",
  operationId: "watch",
  summary: "Live updates: the events ready, stacks, gone, status, rollouts, clusters and ping",
  access: ANY_ROLE,
  query: eventsQuery,
  result: "text/event-stream",
  handle({ hub, caller, views, query, signal }) {
    if (query.events.some((kind) => kind !== "stacks")) authorize(caller, VIEW, "Watching more than stacks");
    const events = VIEW.roles.includes(caller.role) ? query.events : ["stacks" as const];
    return new Watch(hub, views, caller.limit, { ...query, events }).run(signal);
  },
});

function event(name: string, data: unknown): string {
  return `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}

class Watch {
  readonly #hub: Hub;
  readonly #views: Views;
  readonly #limit: Limit;
  readonly #query: EventsQuery;
  /** A slow client costs the keys of the stacks that have changed, and gets only their latest values. */
  readonly #outbox = new Outbox<string>();
  readonly #sent = new Map<string, string>();
  #connected: Map<string, boolean> | undefined;

  constructor(hub: Hub, views: Views, limit: Limit, query: EventsQuery) {
    this.#hub = hub;
    this.#views = views;
    this.#limit = limit;
    this.#query = query;
  }

  async *run(signal: AbortSignal): AsyncGenerator<string> {
    const { bus } = this.#hub;
    const ended = new AbortController();
    const over = AbortSignal.any([signal, ended.signal]);
    over.addEventListener("abort", () => this.#outbox.close());
    // Changes may have been missed, so the client must start again.
    const cleanUps = [bus.onInterruption(() => ended.abort())];
    try {
      if (this.#wants("stacks"))
        cleanUps.push(await bus.subscribe(STACKS_CHANNEL, (text) => this.#mark(JSON.parse(text) as StackEvent)));
      // Before `ready`, so that no cluster goes silent unnoticed after the client has read its list.
      await this.#readClusters();
      yield event("ready", {});
      if (over.aborted) return;
      this.#poll(over).catch(() => ended.abort());
      yield* this.#outbox.drain(STACKS_PER_EVENT, (keys) => this.#load(keys));
    } finally {
      ended.abort();
      for (const cleanUp of cleanUps) cleanUp();
    }
  }

  #wants(kind: (typeof KINDS)[number]): boolean {
    return this.#query.events.length === 0 || this.#query.events.includes(kind);
  }

  #matches(stack: StackEvent): boolean {
    return (
      this.#limit.hasStack(stack) &&
      (["set", "customer", "region", "cluster"] as const).every(
        (field) => this.#query[field].length === 0 || this.#query[field].includes(stack[field] ?? ""),
      )
    );
  }

  #mark(stack: StackEvent): void {
    if (this.#matches(stack)) this.#outbox.markChanged([`${stack.uid} ${stack.id}`]);
  }

  async #load(keys: string[]): Promise<string[]> {
    const { store } = this.#hub;
    const ids = new Map(keys.map((key) => key.split(" ") as [uid: string, id: string]));
    const [query, found] = await Promise.all([StackQuery.open(store), store.getMany(stacks, [...ids.keys()])]);
    const present = [...found.values()]
      .map(({ value }) => value)
      .filter((stack) => stack.lifecycle !== "orphaned" && this.#matches(stack));
    for (const { uid } of present) ids.delete(uid);
    return [
      ...(ids.size > 0
        ? [
            event(
              "gone",
              [...ids].map(([uid, id]) => ({ uid, id })),
            ),
          ]
        : []),
      ...(present.length > 0
        ? [
            event(
              "stacks",
              present.map((stack) => projected(query, stack, this.#query.fields)),
            ),
          ]
        : []),
    ];
  }

  /** These three are read from counters, and change with the clock too. */
  async #poll(signal: AbortSignal): Promise<void> {
    for (let sinceMs = 0; !signal.aborted; sinceMs += POLL_MS) {
      const clusters = await this.#readClusters();
      if (this.#wants("clusters")) await this.#sendIfNew("clusters", (await this.#seen(clusters)).map(clusterView));
      if (this.#wants("status"))
        await this.#sendIfNew("status", statusView(await this.#views.status(filterOf(this.#query))));
      if (this.#wants("rollouts"))
        await this.#sendIfNew("rollouts", (await this.#views.rollouts({ names: this.#query.set })).map(rolloutView));
      if (sinceMs % PING_MS === 0) await this.#outbox.send(event("ping", {}));
      await pause(POLL_MS, signal);
    }
  }

  /** A cluster that comes or goes changes how its stacks are seen, with no write to any of them. */
  async #readClusters(): Promise<Cluster[]> {
    const { store } = this.#hub;
    const { cluster: names, region } = this.#query;
    const clusters = (await listClusters(store, { names })).filter(
      (one) => region.length === 0 || region.includes(one.region),
    );
    const before = this.#connected;
    this.#connected = new Map(clusters.map(({ name, connected }) => [name, connected]));
    const flipped = before ? clusters.filter(({ name, connected }) => before.get(name) !== connected) : [];
    for (const { name } of this.#wants("stacks") ? flipped : []) {
      for await (const page of store.pages(stacks, "cluster", { prefix: `${name}/` }))
        for (const { value } of page) this.#mark(value);
    }
    return clusters;
  }

  async #seen(clusters: Cluster[]): Promise<Cluster[]> {
    return seenClusters(await Reach.open(this.#hub.store, this.#limit), clusters);
  }

  async #sendIfNew(name: string, data: unknown): Promise<void> {
    const text = event(name, data);
    if (this.#sent.get(name) === text) return;
    this.#sent.set(name, text);
    await this.#outbox.send(text);
  }
}
