import { AGENT_VOLUME, backendLocation, stateKey, type Binding } from "../../lib/model/intent.ts";
import { StackFailure } from "../schedule/runner.ts";
import { isService } from "./backend.ts";

const STACK_NAME = /^([^/\s]+\/){0,2}[-\w.]{1,100}$/;
/** Every other backend has one organization, of this name. */
const CLOUD_ORGANIZATION = /^(?!organization\/).*\//;

/** Throws if `wanted` cannot be, or leads to another state than `held`, the binding in force. */
export function checkBinding(wanted: Binding, held?: Binding): void {
  const { backend, clusterUid } = wanted;
  if (held) {
    checkCluster(held, clusterUid);
    if (stateKey(wanted) !== stateKey(held)) throw bindingChanged(held, wanted);
  }
  if (/^file:\/\/(?!\/)/.test(backend)) {
    const message =
      `The backend ${backend} is relative to a folder that the agent replaces, so the state would be lost. ` +
      `Set the template's backend to an absolute URL, or to ${AGENT_VOLUME}.`;
    throw new StackFailure("permanent", "ProjectInvalid", message);
  }
  if (!STACK_NAME.test(wanted.stack)) {
    const message = `"${wanted.stack}" is no name for a Pulumi stack. Use letters, digits, hyphens, underscores and dots.`;
    throw new StackFailure("permanent", "ProjectInvalid", message);
  }
  // On the agent's volume no CLI is asked before the binding, which would then refuse the token that was forgotten.
  if (!isService(backend) && CLOUD_ORGANIZATION.test(wanted.stack)) {
    const message =
      `"${wanted.stack}" names an organization of Pulumi Cloud, but the backend is ${describeBackend(backend)}. ` +
      "For Pulumi Cloud, give PULUMI_ACCESS_TOKEN in envRefs and no backend. Otherwise leave the organization out.";
    throw new StackFailure("repairable", "SpecInvalid", message);
  }
}

export function checkCluster(held: Binding, clusterUid: string): void {
  if (held.clusterUid === clusterUid) return;
  const message =
    `The stack is bound to the cluster whose kube-system has the UID ${held.clusterUid}, ` +
    `but the agent now reaches ${clusterUid}. Start the agent with its old cluster's kubeconfig.`;
  throw new StackFailure("repairable", "BindingChanged", message);
}

/** A stack's name without its organization and project. */
export function shortStackName({ stack }: Binding): string {
  return stack.slice(stack.lastIndexOf("/") + 1);
}

/** A backend's URL, fit to be shown. */
export function describeBackend(backend: string): string {
  return backendLocation(backend).replace(/\/\/[^/]*@/, "//");
}

function bindingChanged(held: Binding, wanted: Binding): StackFailure {
  const changes = [
    ["backend", describeBackend(held.backend), describeBackend(wanted.backend)],
    ["project", held.project, wanted.project],
    ["Pulumi stack name", held.stack, wanted.stack],
  ] as const;
  const described = changes
    .filter(([, from, to]) => from !== to)
    .map(([what, from, to]) => `${what} from ${from} to ${to}`);
  const message =
    `This would change the stack's ${described.join(" and its ") || "backend"}, and Pulumi would start from empty state. ` +
    "Undo the edit, or delete the stack and create it again.";
  return new StackFailure("permanent", "BindingChanged", message);
}
