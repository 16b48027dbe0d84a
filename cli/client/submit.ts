// Sends manifests to the hub.
import { Readable } from "node:stream";
import { uploadBlob } from "../../proto/blob-transfer.ts";
import type { ApplyRequest, ApplyResponse, Document, Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { batches } from "../../proto/transport.ts";
import type { GlobalFlags, ObjectFlags } from "../flags.ts";
import { locate, type LoadedManifest } from "../manifests/load.ts";
import { formatMistakes, refusal, type Mistake } from "../manifests/mistake.ts";
import { readManifests } from "../manifests/read.ts";
import { printWarning } from "../output/terminal.ts";
import { withHub, type Hub } from "./hub.ts";

const SECOND_OPINION_TIMEOUT_MS = 3000;
const MAX_SPELLING_WARNINGS = 10;

/** The manifests that `names` hold, if nothing is wrong with them that can be told here. */
export async function readValidManifests(names: string[], flags: GlobalFlags & ObjectFlags): Promise<LoadedManifest[]> {
  const { manifests, mistakes, warnings } = await readManifests(names, flags, true);
  if (mistakes.length > 0) throw refusal([...mistakes, ...(await hubsMistakes(manifests, flags))]);
  formatMistakes(warnings).slice(0, MAX_SPELLING_WARNINGS).forEach(printWarning);
  const more = warnings.length - MAX_SPELLING_WARNINGS;
  if (more > 0) printWarning(`and ${more} more of this kind.`);
  return manifests;
}

/** What only the hub can find, so that one run shows everything. The input is refused whether or not it answers. */
async function hubsMistakes(
  manifests: LoadedManifest[],
  { context, cluster }: GlobalFlags & ObjectFlags,
): Promise<Mistake[]> {
  if (manifests.length === 0) return [];
  const documents = manifests.map(({ manifest }) => ({ manifestJson: JSON.stringify(manifest), archives: {} }));
  return withHub(context, ({ fleet }) =>
    fleet.apply(requests({ documents, dryRun: true, noRollout: false, cluster }), {
      timeoutMs: SECOND_OPINION_TIMEOUT_MS,
    }),
  )
    .then(({ problems }) => located(problems, manifests))
    .catch(() => []);
}

export async function submit(
  { fleet, blobs }: Hub,
  manifests: LoadedManifest[],
  cluster: string | undefined,
): Promise<ApplyResponse> {
  const digests = new Map<Buffer, string>();
  for (const archive of new Set(manifests.flatMap(({ archives }) => [...archives.values()]))) {
    // The connection gives each call its deadline.
    digests.set(archive, await uploadBlob(blobs, archive, new AbortController().signal));
  }
  const documents = manifests.map(({ manifest, archives }) => ({
    manifestJson: JSON.stringify(manifest),
    archives: Object.fromEntries([...archives].map(([dir, archive]) => [dir, digests.get(archive) ?? ""])),
  }));
  const response = await fleet.apply(requests({ documents, dryRun: false, noRollout: false, cluster }));
  formatMistakes(located(response.warnings, manifests)).forEach(printWarning);
  if (response.problems.length > 0) throw refusal(located(response.problems, manifests));
  return response;
}

function requests({ documents, ...rest }: ApplyRequest): AsyncIterable<ApplyRequest> {
  const parts = [...batches<Document>(documents, ({ manifestJson }) => Buffer.byteLength(manifestJson))];
  return Readable.from(parts.map((part) => ({ documents: part, ...rest })));
}

function located(problems: Problem[], manifests: LoadedManifest[]): Mistake[] {
  return problems.map(({ document: index, path, message }) => {
    const document = manifests[index]?.document;
    return document ? locate(document, { path, message }) : { file: "the hub", path, message };
  });
}
