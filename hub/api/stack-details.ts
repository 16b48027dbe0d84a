// What is asked of one stack. All but its outputs is a call to its agent.
import { FleetError } from "../../lib/model/errors.ts";
import type {
  Chunk,
  History,
  Locks,
  LogsRequest,
  OutputsRequest,
  StackId,
  UnlockRequest,
} from "../../proto/gen/stackfleet/v1/fleet.ts";
import type { Call, Run } from "../../proto/gen/stackfleet/v1/link.ts";
import { BATCH_BYTES } from "../../proto/transport.ts";
import type { Hub } from "../hub.ts";
import { conditionOf } from "../plan/condition.ts";
import { readOutputs } from "../store/outputs.ts";
import { callAgent, textOf } from "../sync/calls.ts";
import { StackQuery } from "./stack-query.ts";

const CALL_TIMEOUT_MS = 120_000;
const FOLLOW_TIMEOUT_MS = 24 * 3_600_000;

export async function* getOutputs({ store, blobs }: Hub, { id, showSecrets }: OutputsRequest): AsyncGenerator<Chunk> {
  const stack = await (await StackQuery.openLazily(store)).one(id);
  if (stack.isObserved && showSecrets) {
    throw new FleetError(
      "failed",
      `${id} is a Stack object, whose secret outputs stay in its cluster. Read its outputs Secret there.`,
    );
  }
  if (stack.isObserved && stack.report?.deployed && stack.succeededAt && !stack.report.outputs)
    throw new FleetError(
      "failed",
      `${id} is a Stack object whose outputs are too large to report. Read them in its cluster.`,
    );
  const inline = showSecrets ? undefined : stack.report?.outputs;
  const outputs = inline ?? (await readOutputs(blobs, stack))?.[showSecrets ? "revealed" : "masked"];
  if (!outputs)
    throw new FleetError("failed", `The agent has not been able to upload the outputs of ${id}. Its log says why.`);
  const text = Buffer.from(JSON.stringify(outputs));
  for (let start = 0; start < text.length; start += BATCH_BYTES)
    yield { data: text.subarray(start, start + BATCH_BYTES) };
}

export async function* readLogs(hub: Hub, { id, follow }: LogsRequest, signal: AbortSignal): AsyncGenerator<Chunk> {
  const request = (uid: string): Call["request"] => ({ $case: "logs", value: { uid, follow } });
  for await (const data of askAgent(hub, id, "reads", request, signal, follow ? FOLLOW_TIMEOUT_MS : CALL_TIMEOUT_MS))
    yield { data };
}

export async function* exportState(hub: Hub, { id }: StackId, signal: AbortSignal): AsyncGenerator<Chunk> {
  for await (const data of askAgent(hub, id, "reads", (uid) => ({ $case: "exportState", value: { uid } }), signal))
    yield { data };
}

export async function getHistory(hub: Hub, { id }: StackId, signal: AbortSignal): Promise<History> {
  return {
    runs: JSON.parse(
      await textOf(askAgent(hub, id, "reads", (uid) => ({ $case: "history", value: { uid } }), signal)),
    ) as Run[],
  };
}

export async function cancelRun(hub: Hub, { id }: StackId, signal: AbortSignal): Promise<void> {
  await textOf(askAgent(hub, id, "acts", (uid) => ({ $case: "cancel", value: { uid } }), signal));
}

export async function unlock(hub: Hub, { id, confirmed }: UnlockRequest, signal: AbortSignal): Promise<Locks> {
  return {
    description: await textOf(
      askAgent(hub, id, "acts", (uid) => ({ $case: "unlock", value: { uid, confirmed } }), signal),
    ),
  };
}

async function* askAgent(
  { store, bus }: Hub,
  id: string,
  effect: "reads" | "acts",
  requestFor: (uid: string) => Call["request"],
  signal: AbortSignal,
  timeoutMs = CALL_TIMEOUT_MS,
): AsyncGenerator<Uint8Array> {
  const query = await StackQuery.open(store);
  const stack = await query.one(id);
  const { uid, cluster, released, isObserved } = stack;
  if (isObserved && effect === "acts") throw readOnly(id);
  if (cluster === undefined || !(released ?? isObserved))
    throw new FleetError("failed", `${id} has not run yet. ${conditionOf(stack).message ?? ""}`);
  if (query.isSilent(cluster))
    throw new FleetError("failed", `${id} is on cluster ${cluster}, whose agent is not connected.`);
  yield* callAgent(bus, cluster, { timeoutMs, request: requestFor(uid) }, signal);
}

export function readOnly(id: string): FleetError {
  return new FleetError(
    "invalid",
    `${id} is a Stack object, which the hub only shows. Change it in its cluster, with kubectl.`,
  );
}
