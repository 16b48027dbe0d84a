import { FleetError } from "../../lib/model/errors.ts";
import { evidentPin, findCommit } from "../../lib/model/source.ts";
import { readGitCredentials } from "../../lib/platform/git-credentials.ts";
import { listRemoteRefs } from "../../lib/platform/git.ts";
import type { PinSource } from "../link/linked-stacks.ts";
import type { ReferencesFor } from "../references.ts";
import type { SourceSettings } from "./sources.ts";

export function createPinner(referencesFor: ReferencesFor, settings: SourceSettings): PinSource {
  return async (source, namespace, signal) => {
    if (source.kind !== "git")
      throw new FleetError("invalid", `An agent cannot look up a source of the kind ${source.kind}.`);
    const credentials = await readGitCredentials(source.access ?? {}, referencesFor(namespace, signal));
    return evidentPin(source) ?? findCommit(source, await listRemoteRefs(source.url, signal, credentials));
  };
}
