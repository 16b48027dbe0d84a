import { createHash } from "node:crypto";
import * as z from "zod";
import { KubeError } from "../../lib/kube/client.ts";
import { findKind, objectPath } from "../../lib/kube/discovery.ts";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import type { FluxRef } from "../../lib/model/source.ts";
import { backoffMs, pause } from "../../lib/platform/backoff.ts";
import type { References } from "../references.ts";
import { unpack } from "./archive.ts";

const MAX_MIB = 100;
const RETRIES = 3;
const BACKOFF = { firstMs: 250, maxMs: 2000 };
const DOWNLOAD_TIMEOUT_MS = 120_000;
const ALGORITHMS = ["sha256", "sha384", "sha512"];

const sourceObject = z.object({
  status: z
    .object({
      artifact: z
        .object({ url: z.url(), revision: z.string(), digest: z.string().optional(), checksum: z.string().optional() })
        .nullish(),
      conditions: z.array(z.object({ type: z.string(), message: z.string().optional() })).nullish(),
    })
    .nullish(),
});

export interface Artifact {
  url: string;
  revision: string;
  /** `algorithm:hex`. */
  digest: string;
}

type Cluster = Pick<References, "kube" | "namespace" | "signal">;

/** The artifact of a pinned revision, if that is the one on offer. */
export async function readArtifactAt(
  { ref, revision }: { ref: FluxRef; revision: string },
  cluster: Cluster,
): Promise<Artifact> {
  const artifact = await readArtifact(ref, cluster);
  if (artifact.revision === revision) return artifact;
  const fault = `${nameOf(ref, cluster)} is at ${artifact.revision}, and does not serve ${revision}.`;
  throw new FleetError("unavailable", `${fault} The stack runs once it and Flux have the same revision.`);
}

/** What an object of any kind offers now in `status.artifact`. Throws a FleetError that says why it offers nothing. */
export async function readArtifact(ref: FluxRef, cluster: Cluster): Promise<Artifact> {
  const name = nameOf(ref, cluster);
  const object = await readObject(ref, cluster).catch((cause: unknown) => {
    if (!(cause instanceof KubeError)) throw cause;
    const fix = cause.status === 403 ? " Let the agent's service account get objects of that kind." : "";
    throw new FleetError("unavailable", `Cannot read ${name}: ${cause.message}${fix}`, { cause });
  });
  if (object === undefined) throw new FleetError("not-found", `${name} does not exist. Create it.`);
  const parsed = sourceObject.safeParse(object);
  if (!parsed.success) throw new FleetError("unavailable", `${name} has no status.artifact with a url and a revision.`);
  const { artifact, conditions } = parsed.data.status ?? {};
  if (!artifact) {
    const why = conditions?.find(({ type }) => type === "Ready")?.message;
    throw new FleetError("unavailable", `${name} has no artifact yet${why ? `: ${why}` : "."}`);
  }
  // Flux before 2.0 gave a checksum instead.
  const digest = artifact.digest ?? (artifact.checksum && `sha256:${artifact.checksum}`);
  if (!digest) throw new FleetError("unavailable", `${name} gives no digest to check its artifact against.`);
  return { url: artifact.url, revision: artifact.revision, digest };
}

function nameOf({ kind, name }: FluxRef, { namespace }: Cluster): string {
  return `${kind} ${namespace}/${name}`;
}

async function readObject({ apiVersion, kind, name }: FluxRef, { kube, namespace, signal }: Cluster): Promise<unknown> {
  const served = await findKind(kube, { apiVersion, kind }, signal);
  if (served) return kube.getIfPresent(objectPath({ apiVersion, kind, namespace, name }, served), signal);
  const fix = "Install Flux's source controller, or correct fluxSource.sourceRef.";
  throw new FleetError("not-found", `The cluster has no kind ${kind} in ${apiVersion}. ${fix}`);
}

/** Puts an artifact's files in the empty `folder`. Nothing is unpacked before its digest has been checked. */
export async function fetchArtifact(artifact: Artifact, folder: string, signal: AbortSignal): Promise<void> {
  const [algorithm = ""] = artifact.digest.split(":");
  if (!ALGORITHMS.includes(algorithm)) {
    const fix = `Set the source controller's --artifact-digest-algo to one of ${ALGORITHMS.join(", ")}.`;
    throw new FleetError("invalid", `The Flux artifact's digest, ${artifact.digest}, cannot be checked. ${fix}`);
  }
  await unpack(await downloadWithRetries(artifact, algorithm, signal), folder, MAX_MIB);
}

async function downloadWithRetries({ url, digest }: Artifact, algorithm: string, signal: AbortSignal): Promise<Buffer> {
  // The rest of a URL may hold a signature.
  const { origin, pathname } = new URL(url);
  for (let failures = 1; ; failures++) {
    try {
      const archive = await download(url, AbortSignal.any([signal, AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS)]));
      const actual = `${algorithm}:${createHash(algorithm).update(archive).digest("hex")}`;
      if (actual === digest) return archive;
      throw new Error(`its digest is ${actual}, not the ${digest} that its source gives`);
    } catch (cause) {
      signal.throwIfAborted();
      if (cause instanceof FleetError) throw cause;
      const why = messageOf(cause instanceof Error && cause.cause ? cause.cause : cause).replaceAll(url, "its URL");
      const message = `Cannot download the Flux artifact ${origin}${pathname}: ${why}.`;
      if (failures > RETRIES) throw new FleetError("unavailable", message);
    }
    await pause(backoffMs(failures, BACKOFF), signal);
  }
}

async function download(url: string, signal: AbortSignal): Promise<Buffer> {
  const { ok, status, body } = await fetch(url, { signal });
  if (!ok || !body) {
    await body?.cancel();
    throw new Error(`HTTP ${status}`);
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    if ((bytes += chunk.length) <= MAX_MIB * 2 ** 20) continue;
    throw new FleetError(
      "invalid",
      `The Flux artifact is over ${MAX_MIB} MiB. Leave files out with its source's ignore.`,
    );
  }
  return Buffer.concat(chunks);
}
