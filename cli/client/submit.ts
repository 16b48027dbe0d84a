// Sends manifests to the hub.
import { Readable } from "node:stream";
import { FleetError } from "../../lib/model/errors.ts";
import { uploadBlob } from "../../proto/blob-transfer.ts";
import type { ApplyRequest, ApplyResponse, Document, Problem } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { batches } from "../../proto/transport.ts";
import type { GlobalFlags, InputFlags, ObjectFlags } from "../flags.ts";
import { locate, type LoadedManifest } from "../manifests/load.ts";
import { formatMistakes, refusal, type Mistake } from "../manifests/mistake.ts";
import { readManifests } from "../manifests/read.ts";
import { printWarning } from "../output/terminal.ts";
import { withCommits } from "./commits.ts";
import { callConfirmed } from "./confirmed.ts";
import { withHub, type Hub } from "./hub.ts";

const SECOND_OPINION_TIMEOUT_MS = 3000;
const MAX_SPELLING_WARNINGS = 10;

/** The manifests that the files hold, if nothing is wrong with them that can be told here. */
export async function readValidManifests(flags: GlobalFlags & InputFlags): Promise<LoadedManifest[]> {
  if (flags.prune && !flags.selector?.trim())
    throw new FleetError("invalid", "--prune needs -l, with the labels of the objects that these files stand for.");
  const { manifests, mistakes, warnings } = await readManifests(flags.filename, flags, true);
  if (mistakes.length > 0) throw refusal([...mistakes, ...(await hubsMistakes(manifests, flags))]);
  formatMistakes(warnings).slice(0, MAX_SPELLING_WARNINGS).forEach(printWarning);
  const more = warnings.length - MAX_SPELLING_WARNINGS;
  if (more > 0) printWarning(`and ${more} more of this kind.`);
  return withCommits(manifests, flags.commit);
}

/** What only the hub can find, so that one run shows everything. The input is refused whether or not it answers. */
async function hubsMistakes(
  manifests: LoadedManifest[],
  { context, cluster }: GlobalFlags & ObjectFlags,
): Promise<Mistake[]> {
  if (manifests.length === 0) return [];
  const documents = manifests.map(({ manifest }) => ({ manifestJson: JSON.stringify(manifest), archives: {} }));
  return withHub(context, ({ fleet }) =>
    fleet.apply(Readable.from(inParts({ documents, dryRun: true, noRollout: false, cluster })), {
      timeoutMs: SECOND_OPINION_TIMEOUT_MS,
    }),
  )
    .then(({ problems }) => located(problems, manifests))
    .catch(() => []);
}

export async function submit(
  { fleet, blobs }: Hub,
  manifests: LoadedManifest[],
  flags: GlobalFlags & InputFlags,
): Promise<ApplyResponse> {
  const parts = await prepareRequests(blobs, manifests, flags);
  const response = await callConfirmed(flags.yes, (confirmed, options) =>
    fleet.apply(Readable.from(parts.map((part) => ({ ...part, confirmed }))), options),
  );
  return checkResponse(response, manifests);
}

/** Uploads the archives, and gives the messages of one apply. */
export async function prepareRequests(
  blobs: Hub["blobs"],
  manifests: LoadedManifest[],
  { cluster, rollout, prune, selector }: InputFlags,
): Promise<ApplyRequest[]> {
  const digests = new Map<Buffer, string>();
  for (const archive of new Set(manifests.flatMap(({ archives }) => [...archives.values()]))) {
    // The connection gives each call its deadline.
    digests.set(archive, await uploadBlob(blobs, archive, new AbortController().signal));
  }
  const documents = manifests.map(({ manifest, archives }) => ({
    manifestJson: JSON.stringify(manifest),
    archives: Object.fromEntries([...archives].map(([dir, archive]) => [dir, digests.get(archive) ?? ""])),
  }));
  return inParts({ documents, dryRun: false, noRollout: !rollout, cluster, prune: prune ? selector : undefined });
}

/** Prints its warnings, and throws if it has problems. */
export function checkResponse(response: ApplyResponse, manifests: LoadedManifest[]): ApplyResponse {
  formatMistakes(located(response.warnings, manifests)).forEach(printWarning);
  if (response.problems.length > 0) throw refusal(located(response.problems, manifests));
  return response;
}

function inParts({ documents, ...rest }: ApplyRequest): ApplyRequest[] {
  const parts = [...batches<Document>(documents, ({ manifestJson }) => Buffer.byteLength(manifestJson))];
  return parts.map((part) => ({ documents: part, ...rest }));
}

function located(problems: Problem[], manifests: LoadedManifest[]): Mistake[] {
  return problems.map(({ document: index, path, message }) => {
    const document = manifests[index]?.document;
    return document ? locate(document, { path, message }) : { file: "the hub", path, message };
  });
}
