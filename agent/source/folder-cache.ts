import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync } from "node:fs";
import path from "node:path";
import { digestOf } from "../../lib/model/json.ts";
import { cacheRequests } from "../measures.ts";
import { loadEntries, makeEntry, markUsed, measureAgain, removeEntry, type Entry } from "./cache-disk.ts";
import { SharedWork } from "./shared-work.ts";

/** Fills an empty folder. `signal` aborts when nobody waits for it any more. */
export type Fill = (folder: string, signal: AbortSignal) => Promise<void>;

export interface EntryOptions {
  /** What the request counts as in the metrics. */
  kind?: "source" | "install" | "build";
  /** Lets `lastUsed` find the entry without its key. */
  label?: string;
}

/**
 * Folders that are made once, by key, and never change. One that exists is whole, whatever crashed.
 *
 * Above `maxBytes` the least recently used go. An entry stays while the signal of anyone who took it has not aborted,
 * and as long as any entry during whose fill it was taken.
 */
export class FolderCache {
  readonly #root: string;
  readonly #maxBytes: number;
  /** By name, least recently used first. */
  readonly #entries: Map<string, Entry>;
  readonly #filling = new Map<string, SharedWork<void>>();
  readonly #pins = new Map<AbortSignal, Set<string>>();
  /** The fill from which the caller was called, if any. */
  readonly #outerFill = new AsyncLocalStorage<{ needs: Set<string>; signal: AbortSignal }>();

  /** Clears what an earlier agent left half made, whose processes must be gone by now. */
  static async open(root: string, maxBytes = Infinity): Promise<FolderCache> {
    const cache = new FolderCache(root, maxBytes, await loadEntries(root));
    await cache.#trim();
    return cache;
  }

  private constructor(root: string, maxBytes: number, entries: Map<string, Entry>) {
    this.#root = root;
    this.#maxBytes = maxBytes;
    this.#entries = entries;
  }

  /** Callers with one key share one `fill`, and its failure. One who gives up does not stop it for the others. */
  async get(key: unknown, signal: AbortSignal, fill: Fill, { kind, label }: EntryOptions = {}): Promise<string> {
    signal.throwIfAborted();
    const name = digestOf(key);
    let filling = this.#filling.get(name);
    if (filling?.isOver) {
      await filling.done.catch(() => undefined);
      return this.get(key, signal, fill, { kind, label });
    }
    this.#pin(name, signal);
    const isMiss = !filling && !this.#isWhole(name);
    if (kind) cacheRequests.inc({ cache: kind, result: isMiss ? "miss" : "hit" });
    if (isMiss) {
      filling = new SharedWork((signal) =>
        this.#make(name, fill, label, signal).finally(() => this.#filling.delete(name)),
      );
      this.#filling.set(name, filling);
    }
    await filling?.wait(signal);
    return this.#take(name);
  }

  /** Lends a folder that `work` may change, as may others at the same time. Between uses it may be removed. */
  async withSharedFolder<Result>(key: unknown, work: (folder: string) => Promise<Result>): Promise<Result> {
    const use = new AbortController();
    try {
      // No entry that is being filled may come to depend on it.
      const folder = await this.#outerFill.exit(() => this.get(key, use.signal, () => Promise.resolve()));
      return await work(folder).finally(() => this.#measure(path.basename(folder)));
    } finally {
      use.abort();
    }
  }

  /** The folder of the entry with this label that was used last, which is then pinned as by `get`. */
  lastUsed(label: string, signal: AbortSignal): string | undefined {
    signal.throwIfAborted();
    const [name] = [...this.#entries].findLast(([name, entry]) => entry.label === label && this.#isWhole(name)) ?? [];
    if (name === undefined) return undefined;
    this.#pin(name, signal);
    return this.#take(name);
  }

  async #make(name: string, fill: Fill, label: string | undefined, signal: AbortSignal): Promise<void> {
    await this.#remove(name);
    const needs = new Set<string>();
    const entry = await makeEntry(path.join(this.#root, name), async (partial) => {
      await this.#outerFill.run({ needs, signal }, fill, partial, signal);
      return { needs: [...needs], label };
    });
    this.#entries.set(name, entry);
    await this.#trim();
  }

  async #measure(name: string): Promise<void> {
    const entry = this.#entries.get(name);
    // It fails if another user removes a folder just then, and that one measures again.
    if (entry) await measureAgain(entry).catch(() => undefined);
  }

  /** Someone may have cleared a folder by hand. */
  #isWhole(name: string): boolean {
    const entry = this.#entries.get(name);
    return entry !== undefined && existsSync(entry.folder) && entry.needs.every((needed) => this.#isWhole(needed));
  }

  #take(name: string): string {
    const outer = this.#outerFill.getStore();
    if (outer && !outer.signal.aborted) {
      outer.needs.add(name);
      this.#pin(name, outer.signal);
    }
    this.#markUsed(name);
    return path.join(this.#root, name);
  }

  #markUsed(name: string): void {
    const entry = this.#entries.get(name);
    if (!entry) return;
    this.#entries.delete(name);
    this.#entries.set(name, entry);
    markUsed(entry);
    for (const needed of entry.needs) this.#markUsed(needed);
  }

  #pin(name: string, signal: AbortSignal): void {
    if (!this.#pins.has(signal)) signal.addEventListener("abort", () => this.#release(signal), { once: true });
    this.#pins.set(signal, (this.#pins.get(signal) ?? new Set<string>()).add(name));
  }

  #release(signal: AbortSignal): void {
    this.#pins.delete(signal);
    void this.#trim();
  }

  /** What it leaves on disk by failing is cleared by the next `open`, and is no reason to fail a run. */
  async #trim(): Promise<void> {
    let bytes = 0;
    for (const entry of this.#entries.values()) bytes += entry.bytes;
    const removals: Promise<void>[] = [];
    while (bytes > this.#maxBytes) {
      const needed = [...this.#entries.values()].flatMap(({ needs }) => needs);
      const kept = new Set([...needed, ...[...this.#pins.values()].flatMap((names) => [...names])]);
      const [name, entry] = [...this.#entries].find(([name]) => !kept.has(name)) ?? [];
      if (name === undefined || entry === undefined) break;
      bytes -= entry.bytes;
      removals.push(this.#remove(name));
    }
    await Promise.allSettled(removals);
  }

  async #remove(name: string): Promise<void> {
    const entry = this.#entries.get(name);
    this.#entries.delete(name);
    if (entry) await removeEntry(entry);
  }
}
