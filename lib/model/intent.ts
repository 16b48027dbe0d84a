import type { PinnedSource } from "./source.ts";
import type { RunSpec } from "./template.ts";

export const DEFAULT_RUN_TIMEOUT = "1h";
export const DEFAULT_MAX_RETRIES = 3;
export const DEFAULT_MAX_BACKOFF_SECONDS = 300;

/** All that a stack should be. It holds nothing, such as a revision number, whose change needs no run. */
export interface Intent {
  set: string;
  customer?: string;
  region: string;
  cluster: string;
  pulumiStack: string;
  source: PinnedSource;
  spec: RunSpec;
}

/** The backend of a stack whose state is on its agent's volume. */
export const AGENT_VOLUME = "agent-volume";

/** Where a stack's state and objects are. Fixed before its first run: with any other, Pulumi would start from empty. */
export interface Binding {
  /** The UID of the cluster's kube-system namespace. */
  clusterUid: string;
  /** A URL, or `AGENT_VOLUME`. */
  backend: string;
  project: string;
  stack: string;
}

/** Equal for two bindings, or two backends' URLs, that lead to one Pulumi state. */
export function stateKey({ clusterUid, backend, project, stack }: Binding): string {
  // A self-managed backend has one organization, which a name may or may not spell out.
  const name = stack.replace(/^organization\/([^/]+\/)?/, "");
  return JSON.stringify([backend === AGENT_VOLUME ? clusterUid : backendLocation(backend), project, name]);
}

/** A backend's URL without what does not change the place: a closing slash, and options such as `?region=`. */
export function backendLocation(backend: string): string {
  const [place = "", query] = backend.split("?");
  const endpoint = new URLSearchParams(query).get("endpoint");
  return place.replace(/(?<=[^/])\/+$/, "") + (endpoint === null ? "" : ` at ${endpoint}`);
}

/** Only an explicit delete or prune gives a goal other than `up`. Nothing follows from an assignment's absence. */
export type Goal = "up" | "destroy" | "orphan";

/** What the hub tells an agent about one stack. */
export interface Assignment {
  /** Permanent and random: 20 hex digits. */
  uid: string;
  id: string;
  /** Changes whenever any other field does. */
  tag: string;
  goal: Goal;
  /**
   * Grows with each change of `digest` or `goal`, and comes back in reports. Without it, a report on intent A
   * from before B would pass for one on a return to A.
   */
  serial: number;
  digest: string;
  /** For a destroy, the last one released. */
  intent: Intent;
  /** Present once the hub has recorded the binding that the agent proposed. No operation starts before that. */
  binding?: Binding;
  /** The state has held resources, so a run that finds none must stall. */
  deployed: boolean;
}
