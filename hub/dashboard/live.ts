// A page's stream of live updates, which connects again for as long as the page is looked at.
import { createParser } from "eventsource-parser";
import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../lib/model/errors.ts";
import type { ClusterView, RolloutView, StackView } from "../../lib/model/views/objects.ts";
import type { StatusView } from "../../lib/model/views/status.ts";
import { readList, readStream, Refusal } from "./api.ts";

/** The hub pings every five seconds. */
const SILENCE_MS = 12_000;
const RETRY_MS = 2000;
/** However fast the fleet changes, the page is drawn no more often. */
const DRAW_MS = 250;

const FIELDS = [
  "uid",
  "id",
  "set",
  "customer",
  "region",
  "cluster",
  "phase",
  "reason",
  "appliedRevision",
  "drifted",
] as const;
export type StackBrief = Pick<StackView, (typeof FIELDS)[number]>;

export interface Live {
  link: { state: "connecting" | "live" } | { state: "lost"; since: Date; cause?: string };
  /** Grows with each connection, before which anything may have changed. */
  connections: number;
  /** Grows with each connection too, and whenever one of the stacks has changed. */
  stackChanges: number;
  stacks?: readonly StackBrief[];
  status?: StatusView;
  rollouts?: RolloutView[];
  clusters?: ClusterView[];
}

type Kind = "stacks" | "status" | "rollouts" | "clusters";
/** An empty value narrows nothing. */
type Places = Partial<Record<"set" | "customer" | "region" | "cluster", string | null>>;

export function useLive(kinds: Kind[], places: Places = {}): Live {
  const [live, setLive] = useState<Live>({ link: { state: "connecting" }, connections: 0, stackChanges: 0 });
  const given = Object.entries(places).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const query = new URLSearchParams([...given, ["fields", FIELDS.join()]]).toString();
  // A browser opens only six connections to a server, for all its tabs.
  const isVisible = useVisibility();
  useEffect(() => {
    if (!isVisible) return undefined;
    const ended = new AbortController();
    void new Follower(live, setLive, ended.signal).run(kinds, query);
    return () => ended.abort();
  }, [kinds.join(), query, isVisible]);
  return live;
}

function useVisibility(): boolean {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = (): void => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return isVisible;
}

class Follower {
  readonly #draw: (live: Live) => void;
  readonly #ended: AbortSignal;
  #live: Live;
  /** Those that are shown, by uid. */
  #stacks: Map<string, StackBrief | undefined> | undefined;
  #isDrawDue = false;

  constructor(live: Live, draw: (live: Live) => void, ended: AbortSignal) {
    this.#live = { ...live, link: { state: "connecting" } };
    this.#draw = draw;
    this.#ended = ended;
    draw(this.#live);
  }

  async run(kinds: Kind[], query: string): Promise<void> {
    while (!this.#ended.aborted) {
      const error = await this.#follow(kinds, query).catch((thrown: unknown) => thrown);
      const { link } = this.#live;
      const cause = error instanceof Refusal ? messageOf(error) : undefined;
      this.#update({ link: { state: "lost", since: link.state === "lost" ? link.since : new Date(), cause } });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  async #follow(kinds: Kind[], query: string): Promise<void> {
    const over = new AbortController();
    const signal = AbortSignal.any([this.#ended, over.signal]);
    // A stack that has gone stays here as undefined, so that a list that was read earlier does not bring it back.
    const stacks = new Map<string, StackBrief | undefined>();
    const catchUp = async (): Promise<void> => {
      if (kinds.includes("stacks")) {
        for (const stack of await readList<StackBrief>("stacks", query, signal))
          if (!stacks.has(stack.uid)) stacks.set(stack.uid, stack);
        this.#stacks = stacks;
      }
      const { connections, stackChanges } = this.#live;
      this.#update({ link: { state: "live" }, connections: connections + 1, stackChanges: stackChanges + 1 });
    };
    const parser = createParser({
      onEvent: ({ event, data }) => {
        if (event === "ready") catchUp().catch((error: unknown) => over.abort(error));
        if (event === "status" || event === "rollouts" || event === "clusters")
          this.#update({ [event]: JSON.parse(data) as unknown });
        if (event !== "stacks" && event !== "gone") return;
        for (const stack of JSON.parse(data) as StackBrief[])
          stacks.set(stack.uid, event === "gone" ? undefined : stack);
        this.#update({ stackChanges: this.#live.stackChanges + 1 });
      },
    });
    let silence = setTimeout(() => over.abort(), SILENCE_MS);
    try {
      await readStream(`events?events=${kinds.join()}&${query}`, signal, (text) => {
        clearTimeout(silence);
        silence = setTimeout(() => over.abort(), SILENCE_MS);
        parser.feed(text);
      });
    } finally {
      clearTimeout(silence);
      over.abort();
    }
  }

  #update(news: Partial<Live>): void {
    this.#live = { ...this.#live, ...news, ...("stackChanges" in news && this.#stacks && { stacks: undefined }) };
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    setTimeout(() => {
      this.#isDrawDue = false;
      this.#live.stacks ??= this.#stacks && [...this.#stacks.values()].filter((stack) => stack !== undefined);
      if (!this.#ended.aborted) this.#draw(this.#live);
    }, DRAW_MS);
  }
}
