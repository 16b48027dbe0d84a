import type { DriftPolicy } from "./drift.ts";
import type { HealthCheck } from "./health.ts";
import type { Naming } from "./naming.ts";
import { rememberRecent } from "./remember.ts";
import type { PinnedSource } from "./source.ts";
import type { RunSpec } from "./template.ts";

export const DEFAULT_RUN_TIMEOUT = "1h";
export const DEFAULT_MAX_RETRIES = 3;
export const DEFAULT_MAX_BACKOFF_SECONDS = 300;

/** All that a stack should be. It holds nothing, such as a revision number, whose change needs no run. */
export interface Intent {
  /** These four are absent for a Stack object in a cluster. */
  set?: string;
  customer?: string;
  region?: string;
  cluster?: string;
  /** Where its references resolve. Absent: the agent's own. */
  namespace?: string;
  pulumiStack: string;
  source: PinnedSource;
  spec: RunSpec;
  naming?: Naming;
  /** Every run is previewed, and stalls if it would delete or replace more resources than this. */
  maxDeletes?: number;
  /**
   * Its state exists already, and is someone else's until a preview has shown that nothing would be recreated.
   * `whole`: it is its customer's one stack, and may have objects in other clusters too.
   */
  adopts?: true | "whole";
}

/** A request that starts with this lets the changes that a stack has stalled on go ahead. */
export const ACCEPT_REQUEST = "accept-changes";

/** A request that starts with this has the state refreshed first, since the cluster has lost its objects. */
export const REFRESH_REQUEST = "refresh-";

/** A request that starts with this comes from a stack that depends on this one, and not from a person. */
export const DEPENDENT_REQUEST = "after-";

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
  // A name may or may not spell out its project, and the one organization of a self-managed backend.
  const name = stack.replace(/\/[^/]+\//, "/").replace(/^organization\//, "");
  return JSON.stringify([backend === AGENT_VOLUME ? clusterUid : backendLocation(backend), project, name]);
}

/** The options that choose the place: those of any bucket, of Azure and of PostgreSQL. */
const PLACE_OPTIONS = ["prefix", "storage_account", "domain", "host", "port", "dbname", "table"];

/** A backend's URL without what does not change the place: credentials, a closing slash, and options such as `?region=`. */
export const backendLocation = rememberRecent((backend: string): string => {
  const [place = "", query] = backend.split("?");
  const options = new URLSearchParams(query);
  const endpoint = options.get("endpoint");
  const kept = PLACE_OPTIONS.filter((name) => options.get(name)).map((name) => `${name}=${options.get(name) ?? ""}`);
  return [
    place.replace(/\/\/[^/]*@/, "//").replace(/(?<=[^/])\/+$/, ""),
    kept.length === 0 ? "" : `?${kept.join("&")}`,
    endpoint === null ? "" : ` at ${endpoint}`,
  ].join("");
});

/** Only an explicit delete or prune gives a goal other than `up`. Nothing follows from an assignment's absence. */
export type Goal = "up" | "destroy" | "orphan";

/** The version of a Stack object that an assignment was made from, which its status must name. */
export interface Origin {
  generation: number;
  /** The value of its reconcile annotation. */
  reconcileRequest?: string;
  /** Its source's `sourceKey`. */
  source?: string;
  /** The commit, the Flux revision or the Program's generation. */
  commit?: string;
  /** The id of the last run after which a resync had to wait for prerequisites. */
  resyncAfter?: string;
}

export interface Keepsake {
  firstNames?: { set: string; customer?: string; inNamespace?: string };
  needs?: string[];
}

/** What an agent is told about one stack. */
export interface Assignment {
  /** Permanent and random: 20 hex digits from the hub, or a Stack object's UID. */
  uid: string;
  id: string;
  /** Made by the agent from a Stack object, whose id is `namespace.name`. The hub only shows such a stack. */
  isFromCluster?: true;
  origin?: Origin;
  /** Changes whenever any other field does. */
  tag: string;
  goal: Goal;
  /**
   * Grows with each change of `digest`, `goal` or `request`, and comes back in reports. Without it, a report on intent A
   * from before B would pass for one on a return to A.
   */
  serial: number;
  digest: string;
  /** A new value asks for a run even if the intent has been applied, and resets the count of failures. */
  request?: string;
  /** For a destroy, the last one released. */
  intent: Intent;
  /** Present once the hub has recorded the binding that the agent proposed. No operation starts before that. */
  binding?: Binding;
  /** The state has held resources, so a run that finds none must stall. */
  deployed: boolean;
  /** Those of its wave, for as long as its rollout lasts. They cause no run, so they are in neither digest nor serial. */
  checks?: HealthCheck[];
  /** From the set as last applied, whatever revision the stack is on. It causes no run either. */
  drift?: DriftPolicy;
  /** Means nothing to the agent, which keeps it for a hub that has lost its own record. */
  keepsake?: Keepsake;
}
