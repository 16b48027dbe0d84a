import { KubeError, resourcePath, type KubeClient } from "../../lib/kube/client.ts";
import { digestOf } from "../../lib/model/json.ts";
import {
  API_VERSION,
  isObstacle,
  nameStem,
  toSecond,
  type Condition,
  type StackObject,
  type StackStatus,
} from "./objects.ts";

const MAX_MESSAGE_LENGTH = 1000;
const UNREMARKABLE = ["StackProcessing", "PrerequisiteNotSatisfied"];

export interface StackEvent {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
  /** Tells it from other events with this reason. One that is recorded twice appears once. */
  occasion: unknown;
}

/** What a change of status has to tell. */
export function eventsBetween(before: StackStatus, after: StackStatus): StackEvent[] {
  const events: StackEvent[] = [];
  const { currentUpdate, lastUpdate } = after;
  const ended = lastUpdate?.name === before.lastUpdate?.name ? undefined : lastUpdate;
  for (const { name, commit } of [{ name: ended?.name, commit: ended?.lastAttemptedCommit }, { ...currentUpdate }]) {
    if (name === undefined || name === before.currentUpdate?.name) continue;
    const message = `Started update ${name}${commit === undefined ? "" : ` at ${commit}`}.`;
    events.push({ type: "Normal", reason: "StackUpdateDetected", message, occasion: name });
  }
  if (ended) {
    const kind =
      ended.state === "succeeded"
        ? (["Normal", "StackCreated"] as const)
        : (["Warning", "StackUpdateFailure"] as const);
    events.push({ type: kind[0], reason: kind[1], message: ended.message ?? "", occasion: ended.name });
  }
  const [was, is] = [troubleIn(before), troubleIn(after)];
  const isNew = was?.reason !== is?.reason || was?.observedGeneration !== is?.observedGeneration;
  if (is && isNew && ended?.state !== "failed") {
    const reason = is.reason === "SpecInvalid" ? "StackConfigInvalid" : "StackInitializationFailure";
    events.push({ type: "Warning", reason, message: is.message, occasion: is });
  }
  const [wasDrifted, drifted] = [driftIn(before), driftIn(after)];
  if (drifted && drifted.reason !== wasDrifted?.reason) {
    events.push({ type: "Warning", reason: drifted.reason, message: drifted.message, occasion: drifted });
  }
  return events;
}

export async function recordEvent(
  kube: KubeClient,
  stack: StackObject,
  { type, reason, message, occasion }: StackEvent,
  signal: AbortSignal,
): Promise<void> {
  const { namespace, name, uid } = stack.metadata;
  const now = toSecond(new Date().toISOString());
  const body = {
    metadata: { name: `${nameStem(stack)}.${digestOf([uid, reason, occasion]).slice(0, 16)}` },
    involvedObject: { apiVersion: API_VERSION, kind: "Stack", namespace, name, uid },
    type,
    reason,
    message: message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed()}…` : message,
    source: { component: "stackfleet-agent" },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
  await kube.request("POST", resourcePath("v1", "events", namespace), { body, signal }).catch((error: unknown) => {
    if (!(error instanceof KubeError && error.status === 409)) throw error;
  });
}

function troubleIn({ conditions = [] }: StackStatus): Condition | undefined {
  return conditions.find(({ type, reason }) => isObstacle(type) && !UNREMARKABLE.includes(reason));
}

function driftIn({ conditions = [] }: StackStatus): Condition | undefined {
  return conditions.find(({ type }) => type === "Drifted");
}
