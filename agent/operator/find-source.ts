import type { Origin } from "../../lib/model/intent.ts";
import { commitOf, evidentPin, pinSource, sourceKey, type PinnedSource } from "../../lib/model/source.ts";
import { resyncPeriodMs } from "../../lib/model/template.ts";
import type { Pass, Term } from "./context.ts";
import { isAbout, processing, specInvalid, versionOf, type Obstacle, type StackObject } from "./objects.ts";
import { renderProgram } from "./programs.ts";
import { readSpec, type ValidSpec } from "./spec.ts";

/** Asking the API server is cheap, and Flux has already waited out its own interval. */
const FLUX_PERIOD_MS = 10_000;

export interface Version extends Pick<Origin, "source" | "commit"> {
  pinned: PinnedSource;
}

/** With both, the look-up has failed and the version is the last one known. */
export type FoundSource = { version: Version; obstacle?: Obstacle } | { version?: undefined; obstacle: Obstacle };

export function findSource(pass: Pass, { spec, source }: ValidSpec): FoundSource {
  const { stack, slot, poller } = pass;
  const { uid, namespace } = stack.metadata;
  const at = (pin: string, commit?: string): Version => {
    const pinned = pinSource(source, pin);
    return { pinned, source: sourceKey(source), commit: commit ?? commitOf(pinned) };
  };
  const evident = evidentPin(source);
  if (evident !== undefined || source.kind === "program") poller.unfollow(uid);
  if (evident !== undefined) return { version: at(evident) };

  if (source.kind === "program") {
    const program = pass.programs.named(namespace, source.name);
    if (!program) return { obstacle: unavailable(missingProgram(pass, source.name)) };
    const file = renderProgram(program);
    if (typeof file === "string") return { obstacle: specInvalid(file) };
    return { version: at(file.digest, String(program.metadata.generation)) };
  }

  const periodMs = source.kind === "flux" ? FLUX_PERIOD_MS : resyncPeriodMs(spec.resyncFrequencySeconds);
  const demand = JSON.stringify(versionOf(stack));
  const { pin, error, isPending } = poller.follow(uid, { source, namespace, periodMs, demand });
  const origin = slot.held?.origin;
  const last = pin ?? (origin?.source === sourceKey(source) ? origin.commit : undefined);
  // Whoever pushes and then asks for a run means the new commit.
  if (isPending && (last === undefined || !isAbout(stack, origin)))
    return { obstacle: processing("Looking up the source.") };
  if (last === undefined) return { obstacle: unavailable(error ?? "") };
  return { version: at(last), obstacle: error === undefined ? undefined : unavailable(error) };
}

/** The commit that any Stack's source was last seen at, with no look-up. */
export function knownCommit({ programs, poller }: Term, stack: StackObject): string | undefined {
  const valid = readSpec(stack);
  if (typeof valid === "string" || valid.source.kind !== "program") return poller.pinOf(stack.metadata.uid);
  return programs.named(stack.metadata.namespace, valid.source.name)?.metadata.generation.toString();
}

function missingProgram({ programs, stack: { metadata } }: Pass, name: string): string {
  return programs.knows(metadata.namespace)
    ? `Program ${metadata.namespace}/${name} does not exist. Create it.`
    : "The agent cannot list Programs. Install their CRD, and let the agent read them.";
}

function unavailable(message: string): Obstacle {
  return { type: "Stalled", reason: "SourceUnavailable", message };
}
