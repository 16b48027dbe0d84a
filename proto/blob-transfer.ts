import { hash } from "node:crypto";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { FleetError } from "../lib/model/errors.ts";
import type { BlobChunk, BlobsClient } from "./gen/stackfleet/v1/blobs.ts";

const CHUNK_BYTES = 1024 * 1024;
export const MAX_BLOB_BYTES = 128 * 1024 * 1024;

export function blobDigest(content: Uint8Array): string {
  return hash("sha256", content, "hex");
}

export async function inflateChunk(chunk: BlobChunk): Promise<Buffer> {
  try {
    return await promisify(gunzip)(chunk.gzip, { maxOutputLength: CHUNK_BYTES });
  } catch (cause) {
    throw new FleetError("invalid", "A blob's chunk is not gzip data of at most 1 MiB.", { cause });
  }
}

/** Sends `content` unless the hub has it, and returns its digest. */
export async function uploadBlob(client: BlobsClient, content: Uint8Array, signal: AbortSignal): Promise<string> {
  const digest = blobDigest(content);
  if (!(await client.has({ digest }, { signal })).present) await client.put(deflate(content), { signal });
  return digest;
}

export async function downloadBlob(client: BlobsClient, digest: string, signal: AbortSignal): Promise<Buffer> {
  return assembleBlob(client.get({ digest }, { signal }), digest);
}

export async function assembleBlob(chunks: AsyncIterable<BlobChunk>, digest: string): Promise<Buffer> {
  const parts: Buffer[] = [];
  for await (const chunk of chunks) parts.push(await inflateChunk(chunk));
  const content = Buffer.concat(parts);
  if (blobDigest(content) !== digest) throw new FleetError("unavailable", `Blob ${digest} arrived damaged.`);
  return content;
}

export async function* deflate(content: Uint8Array): AsyncGenerator<BlobChunk> {
  for (let start = 0; start < content.length; start += CHUNK_BYTES) {
    yield { gzip: await promisify(gzip)(content.subarray(start, start + CHUNK_BYTES)) };
  }
}
