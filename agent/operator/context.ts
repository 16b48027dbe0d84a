import type { KubeClient } from "../../lib/kube/client.ts";
import type { Logger } from "../../lib/platform/log.ts";
import type { OperatedStacks, Slot } from "./assignments.ts";
import type { BindingSecret } from "./binding-secret.ts";
import type { ClusterView } from "./cluster-view.ts";
import type { ProgramObject, StackObject } from "./objects.ts";
import type { Passphrases } from "./passphrases.ts";
import type { SourcePoller } from "./source-poller.ts";

/** What all Stacks share during one term as leader. */
export interface Term {
  kube: KubeClient;
  scheduler: OperatedStacks;
  passphrases: Passphrases;
  stacks: ClusterView<StackObject>;
  programs: ClusterView<ProgramObject>;
  poller: SourcePoller;
  wakeAfter: (uid: string, ms: number) => void;
  signal: AbortSignal;
  log: Logger;
}

/** One look at one Stack. */
export interface Pass extends Term {
  stack: StackObject;
  slot: Slot;
  secret: BindingSecret;
  /** Since when it has waited for nothing but its prerequisites' runs. It lasts from pass to pass. */
  wait: { sinceMs?: number };
}
