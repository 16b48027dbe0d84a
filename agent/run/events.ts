import { createReadStream, existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { isJsonObject, type Json, type JsonObject } from "../../lib/model/json.ts";
import { SECRET_MASK, type Changes } from "../../lib/model/report.ts";
import { outlineOfStep } from "./outline.ts";
import type { Step } from "./resources.ts";

/** Pulumi marks a secret by this key with this value. */
export const [SIGNATURE_KEY, SECRET_SIGNATURE] = [
  "4dabf18193072939515e22adb298388d",
  "1b47061264138c4ac30d75fd1eb44270",
];
const STACK_TYPE = "pulumi:pulumi:Stack";
const MAX_ERRORS = 20;

interface EngineEvent {
  diagnosticEvent?: { severity: string; message: string; urn?: string };
  resourcePreEvent?: { metadata: Step };
  resOutputsEvent?: { metadata: Step };
  summaryEvent?: { resourceChanges?: Record<string, number> | null };
}

export interface Diagnostic {
  message: string;
  urn?: string;
}

/** What an operation's event log tells. The engine has hidden every secret in it. */
export interface OperationEvents {
  errors: Diagnostic[];
  outputs: JsonObject;
  hasSecretOutput: boolean;
  changes?: Changes;
  /** Those that began, in outline, each with its outputs if it ended. Unchanged resources are among them. */
  steps: Step[];
}

export async function readEvents(file: string): Promise<OperationEvents> {
  const events: OperationEvents = { errors: [], outputs: {}, hasSecretOutput: false, steps: [] };
  if (!existsSync(file)) return events;
  const steps = new Map<string, Step>();
  for await (const line of createInterface({ input: createReadStream(file) })) {
    const { diagnosticEvent, resourcePreEvent, resOutputsEvent, summaryEvent } = parseEvent(line);
    const step = (resourcePreEvent ?? resOutputsEvent)?.metadata;
    if (step) steps.set(`${step.op} ${step.urn}`, outlineOfStep(step));
    if (diagnosticEvent?.severity === "error" && events.errors.length < MAX_ERRORS) events.errors.push(diagnosticEvent);
    if (resOutputsEvent?.metadata.type === STACK_TYPE && !resOutputsEvent.metadata.new?.parent) {
      const outputs = (resOutputsEvent.metadata.new?.outputs ?? {}) as JsonObject;
      events.hasSecretOutput = false;
      events.outputs = maskSecrets(outputs, () => (events.hasSecretOutput = true)) as JsonObject;
    }
    if (summaryEvent) {
      const { create = 0, update = 0, replace = 0, delete: deleted = 0, same = 0 } = summaryEvent.resourceChanges ?? {};
      events.changes = { create, update, replace, delete: deleted, same };
    }
  }
  return { ...events, steps: [...steps.values()] };
}

/** A CLI that was killed may have written half a line. */
function parseEvent(line: string): EngineEvent {
  try {
    return JSON.parse(line) as EngineEvent;
  } catch {
    return {};
  }
}

function maskSecrets(value: Json, onSecret: () => void): Json {
  if (Array.isArray(value)) return value.map((item) => maskSecrets(item, onSecret));
  // The engine blanks secret config inside plain strings too. What is left is not the output's value.
  const isBlanked = typeof value === "string" && value.includes(SECRET_MASK);
  if (isBlanked || (isJsonObject(value) && value[SIGNATURE_KEY] === SECRET_SIGNATURE)) {
    onSecret();
    return SECRET_MASK;
  }
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, maskSecrets(item, onSecret)]));
}
