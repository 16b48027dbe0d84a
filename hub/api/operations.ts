// Every call that changes the fleet or reveals a secret, with what the audit log says of it.
import type * as api from "../../proto/gen/stackfleet/v1/fleet.ts";
import { createJoinToken } from "../auth/enrolment.ts";
import type { Hub } from "../hub.ts";
import { clusterOfSet, displayName, ownerOfId } from "../plan/ids.ts";
import type { Deed } from "../store/audit.ts";
import type { Precondition } from "../store/fleet-changes.ts";
import { apply } from "./apply.ts";
import { audited, auditedRead } from "./audit.ts";
import { editCluster } from "./clusters.ts";
import { deleteCluster } from "./delete-cluster.ts";
import { deleteObjects } from "./delete.ts";
import { pin, unpin } from "./pins.ts";
import { prune } from "./prune.ts";
import { reconcile } from "./reconcile.ts";
import {
  abortRollout,
  approveRollout,
  pauseRollout,
  resumeRollout,
  setFreeze,
  startRollout,
  undoRollout,
} from "./rollout-orders.ts";
import { deleteSecret, setSecret } from "./secrets.ts";
import { cancelRun, exportState, getOutputs, unlock } from "./stack-details.ts";

const ROLLOUT_ORDERS = {
  start: startRollout,
  pause: pauseRollout,
  resume: resumeRollout,
  approve: approveRollout,
  abort: abortRollout,
  undo: undoRollout,
};
export type RolloutVerb = keyof typeof ROLLOUT_ORDERS;

const NOUNS: Record<string, string> = { StackSet: "set", Customer: "customer", Program: "program" };

/** One caller's, for one request. */
export class Operations {
  readonly #hub: Hub;
  readonly #actor: string;
  readonly #signal: AbortSignal;

  constructor(hub: Hub, actor: string, signal: AbortSignal) {
    this.#hub = hub;
    this.#actor = actor;
    this.#signal = signal;
  }

  apply(request: api.ApplyRequest, precondition?: Precondition): Promise<api.ApplyResponse> {
    const act = (): Promise<api.ApplyResponse> => apply(this.#hub, request, this.#signal, precondition);
    if (request.dryRun) return act();
    return this.#audited({ action: "apply", objects: [] }, act, ({ applied }) =>
      applied
        .filter(({ action }) => action !== "unchanged")
        .map(({ kind, name, action, revision }) => ({
          action: "apply",
          objects: kind in NOUNS ? [`${NOUNS[kind] ?? ""}/${name}`] : objectsOfStack(name),
          detail: phrase(action, revision !== undefined && `revision ${revision}`),
        })),
    );
  }

  delete(request: api.DeleteRequest, precondition?: Precondition): Promise<api.Removal> {
    const { sets, customers, stacks, programs, mode } = request;
    const named = [
      ...sets.map(objectsOfSet),
      ...stacks.map(objectsOfStack),
      ...[...prefixed("customer", customers), ...prefixed("program", programs)].map((object) => [object]),
    ];
    return this.#audited(
      { action: "delete", objects: [], detail: named.map(([object]) => object).join(", ") },
      () => deleteObjects(this.#hub, request, this.#signal, precondition),
      (removal) => named.map((objects) => ({ action: "delete", objects, detail: phrase(mode, removed(removal)) })),
    );
  }

  prune(request: api.PruneRequest): Promise<api.Removal> {
    return this.#audited(
      { action: "prune", objects: [] },
      () => prune(this.#hub, request, this.#signal),
      ({ scope }) => deedsOnStacks("prune", idsIn(scope), request.mode ?? "as destroyOnFinalize says"),
    );
  }

  orderRollout(verb: RolloutVerb, order: api.RolloutOrder): Promise<api.Rollout> {
    const attempt = { action: `rollout ${verb}`, objects: objectsOfSet(order.set) };
    const { regions, customers, skipFailed } = order;
    return this.#audited(
      attempt,
      () => ROLLOUT_ORDERS[verb](this.#hub, order, this.#signal),
      ({ id, revision, events }) => {
        const wave = verb === "approve" ? events.findLast(({ action }) => action === "approved")?.wave : undefined;
        const detail = phrase(
          `revision ${revision}, rollout ${id}`,
          wave !== undefined && `wave ${wave}`,
          ...regions.map((region) => `region ${region}`),
          ...customers.map((customer) => `customer ${customer}`),
          skipFailed && "skipping the failed",
        );
        return [{ ...attempt, detail }];
      },
    );
  }

  pin(verb: "pin" | "unpin", request: api.PinRequest): Promise<api.Pinned> {
    const { set, revision } = request;
    return this.#audited(
      { action: verb, objects: objectsOfSet(set) },
      () => (verb === "pin" ? pin : unpin)(this.#hub, request, this.#signal),
      ({ ids }) => deedsOnStacks(verb, ids, revision === undefined ? undefined : `revision ${revision}`),
    );
  }

  setFreeze(request: api.FreezeRequest): Promise<void> {
    const deed = { action: request.frozen ? "freeze" : "unfreeze", objects: [], detail: request.reason };
    return this.#audited(deed, () => setFreeze(this.#hub, request));
  }

  reconcile(request: api.ReconcileRequest): Promise<api.Reconciliation> {
    return this.#audited(
      { action: "reconcile", objects: [] },
      () => reconcile(this.#hub, request),
      ({ scope }) => deedsOnStacks("reconcile", idsIn(scope), request.acceptChanges ? "accepting changes" : undefined),
    );
  }

  cancel(request: api.StackId): Promise<void> {
    const deed = { action: "cancel", objects: objectsOfStack(request.id) };
    return this.#audited(deed, () => cancelRun(this.#hub, request, this.#signal));
  }

  unlock(request: api.UnlockRequest): Promise<api.Locks> {
    const act = (): Promise<api.Locks> => unlock(this.#hub, request, this.#signal);
    if (request.confirmed === undefined) return act();
    return this.#audited({ action: "unlock", objects: objectsOfStack(request.id), detail: request.confirmed }, act);
  }

  setSecret(secret: api.Secret): Promise<api.SecretChange> {
    const attempt = { action: "secret set", objects: [`secret/${secret.name}`] };
    return this.#audited(
      attempt,
      () => setSecret(this.#hub, secret),
      ({ action }) => (action === "unchanged" ? [] : [{ ...attempt, detail: action }]),
    );
  }

  deleteSecret(secret: api.SecretName): Promise<void> {
    const deed = { action: "secret delete", objects: [`secret/${secret.name}`] };
    return this.#audited(deed, () => deleteSecret(this.#hub, secret));
  }

  createJoinToken(request: api.JoinTokenRequest): Promise<api.JoinToken> {
    const deed = { action: "cluster token", objects: [`cluster/${request.cluster}`], detail: request.region };
    return this.#audited(deed, () => createJoinToken(this.#hub, request));
  }

  editCluster(edit: api.ClusterEdit): Promise<api.ClusterChange> {
    const { name, cordoned, setLabels, removeLabels } = edit;
    const attempt = {
      action: `cluster ${cordoned === undefined ? "label" : cordoned ? "cordon" : "uncordon"}`,
      objects: [`cluster/${name}`],
      detail: phrase(
        ...Object.entries(setLabels).map((pair) => pair.join("=")),
        ...removeLabels.map((key) => `${key}-`),
      ),
    };
    return this.#audited(
      attempt,
      () => editCluster(this.#hub, edit, this.#signal),
      ({ action }) => (action === "unchanged" ? [] : [attempt]),
    );
  }

  deleteCluster(request: api.DeleteClusterRequest): Promise<api.ClusterRemoval> {
    const attempt = { action: "cluster delete", objects: [`cluster/${request.name}`] };
    return this.#audited(
      attempt,
      () => deleteCluster(this.#hub, request, this.#signal),
      (removal) => {
        const detail = phrase(removed(removal), removal.isGone && "deleted");
        return detail === undefined ? [] : [{ ...attempt, detail }];
      },
    );
  }

  getOutputs(request: api.OutputsRequest): AsyncIterable<api.Chunk> {
    const chunks = getOutputs(this.#hub, request);
    if (!request.showSecrets) return chunks;
    const deed = { action: "outputs", objects: objectsOfStack(request.id), detail: "with secrets" };
    return auditedRead(this.#hub.store, this.#actor, deed, chunks);
  }

  exportState(request: api.StackId): AsyncIterable<api.Chunk> {
    const deed = { action: "state export", objects: objectsOfStack(request.id) };
    return auditedRead(this.#hub.store, this.#actor, deed, exportState(this.#hub, request, this.#signal));
  }

  #audited<T>(attempt: Deed, act: () => Promise<T>, deedsOf?: (result: T) => Deed[]): Promise<T> {
    return audited(this.#hub.store, this.#actor, attempt, act, deedsOf);
  }
}

function objectsOfSet(name: string): string[] {
  const isStack = clusterOfSet(name) !== undefined || name.includes("/");
  return isStack ? objectsOfStack(displayName(name)) : [`set/${name}`];
}

/** The id of a `per: cluster` stack reads like that of a `per: customer` one, so its subject is listed as both. */
function objectsOfStack(id: string): string[] {
  const { set, subject } = ownerOfId(id);
  if (!id.includes("/")) return [`stack/${id}`];
  if (clusterOfSet(set) !== undefined) return [`stack/${id}`, `cluster/${subject}`];
  const asCluster = id === `${set}/${subject}` ? [`cluster/${subject}`] : [];
  return [`stack/${id}`, `set/${set}`, `customer/${subject}`, ...asCluster];
}

function deedsOnStacks(action: string, ids: string[], detail: string | undefined): Deed[] {
  return ids.map((id) => ({ action, objects: objectsOfStack(id), detail }));
}

function idsIn(scope: api.Scope | undefined): string[] {
  return scope?.filters.flatMap(({ ids }) => ids) ?? [];
}

function prefixed(noun: string, names: string[]): string[] {
  return names.map((name) => `${noun}/${name}`);
}

function removed({ destroyed, orphaned }: Pick<api.Removal, "destroyed" | "orphaned">): string | undefined {
  return destroyed + orphaned > 0 ? `stacks: ${destroyed} to destroy, ${orphaned} to orphan` : undefined;
}

function phrase(...parts: (string | false | undefined)[]): string | undefined {
  return parts.filter(Boolean).join(", ") || undefined;
}
