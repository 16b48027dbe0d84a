import { createHash, randomUUID } from "node:crypto";
import { FleetError } from "../../lib/model/errors.ts";
import { assembleBlob, inflateChunk, MAX_BLOB_BYTES } from "../../proto/blob-transfer.ts";
import type { BlobChunk } from "../../proto/gen/stackfleet/v1/blobs.ts";
import type { Sealer } from "../auth/sealer.ts";
import { BLOB_BYTES, blobs, ONLY, programs, revisions, sets } from "./collections.ts";
import { stacks } from "./stacks.ts";
import { stateCopies } from "./state-copies.ts";
import type { Store } from "./store.ts";
import { keyOf, type Collection } from "./transaction.ts";

/** How long a blob that nothing uses is kept, which covers the time from an upload to the apply that names it. */
export const BLOB_GRACE_MS = 3_600_000;

const LONG_AGO = new Date(0).toISOString();

/** One document, so that a removal can depend on it: when each hold ends, in ms on Redis's clock. */
export const blobHolds: Collection<Record<string, number>> = { name: "blobHold" };

export interface PutOptions {
  /** The part of the quota that may be in use afterwards. Default: all. */
  share?: number;
  /** The digest of a blob that the caller will release, and whose room therefore counts as free. */
  replaces?: string;
}

/** Archives, outputs and checkpoints: compressed, encrypted, and under a quota that leaves Redis room for everything else. */
export class BlobStore {
  readonly #store: Store;
  readonly #sealer: Sealer;
  readonly quotaBytes: number;

  constructor(store: Store, sealer: Sealer, quotaBytes: number) {
    this.#store = store;
    this.#sealer = sealer;
    this.quotaBytes = quotaBytes;
  }

  /** Whether the blob exists. If it does, its grace period starts again. */
  touch(digest: string): Promise<boolean> {
    return this.#store.transact(async (transaction) => {
      const [blob, now] = await Promise.all([this.#store.get(blobs, digest), this.#store.now()]);
      if (blob) transaction.write(blobs, digest, blob, { ...blob.value, touchedAt: now.toISOString() });
      return blob !== undefined;
    });
  }

  async put(incoming: AsyncIterable<BlobChunk>, { share = 1, replaces }: PutOptions = {}): Promise<string> {
    const store = this.#store;
    const freedBytes = replaces ? ((await store.get(blobs, replaces))?.value.storedBytes ?? 0) : 0;
    const upload = randomUUID();
    const table = store.fullKey(keyOf.chunks(upload));
    const hash = createHash("sha256");
    let [chunks, bytes, storedBytes] = [0, 0, 0];
    try {
      for await (const chunk of incoming) {
        const content = await inflateChunk(chunk);
        const sealed = this.#sealer.seal(chunk.gzip);
        hash.update(content);
        [bytes, storedBytes] = [bytes + content.length, storedBytes + sealed.length];
        await this.#checkRoom(bytes, storedBytes - freedBytes, share);
        // The chunks of an upload that is cut off expire.
        const field = String(chunks++);
        await store.ask((redis) =>
          Promise.all([redis.hset(table, field, sealed), redis.pexpire(table, BLOB_GRACE_MS)]),
        );
      }
    } catch (error) {
      await store.ask((redis) => redis.unlink(table));
      throw error;
    }
    const digest = hash.digest("hex");
    await store.transact(async (transaction) => {
      const [twin, now] = await Promise.all([store.get(blobs, digest), store.now()]);
      const record = twin?.value ?? { upload, chunks, storedBytes };
      transaction.write(blobs, digest, twin, { ...record, touchedAt: now.toISOString() });
      transaction.add([[record.upload === upload ? "PERSIST" : "UNLINK", keyOf.chunks(upload)]]);
    });
    return digest;
  }

  async *chunks(digest: string): AsyncGenerator<BlobChunk> {
    const missing = new FleetError("not-found", `The hub has no blob ${digest}.`);
    const blob = (await this.#store.get(blobs, digest))?.value;
    if (!blob) throw missing;
    const table = this.#store.fullKey(keyOf.chunks(blob.upload));
    for (let index = 0; index < blob.chunks; index++) {
      const sealed = await this.#store.ask((redis) => redis.hgetBuffer(table, String(index)));
      if (!sealed) throw missing;
      yield { gzip: this.#sealer.open(sealed) };
    }
  }

  read(digest: string): Promise<Buffer> {
    return assembleBlob(this.chunks(digest), digest);
  }

  /** Removes the blobs that nothing uses and that were last touched before `cutoff`. */
  async collect(cutoff: Date): Promise<void> {
    for await (const entries of this.#store.scan(blobs, "touched", { prefix: "" })) {
      for (const { value: touchedAt, key: digest } of entries) {
        if (new Date(touchedAt) >= cutoff) return;
        // Touching a blob that is in use puts its next check off for a grace period.
        if (await this.#isUsed(digest)) await this.touch(digest);
        else await this.#remove(digest, touchedAt);
      }
    }
  }

  /** Removes a blob at once, unless something uses or holds it. For one that no upload can be about to name. */
  async release(digest: string): Promise<void> {
    const blob = await this.#store.get(blobs, digest);
    if (blob && !(await this.#isUsed(digest))) await this.#remove(digest, blob.value.touchedAt);
  }

  /** Keeps every blob for `durationMs` from now, in place of what `holder` has asked for before. */
  hold(holder: string, durationMs: number): Promise<void> {
    return this.#store.transact(async (transaction) => {
      const [before, now] = await Promise.all([this.#store.get(blobHolds, ONLY), this.#store.now()]);
      const holds = Object.entries({ ...before?.value, [holder]: now.getTime() + durationMs });
      const left = holds.filter(([, untilMs]) => untilMs > now.getTime());
      transaction.write(blobHolds, ONLY, before, left.length > 0 ? Object.fromEntries(left) : undefined);
    });
  }

  async #isUsed(digest: string): Promise<boolean> {
    const users = await Promise.all([
      this.#store.find(sets, "blob", { is: digest }, 1),
      this.#store.find(programs, "blob", { is: digest }, 1),
      this.#store.find(revisions, "blob", { is: digest }, 1),
      this.#store.find(stacks, "archive", { prefix: `${digest}/` }, 1),
      this.#store.find(stacks, "outputs", { is: digest }, 1),
      this.#store.find(stateCopies, "blob", { is: digest }, 1),
    ]);
    return users.some((found) => found.length > 0);
  }

  #remove(digest: string, touchedAt: string): Promise<void> {
    return this.#store.transact(async (transaction) => {
      const store = this.#store;
      const [blob, holds, now] = await Promise.all([store.get(blobs, digest), store.get(blobHolds, ONLY), store.now()]);
      if (blob?.value.touchedAt !== touchedAt) return;
      if (Object.values(holds?.value ?? {}).some((untilMs) => untilMs > now.getTime())) {
        // It gets no new grace period: the first sweep after the hold takes it.
        if (touchedAt !== LONG_AGO) transaction.write(blobs, digest, blob, { ...blob.value, touchedAt: LONG_AGO });
        return;
      }
      transaction.require(blobHolds, ONLY, holds);
      transaction.write(blobs, digest, blob, undefined);
      transaction.add([["UNLINK", keyOf.chunks(blob.value.upload)]]);
    });
  }

  async #checkRoom(bytes: number, addedBytes: number, share: number): Promise<void> {
    const mib = (amount: number): number => Math.round(amount / 2 ** 20);
    if (bytes > MAX_BLOB_BYTES) throw new FleetError("invalid", `A blob may hold at most ${mib(MAX_BLOB_BYTES)} MiB.`);
    if (Number(await this.#store.counter(...BLOB_BYTES)) + addedBytes <= this.quotaBytes * share) return;
    const room = `The hub's ${mib(this.quotaBytes)} MiB for archives and outputs`;
    throw new FleetError(
      "failed",
      share < 1
        ? `${room} are too full for copies of states, which may fill ${share * 100}%. Raise --blob-quota-mib.`
        : `${room} are used up. Raise --blob-quota-mib, or take the program from Git.`,
    );
  }
}
