// Sends manifests to the hub.
import { Readable } from "node:stream";
import { uploadBlob } from "../../proto/blob-transfer.ts";
import type { ApplyResponse, Document } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { batches } from "../../proto/transport.ts";
import { loadManifests, locate, type LoadedManifest } from "../manifests/load.ts";
import { formatMistakes, refusal, type Mistake } from "../manifests/mistake.ts";
import { printWarning } from "../output/terminal.ts";
import { withHub, type Hub } from "./hub.ts";

const SECOND_OPINION_TIMEOUT_MS = 3000;
const MAX_WARNINGS = 10;

/** The manifests that `names` hold, if nothing is wrong with them that can be told here. */
export async function readValidManifests(names: string[], context: string | undefined): Promise<LoadedManifest[]> {
  const { manifests, mistakes, warnings } = await loadManifests(names, { stdin: process.stdin, packSources: true });
  if (mistakes.length > 0) throw refusal([...mistakes, ...(await hubsMistakes(manifests, context))]);
  formatMistakes(warnings).slice(0, MAX_WARNINGS).forEach(printWarning);
  if (warnings.length > MAX_WARNINGS) printWarning(`${warnings.length - MAX_WARNINGS} more values are kept as text.`);
  return manifests;
}

/** What only the hub can find, so that one run shows everything. The input is refused whether or not it answers. */
async function hubsMistakes(manifests: LoadedManifest[], context: string | undefined): Promise<Mistake[]> {
  if (manifests.length === 0) return [];
  const documents = manifests.map(({ manifest }) => ({ manifestJson: JSON.stringify(manifest), archives: {} }));
  return withHub(context, ({ fleet }) =>
    fleet.apply(requests(documents, true), { timeoutMs: SECOND_OPINION_TIMEOUT_MS }),
  )
    .then((response) => mistakesIn(response, manifests))
    .catch(() => []);
}

export async function submit({ fleet, blobs }: Hub, manifests: LoadedManifest[]): Promise<ApplyResponse> {
  const digests = new Map<Buffer, string>();
  for (const archive of new Set(manifests.flatMap(({ archives }) => [...archives.values()]))) {
    // The connection gives each call its deadline.
    digests.set(archive, await uploadBlob(blobs, archive, new AbortController().signal));
  }
  const documents = manifests.map(({ manifest, archives }) => ({
    manifestJson: JSON.stringify(manifest),
    archives: Object.fromEntries([...archives].map(([dir, archive]) => [dir, digests.get(archive) ?? ""])),
  }));
  const response = await fleet.apply(requests(documents, false));
  if (response.problems.length > 0) throw refusal(mistakesIn(response, manifests));
  return response;
}

function requests(documents: Document[], dryRun: boolean): AsyncIterable<{ documents: Document[]; dryRun: boolean }> {
  const parts = [...batches(documents, ({ manifestJson }) => Buffer.byteLength(manifestJson))];
  return Readable.from(parts.map((part) => ({ documents: part, dryRun })));
}

function mistakesIn({ problems }: ApplyResponse, manifests: LoadedManifest[]): Mistake[] {
  return problems.map(({ document: index, path, message }) => {
    const document = manifests[index]?.document;
    return document ? locate(document, { path, message }) : { file: "the hub", path, message };
  });
}
