// The stored format of a stack's document.
import { AGENT_VOLUME, type Binding, type Intent } from "../../lib/model/intent.ts";
import type { Slot, Stack } from "../plan/stack.ts";
import { packingOf, type Layout } from "./packing.ts";

const binding: Layout<Binding> = { clusterUid: "text", backend: "text", project: "text", stack: "text" };

/** Of every kind. */
const source = {
  kind: "text",
  url: "json",
  commit: "text",
  digest: "json",
  ref: "json",
  revision: "text",
  dir: "json",
} as const satisfies Record<FieldOf<Intent["source"]>, unknown>;
type FieldOf<Union> = Union extends unknown ? keyof Union : never;

const intent: Layout<Intent> = {
  set: "text",
  customer: "text",
  region: "text",
  cluster: "text",
  namespace: "text",
  pulumiStack: "text",
  source,
  spec: "json",
  naming: "json",
  maxDeletes: "json",
  adopts: "json",
};

const slot: Layout<Slot> = {
  release: "json",
  wave: "text",
  revision: "json",
  state: "text",
  healthChangedAtMs: "ms",
  tookMs: "json",
  allowedMs: "json",
  isUngated: "json",
  checks: "json",
  refusal: "json",
  wasRefused: "json",
  hasFailed: "json",
  isUrgent: "json",
  isLate: "json",
  closedUntilMs: "ms",
};

const report: Layout<NonNullable<Stack["report"]>> = {
  tag: "json",
  serial: "json",
  digest: "text",
  phase: "text",
  reason: "json",
  message: "json",
  binding,
  deployed: "json",
  commit: "text",
  outputs: "json",
  outputsBlob: "json",
  lastRun: {
    id: "json",
    operation: "text",
    result: "text",
    commit: "text",
    permalink: "json",
    reason: "json",
    startedAt: "iso",
    finishedAt: "iso",
    changes: { create: "json", update: "json", replace: "json", delete: "json", same: "json" },
  },
  health: { state: "text", message: "json", checks: "json", lapses: "json" },
  drift: "json",
  failures: "json",
  project: "json",
};

const stack: Layout<Stack> = {
  uid: "text",
  id: "json",
  set: "text",
  setBorn: "json",
  customer: "text",
  region: "text",
  cluster: "text",
  born: "json",
  firstNames: { set: "text", customer: "text", inNamespace: "text" },
  touchedIn: "json",
  lifecycle: "text",
  planned: { pulumiStack: "text", stateKey: "json" },
  destroyOnFinalize: "json",
  drift: "json",
  slots: { rollout: slot, inputs: slot },
  wave: "text",
  revision: "json",
  movedIn: "json",
  healthyRevision: "json",
  earlierRevisions: "json",
  lastRollout: "json",
  deadline: { serial: "json", fromMs: "ms", allowedMs: "json", isMissed: "json" },
  released: {
    revision: "json",
    serial: "json",
    digest: "text",
    intent,
    request: "json",
    needs: "json",
    unfilled: "json",
  },
  namespaces: "json",
  binding,
  sealedPassphrase: "json",
  deployed: "json",
  appliedRevision: "json",
  report,
  reportedAt: "iso",
  phaseSinceMs: "ms",
  succeededAt: "iso",
  setBornAs: "json",
  deletedIn: "json",
  adoption: "json",
  obstacle: "json",
  pinnedRevision: "json",
  needs: "json",
  heldRequest: "json",
  secrets: "json",
  isObserved: "json",
  bindingDenied: "json",
  failingSinceMs: "ms",
  stalledBy: "json",
  hasNews: "json",
};

/** What a stack at rest says. */
const COMMON = ["active", "ready", "Ready", "up", "succeeded", "healthy", "git", "archive", AGENT_VOLUME];

export const stackPacking = packingOf(stack, COMMON);
