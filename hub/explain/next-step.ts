// The one thing that a person should do about a stack.
import { OVERRULABLE_REASONS, type Reason } from "../../lib/model/report.ts";
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { clusterOfSet } from "../plan/ids.ts";

const REVERT = "Revert the edit that caused this, and apply again. The stack keeps its resources meanwhile.";
const MEND_MANIFEST = "Correct the manifest as the message says, and apply it again.";

/** `rollout` is the one that has a change queued for it, and `awaited` the id of the stack that it waits for. */
export function nextStepFor(
  stack: api.Stack,
  rollout: api.Rollout | undefined,
  awaited: string | undefined,
): api.NextStep {
  const { id, phase, drift, pinnedRevision, queuedRevision } = stack;
  const set = clusterOfSet(stack.set) === undefined ? stack.set : id;
  const reason = stack.reason as Reason | undefined;
  if (reason === "ClusterSilent")
    return step(`Check the agent of cluster ${stack.cluster ?? ""}: that it runs, and what its log says.`, "doctor");
  if (stack.readOnly && phase !== "Ready")
    return step("Mend the Stack object in its cluster, with kubectl.", `logs ${id}`);
  if (phase === "Retired") {
    const subject = stack.customer === undefined ? `--cluster ${stack.cluster ?? ""}` : `--customer ${stack.customer}`;
    const filters = `--set ${stack.set} ${subject} --region ${stack.region}`;
    return step(
      "Have its set select it again, or remove it.",
      `prune ${filters} --destroy`,
      `prune ${filters} --orphan`,
    );
  }
  if (awaited !== undefined) return step(`It waits for ${awaited}.`, `describe ${awaited}`);
  const forReason = reason && stepForReason(stack, reason);
  if (forReason) return forReason;
  if (phase === "Stalled")
    return step(
      "Read the log, mend the cause, and apply the fix or run it again.",
      `logs ${id}`,
      `reconcile ${id} --wait`,
    );
  if (phase === "Retrying") return step("It is tried again by itself. The log has the last error.", `logs ${id}`);
  if (phase === "Running" || phase === "Deleting") return step("Nothing: its agent is at work.", `logs ${id} -f`);
  if (rollout?.state === "AwaitingApproval")
    return step("Its rollout needs an approval.", `rollout approve ${set} --revision ${rollout.revision}`);
  if (rollout?.state === "Paused")
    return step("Its rollout is paused.", `rollout status ${set}`, `rollout resume ${set}`);
  if (drift?.count && !stack.readOnly)
    return step("Put the drift right, or make the change in the program.", `reconcile ${id} --drifted --wait`);
  if (queuedRevision !== undefined) return step("Nothing: a change is on its way to it.", `rollout status ${set}`);
  if (reason === "AwaitingRelease") return step("No rollout has reached it.", `rollout start ${set}`);
  if (phase === "Waiting") return step("Nothing: it starts by itself.", `wait ${id}`);
  return step(
    pinnedRevision === undefined ? "Nothing." : "Nothing, but it takes no new revision until it is unpinned.",
  );
}

function stepForReason({ id, set, region }: api.Stack, reason: Reason): api.NextStep | undefined {
  if (OVERRULABLE_REASONS.includes(reason))
    return step("Revert the change or, if what it lists is meant, accept it.", `reconcile ${id} --accept-changes`);
  switch (reason) {
    case "NoCluster":
      return step(
        `Give ${region} a cluster that can take it.`,
        "get clusters -o wide",
        `cluster token NAME --region ${region}`,
      );
    case "PlacementChanged":
    case "BindingChanged":
      return step(REVERT);
    case "TemplateInvalid":
    case "SpecInvalid":
    case "NameInvalid":
    case "OutputMissing":
    case "StateConflict":
      return step(MEND_MANIFEST);
    case "SecretMissing":
      return step("Set the fleet secret that the message names.", "secret set NAME --from-file FILE");
    case "StackLocked":
    case "PendingOperations":
      return step("Make sure that no other Pulumi run is at work on it, and clear the way.", `unlock ${id}`);
    case "DestroyFailed":
      return step(
        "Mend the cause and try again, or give the destroy up with --orphan.",
        `logs ${id}`,
        `reconcile ${id}`,
      );
    case "Cancelled":
      return step("Run it again when you are ready.", `reconcile ${id} --wait`);
    case "Unhealthy":
    case "DeadlineMissed":
      return step("Look at the workload that the message names, and apply a fix or go back.", `rollout undo ${set}`);
    default:
      return undefined;
  }
}

function step(text: string, ...commands: string[]): api.NextStep {
  return { text, commands: commands.map((command) => `stackfleet ${command}`) };
}
