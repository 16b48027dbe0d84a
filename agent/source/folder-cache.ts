import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, open, readdir, rename, rm } from "node:fs/promises";
import path from "node:path";
import { digestOf } from "../../lib/model/json.ts";

const PARTIAL_PREFIX = "partial-";
const FLUSHES_AT_ONCE = 16;

/** Fills an empty folder. `signal` aborts when nobody waits for it any more. */
export type Fill = (folder: string, signal: AbortSignal) => Promise<void>;

interface Filling {
  done: Promise<void>;
  abandon: AbortController;
  waiters: number;
}

/** Folders that are made once, by key, and never change. One that exists is whole, whatever crashed. */
export class FolderCache {
  readonly #root: string;
  readonly #filling = new Map<string, Filling>();

  /** Clears what an earlier agent left half made, whose processes must be gone by now. */
  static async open(root: string): Promise<FolderCache> {
    await mkdir(root, { recursive: true });
    for (const name of await readdir(root)) {
      if (name.startsWith(PARTIAL_PREFIX)) await rm(path.join(root, name), { recursive: true });
    }
    return new FolderCache(root);
  }

  private constructor(root: string) {
    this.#root = root;
  }

  /** Callers with one key share one `fill`, and its failure. One who gives up does not stop it for the others. */
  async get(key: unknown, signal: AbortSignal, fill: Fill): Promise<string> {
    signal.throwIfAborted();
    const folder = path.join(this.#root, digestOf(key));
    let filling = this.#filling.get(folder);
    if (filling?.abandon.signal.aborted) {
      await filling.done.catch(() => undefined);
      return this.get(key, signal, fill);
    }
    if (!filling) {
      if (existsSync(folder)) return folder;
      const abandon = new AbortController();
      const done = this.#make(folder, fill, abandon.signal).finally(() => this.#filling.delete(folder));
      this.#filling.set(folder, (filling = { done, abandon, waiters: 0 }));
    }
    await waitFor(filling, signal);
    return folder;
  }

  async #make(folder: string, fill: Fill, signal: AbortSignal): Promise<void> {
    const partial = await mkdtemp(path.join(this.#root, PARTIAL_PREFIX));
    try {
      await fill(partial, signal);
      // A power cut could otherwise leave a program that is an empty file, and running that deletes everything.
      await flushTree(partial);
      await rename(partial, folder);
    } finally {
      await rm(partial, { recursive: true, force: true });
    }
  }
}

async function waitFor(filling: Filling, signal: AbortSignal): Promise<void> {
  const waited = new AbortController();
  filling.waiters++;
  try {
    await Promise.race([filling.done, once(signal, "abort", { signal: waited.signal })]);
  } finally {
    waited.abort();
    filling.waiters--;
  }
  if (signal.aborted && filling.waiters === 0) {
    filling.abandon.abort(signal.reason);
    await filling.done.catch(() => undefined);
  }
  signal.throwIfAborted();
}

async function flushTree(root: string): Promise<void> {
  // The workers share one iterator, so each file is taken once.
  const queue = (await listTree(root)).values();
  const flushNext = async (): Promise<void> => {
    for (const file of queue) {
      const handle = await open(file, "r");
      await handle.sync().finally(() => handle.close());
    }
  };
  await Promise.all(Array.from({ length: FLUSHES_AT_ONCE }, flushNext));
}

/** A folder and all under it but links, which readdir's own recursion follows in some versions of Node. */
async function listTree(folder: string, found: string[] = []): Promise<string[]> {
  found.push(folder);
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await listTree(path.join(folder, entry.name), found);
    else if (entry.isFile()) found.push(path.join(folder, entry.name));
  }
  return found;
}
