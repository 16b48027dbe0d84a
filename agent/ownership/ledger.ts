import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import path from "node:path";
import { writeFileDurably } from "../../lib/platform/files.ts";
import { objectKey } from "../checks/objects.ts";
import { isSameObject, mayTakeAlong, scopeMadeBy, scopesAround, type Claim } from "./claims.ts";

const FORMAT = 1;
const EXTENSION = ".json";

export interface Holding {
  /** The stack's uid. */
  holder: string;
  claim: Claim;
  /** Counts up. Of several stacks that claim one object, the one with the lowest rank owns it. */
  rank: number;
}

interface Entry {
  holdings: Holding[];
  /** False from before an operation until its outcome is known: the state may hold more than the entry. */
  isComplete: boolean;
}

/** Every stack's claims, in a file each. A change counts at once, and is on disk when its promise resolves. */
export class Ledger {
  readonly #folder: string;
  readonly #entries = new Map<string, Entry>();
  /** By object, and by the namespace and API group around it. */
  readonly #index = new Map<string, Set<Holding>>();
  readonly #writes = new Map<string, Promise<void>>();
  #nextRank = 0;

  static async open(folder: string): Promise<Ledger> {
    const ledger = new Ledger(folder);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const name of await readdir(folder)) {
      const file = path.join(folder, name);
      const entry = name.endsWith(EXTENSION) ? parseEntry(await readFile(file, "utf8")) : undefined;
      // What cannot be read is learnt again from the stack's state.
      if (entry) ledger.#put(path.basename(name, EXTENSION), entry);
      else await rm(file);
    }
    return ledger;
  }

  private constructor(folder: string) {
    this.#folder = folder;
  }

  holders(): string[] {
    return [...this.#entries.keys()];
  }

  /** Undefined if the stack has no entry. */
  isComplete(holder: string): boolean | undefined {
    return this.#entries.get(holder)?.isComplete;
  }

  claimsOf(holder: string): Claim[] {
    return this.writtenBy(holder).filter(({ isBorrowed }) => !isBorrowed);
  }

  /** Its claims, and the objects that it has only borrowed. */
  writtenBy(holder: string): Claim[] {
    return this.#entries.get(holder)?.holdings.map(({ claim }) => claim) ?? [];
  }

  /** Every stack's. It is not indexed, so it is for rare occasions. */
  allClaims(): Claim[] {
    return this.holders().flatMap((holder) => this.claimsOf(holder));
  }

  /** The other stacks' claims on this object. */
  sharersOf(holder: string, claim: Claim): Holding[] {
    return this.#holdingsOf(claim).filter((holding) => holding.holder !== holder);
  }

  /** The stack that claimed this object first, unless that is `holder`. */
  ownerOf(holder: string, claim: Claim): string | undefined {
    const [first] = this.#holdingsOf(claim).sort((a, b) => a.rank - b.rank);
    return first?.holder === holder ? undefined : first?.holder;
  }

  /** The other stacks' claims on what may be deleted along with this object. */
  contentsOf(holder: string, container: Claim): Holding[] {
    const scope = scopeMadeBy(container);
    if (scope === undefined) return [];
    return this.within(scope).filter((holding) => holding.holder !== holder && mayTakeAlong(container, holding.claim));
  }

  within(scope: string): Holding[] {
    return [...(this.#index.get(scope) ?? [])];
  }

  /** A claim that the stack had before keeps its rank. */
  set(holder: string, claims: Claim[], isComplete: boolean): Promise<void> {
    const claimed = this.#entries.get(holder)?.holdings.filter(({ claim }) => !claim.isBorrowed);
    const before = Map.groupBy(claimed ?? [], ({ claim }) => objectKey(claim));
    const holdings = [...new Map(claims.map((claim) => [JSON.stringify(claim), claim])).values()].map((claim) => {
      // A reservation may know neither the place nor the uid.
      const earlier = before
        .get(objectKey(claim))
        ?.find((held) => held.claim.place === undefined || isSameObject(held.claim, claim));
      return { holder, claim, rank: claim.isBorrowed ? 0 : (earlier?.rank ?? this.#nextRank) };
    });
    const entry = { holdings, isComplete };
    // Only a write that comes before an operation is sure to be needed.
    if (isComplete && JSON.stringify(entry) === JSON.stringify(this.#entries.get(holder))) return Promise.resolve();
    this.#put(holder, entry);
    return this.#write(holder, (file) => writeFileDurably(file, JSON.stringify({ format: FORMAT, entry })));
  }

  async remove(holder: string): Promise<void> {
    if (!this.#entries.has(holder)) return;
    this.#take(holder);
    await this.#write(holder, (file) => rm(file, { force: true }));
  }

  #holdingsOf(claim: Claim): Holding[] {
    return this.within(objectKey(claim)).filter((holding) => isSameObject(holding.claim, claim));
  }

  #put(holder: string, entry: Entry): void {
    this.#take(holder);
    this.#entries.set(holder, entry);
    for (const holding of entry.holdings) {
      this.#nextRank = Math.max(this.#nextRank, holding.rank + 1);
      for (const key of keysOf(holding)) this.#index.set(key, (this.#index.get(key) ?? new Set()).add(holding));
    }
  }

  #take(holder: string): void {
    for (const holding of this.#entries.get(holder)?.holdings ?? []) {
      for (const key of keysOf(holding)) {
        const holdings = this.#index.get(key);
        holdings?.delete(holding);
        if (holdings?.size === 0) this.#index.delete(key);
      }
    }
    this.#entries.delete(holder);
  }

  /** One stack's writes keep their order. */
  #write(holder: string, write: (file: string) => Promise<void>): Promise<void> {
    const file = path.join(this.#folder, holder + EXTENSION);
    const written = (this.#writes.get(holder) ?? Promise.resolve()).then(() => write(file));
    const forget = (): void => {
      if (this.#writes.get(holder) === over) this.#writes.delete(holder);
    };
    const over: Promise<void> = written.then(forget, forget);
    this.#writes.set(holder, over);
    return written;
  }
}

function keysOf({ claim }: Holding): string[] {
  return claim.isBorrowed ? [] : [objectKey(claim), ...scopesAround(claim)];
}

function parseEntry(text: string): Entry | undefined {
  try {
    const { format, entry } = JSON.parse(text) as { format?: number; entry: Entry };
    return format === FORMAT ? entry : undefined;
  } catch {
    return undefined;
  }
}
