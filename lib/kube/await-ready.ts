import { formatDuration } from "../model/duration.ts";
import { FleetError } from "../model/errors.ts";
import { valueAt, type JsonObject } from "../model/json.ts";
import type { ObjectRef } from "../model/object-changes.ts";
import { backoffMs, pause } from "../platform/backoff.ts";
import { KubeError, type KubeClient } from "./client.ts";
import { cluesTo, diagnoseObject, type Subject } from "./diagnose-object.ts";
import { findKind, objectPath, type ServedKind } from "./discovery.ts";
import { readinessOfObject, type ObjectReadiness } from "./object-readiness.ts";
import { unmetBy, type WaitRule } from "./wait-rules.ts";

const POLL = { firstMs: 100, maxMs: 2000 };
/** How long a controller gets to write a first status, or to take back a verdict on the spec before. */
const SETTLE_MS = 5000;
/** The least that a look gets, and what the search for a failure's causes gets. */
const LOOK_MS = 5000;
/** Failures that no controller gets over by itself. */
const LASTING = /^(ProgressDeadlineExceeded|NamesAccepted)/;

export interface AwaitOptions {
  /** All must hold. With none, the kind's own rule counts. */
  waitFor: WaitRule[];
  timeoutMs: number;
  signal: AbortSignal;
  /** Is told each new reason for the wait. */
  onProgress?: (text: string) => void;
}

/** Gives the live object once it is ready. Throws a FleetError that says why it is not, or the signal's reason. */
export async function awaitReady(kube: KubeClient, ref: ObjectRef, options: AwaitOptions): Promise<JsonObject> {
  const { waitFor, timeoutMs, signal, onProgress } = options;
  const name = `${ref.kind} ${ref.namespace === undefined ? "" : `${ref.namespace}/`}${ref.name}`;
  const deadlineMs = performance.now() + timeoutMs;
  let served: ServedKind | undefined;
  let subject: Subject | undefined;
  let streak = { state: "", sinceMs: 0 };
  let cause = "";

  const look = async (lookSignal: AbortSignal): Promise<ObjectReadiness> => {
    served ??= await findKind(kube, ref, lookSignal);
    if (!served) return { state: "progressing", cause: `the cluster does not serve its kind in ${ref.apiVersion}` };
    const object = await kube.getIfPresent<JsonObject>(objectPath(ref, served), lookSignal);
    if (!object) return { state: "failed", cause: "it has been deleted" };
    subject = { kube, ref, plural: served.plural, object, signal: lookSignal };
    const readiness = waitFor.length > 0 ? judgeByRules(subject, waitFor) : await diagnoseObject(subject);
    // A patch that removes a finalizer is meant for just such an object, so one that is ready passes.
    const isGoing = valueAt(object, ["metadata", "deletionTimestamp"]) !== undefined;
    return isGoing && readiness.state !== "ready" ? { state: "failed", cause: "it is being deleted" } : readiness;
  };
  const failure = async (code: "failed" | "timeout", heading: string): Promise<FleetError> => {
    const clues = subject ? await cluesTo({ ...subject, signal: within(LOOK_MS, signal) }) : [];
    const lines = [`${name} ${heading}: ${cause}`, ...clues.filter((clue) => !cause.includes(clue))];
    return new FleetError(code, lines.map((line) => line.replace(/\.?$/, ".")).join("\n  "));
  };

  for (let looks = 1; ; looks++) {
    const lookSignal = within(Math.max(LOOK_MS, deadlineMs - performance.now()), signal);
    const seen = await look(lookSignal).catch((error: unknown) => {
      signal.throwIfAborted();
      return judgeError(lookSignal.aborted ? new KubeError(0, "the Kubernetes API did not answer") : error);
    });
    const nowMs = performance.now();
    if (streak.state !== seen.state) streak = { state: seen.state, sinceMs: nowMs };
    const [hasSettled, isLate] = [nowMs - streak.sinceMs >= SETTLE_MS, nowMs >= deadlineMs];
    if (subject && (seen.state === "ready" || (seen.state === "silent" && (hasSettled || isLate)))) {
      return subject.object;
    }
    const before = cause;
    cause = "cause" in seen ? seen.cause : "it has no status yet";
    if (seen.state === "failed" || (seen.state === "failing" && hasSettled && LASTING.test(cause))) {
      throw await failure("failed", "will not become ready");
    }
    if (isLate) throw await failure("timeout", `is not ready after ${formatDuration(timeoutMs)}`);
    if (cause !== before) onProgress?.(`Waiting for ${name}: ${cause}`);
    await pause(Math.min(backoffMs(looks, POLL), deadlineMs - nowMs), signal);
    signal.throwIfAborted();
  }
}

/** The rules may ask for a failure, so they come first. */
function judgeByRules({ ref, object }: Subject, rules: WaitRule[]): ObjectReadiness {
  const unmet = rules.flatMap((rule) => unmetBy(rule, object) ?? []);
  if (unmet.length === 0) return { state: "ready" };
  const own = readinessOfObject(ref, object);
  return own.state === "failed" ? own : { state: "progressing", cause: [...new Set(unmet)].join(", and ") };
}

/** Only a refusal ends the wait: an API server that restarts or sheds load answers again. */
function judgeError(error: unknown): ObjectReadiness {
  if (!(error instanceof KubeError)) throw error;
  if (error.status !== 403) return { state: "progressing", cause: error.message };
  return { state: "failed", cause: `${error.message}. Grant that right, or set skipAwait` };
}

function within(ms: number, signal: AbortSignal): AbortSignal {
  // A longer timer would fire at once.
  return AbortSignal.any([signal, AbortSignal.timeout(Math.min(Math.ceil(ms), 2 ** 31 - 1))]);
}
