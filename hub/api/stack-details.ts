import { FleetError, hasCode } from "../../lib/model/errors.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { OutputsBlob } from "../../lib/model/report.ts";
import type { Chunk, LogsRequest, OutputsRequest } from "../../proto/gen/stackfleet/v1/fleet.ts";
import { BATCH_BYTES } from "../../proto/transport.ts";
import type { Hub } from "../hub.ts";
import { conditionOf } from "../plan/condition.ts";
import { callAgent } from "../sync/calls.ts";
import { StackQuery } from "./stack-query.ts";

const LOGS_TIMEOUT_MS = 60_000;
const FOLLOW_TIMEOUT_MS = 24 * 3_600_000;

export async function* getOutputs(hub: Hub, request: OutputsRequest): AsyncGenerator<Chunk> {
  const text = Buffer.from(JSON.stringify(await readOutputs(hub, request)));
  for (let start = 0; start < text.length; start += BATCH_BYTES)
    yield { data: text.subarray(start, start + BATCH_BYTES) };
}

async function readOutputs({ store, blobs }: Hub, { id, showSecrets }: OutputsRequest): Promise<JsonObject> {
  const { outputs, outputsBlob } = (await (await StackQuery.open(store)).one(id)).report ?? {};
  if (outputsBlob === undefined || (outputs && !showSecrets)) return outputs ?? {};
  try {
    const { masked, revealed } = JSON.parse((await blobs.read(outputsBlob)).toString()) as OutputsBlob;
    return showSecrets ? revealed : masked;
  } catch (error) {
    if (!hasCode(error, "not-found")) throw error;
    throw new FleetError("failed", `The agent has not been able to upload the outputs of ${id}. Its log says why.`);
  }
}

export async function* readLogs(
  { store, bus }: Hub,
  { id, follow }: LogsRequest,
  signal: AbortSignal,
): AsyncGenerator<Chunk> {
  const query = await StackQuery.open(store);
  const stack = await query.one(id);
  const { uid, cluster, released } = stack;
  if (cluster === undefined || !released)
    throw new FleetError("failed", `${id} has not run yet. ${conditionOf(stack).message ?? ""}`);
  if (query.isSilent(cluster))
    throw new FleetError("failed", `The logs of ${id} are on cluster ${cluster}, whose agent is not connected.`);
  const timeoutMs = follow ? FOLLOW_TIMEOUT_MS : LOGS_TIMEOUT_MS;
  for await (const data of callAgent(
    bus,
    cluster,
    { timeoutMs, request: { $case: "logs", value: { uid, follow } } },
    signal,
  ))
    yield { data };
}
