// Create, update, refresh and delete, for both resources.
import { randomUUID } from "node:crypto";
import { awaitReady } from "../../lib/kube/await-ready.ts";
import type { Kubeconfig } from "../../lib/kube/kubeconfig.ts";
import { FleetError } from "../../lib/model/errors.ts";
import { fieldAt, isSameValue, pathText } from "../../lib/model/fields.ts";
import { isJsonObject, type Json, type JsonObject } from "../../lib/model/json.ts";
import type { ObjectRef } from "../../lib/model/object-changes.ts";
import { Cluster } from "../cluster/cluster.ts";
import { Ledger, placeOf } from "../cluster/ledger.ts";
import { hasStatus, metadataOf, nameOf, type Target } from "../cluster/target.ts";
import type { Edit } from "../fields/edit.ts";
import { ignoredBy } from "../inputs/ignored.ts";
import { readInputs, type Inputs } from "../inputs/inputs.ts";
import type { Level } from "../plugin/engine-log.ts";
import { secret, textsIn, UNKNOWN } from "../plugin/values.ts";
import { describeChanges, describeLeftAlone, explained } from "./messages.ts";
import { restore } from "./restore.ts";
import { isAhead, outputsOf, stateOf, Unfinished, type State, type UndoRecord } from "./state.ts";
import { awaitGone, awaitTarget, lookForTarget, type WaitOptions } from "./waits.ts";
import { canBeMadeAnew, previewWrite, write, type WriteOrder } from "./write.ts";

export interface Call {
  urn: string;
  /** From `customTimeouts`. */
  timeoutMs?: number;
  /** Ends waits. A write that has begun is finished. */
  signal: AbortSignal;
  say: (level: Level, message: string) => Promise<void>;
}

export interface PutOrder {
  inputs: JsonObject;
  isPreview: boolean;
  /** The outputs so far, for an update. */
  olds?: JsonObject;
  ignoreChanges?: string[];
}

interface Put extends Inputs {
  target: ObjectRef;
  edit: Edit;
  id: string;
  state: State | undefined;
  ignoreChanges: string[];
}

export class Lifecycle {
  readonly #cluster: Cluster;
  /** By object: the end of the last write in line, and the records of a preview. */
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #previewed = new Map<string, Map<string, UndoRecord>>();

  constructor(kubeconfig: Kubeconfig) {
    this.#cluster = new Cluster(kubeconfig);
  }

  async put(call: Call, order: PutOrder): Promise<{ id: string; outputs: object }> {
    const inputs = readInputs(call.urn, order.inputs);
    const { target, edit } = inputs;
    const state = order.olds && stateOf(order.olds);
    const id = state?.record.id ?? randomUUID();
    const undecided = (): object => ({
      target: state?.target ?? (target?.namespace === undefined ? UNKNOWN : target),
      uid: state?.uid ?? UNKNOWN,
      created: state?.created ?? (inputs.isApply && UNKNOWN),
      fields: UNKNOWN,
    });
    if (!target || !edit) return { id, outputs: undecided() };
    const put = { ...inputs, target, edit, id, state, ignoreChanges: order.ignoreChanges ?? [] };
    const secrets = inputs.isSecret || state?.record.isSecret ? textsIn(edit.body) : undefined;
    const explain = (error: unknown): unknown => explained(error, inputs.isApply ? "apply" : "patch", target, secrets);
    const left: { outputs?: object } = {};
    try {
      if (state) await this.#refuseOtherCluster(state);
      const outputs = order.isPreview ? await this.#preview(call, put) : await this.#write(call, put, left);
      return { id, outputs: outputs ?? undecided() };
    } catch (error) {
      throw left.outputs ? new Unfinished(explain(error), id, left.outputs) : explain(error);
    }
  }

  /** The outputs, with the live values that differ. Undefined if the object that it changed is no longer there. */
  async read(call: Call, outputs: JsonObject): Promise<object | undefined> {
    const state = stateOf(outputs);
    try {
      const target = await this.#cluster.find(state.target);
      const { live, records = [] } = target ? await Ledger.open(target) : {};
      // A creation whose answer was lost has no UID, and is left for the next update or destroy to settle.
      if (!live || ![metadataOf(live, "uid"), ""].includes(state.uid)) {
        if (await this.#isOtherCluster(state))
          await call.say("warning", `${otherCluster(state)} It stays as it is there.`);
        return undefined;
      }
      const drift = state.fields.flatMap(({ path, value }) => {
        const found = fieldAt(live, path);
        if (isSameValue(found, value)) return [];
        return [[pathText(path), state.record.isSecret ? secret(found ?? null) : (found ?? null)] as const];
      });
      const unfinished = state.unfinished ?? (records.some((stored) => isAhead(stored, state.record)) || undefined);
      return { ...outputs, unfinished, drift: drift.length > 0 ? Object.fromEntries(drift) : undefined };
    } catch (error) {
      throw explained(error, "read", state.target);
    }
  }

  /** What a create under this URN had written when it was killed, before any checkpoint. Undefined if nothing. */
  async recover(urn: string, inputs: JsonObject): Promise<{ id: string; outputs: object } | undefined> {
    const { target: ref } = readInputs(urn, inputs);
    if (!ref) return undefined;
    try {
      const target = await this.#cluster.find(ref);
      const record = target && (await Ledger.open(target)).records.find((one) => one.urn === urn);
      if (!record) return undefined;
      const outputs = outputsOf(target.ref, await this.#cluster.uid(), record);
      return { id: record.id, outputs: { ...outputs, unfinished: true } };
    } catch (error) {
      throw explained(error, "read", ref);
    }
  }

  async delete(call: Call, outputs: JsonObject, inputs: JsonObject): Promise<void> {
    const state = stateOf(outputs);
    const { target: ref, record } = state;
    try {
      await this.#refuseOtherCluster(state);
      const target = await this.#cluster.find(ref);
      if (!target) {
        await call.say(
          "warning",
          `The cluster no longer serves ${ref.kind} in ${ref.apiVersion}, so nothing is undone.`,
        );
        return;
      }
      const { timeoutMs, waitFor } = readInputs(call.urn, inputs);
      const wait = waitOptions(call, call.timeoutMs ?? timeoutMs);
      const done = await this.#inTurn(target, () => {
        call.signal.throwIfAborted();
        return restore(this.#cluster, target, record, async (uid) => waitFor && awaitGone(target, uid, wait));
      });
      if (done.outcome === "recreated") await call.say("info", `${nameOf(ref)} has been recreated, and is left alone.`);
      if (done.outcome === "replaced") await call.say("info", `${nameOf(ref)} is left to this resource's replacement.`);
      if (done.outcome === "shared") {
        await call.say("warning", `${nameOf(ref)} is not deleted, since ${done.holder} has taken it over.`);
      }
      if (done.outcome === "restored" && done.leftAlone.length > 0) {
        await call.say("warning", describeLeftAlone(ref, done.leftAlone));
      }
    } catch (error) {
      const values = record.undo.entries.flatMap(({ before, after }) => [...textsIn(before), ...textsIn(after)]);
      throw explained(error, record.created ? "delete" : "restore", ref, record.isSecret ? values : undefined);
    }
  }

  /** Undefined if the cluster cannot tell yet, since an earlier step of the update may create what is missing. */
  async #preview(call: Call, put: Put): Promise<object | undefined> {
    const target = await lookForTarget(this.#cluster, put.target, put.isApply);
    if (typeof target === "string") {
      await call.say("info", `There is no diff to show yet: ${target}.`);
      return undefined;
    }
    const order = await this.#orderFor(call, put, target);
    const previewed = this.#previewed.get(placeOf(target).path) ?? new Map<string, UndoRecord>();
    this.#previewed.set(placeOf(target).path, previewed);
    const outcome = await this.#inTurn(target, () => previewWrite(order, previewed)).catch(async (error: unknown) => {
      // Its namespace is still to come.
      if (put.isApply && hasStatus(error, 404)) return undefined;
      // A preview deletes nothing, so a replacement meets the immutable fields of the object that it replaces.
      if (!put.state && hasStatus(error, 422) && (await canBeMadeAnew(order))) return undefined;
      throw error;
    });
    if (!outcome) return { target: target.ref, uid: UNKNOWN, created: true, fields: UNKNOWN };
    await call.say("info", describeChanges(target.ref, outcome, order.shape));
    if (outcome.leftAlone.length > 0) await call.say("warning", describeLeftAlone(target.ref, outcome.leftAlone));
    const outputs = outputsOf(target.ref, await this.#cluster.uid(), outcome.record);
    const mayBeNew = outcome.record.created && !put.state;
    return { ...outputs, uid: mayBeNew ? UNKNOWN : (outcome.record.uid ?? UNKNOWN), record: UNKNOWN };
  }

  /** Keeps in `left` what a failure would leave behind. */
  async #write(call: Call, put: Put, left: { outputs?: object }): Promise<object | undefined> {
    const wait = waitOptions(call, Math.min(put.targetTimeoutMs, call.timeoutMs ?? Infinity));
    const target = await awaitTarget(this.#cluster, put.target, put.isApply, wait);
    const [order, clusterUid] = await Promise.all([this.#orderFor(call, put, target), this.#cluster.uid()]);
    const { leftAlone } = await this.#inTurn(target, () => {
      call.signal.throwIfAborted();
      return write(order, (record) => (left.outputs = record && outputsOf(target.ref, clusterUid, record)));
    });
    if (leftAlone.length > 0) await call.say("warning", describeLeftAlone(target.ref, leftAlone));
    if (put.waitFor) {
      const options = { ...waitOptions(call, call.timeoutMs ?? put.timeoutMs), waitFor: put.waitFor };
      await awaitReady(this.#cluster.kube, target.ref, options);
    }
    return left.outputs;
  }

  async #orderFor({ urn }: Call, put: Put, target: Target): Promise<WriteOrder> {
    const { shape, isStrategic } = await this.#cluster.schemaOf(target.ref);
    if (put.edit.style === "strategic" && isStrategic === undefined && hasList(put.edit.body)) {
      const cause = `The cluster publishes no OpenAPI v3 schema of ${target.ref.kind}, which says how its lists merge.`;
      throw new FleetError("failed", `${cause} Use a JSON patch, or the type merge, which replaces them.`);
    }
    const edit: Edit = put.edit.style === "strategic" && !isStrategic ? { ...put.edit, style: "merge" } : put.edit;
    const isIgnored = ignoredBy(put.ignoreChanges, edit);
    return { target, edit, shape, id: put.id, urn, isSecret: put.isSecret, isIgnored, copy: put.state?.record };
  }

  /** The records make parallel writes to one object safe. Taking turns spares them the retries. */
  #inTurn<Result>(target: Target, work: () => Promise<Result>): Promise<Result> {
    const key = placeOf(target).path;
    const turn = (this.#turns.get(key) ?? Promise.resolve()).then(work, work);
    this.#turns.set(key, turn);
    return turn;
  }

  async #isOtherCluster({ clusterUid }: State): Promise<boolean> {
    return clusterUid !== undefined && clusterUid !== ((await this.#cluster.uid()) ?? clusterUid);
  }

  async #refuseOtherCluster(state: State): Promise<void> {
    if (!(await this.#isOtherCluster(state))) return;
    const fix = "Point it at that cluster again or, if that is gone, refresh the stack.";
    throw new FleetError("failed", `${otherCluster(state)} ${fix}`);
  }
}

function hasList(value: Json): boolean {
  return Array.isArray(value) || (isJsonObject(value) && Object.values(value).some(hasList));
}

function otherCluster({ target }: State): string {
  return `The provider now leads to another cluster than the one in which it changed ${nameOf(target)}.`;
}

function waitOptions({ signal, say }: Call, timeoutMs: number): WaitOptions {
  return { timeoutMs, signal, onProgress: (text) => void say("progress", text) };
}
