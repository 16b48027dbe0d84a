// Stack and Program objects as a cluster holds them. The CRDs take their status schemas from here.
import * as z from "zod";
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
  type: z.string().describe("`Ready`, `Reconciling`, `Stalled` or `Drifted`."),
  status: z.enum(["True", "False", "Unknown"]).describe("Whether it holds."),
  reason: z.string().describe("Why, in one word."),
  message: z.string().describe("Why, for people. A failure's starts with the agent's own reason."),
  observedGeneration: z.int().optional().describe("The generation that it speaks of."),
  lastTransitionTime: time.describe("When `status` last changed."),
});

const updateShape = {
  generation: z.int().describe("The generation that the run is for."),
  reconcileRequest: z.string().describe("The request that the run is for."),
  name: z.string().describe("The run's name."),
};

export const stackStatus = z
  .object({
    observedGeneration: z.int().describe("The generation that the conditions speak of."),
    observedReconcileRequest: z
      .string()
      .describe("The value of the annotation `pulumi.com/reconciliation-request` that the conditions speak of."),
    conditions: z
      .array(condition)
      .describe("Whether the Stack is Ready, and if not, why. See docs/operator.md#status."),
    projectInfo: z
      .object({
        name: z.string().describe("The project's name."),
        runtime: z.string().describe("Its runtime, such as `nodejs`."),
      })
      .partial()
      .describe("From the program's `Pulumi.yaml`."),
    currentUpdate: z
      .object({ ...updateShape, commit: z.string().describe("The version of the source that it runs.") })
      .partial()
      .describe("The run under way. The annotation `stackfleet.dev/cancel`, set to its name, stops it."),
    lastUpdate: z
      .object({
        ...updateShape,
        type: z.string().describe("`up`, `preview` or `destroy`."),
        state: z.string().describe("`succeeded` or `failed`."),
        message: z.string().describe("What came of it."),
        lastAttemptedCommit: z
          .string()
          .describe("The version of the source that it ran: a commit, a Flux revision or a Program's generation."),
        lastSuccessfulCommit: z.string().describe("The same, of the last run that succeeded."),
        permalink: z.string().describe("Its page in Pulumi Cloud."),
        lastResyncTime: time.describe("When it ended."),
        failures: z.int().describe("How many attempts in a row have failed."),
      })
      .partial()
      .describe("The last run that ended."),
    outputs: jsonMap.describe(
      "Those of the last successful update. One with any secret in it is `[secret]` as a whole. See docs/operator.md#outputs.",
    ),
  })
  .partial()
  .describe("What the agent says of a Stack object in a cluster.");
export type StackStatus = z.infer<typeof stackStatus>;
export type Condition = z.infer<typeof condition>;

export const programStatus = z
  .object({
    observedGeneration: z.int().describe("The generation that this status speaks of."),
    artifact: z
      .object({
        path: z.string().describe("`programs/NAMESPACE/NAME/GENERATION`."),
        url: z.string().describe("The object's API path. No tarball is served."),
        revision: z.string().describe("The Program's generation."),
        digest: z.string().describe("The file's SHA-256 digest."),
        lastUpdateTime: time.describe("When this status was written."),
        size: z.int().describe("The file's size in bytes."),
        metadata: z.record(z.string(), z.string()).describe("The operator's field. The agent does not set it."),
      })
      .partial()
      .describe("The `Pulumi.yaml` that is made of it. Absent if the Program is invalid."),
  })
  .partial()
  .describe("What the agent says of a Program object in a cluster.");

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
