// Stack and Program objects as a cluster holds them. The CRDs take their status schemas from here.
import { z } from "zod";
import { resourcePath } from "../../lib/kube/client.ts";
import type { KubeObject } from "../../lib/kube/mirror.ts";
import type { Origin } from "../../lib/model/intent.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import type { Run } from "../../lib/model/report.ts";
import { jsonMap } from "../../lib/model/schema.ts";

export const API_VERSION = "pulumi.com/v1";
export const FINALIZER = "finalizer.stack.pulumi.com";
export const REQUEST_ANNOTATION = "pulumi.com/reconciliation-request";
/** Its value is an update's name, so one that is left on a Stack stops no later run. */
export const CANCEL_ANNOTATION = "stackfleet.dev/cancel";

const time = z.iso.datetime();

const condition = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string(),
  message: z.string(),
  observedGeneration: z.int().optional(),
  lastTransitionTime: time,
});

const updateShape = { generation: z.int(), reconcileRequest: z.string(), name: z.string() };

export const stackStatus = z
  .object({
    observedGeneration: z.int(),
    observedReconcileRequest: z.string(),
    conditions: z.array(condition),
    projectInfo: z.object({ name: z.string(), runtime: z.string() }).partial(),
    currentUpdate: z.object({ ...updateShape, commit: z.string() }).partial(),
    lastUpdate: z
      .object({
        ...updateShape,
        type: z.string(),
        state: z.string(),
        message: z.string(),
        lastAttemptedCommit: z.string(),
        lastSuccessfulCommit: z.string(),
        permalink: z.string(),
        lastResyncTime: time,
        failures: z.int(),
      })
      .partial(),
    outputs: jsonMap,
  })
  .partial();
export type StackStatus = z.infer<typeof stackStatus>;
export type Condition = z.infer<typeof condition>;

export const programStatus = z
  .object({
    observedGeneration: z.int(),
    artifact: z
      .object({
        path: z.string(),
        url: z.string(),
        revision: z.string(),
        digest: z.string(),
        lastUpdateTime: time,
        size: z.int(),
        metadata: z.record(z.string(), z.string()),
      })
      .partial(),
  })
  .partial();

export interface StackObject extends KubeObject {
  /** Only as far checked as whichever CRD is installed does. */
  spec?: JsonObject;
  status?: StackStatus;
}

export interface ProgramObject extends KubeObject {
  program?: JsonObject;
  status?: z.infer<typeof programStatus>;
}

/** Why a Stack is not Ready: the condition that is set beside `Ready=False`. */
export type Obstacle = { message: string } & (
  | {
      type: "Reconciling";
      reason: "StackProcessing" | "RetryingAfterFailure" | "PreviewFailed" | "PrerequisiteNotSatisfied";
    }
  | {
      type: "Stalled";
      reason:
        | "SpecInvalid"
        | "SourceUnavailable"
        | "WorkspaceFailed"
        | "UpdateFailed"
        | "UpdateConflict"
        | "NamespaceTerminating";
    }
);

export function processing(message: string): Obstacle {
  return { type: "Reconciling", reason: "StackProcessing", message };
}

export function specInvalid(message: string): Obstacle {
  return { type: "Stalled", reason: "SpecInvalid", message };
}

export function pathOf({ metadata }: KubeObject, plural = "stacks"): string {
  return resourcePath(API_VERSION, plural, metadata.namespace, metadata.name);
}

export function hasFinalizer({ metadata }: StackObject): boolean {
  return metadata.finalizers?.includes(FINALIZER) ?? false;
}

type Version = Pick<Origin, "generation" | "reconcileRequest">;

export function versionOf({ metadata }: StackObject): Version {
  return { generation: metadata.generation, reconcileRequest: metadata.annotations?.[REQUEST_ANNOTATION] || undefined };
}

/** Whether something was made for the Stack's present generation and request. */
export function isAbout(stack: StackObject, version: Partial<Version> | undefined): boolean {
  const { generation, reconcileRequest } = versionOf(stack);
  return version?.generation === generation && (version.reconcileRequest || undefined) === reconcileRequest;
}

/** The Stack's name, shortened to leave room for a suffix within the 253 characters of an object's name. */
export function nameStem({ metadata }: StackObject): string {
  return metadata.name.slice(0, 200).replace(/[-.]+$/, "");
}

export function updateName(stack: StackObject, { startedAt }: Run): string {
  return `${nameStem(stack)}-${Date.parse(startedAt).toString(16)}`;
}

/** Kubernetes keeps times to the second. */
export function toSecond(time: string): string {
  return time.replace(/\.\d+Z$/, "Z");
}

/** Whether a condition of this type tells why its Stack is not Ready. */
export function isObstacle(type: string): boolean {
  return type === "Reconciling" || type === "Stalled";
}
