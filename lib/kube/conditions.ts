// The status of an object of any kind, which a custom resource may shape as it likes.
import { isJsonObject, valueAt, type JsonObject } from "../model/json.ts";
import type { Condition } from "./workload.ts";

export const UNOBSERVED = "its controller has not seen the latest change";

export type ObservedCondition = Condition & { observedGeneration?: unknown };

/** Like kubectl, it ignores the type's case. */
export function conditionOf(object: JsonObject, type: string): ObservedCondition | undefined {
  const conditions = valueAt(object, ["status", "conditions"]);
  const found = (Array.isArray(conditions) ? conditions : [])
    .filter(isJsonObject)
    .find((condition) => typeof condition.type === "string" && condition.type.toLowerCase() === type.toLowerCase());
  if (!found) return undefined;
  const status = typeof found.status === "string" ? found.status : JSON.stringify(found.status ?? null);
  return { ...(found as unknown as ObservedCondition), status };
}

/** Whether the condition or, if that does not say, the status tells of an earlier spec. */
export function isStale(object: JsonObject, condition?: ObservedCondition): boolean {
  const observed = condition?.observedGeneration ?? valueAt(object, ["status", "observedGeneration"]);
  // Some controllers write it as text. What is no number compares as false.
  return Number(observed ?? NaN) < Number(valueAt(object, ["metadata", "generation"]));
}

export function describeCondition({ type, status, reason, message }: Condition): string {
  return `${type} is ${status}${reason ? ` (${reason})` : ""}${message ? `: ${message}` : ""}`;
}
