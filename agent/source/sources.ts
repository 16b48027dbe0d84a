import type { Intent } from "../../lib/model/intent.ts";
import type { References } from "../references.ts";
import { fetchSource, type FetchOptions } from "./fetch.ts";
import { FolderCache } from "./folder-cache.ts";

export interface SourceSettings {
  cacheMib: number;
  /** Host keys for Git over SSH, for specs that give none. */
  knownHosts?: string;
}

/** One fetch per commit, shared by all stacks. */
export class Sources {
  readonly cache: FolderCache;
  readonly #options: FetchOptions & SourceSettings;

  static async open(folder: string, options: FetchOptions & SourceSettings): Promise<Sources> {
    return new Sources(await FolderCache.open(folder), options);
  }

  private constructor(cache: FolderCache, options: FetchOptions & SourceSettings) {
    this.cache = cache;
    this.#options = options;
  }

  /** The folder of the source's files, which nobody may change. It stays until the references' signal aborts. */
  fetch({ source }: Intent, { signal }: References): Promise<string> {
    return this.cache.get(source, signal, (folder, signal) => fetchSource(source, folder, this.#options, signal));
  }
}
